"""kerf in a CuPy RawModule: for each row of ids, where each id would start if the row were sorted.

NVRTC compiles the kernels, so kerf's host calls are absent. A one-thread kernel reports the layout's size instead.
"""

from pathlib import Path

import cupy as cp

SOURCE = r"""
#include <kerf/kerf.cuh>

__device__ auto plan(int bins) {
  return kerf::layout(kerf::array<unsigned>(bins), kerf::object<kerf::scan_storage<unsigned>>());
}

extern "C" __global__ void plan_bytes(int bins, int* bytes) { *bytes = static_cast<int>(plan(bins).bytes()); }

extern "C" __global__ void row_offsets(const int* ids, int cols, int bins, unsigned* offsets) {
  auto [cells, storage] = plan(bins).carve();
  kerf::block_histogram histogram(cells);
  kerf::block_scan scan(storage);
  histogram.add_range(kerf::row(kerf::image(ids, gridDim.x, cols), blockIdx.x));
  scan.exclusive_range(histogram.counts(), kerf::row(kerf::image(offsets, gridDim.x, bins), blockIdx.x));
}
"""

INCLUDE = Path(__file__).resolve().parents[2] / "include"
module = cp.RawModule(code=SOURCE, options=("-std=c++17", f"-I{INCLUDE}"))


def row_offsets(ids: cp.ndarray, bins: int) -> cp.ndarray:
    ids = cp.ascontiguousarray(ids, dtype=cp.int32)
    rows, cols = ids.shape
    size = cp.empty(1, dtype=cp.int32)
    module.get_function("plan_bytes")((1,), (1,), (cp.int32(bins), size))

    kernel = module.get_function("row_offsets")
    kernel.max_dynamic_shared_size_bytes = shared_bytes = size.item()  # opts in above 48 KiB
    offsets = cp.empty((rows, bins), dtype=cp.uint32)
    kernel((rows,), (256,), (ids, cp.int32(cols), cp.int32(bins), offsets), shared_mem=shared_bytes)
    return offsets


def main() -> None:
    for bins in (7, 15_000):
        ids = cp.random.default_rng(1).integers(bins, size=(33, 10_001))
        counts = cp.stack([cp.bincount(row, minlength=bins) for row in ids])
        cp.testing.assert_array_equal(row_offsets(ids, bins), counts.cumsum(axis=1) - counts)
        print(f"{bins} bins: equal to cupy.bincount and cumsum")


if __name__ == "__main__":
    main()
