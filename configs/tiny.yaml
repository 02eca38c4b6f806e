# Whole numbers, for a first try on paper. d_k is 4, so the scores are divided by 2.
#
#   attncalc run tiny.yaml --explain --hand 2
title: A first try on paper

tokens: [I, see]

x:
  - [1, 0]  # I
  - [1, 1]  # see

w_q:
  - [1, 0, 1, 0]
  - [0, 1, 0, 1]
w_k:
  - [1, 1, 1, 0]
  - [1, 0, 1, 2]
w_v:
  - [2, 0]
  - [-1, 3]
