# Late in a run, launches share their checks. The fault still names its line, among others that launch the same kernel.
# expect: kind=device-fault
import torch

table = torch.nn.Embedding(1000, 64).cuda()
good, bad = (torch.full((4, 32), token, device="cuda") for token in (7, 1000))
longer = torch.full((16, 32), 7, device="cuda")

for step in range(40):
    table(good).relu().sum()
    table(longer).relu().sum()
    table(bad if step == 30 else good).relu().sum()  # here
    table(longer).relu().sum()
    table(good).relu().sum()
torch.cuda.synchronize()
