scores: [[1, 2]]
mask: [1, 0]
