# The online softmax of FlashAttention (Dao et al., 2022) never holds all the scores.
# Watch the running maximum of "four" rise in its second block, which rescales what it has.
#
#   attncalc run flash.yaml --query four --explain
title: Attention in tiles

tokens: [one, two, three, four]

q: [[1, 0], [0, 1], [1, 1], [2, 1]]
k: [[1, 0], [0, 1], [1, 1], [1, 2]]
v: [[1, 0], [0, 1], [2, 2], [4, 0]]

scale: none
causal: true  # one of the four blocks is hidden whole, and skipped
tile: 2  # the same as --tile 2
