x: [[1]]
scores: [[1]]
