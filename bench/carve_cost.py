"""Counts the sm_90 instructions of a kernel that carves three run-time arrays, and of one that aligns them by hand.

Usage: carve_cost.py <folder of results>. It needs nvcc and cuobjdump, and no GPU.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

KERNELS = """
#include <kerf/memory/layout.cuh>

namespace {

__device__ void use(char* tags, double* sums, float4* points, float* out) {
  const unsigned i = threadIdx.x;
  tags[i] = static_cast<char>(i);
  sums[i] = out[i];
  points[i] = {out[i], 1, 2, 3};
  __syncthreads();
  out[i] = static_cast<float>(tags[i ^ 1] + sums[i ^ 1]) + points[i ^ 1].x;
}

}  // namespace

extern "C" __global__ void carved(int tag_count, int sum_count, int point_count, float* out) {
  auto [tags, sums, points] =
      kerf::layout(kerf::array<char>(tag_count), kerf::array<double>(sum_count), kerf::array<float4>(point_count))
          .carve();
  use(tags.data(), sums.data(), points.data(), out);
}

extern "C" __global__ void by_hand(int tag_count, int sum_count, int /*point_count*/, float* out) {
  extern __shared__ float4 shared[];
  char* tags = reinterpret_cast<char*>(shared);
  const int sums_at = (tag_count + 7) & ~7;
  const int points_at = (sums_at + (8 * sum_count) + 15) & ~15;
  use(tags, reinterpret_cast<double*>(tags + sums_at), reinterpret_cast<float4*>(tags + points_at), out);
}
"""


def main(results: Path) -> None:
    include = Path(__file__).resolve().parents[1] / "include"
    with tempfile.TemporaryDirectory() as folder, (results / "carve_cost.jsonl").open("w") as out:
        Path(folder, "kernels.cu").write_text(KERNELS)
        command = ["nvcc", "-std=c++17", "-arch=sm_90", "-cubin", f"-I{include}", "kernels.cu", "-o", "kernels.cubin"]
        subprocess.run(command, cwd=folder, check=True)
        for row, kernel in (("kerf", "carved"), ("By hand", "by_hand")):
            command = ["cuobjdump", "-sass", "-fun", kernel, "kernels.cubin"]
            listing = subprocess.check_output(command, cwd=folder, text=True)
            opcodes = [name for name in re.findall(r"/\*\w{4}\*/\s+(?:@\S+\s+)?(\w+)", listing) if name != "NOP"]
            notes = {
                "Instructions": len(opcodes),
                "Shared accesses": sum(name in ("LDS", "STS") for name in opcodes),
                "Generic accesses": sum(name in ("LD", "ST") for name in opcodes),
            }
            print(row, notes)
            print(json.dumps({"table": "carving", "row": row, "notes": notes}), file=out)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
