x: [[1, -inf]]
