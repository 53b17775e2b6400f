"""Times torch.topk, unsorted, on the shapes of top_k.cu."""

import torch
from triton.testing import do_bench

CASES = [
    *((torch.float32, rows, 128_256, (50, 2048)) for rows in (1024, 128, 8, 1)),
    (torch.float32, 4096, 32_768, (50, 2048)),
    (torch.float32, 4096, 50_257, (50, 2048)),
    (torch.bfloat16, 4096, 50_257, (50,)),
    (torch.float32, 65_536, 2048, (50,)),
    (torch.float32, 32_768, 1024, (50,)),
    (torch.float32, 131_072, 256, (8,)),
    (torch.float32, 524_288, 64, (8,)),
    (torch.float32, 4_194_304, 8, (2,)),
    (torch.float32, 1, 1 << 28, (2048, 1 << 20)),
]

for dtype, rows, cols, ks in CASES:
    scores = 3 * torch.randn(rows, cols, device="cuda", dtype=dtype)
    ordered = scores.sort(descending=True).values
    for k in ks:
        milliseconds = do_bench(lambda x=scores, k=k: torch.topk(x, k, sorted=False), return_mode="median")
        values = torch.topk(scores, k, sorted=False).values
        assert torch.equal(values.sort(descending=True).values, ordered[:, :k])
        print(f"{f'{dtype} {rows} x {cols}, k {k}':<44} torch_us {1e3 * milliseconds:.0f}")
