# Grouped-query attention (Ainslie et al., 2023): fewer keys and values to cache.
#
#   attncalc multihead grouped.yaml
#   attncalc cost grouped.yaml
title: Four query heads, two key/value heads
description: Heads 1 and 2 have the same keys and values, and so have heads 3 and 4.

tokens: [we, share, keys]

heads: 4
kv_heads: 2

q:  # four heads of width 2
  - [1, 0, 0, 1, 1, 1, 2, 0]
  - [0, 2, 1, 0, 0, 1, 1, -1]
  - [1, 1, 2, 0, -1, 0, 0, 2]
k:  # two heads of width 2
  - [1, 0, 2, 0]
  - [0, 1, 0, 1]
  - [1, 1, -1, 1]
v:
  - [1, 0, 0, 3]
  - [0, 2, 1, 0]
  - [2, 1, 2, 2]
