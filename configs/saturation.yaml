# Why the scores are divided by the root of d_k. If the numbers of a query and a key have
# variance 1, their dot product has variance d_k: at d_k = 256, scores of 16 or so are usual.
# These made-up scores have that size. Unscaled, they give weights near 0 and 1, and of the
# gradient that arrives at the weights, almost nothing reaches the scores.
#
#   attncalc run saturation.yaml
#   attncalc grad saturation.yaml
title: Scaled against unscaled at d_k = 256

tokens: [the, cat, sat, down]

d_k: 256
scores:
  - [21, -9, 4, -17]
  - [-6, 12, 25, 3]
  - [8, 19, -14, -2]
  - [-11, 5, 16, -20]

grad:
  - [0, 1, 0, 0]
  - [1, 0, 0, 0]
  - [0, 0, 1, 0]
  - [0, 0, 0, 1]

compare:
  - title: the same scores, unscaled
    scale: none
