"""Compares kerf with numpy.histogram and with OpenCV's CLAHE, on the photographs that scikit-image ships.

Needs a GPU, CuPy, OpenCV and scikit-image. docs/performance/README.md has the commands that build the two arguments.
"""

import argparse
import ctypes
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import cupy
import cv2
import numpy as np
from numpy.typing import NDArray
from skimage import color, data

BINS: list[int | str] = [1, 10, 255, 256, 1000, 100_000, 1_000_000, "sturges"]


def count_with_kerf(library: ctypes.CDLL, samples: NDArray[Any], edges: NDArray[Any]) -> NDArray[np.int64]:
    on_device = cupy.asarray(samples.ravel())
    wide_edges = cupy.asarray(edges.astype(np.float64))
    counts = cupy.full(edges.size - 1, -1, dtype=cupy.int64)
    function = getattr(library, f"count_{samples.dtype}")
    function.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p]
    function.restype = ctypes.c_bool
    if not function(on_device.data.ptr, samples.size, wide_edges.data.ptr, counts.size, counts.data.ptr):
        raise SystemExit("the histogram failed")
    return np.asarray(counts.get())


def agrees_with_numpy(library: ctypes.CDLL, name: str, photo: NDArray[np.uint8]) -> bool:
    grey = color.rgb2gray(photo) if photo.ndim == 3 else photo / 255
    wrong = []
    for samples in (photo, grey.astype(np.float32), grey):
        for bins in BINS:
            expected, edges = np.histogram(samples, bins)
            if not np.array_equal(count_with_kerf(library, samples, edges), expected):
                wrong.append(f"{samples.dtype} in {bins} bins")
    print(f"{name}: {3 * len(BINS) - len(wrong)} of {3 * len(BINS)} histograms equal NumPy's", *wrong, sep="; ")
    return not wrong


def agrees_with_opencv(program: Path, name: str, photo: NDArray[np.uint8]) -> bool:
    grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY) if photo.ndim == 3 else photo
    with tempfile.TemporaryDirectory() as folder:
        cv2.imwrite(f"{folder}/in.png", grey)
        subprocess.run([program, f"{folder}/in.png", f"{folder}/out.png"], check=True, stdout=subprocess.DEVNULL)
        ours = np.asarray(cv2.imread(f"{folder}/out.png", cv2.IMREAD_GRAYSCALE), dtype=int)
    difference = np.abs(ours - cv2.createCLAHE(clipLimit=2, tileGridSize=(8, 8)).apply(grey))
    differing = np.count_nonzero(difference)
    print(f"{name}: {differing} of {grey.size} pixels differ from OpenCV's CLAHE, by at most {difference.max()}")
    # Only a blend that lies halfway between two levels may round differently.
    return bool(difference.max() <= 1 and differing <= grey.size / 100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="histogram_library.cu, built as a shared library")
    parser.add_argument("adaptive_equalize", type=Path, help="the example of that name")
    arguments = parser.parse_args()
    library = ctypes.CDLL(str(arguments.library.resolve()))
    results = []
    for name in ("camera", "coins", "chelsea", "coffee"):
        photo = getattr(data, name)()
        results.append(agrees_with_numpy(library, name, photo))
        results.append(agrees_with_opencv(arguments.adaptive_equalize.resolve(), name, photo))
    if not all(results):
        raise SystemExit("kerf disagrees")


if __name__ == "__main__":
    main()
