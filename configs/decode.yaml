# Decoding: the keys and values of earlier tokens are cached, and only new tokens have queries.
#
#   attncalc run decode.yaml
title: Two new tokens against a cache of three
description: With offset 3, "on" sees the whole cache and itself, but not "it".

tokens: ["on", it]
memory_tokens: [the, cat, sat, "on", it]

q: [[1, 2], [2, 0]]
k: [[0, 1], [2, 0], [1, 2], [0, 0], [1, 1]]
v: [[1, 0], [0, 3], [2, 2], [1, 1], [0, 1]]

causal: true
offset: 3  # the number of cached keys

compare:
  - title: offset 0, as PyTorch's is_causal aligns it
    description: The new tokens are taken for the first two, and lose most of the cache.
    offset: 0
