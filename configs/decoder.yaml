# A decoder layer first looks back at its own words, and then across at the source sentence.
# The vectors are made up: "chat" finds "cat", and "dort" finds "sleeps".
#
#   attncalc run decoder --step cross.weights
title: A decoder layer

tokens: [chat, dort]
x: [[2, 0, 0], [0, 2, 0]]
memory_tokens: [the, cat, sleeps]
memory: [[0, 0, 1], [1, 0, 0], [0, 1, 0]]

causal: true
cross:
  w_q: [[2, 0], [0, 2], [0, 0]]
  w_k: [[1, 0], [0, 1], [0, 0]]
  w_v: [[1, 0, 0], [0, 1, 0], [0, 0, 1]]

feed_forward:
  w_1: [[1, -1], [-1, 1], [0, 1]]
  w_2: [[1, 0, 1], [0, 1, -1]]

residual: true
norm: layer
