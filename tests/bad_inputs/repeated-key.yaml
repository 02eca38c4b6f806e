x: [[1]]
Inputs: [[2]]
