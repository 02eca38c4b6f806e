"""What `attncalc run configs/sentence.yaml` prints, as a PyTorch script."""

import torch

x = torch.tensor(
    [
        [0.43, 0.15, 0.89],
        [0.55, 0.87, 0.66],
        [0.57, 0.85, 0.64],
        [0.22, 0.58, 0.33],
        [0.77, 0.25, 0.10],
        [0.05, 0.80, 0.55],
    ]
)
torch.manual_seed(123)
q, k, v = (x @ torch.rand(3, 2) for _ in range(3))
scores = q @ k.T
scaled = scores / 2**0.5
weights = scaled.softmax(dim=-1)
print(x, q, k, v, scores, scaled, weights, weights @ v, sep="\n")
