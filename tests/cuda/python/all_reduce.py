"""A data-parallel step over NCCL, for torchrun."""

import torch
import torch.distributed

torch.manual_seed(0)
torch.distributed.init_process_group("nccl", device_id=torch.device("cuda", 0))
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(512, 512).cuda())
for _ in range(5):
    loss = model(torch.randn(64, 512, device="cuda")).square().mean()
    loss.backward()
    torch.distributed.all_reduce(loss.detach())
print(f"loss {loss.item():.2f}")
torch.distributed.destroy_process_group()
