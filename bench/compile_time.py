"""CPU seconds for nvcc to compile one block scan, with kerf and with CUB. Needs no GPU. Arguments go to nvcc."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

ROUNDS = 5
KERF = """
__global__ void kernel(int* items) {
  __shared__ kerf::scan_storage<int, 256> storage;
  items[threadIdx.x] = kerf::block_scan(storage).inclusive(items[threadIdx.x]).value;
}
"""
CUB = """
__global__ void kernel(int* items) {
  __shared__ cub::BlockScan<int, 256>::TempStorage storage;
  cub::BlockScan<int, 256>(storage).InclusiveSum(items[threadIdx.x], items[threadIdx.x]);
}
"""
KERNELS = {
    "cuda_runtime.h": "__global__ void kernel(int*) {}",
    "kerf/kerf.cuh": KERF,
    "kerf/block/block_scan.cuh": KERF,
    "cub/block/block_scan.cuh": CUB,
}


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds_to_compile(header: str, folder: Path) -> float:
    (folder / "kernel.cu").write_text(f"#include <{header}>\n{KERNELS[header]}")
    include = Path(__file__).resolve().parents[1] / "include"
    before = children_seconds()
    command = ["nvcc", "-std=c++17", "-arch=sm_90", f"-I{include}", *sys.argv[1:], "-c", "kernel.cu"]
    subprocess.run(command, cwd=folder, check=True)
    return children_seconds() - before


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rounds = [{header: seconds_to_compile(header, Path(folder)) for header in KERNELS} for _ in range(ROUNDS)]
    for header in KERNELS:
        times = sorted(one[header] for one in rounds)
        print(f"{header:<26} median {times[ROUNDS // 2]:.2f} s, from {times[0]:.2f} to {times[-1]:.2f}")


if __name__ == "__main__":
    main()
