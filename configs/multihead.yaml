# Two causal heads, split from one set of projections, joined and projected again. The figures
# are those of Sebastian Raschka, "Build a Large Language Model (From Scratch)", chapter 3.
# The output for "Your" comes to [0.3190, 0.4858].
#
#   attncalc multihead multihead.yaml
title: Multi-head attention

tokens: [Your, journey, starts, with, one, step]

x:
  - [0.43, 0.15, 0.89]  # Your
  - [0.55, 0.87, 0.66]  # journey
  - [0.57, 0.85, 0.64]  # starts
  - [0.22, 0.58, 0.33]  # with
  - [0.77, 0.25, 0.10]  # one
  - [0.05, 0.80, 0.55]  # step

heads: 2  # each takes one of the two columns of Q, K and V
causal: true

layout: out-in  # as nn.Linear stores its weights
w_q:
  - [-0.23542964, 0.01912448, -0.28674594]
  - [0.21772662, -0.49193421, 0.42322308]
w_k:
  - [-0.41964141, -0.45901766, -0.36482018]
  - [0.26147819, -0.21332639, 0.21605217]
w_v:
  - [-0.49001414, -0.35029206, -0.21198919]
  - [-0.11346072, -0.44043937, 0.37804362]
w_o:
  - [-0.16675779, 0.22697258]
  - [0.50002599, 0.13173823]
b_o: [0.19335887, 0.68254095]
