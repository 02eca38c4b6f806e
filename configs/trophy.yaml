# "The trophy doesn't fit in the suitcase because it is too big." What is "it"?
# The vectors are made up, with features that have names, so that you can see why "it"
# finds "trophy". A trained model's features have none.
#
#   attncalc run trophy.yaml --query it --explain
title: What does "it" refer to?

features: [thing, big, container, pronoun]
x:
  trophy:   [1, 0.9, 0, 0]
  fit:      [0, 0.1, 0.3, 0]
  suitcase: [1, 0.2, 1, 0]
  it:       [0.2, 0, 0, 1]
  big:      [0, 1, 0, 0]

# The query of a pronoun asks for a thing that is big; other words ask for nothing.
w_q:
  - [0, 0]  # thing
  - [0, 0]  # big
  - [0, 0]  # container
  - [3, 3]  # pronoun
# A key tells whether its word is a thing, and whether it is big.
w_k:
  - [1, 0]
  - [0, 1]
  - [0, 0]
  - [0, 0]
# A value passes on the first three features.
w_v:
  - [1, 0, 0]
  - [0, 1, 0]
  - [0, 0, 1]
  - [0, 0, 0]
