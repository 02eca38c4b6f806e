# Attention with no weight parameters: score, normalise, mix. The vectors are those of
# Sebastian Raschka, "Build a Large Language Model (From Scratch)", chapter 3.
# The context vector of "journey" comes to [0.4419, 0.6515, 0.5683].
#
#   attncalc mix simple.yaml --query journey
title: Attention with no weight parameters

tokens: [Your, journey, starts, with, one, step]

x:
  - [0.43, 0.15, 0.89]  # Your
  - [0.55, 0.87, 0.66]  # journey
  - [0.57, 0.85, 0.64]  # starts
  - [0.22, 0.58, 0.33]  # with
  - [0.77, 0.25, 0.10]  # one
  - [0.05, 0.80, 0.55]  # step
