x: [[1]]
dropout: {p: 1, seed: 0}
