x:
  play: [1, 2]
  ##ing: [1, 3]
