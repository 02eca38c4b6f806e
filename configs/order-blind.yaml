# Attention by itself does not know the order of words: "dog bites man" and "man bites dog"
# give each word the same vector. With positions added, they no longer do.
#
#   attncalc run order-blind.yaml
title: dog bites man

tokens: dog bites man

# A mapping is a vocabulary: each token looks up its vector.
x:
  dog:   [1, 0, 1, 0]
  bites: [0, 1, 0, 1]
  man:   [1, 1, 0, 0]

compare:
  - title: man bites dog
    description: The rows have changed places, but each word has the same vector as above.
    tokens: man bites dog
  - title: dog bites man, with positions
    positions: sinusoidal
  - title: man bites dog, with positions
    description: Now the dog that is bitten differs from the dog that bites.
    tokens: man bites dog
    positions: sinusoidal
