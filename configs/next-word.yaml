# A language model that fits on paper. Each word has a column of its own. Attention lets "cat"
# see "the", and the feed-forward layer turns "the" into "cat", and "the" with "cat" into "sat".
#
#   attncalc run next-word --query cat --explain --hand 2
title: What follows "the cat"?

tokens: [the, cat]
x:
  the: [1, 0, 0]
  cat: [0, 1, 0]
  sat: [0, 0, 1]

causal: true
w_q: [[0], [2], [0]]
w_k: [[1], [0], [0]]
w_v: [[1, 0, 0], [0, 1, 0], [0, 0, 1]]

feed_forward:
  w_1: [[1, 1], [-2, 2], [0, 0]]
  b_1: [0, -2]
  w_2: [[-1, 2, 0], [0, 0, 4]]

residual: true
unembed: tied
