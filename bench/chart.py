"""Draws the README's chart from the benchmarks' JSON: chart.py <folder of results> <out.svg>."""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

# A label, the benchmark and row that it comes from, and the name of that row's ceiling.
BARS = [
    ("Histogram, u8, 256 bins", "histogram", "2^30 u8, 256 bins, uniform", "ceiling_us"),
    ("Histogram, u32, 1,024 bins", "histogram", "u32, 1024 bins, uniform", "ceiling_us"),
    ("Histogram, u32, 65,536 bins", "histogram", "u32, 65536 bins, uniform", "ceiling_us"),
    ("Histogram, f32, 256 bins", "histogram", "f32 even, 256 bins, uniform", "ceiling_us"),
    ("Histogram, RGB", "histogram", "RGB u8, 3 x 256 bins, uniform", "ceiling_us"),
    ("Scan, u8", "device_scan", "1 GiB u8", "copy_us"),
    ("Scan, f32", "device_scan", "1 GiB f32", "copy_us"),
    ("Scan, u64", "device_scan", "1 GiB u64", "copy_us"),
]
LIBRARIES = [("kerf", "kerf_us", "#1f6feb", -0.19), ("CUB", "cub_us", "#a8b1ba", 0.19)]


def main(folder: Path, out: Path) -> None:
    results = {name: json.loads((folder / f"{name}.json").read_text()) for _, name, _, _ in BARS}
    rows = {(name, row["name"]): row for name, result in results.items() for row in result["rows"]}
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.subplots()
    for library, time, colour, shift in LIBRARIES:
        shares = [100 * rows[name, row][ceiling] / rows[name, row][time] for _, name, row, ceiling in BARS]
        bars = axes.barh([place + shift for place in range(len(BARS))], shares, 0.38, color=colour, label=library)
        axes.bar_label(bars, fmt="%.0f", padding=3, fontsize=8)
    axes.set_yticks(range(len(BARS)), [label for label, *_ in BARS])
    axes.invert_yaxis()
    axes.set_xlabel(f"Percent of memory speed: 1 GiB of input, {results['histogram']['device']}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(out, metadata={"Date": None})


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
