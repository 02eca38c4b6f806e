# A learner's answers, with one mistake in them. "?" is a cell left blank.
#
#   attncalc check homework.yaml
tokens: [I, see]

q: [[1, 0, 1, 0], [1, 1, 1, 1]]
k: [[1, 1, 1, 0], [2, 1, 2, 2]]
v: [[2, 0], [1, 3]]

answers:
  scores: [[2, 4], [3, 7]]
  weights: [[0.12, 0.88], [0.02, 0.98]]
  context:
    I: [1.12, 2.64]
    see: [1.02, "?"]
