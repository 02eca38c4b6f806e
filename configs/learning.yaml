# Attention being learned. The weights start at random. The target asks each word for its
# own features, but asks "it" for those of "trophy". Nobody says where "it" should look,
# and from some other seeds it finds another way to the same target.
#
#   attncalc train learning.yaml --query it
title: Learning what "it" refers to

features: [thing, big, container, pronoun]
x:
  trophy:   [1, 1, 0, 0]
  fit:      [0, 0, 0.5, 0]
  suitcase: [1, 0, 1, 0]
  it:       [0, 0, 0, 1]
  big:      [0, 1, 0, 0]

init: {seed: 22, like: nn.Linear, d_out: 4}

training: {steps: 1000, rate: 2}
loss: mse
target:
  trophy:   [1, 1, 0, 0]
  fit:      [0, 0, 0.5, 0]
  suitcase: [1, 0, 1, 0]
  it:       [1, 1, 0, 0]
  big:      [0, 1, 0, 0]
