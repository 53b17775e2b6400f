"""kerf in a PyTorch extension: builds torch_cumsum.cu, and checks its operator against torch.cumsum."""

from pathlib import Path

import torch
from torch.utils.cpp_extension import load

HERE = Path(__file__).resolve().parent


def main() -> None:
    load(
        "kerf_example",
        [str(HERE / "torch_cumsum.cu")],
        extra_include_paths=[str(HERE.parents[1] / "include")],
        is_python_module=False,
    )
    torch.manual_seed(1)
    with torch.cuda.stream(torch.cuda.Stream()):
        # Sums of small whole numbers are exact in any order.
        values = torch.randint(-8, 9, (300, 20_000), device="cuda").float()
        views = {"contiguous": values, "sliced": values[1::2, 3:-2], "strided": values[:, ::3], "transposed": values.T}
        for name, view in views.items():
            torch.testing.assert_close(torch.ops.kerf_example.cumsum_rows(view), view.cumsum(dim=1), rtol=0, atol=0)
            print(f"{name}: equal to torch.cumsum")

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
