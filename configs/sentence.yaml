# Self-attention with queries, keys and values. The figures are those of Sebastian Raschka,
# "Build a Large Language Model (From Scratch)", chapter 3.
# The context vector of "journey" comes to [0.3061, 0.8210].
#
#   attncalc run sentence.yaml --query journey --explain
title: Your journey starts with one step

tokens: [Your, journey, starts, with, one, step]

x:
  - [0.43, 0.15, 0.89]  # Your
  - [0.55, 0.87, 0.66]  # journey
  - [0.57, 0.85, 0.64]  # starts
  - [0.22, 0.58, 0.33]  # with
  - [0.77, 0.25, 0.10]  # one
  - [0.05, 0.80, 0.55]  # step

# Each matrix takes 3 numbers to 2: Q = X W_Q. They have 8 decimals, since 4 would
# change the last digit of the results.
w_q:
  - [0.29611194, 0.51656228]
  - [0.25167072, 0.68855679]
  - [0.07397246, 0.86652195]
w_k:
  - [0.13657987, 0.10247904]
  - [0.18405646, 0.72644675]
  - [0.31525391, 0.68710667]
w_v:
  - [0.07563531, 0.19663817]
  - [0.31641197, 0.40174013]
  - [0.11856830, 0.82739538]
