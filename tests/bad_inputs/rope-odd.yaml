x: [[1, 2, 3]]
positions: rope-half
