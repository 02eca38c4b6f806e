"""Causal attention with 8 heads from q.npy, k.npy and v.npy to peer.npy."""

import numpy as np
import torch

q, k, v = (torch.from_numpy(np.load(f"{name}.npy")) for name in "qkv")
heads = (matrix.view(1, len(matrix), 8, -1).transpose(1, 2) for matrix in (q, k, v))
context = torch.nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
np.save("peer.npy", context.transpose(1, 2).reshape(len(q), -1).numpy())
