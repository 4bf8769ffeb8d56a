"""Trains a small model through torch.compile, whose Triton kernels are replayed as graphs."""

import torch

torch.manual_seed(0)
layers = [torch.nn.Linear(64, 70), torch.nn.GELU(), torch.nn.LayerNorm(70), torch.nn.Linear(70, 1)]
net = torch.nn.Sequential(*layers).cuda()
fast = torch.compile(net, mode="reduce-overhead")
batch = torch.randn(33, 64, device="cuda")
for _ in range(6):
    net.zero_grad()
    loss = fast(batch).square().mean()
    loss.backward()
print(loss.item().hex(), [each.grad.abs().sum().item().hex() for each in net.parameters()])
