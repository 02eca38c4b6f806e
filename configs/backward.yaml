# The backward pass, small enough for paper. `grad` is the gradient that arrives at the
# context vectors from whatever follows them.
#
#   attncalc grad backward.yaml --explain
title: From dZ to dQ, dK and dV

tokens: [I, see]

q:
  - [1, 0, 1, 0]
  - [0, 2, 1, 1]
k:
  - [1, 1, 0, 0]
  - [1, 0, 2, 1]
v:
  - [2, 0]
  - [-1, 3]

grad:
  - [1, 0]
  - [1, 2]
