"""Times torch.cumsum on the rows of device_scan.cu and on columns of real_data.cu, by the same method."""

import itertools
import statistics

import torch

ITEMS = 1 << 28
SHAPES = (
    (1_048_576, 128),
    (131_072, 1000),
    (1024, 128_256),
    (32, 128_256),
    (8, 16_777_216),
    (8_388_608, 16),
    (44_739_242, 3),
    (131_072, 1025),
    (16_384, 8200),
    (2048, 50_257),
)
COLUMN_SHAPES = ((32_768, 4096), (1024, 131_072), (128, 1_048_576), (16, 8_388_608))


def median_us(levels: torch.Tensor, rows: int, cols: int, dim: int = 1) -> float:
    """Each call gets the next stretch of a gibibyte, and starts on an idle GPU."""
    size = rows * cols
    items = levels.diff() if dim == 1 else torch.cat((levels[cols:], levels[: cols - 1])) - levels[:-1]
    sums = torch.full_like(items, torch.nan)
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    times: list[float] = []
    for first in itertools.islice(itertools.cycle(range(0, ITEMS - size + 1 - (0 if dim == 1 else cols), size)), 7):
        source, target = (whole[first : first + size].view(rows, cols) for whole in (items, sums))
        torch.cuda.synchronize()
        start.record()
        torch.cumsum(source, dim, out=target)
        stop.record()
        stop.synchronize()
        times.append(1e3 * start.elapsed_time(stop))
    if dim == 1:
        expected = levels[first + 1 : first + size + 1].view(rows, cols) - levels[first : first + size : cols, None]
    else:
        expected = levels[first + cols : first + size + cols].view(rows, cols) - levels[first : first + cols]
    if not torch.equal(target, expected):
        raise RuntimeError("torch.cumsum is wrong")
    return statistics.median(times[2:])


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    levels = torch.randint(128, (ITEMS + 1,), dtype=torch.float32, device="cuda")
    for rows, cols in SHAPES:
        print(f"rows {rows} x {cols} f32: torch_us {median_us(levels, rows, cols):.1f}", flush=True)
    for rows, cols in COLUMN_SHAPES:
        print(f"columns of {rows} x {cols} f32: torch_us {median_us(levels, rows, cols, 0):.1f}", flush=True)


if __name__ == "__main__":
    main()
