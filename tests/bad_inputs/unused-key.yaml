weights: [[1]]
v: [[1]]
causal: true
