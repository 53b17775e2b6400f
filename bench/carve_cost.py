"""Counts the sm_90 instructions of the two kernels in carve/kernels.cu. Needs nvcc and cuobjdump, and no GPU."""

import re
import subprocess
import tempfile
from pathlib import Path

bench = Path(__file__).resolve().parent
with tempfile.TemporaryDirectory() as folder:
    cubin = Path(folder, "kernels.cubin")
    flags = ["-std=c++17", "-arch=sm_90", "-cubin", f"-I{bench.parent / 'include'}"]
    subprocess.run(["nvcc", *flags, bench / "carve" / "kernels.cu", "-o", cubin], check=True)
    for kernel in ("carved", "by_hand"):
        listing = subprocess.check_output(["cuobjdump", "-sass", "-fun", kernel, cubin], text=True)
        opcodes = [name for name in re.findall(r"/\*\w{4}\*/\s+(?:@\S+\s+)?(\w+)", listing) if name != "NOP"]
        shared = sum(name in ("LDS", "STS") for name in opcodes)
        generic = sum(name in ("LD", "ST") for name in opcodes)
        print(f"{kernel:<8} instructions {len(opcodes)} shared_accesses {shared} generic_accesses {generic}")
