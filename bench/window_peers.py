"""Times CuPy's and NPP's box filters on the shapes of window.cu, by the same method. Needs CuPy and libnppif."""

import ctypes
import statistics
from collections.abc import Callable

import cupy
from cupyx.scipy import ndimage

NPP = ctypes.CDLL("libnppif.so")
NPP_BORDER_REPLICATE = 2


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


def null_stream_context() -> StreamContext:
    device = cupy.cuda.runtime.getDeviceProperties(0)
    limits = ("multiProcessorCount", "maxThreadsPerMultiProcessor", "maxThreadsPerBlock", "sharedMemPerBlock")
    return StreamContext(None, 0, *(device[name] for name in (*limits, "major", "minor")), 0, 0)


CONTEXT = null_stream_context()


def npp_box(source: cupy.ndarray, target: cupy.ndarray, mask: tuple[int, int], scratch: cupy.ndarray = None) -> None:
    """The means over boxes of `mask` rows and columns. With scratch, by NPP's version for large masks."""
    size = Pair(source.shape[1], source.shape[0])
    images = (ctypes.c_void_p(source.data.ptr), source.strides[0], size, Pair(0, 0))
    results = (ctypes.c_void_p(target.data.ptr), target.strides[0], size)
    box = (Pair(mask[1], mask[0]), Pair(mask[1] // 2, mask[0] // 2), NPP_BORDER_REPLICATE)
    if scratch is None:
        status = NPP.nppiFilterBoxBorder_32f_C1R_Ctx(*images, *results, *box, CONTEXT)
    else:
        buffer = ctypes.c_void_p(scratch.data.ptr)
        status = NPP.nppiFilterBoxBorderAdvanced_32f_C1R_Ctx(*images, *results, *box, buffer, CONTEXT)
    if status != 0:
        raise RuntimeError(f"NPP gave status {status}")


def npp_scratch(image: cupy.ndarray) -> cupy.ndarray:
    size = ctypes.c_int()
    NPP.nppiFilterBoxBorderAdvancedGetDeviceBufferSize(Pair(image.shape[1], image.shape[0]), 1, ctypes.byref(size))
    return cupy.empty(size.value, cupy.uint8)


def exact_means(image: cupy.ndarray, mask: tuple[int, int]) -> cupy.ndarray:
    """From prefix sums, which are exact for whole numbers in double."""
    height, width = mask
    padded = cupy.pad(
        image.astype(cupy.float64), ((height // 2 + 1, height // 2), (width // 2 + 1, width // 2)), "edge"
    )
    sums = padded.cumsum(0).cumsum(1)
    bands = sums[height:] - sums[:-height]
    return (bands[:, width:] - bands[:, :-width]) / (height * width)


def median_us(call: Callable[[], object]) -> float:
    """The GPU is idle before each call, so the time includes what the call spends on the host."""
    start, stop = cupy.cuda.Event(), cupy.cuda.Event()
    times: list[float] = []
    call()
    # A slow call is repeated only as often as fits a third of a second.
    while len(times) < 15 and sum(times) < 300_000:
        cupy.cuda.runtime.deviceSynchronize()
        start.record()
        call()
        stop.record()
        stop.synchronize()
        times.append(1e3 * cupy.cuda.get_elapsed_time(start, stop))
    return statistics.median(times)


def compare(shape: tuple[int, int], mask: tuple[int, int]) -> None:
    image = cupy.random.default_rng(1).integers(0, 16, shape).astype(cupy.float32)
    out, between, scratch = cupy.empty_like(image), cupy.empty_like(image), npp_scratch(image)
    expected = exact_means(image, mask)

    def npp_two_passes() -> None:
        npp_box(image, between, (1, mask[1]))
        npp_box(between, out, (mask[0], 1))

    peers: dict[str, Callable[[], object]] = {
        "CuPy": lambda: ndimage.uniform_filter(image, mask, out, "nearest"),
        "NPP": lambda: npp_box(image, out, mask),
        "NPP advanced": lambda: npp_box(image, out, mask, scratch),
    }
    if mask[0] == 1:
        peers["CuPy"] = lambda: ndimage.uniform_filter1d(image, mask[1], -1, out, "nearest")
    else:
        peers["NPP in two passes"] = npp_two_passes
    for name, call in peers.items():
        out.fill(cupy.nan)
        time = median_us(call)
        error = float(cupy.abs(out - expected).max())
        verdict = "right" if error < 1e-3 else f"WRONG by {error:.3g}"
        print(f"{shape[0]} x {shape[1]}, box {mask[0]} x {mask[1]}: {name:18} {time:9.1f} us, {verdict}", flush=True)


if __name__ == "__main__":
    print(f"CuPy {cupy.__version__}")
    for box in ((1, 141), (141, 141)):
        compare((1024, 512), box)
    for box in ((1, 3), (1, 17), (1, 141), (3, 3), (17, 17), (141, 141)):
        compare((8192, 8192), box)
