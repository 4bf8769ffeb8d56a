"""Trains the models of scripts/workloads/train.py in ways that it does not.

usage: python3 models.py resnet|gpt graphs|workers
"""

import sys
from collections.abc import Callable

import torch


def build(name: str) -> tuple[torch.nn.Module, Callable[[torch.Tensor], torch.Tensor], torch.Tensor]:
    """Returns the model, its loss on a batch, and six batches."""
    if name == "resnet":
        import torchvision

        resnet = torchvision.models.resnet50().cuda()
        labels = torch.randint(1000, (16,), device="cuda")
        return (
            resnet,
            lambda images: torch.nn.functional.cross_entropy(resnet(images), labels),
            torch.randn(6, 16, 3, 224, 224),
        )
    import transformers

    gpt = transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False)).cuda()
    return gpt, lambda tokens: gpt(tokens, labels=tokens).loss, torch.randint(50257, (6, 2, 256))


def step(batch: torch.Tensor) -> torch.Tensor:
    optimizer.zero_grad()
    with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
        loss = loss_of(batch)
    loss.backward()
    optimizer.step()
    return loss.detach()


torch.manual_seed(0)
model, loss_of, batches = build(sys.argv[1])
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, capturable=True)
if sys.argv[2] == "workers":
    for batch in torch.utils.data.DataLoader(list(batches), batch_size=None, num_workers=2, pin_memory=True):
        loss = step(batch.cuda(non_blocking=True))
else:
    static, graph = batches[0].cuda(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        step(static)
    with torch.cuda.graph(graph):
        loss = step(static)
    for batch in batches:
        static.copy_(batch)
        graph.replay()
print(f"loss {loss.item():.2f}")
