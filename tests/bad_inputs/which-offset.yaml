scores: [[1, 2]]
causal: true
