x: [[1, 2, 3]]
heads: 3
kv_heads: 2
