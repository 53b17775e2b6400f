"""kerf in a PyTorch extension: builds torch_cumsum.cu, and checks its operators against PyTorch's own."""

from pathlib import Path

import torch
from torch.utils.cpp_extension import load

HERE = Path(__file__).resolve().parent


def check_views(values: torch.Tensor) -> None:
    views = {
        "contiguous": values,
        "sliced": values[1::2, 3:-2],
        "strided": values[:, ::4],
        "strided, with a partial last step": values[:, ::3],
        "transposed": values.T,
        "expanded": values[:1].expand(5, -1),
        "unfolded": values[0].unfold(0, 1000, 300),
        "one row, with a stride of 0": values.as_strided((1, 500), (0, 1)),
        "empty": values[:, :0],
    }
    for name, view in views.items():
        expected = view.float().cumsum(dim=1).to(view.dtype)
        torch.testing.assert_close(torch.ops.kerf_example.cumsum_rows(view), expected, rtol=0, atol=0)
        print(f"{view.dtype}, {name}: equal to torch.cumsum in float32")


def check_top_k(scores: torch.Tensor) -> None:
    for view in scores, scores[:1], scores[1::2, 3:-2], scores.T, scores[:, :256]:
        for k in 0, 8, min(2048, view.size(1)):
            values, indices = torch.ops.kerf_example.top_k_rows(view, k)
            assert torch.equal(values, torch.topk(view, k).values)
            # torch.topk breaks ties in no fixed way. A stable sort breaks them as kerf does.
            assert torch.equal(indices, view.sort(descending=True, stable=True).indices[:, :k])
    print(f"{scores.dtype}: equal to torch.topk")


def main() -> None:
    load(
        "kerf_example",
        [str(HERE / "torch_cumsum.cu")],
        extra_include_paths=[str(HERE.parents[1] / "include")],
        is_python_module=False,
    )
    torch.manual_seed(1)
    with torch.cuda.stream(torch.cuda.Stream()):
        # Sums of small whole numbers are exact in float32, in any order. Most are too large to be exact in 16 bits.
        values = torch.randint(-8, 10, (300, 20_000), device="cuda").float()
        for dtype in torch.float32, torch.float16, torch.bfloat16:
            check_views(values.to(dtype))

        for dtype in torch.float32, torch.bfloat16:
            check_top_k(torch.randn(300, 50_257, device="cuda", dtype=dtype))

        # A graph records only the current stream, so its replay shows that the operator ran there.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            sums = torch.ops.kerf_example.cumsum_rows(values)
        values.neg_()
        graph.replay()
        torch.testing.assert_close(sums, values.cumsum(dim=1), rtol=0, atol=0)
        print("replayed in a graph: equal to torch.cumsum")


if __name__ == "__main__":
    main()
