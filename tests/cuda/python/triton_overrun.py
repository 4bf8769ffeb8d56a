"""A Triton kernel without a mask stores 1,024 floats into a tensor of 1,000.

With a file name, it does so under torch.profiler, and writes the names of the profiled kernels there.
"""

import sys
from pathlib import Path

import torch
import triton
import triton.language as tl


@triton.jit
def fill_block(values: torch.Tensor, BLOCK: tl.constexpr) -> None:
    tl.store(values + tl.arange(0, BLOCK), 1.0)


def work() -> None:
    values = torch.zeros(1000, device="cuda")
    fill_block[(1,)](values, BLOCK=1024)
    print(values.sum().item())


if len(sys.argv) == 1:
    work()
else:
    torch.ones(10, device="cuda").sum().item()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        work()
    Path(sys.argv[1]).write_text("\n".join(event.key for event in profile.key_averages()))
    for _ in range(3):
        torch.ones(10, device="cuda").sum().item()
        torch.cuda.synchronize()
