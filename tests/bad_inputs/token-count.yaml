tokens: play ##ing
x: [[1], [2]]
