# Two heads that look for different things. The vectors are made up, and say what kind of word
# each is. The keys of head 1 pick out the noun, and those of head 2 the verb.
#
#   attncalc run two-heads.yaml --step weights
title: Two heads, two questions
description: Head 1 asks which noun a word goes with. Head 2 asks what is being done.

features: [adjective, noun, verb]
x:
  black: [1, 0, 0]
  cats:  [0, 1, 0]
  sleep: [0, 0, 1]

heads:
  - w_q: [[3], [3], [3]]
    w_k: [[0], [1], [0]]
    w_v: [[0], [1], [0]]
  - w_q: [[3], [3], [3]]
    w_k: [[0], [0], [1]]
    w_v: [[0], [0], [1]]
