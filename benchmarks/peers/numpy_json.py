"""`json.load` and the products, from large.json to peer.npy."""

import json
from pathlib import Path

import numpy as np

with Path("large.json").open() as stream:
    problem = json.load(stream)
x = np.array(problem["x"])
q, k, v = (x @ np.array(problem[key]) for key in ("w_q", "w_k", "w_v"))
scores = q @ k.T / np.sqrt(k.shape[1])
exponentials = np.exp(scores - scores.max(axis=1, keepdims=True))
np.save("peer.npy", exponentials / exponentials.sum(axis=1, keepdims=True) @ v)
