"""Keeps each step's loss, and so its graph, until the device is full."""

import torch


def forward(weights: torch.Tensor) -> torch.Tensor:
    return weights.expand(8192, -1).exp().sum()


weights = torch.zeros(16384, device="cuda", requires_grad=True)
losses = []
try:
    while True:
        losses.append(forward(weights))
finally:
    print("peak", torch.cuda.max_memory_allocated())
