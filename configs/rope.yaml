# Rotary positions (Su et al., 2021) turn each query and key by an angle that grows with its
# position. Every token here has the same vector, so all that the scores show is position.
#
#   attncalc score rope.yaml --explain
title: RoPE
description: Each diagonal of the scores is constant. A score depends on distance alone.

tokens: [first, second, third, fourth]

x:
  - [1, 1, 0, 1]
  - [1, 1, 0, 1]
  - [1, 1, 0, 1]
  - [1, 1, 0, 1]

positions: rope-half  # Hugging Face's pairing; Meta's is rope-interleaved
position_base: 100  # small, so that the second pair visibly turns too
