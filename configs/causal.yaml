# A model that writes from left to right must not see what comes next. The figures are
# those of Sebastian Raschka, "Build a Large Language Model (From Scratch)", chapter 3.
# "journey" splits its attention between "Your" and itself: [0.5517, 0.4483].
#
#   attncalc softmax causal.yaml
title: Causal attention

tokens: [Your, journey, starts, with, one, step]

x:
  - [0.43, 0.15, 0.89]  # Your
  - [0.55, 0.87, 0.66]  # journey
  - [0.57, 0.85, 0.64]  # starts
  - [0.22, 0.58, 0.33]  # with
  - [0.77, 0.25, 0.10]  # one
  - [0.05, 0.80, 0.55]  # step

causal: true

# nn.Linear stores a weight as out x in, so Q is X times the transpose of W_Q.
layout: out-in
w_q:
  - [0.31605908, 0.45680857, 0.51183486]
  - [-0.16828540, -0.33787704, -0.09177387]
w_k:
  - [0.40580583, -0.47042054, 0.23680520]
  - [0.21336074, -0.26005065, -0.51054299]
w_v:
  - [0.25256988, -0.14147827, -0.19618134]
  - [0.51910740, -0.08516758, -0.20432705]
