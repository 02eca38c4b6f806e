# Additive cross-attention, as in Bahdanau, Cho and Bengio (2015). Each English word being
# written looks for its German source. The vectors are made up.
#
#   attncalc run translation.yaml --query read --explain
title: Ich habe es gelesen / I have read it
description: German puts the verb last, so the strongest weights leave the diagonal.

# The decoder's states: what it wants to say next.
features: [speaker, tense, action, object]
x:
  I:    [1, 0, 0, 0]
  have: [0, 1, 0, 0]
  read: [0, 0, 1, 0]
  it:   [0, 0, 0, 1]

# The encoder's states, from which the keys and values come.
memory:
  Ich:     [1, 0, 0, 0]
  habe:    [0.2, 1, 0, 0]
  es:      [0, 0, 0, 1]
  gelesen: [0, 0.3, 1, 0]

# The score is w_a . tanh(q + k). The bias keeps a unit off unless both words switch it on.
scoring: additive
w_a: [2, 2, 2, 2]
w_q: &double [[2, 0, 0, 0], [0, 2, 0, 0], [0, 0, 2, 0], [0, 0, 0, 2]]
b_q: [-3, -3, -3, -3]
w_k: *double
w_v: [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
