"""PyTorch on the work of histogram.cu: the fastest of its calls that can do each row, in microseconds."""

import argparse
import json
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

GIBIBYTE = 1 << 30
Call = Callable[[], torch.Tensor]


def time_once(call: Call) -> tuple[float, torch.Tensor]:
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    counts = call()
    stop.record()
    stop.synchronize()
    return 1e3 * start.elapsed_time(stop), counts


def measure(call: Call, total: float) -> tuple[float, float]:
    """The time, and the share of `total` that the counts miss: float counts stop growing at 2^24."""
    microseconds, counts = time_once(call)
    # The first call may include loading the kernel, so only a very slow one stands alone.
    if microseconds < 150e3:
        microseconds = statistics.median(time_once(call)[0] for _ in range(5 if microseconds < 20e3 else 1))
    return microseconds, abs(1 - float(counts.double().sum()) / total)


def places(distribution: str) -> torch.Tensor:
    """2^28 numbers from 0 to 1."""
    if distribution == "constant":
        return torch.full((GIBIBYTE // 4,), 0.4321, device="cuda")
    return torch.rand(GIBIBYTE // 4, device="cuda").pow(8 if distribution == "skewed" else 1)


def integer_calls(samples: torch.Tensor, bins: int) -> list[Call]:
    calls: list[Call] = [lambda: torch.bincount(samples, minlength=bins)]
    # histc counts in the samples' own type, which narrower ones overflow.
    return calls + ([lambda: torch.histc(samples, bins, 0, bins)] if samples.dtype == torch.int32 else [])


def float_calls(samples: torch.Tensor, bins: int) -> list[Call]:
    return [lambda: torch.histc(samples, bins, 0, 1)]


def work(unit: torch.Tensor) -> Iterator[tuple[str, list[Call], float]]:
    """Each row's name, the calls that can do it, and what its counts add up to."""
    size = unit.numel()
    pixels = (unit * 256).to(torch.uint8).repeat(4)
    yield "2^30 u8, 256 bins", integer_calls(pixels, 256), pixels.numel()
    for name, bins in [("1024", 1024), ("65536", 65536), ("262144", 262144), ("2^22", 1 << 22)]:
        yield f"u32, {name} bins", integer_calls((unit * bins).int(), bins), size
    yield "u16, 4096 bins", integer_calls((unit * 4096).short().repeat(2), 4096), 2 * size
    for bins in (256, 2048):
        yield f"f32 even, {bins} bins", float_calls(unit, bins), size
    rgb = pixels[: pixels.numel() // 3 * 3].view(-1, 3)
    yield "RGB u8, 3 x 256 bins", [lambda: torch.cat([torch.bincount(rgb[:, i]) for i in range(3)])], rgb.numel()
    region = pixels.view(32768, 32768)[:, 37:-64]
    yield "region 32768 x 32667 u8", [lambda: torch.bincount(region.reshape(-1))], region.numel()
    rows = (unit * 256).int().view(4096, -1)
    starts = torch.arange(0, 4096 * 256, 256, dtype=torch.int32, device="cuda")[:, None]
    yield "4096 rows u32, 256 bins", [lambda: torch.histc(rows + starts, 4096 * 256, 0, 4096 * 256)], size
    keys, weights = (unit * 1024).int(), torch.rand_like(unit)
    yield "float weights, 1024 bins", [lambda: torch.bincount(keys, weights, 1024)], float(weights.double().sum())
    edges = torch.linspace(0, 1, 257, device="cuda") ** 2
    by_edges = [lambda: torch.histc(torch.bucketize(unit, edges, out_int32=True, right=True), 256, 1, 257)]
    yield "f32 edge_bins, 256 bins", by_edges, size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="also write the rows here")
    arguments = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    rows = []
    for distribution in ("uniform", "constant", "skewed"):
        for name, calls, total in work(places(distribution)):
            microseconds, missed = min(measure(call, total) for call in calls)
            rows.append({"name": f"{name}, {distribution}", "torch_us": microseconds, "missed_ppm": 1e6 * missed})
            print(f"{rows[-1]['name']:40} torch_us {microseconds:.0f} missed_ppm {1e6 * missed:.0f}", flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
