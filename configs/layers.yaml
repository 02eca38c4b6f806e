# Two layers, each of which sees one token back. The third column of x belongs to "A" alone.
#
#   attncalc run layers.yaml
title: Two layers see twice as far
description: After layer 1, the 1 in the last column has reached B but not C. After layer 2 it has reached C.

tokens: [A, B, C]

x:
  - [1, 0, 1]
  - [1, 1, 0]
  - [0, 1, 0]

layers: 2
residual: true  # each layer adds its input to its result
causal: true
window: {left: 1}
