# One whole transformer block. Attention moves information between the tokens, and the
# feed-forward layer then works on each token alone. Each is added to its input, and normed.
#
#   attncalc run block --query cats --explain --hand 2
title: A transformer block

tokens: [cats, sleep]
x: [[2, 0, 1], [0, 1, 3]]

w_q: [[1, 0, 0, 1], [0, 1, 0, 0], [0, 0, 1, 0]]
w_k: [[0, 0, 1, 0], [1, 0, 0, 1], [0, 1, 0, 0]]
w_v: [[1, 0, 0], [0, 2, 0], [0, -1, 1]]

feed_forward:
  w_1: [[1, 0, -1, 2], [0, 1, 1, 0], [1, -1, 0, -1]]
  w_2: [[1, 0, 0], [0, 2, 0], [0, 0, 1], [-1, 1, 0]]
  activation: relu

residual: true
norm: layer
