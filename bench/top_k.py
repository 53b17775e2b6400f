"""Times torch.topk, unsorted, on the shapes of top_k.cu."""

import torch
from triton.testing import do_bench

logits = 3 * torch.randn(1024, 128_256, device="cuda")
for k in (50, 2048):
    milliseconds = do_bench(lambda k=k: torch.topk(logits, k, sorted=False), return_mode="median")
    values = torch.topk(logits, k, sorted=False).values
    assert torch.equal(values.sort(descending=True).values, logits.sort(descending=True).values[:, :k])
    print(f"top {k:<36} torch_us {1e3 * milliseconds:.0f}")
