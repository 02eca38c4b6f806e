x: [[1, 2], [3, 4]
causal: true
