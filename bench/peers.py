"""Times PyTorch and NPP on some rows of the benchmarks, by the same method. Usage: peers.py <folder of results>."""

import ctypes
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch

TORCH = "PyTorch " + ".".join(torch.__version__.split(".")[:2])
NPP_BORDER_REPLICATE = 2


def check(right: bool) -> None:
    if not right:
        raise RuntimeError("it gave a wrong result")


def time_us(call: Callable[[], torch.Tensor]) -> tuple[float, torch.Tensor]:
    """The median of five calls between events, each on an idle GPU, and the last result."""
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    result = call()
    times = []
    for _ in range(5):
        torch.cuda.synchronize()
        start.record()
        result = call()
        stop.record()
        stop.synchronize()
        times.append(1e3 * start.elapsed_time(stop))
    return statistics.median(times), result


def histogram(dtype: torch.dtype, bins: int) -> float:
    """The faster of bincount and histc, on 1 GiB. histc counts in the samples' own type, which bytes overflow."""
    ids = torch.randint(bins, ((1 << 30) // dtype.itemsize,), dtype=dtype, device="cuda")
    best, counts = time_us(lambda: torch.bincount(ids, minlength=bins))
    check(int(counts.sum()) == ids.numel())
    if dtype != torch.uint8:
        other, same = time_us(lambda: torch.histc(ids, bins, 0, bins))
        check(torch.equal(same.long(), counts))
        best = min(best, other)
    return best


def scan(width: int, dim: int) -> float:
    """The items are differences of small numbers, so every sum is exact and known."""
    shape = [(1 << 26) // width, width]
    shape[dim] += 1
    levels = torch.randint(128, shape, dtype=torch.float32, device="cuda")
    items = levels.diff(dim=dim)
    out = torch.full_like(items, torch.nan)
    us, _ = time_us(lambda: torch.cumsum(items, dim, out=out))
    check(torch.equal(out, levels.narrow(dim, 1, shape[dim] - 1) - levels.narrow(dim, 0, 1)))
    return us


def top_k(k: int, rows: int, cols: int) -> float:
    scores = 3 * torch.randn(rows, cols, device="cuda")
    us, values = time_us(lambda: torch.topk(scores, k, sorted=False).values)
    check(torch.equal(values.sort().values, scores.sort().values[:, -k:]))
    return us


class Pair(ctypes.Structure):
    """NppiSize and NppiPoint."""

    _fields_ = (("x", ctypes.c_int), ("y", ctypes.c_int))


class StreamContext(ctypes.Structure):
    """NppStreamContext."""

    _fields_ = (
        ("stream", ctypes.c_void_p),
        ("device", ctypes.c_int),
        ("multiprocessors", ctypes.c_int),
        ("threads_a_multiprocessor", ctypes.c_int),
        ("threads_a_block", ctypes.c_int),
        ("shared_a_block", ctypes.c_size_t),
        ("major", ctypes.c_int),
        ("minor", ctypes.c_int),
        ("stream_flags", ctypes.c_uint),
        ("reserved", ctypes.c_int),
    )


def box_filter(height: int, width: int, side: int = 8192) -> float:
    """NPP's fastest way to the means over boxes: its plain filter, two passes of that, or its filter for large masks."""
    npp = ctypes.CDLL("libnppif.so")
    card = torch.cuda.get_device_properties(0)
    limits = (card.multi_processor_count, card.max_threads_per_multi_processor, 1024, card.shared_memory_per_block)
    context = StreamContext(None, 0, *limits, card.major, card.minor, 0, 0)
    size, scratch_bytes = Pair(side, side), ctypes.c_int()
    npp.nppiFilterBoxBorderAdvancedGetDeviceBufferSize(size, 1, ctypes.byref(scratch_bytes))
    scratch = torch.empty(scratch_bytes.value, dtype=torch.uint8, device="cuda")
    image = torch.randint(16, (side, side), dtype=torch.float32, device="cuda")
    out, between = torch.empty_like(image), torch.empty_like(image)

    def means(source: torch.Tensor, target: torch.Tensor, rows: int, cols: int, advanced: bool = False) -> torch.Tensor:
        images = (ctypes.c_void_p(source.data_ptr()), 4 * side, size, Pair(0, 0), ctypes.c_void_p(target.data_ptr()))
        box = (4 * side, size, Pair(cols, rows), Pair(cols // 2, rows // 2), NPP_BORDER_REPLICATE)
        if advanced:
            buffer = ctypes.c_void_p(scratch.data_ptr())
            check(npp.nppiFilterBoxBorderAdvanced_32f_C1R_Ctx(*images, *box, buffer, context) == 0)
        else:
            check(npp.nppiFilterBoxBorder_32f_C1R_Ctx(*images, *box, context) == 0)
        return target

    # Prefix sums of whole numbers are exact in double.
    margins = (width // 2 + 1, width // 2, height // 2 + 1, height // 2)
    sums = torch.nn.functional.pad(image.double()[None], margins, "replicate")[0].cumsum(0).cumsum(1)
    bands = sums[height:] - sums[:-height]
    expected = (bands[:, width:] - bands[:, :-width]) / (height * width)

    ways = [lambda: means(image, out, height, width), lambda: means(image, out, height, width, advanced=True)]
    if height > 1:
        ways.append(lambda: means(means(image, between, 1, width), out, height, 1))
    times = []
    for way in ways:
        out.fill_(torch.nan)
        us, _ = time_us(way)
        if float((out - expected).abs().max()) < 1e-3:
            times.append(us)
    check(bool(times))
    return min(times)


def all_rows() -> Iterator[tuple[str, str, str, Callable[[], float]]]:
    """The table and the row as the programs name them, the peer, and how to time it."""
    yield "histogram", "u8, 256 bins", TORCH, partial(histogram, torch.uint8, 256)
    for bins in (1024, 65_536):
        yield "histogram", f"i32, {bins:,} bins", TORCH, partial(histogram, torch.int32, bins)
    for width in (128, 1025, 8193, 128_256):
        yield "scan of rows", f"f32, rows of {width:,}", TORCH, partial(scan, width, 1)
    for width in (32_768, 371_795, 4_194_305):
        yield "scan of rows", f"f32, down {width:,} columns", TORCH, partial(scan, width, 0)
    for k, rows, cols in ((50, 1024, 128_256), (2048, 1024, 128_256), (50, 1, 128_256), (8, 131_072, 256)):
        yield "top-k", f"{k:,} of {rows:,} x {cols:,}", TORCH, partial(top_k, k, rows, cols)
    for radius in (1, 8, 70):
        yield "window_rows", f"f32, radius {radius}", "NPP", partial(box_filter, 1, 2 * radius + 1)
        yield "window_box", f"f32, radius {radius}", "NPP", partial(box_filter, 2 * radius + 1, 2 * radius + 1)


def main(results: Path) -> int:
    began, failed = time.monotonic(), False
    with (results / "peers.jsonl").open("w") as out:
        for table, row, peer, measure in all_rows():
            try:
                us = measure()
            except (OSError, RuntimeError) as error:
                print(f"{table}: {row} | {peer} FAILED: {error}", flush=True)
                failed = True
                continue
            print(f"{table}: {row} | {peer} {us:.5g}", flush=True)
            line = {"table": table, "row": row, "peers": {peer: us}, "device": torch.cuda.get_device_name()}
            print(json.dumps(line), file=out, flush=True)
    print(f"peers.py took {time.monotonic() - began:.1f} s")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
