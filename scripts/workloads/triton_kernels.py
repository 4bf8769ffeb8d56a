"""Runs a Triton softmax and a Triton matmul, and prints a hash of each result and the microseconds per launch.

usage: python3 triton_kernels.py LAUNCHES
"""

import hashlib
import sys
import time

import torch
import triton
import triton.language as tl


@triton.jit
def softmax(rows, out, columns, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    start = tl.program_id(0) * columns
    row = tl.load(rows + start + offsets, mask=offsets < columns, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + start + offsets, powers / tl.sum(powers, axis=0), mask=offsets < columns)


@triton.jit
def matmul(a, b, c, side, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    inner = tl.arange(0, DEPTH)
    left, right = a + rows[:, None] * side + inner[None, :], b + inner[:, None] * side + columns[None, :]
    total = tl.zeros((TILE, TILE), dtype=tl.float32)
    for done in range(0, side, DEPTH):
        x = tl.load(left, mask=inner[None, :] < side - done, other=0.0)
        y = tl.load(right, mask=inner[:, None] < side - done, other=0.0)
        total = tl.dot(x, y, total)
        left += DEPTH
        right += DEPTH * side
    tl.store(c + rows[:, None] * side + columns[None, :], total.to(tl.float16))


def measure(name, launch, result):
    launches = int(sys.argv[1])
    launch()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(launches):
        launch()
    torch.cuda.synchronize()
    step = (time.perf_counter() - start) / launches * 1e6
    print(f"{name} sample {hashlib.sha256(result.cpu().numpy().tobytes()).hexdigest()[:16]} step {step:.2f} us")


torch.manual_seed(0)
scores = torch.randn(16384, 4000, device="cuda")
shares = torch.empty_like(scores)
measure("softmax", lambda: softmax[(16384,)](scores, shares, 4000, BLOCK=4096, num_warps=8), shares)
first, second, product = (torch.randn(4096, 4096, device="cuda", dtype=torch.float16) for _ in range(3))
measure("matmul", lambda: matmul[(32, 32)](first, second, product, 4096, TILE=128, DEPTH=64, num_stages=3), product)
