x: [[1, .nan]]
