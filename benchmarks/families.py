"""Times each family's operator, `pinv` and `tv`, for the table in docs/patterns.md."""

import time
from functools import partial

from skimage import data, transform

import napari_spi as spi

SHAPES = {
    "Hadamard": ("hadamard", lambda n: (n, n)),
    "Hadamard, cropped": ("hadamard", lambda n: (n * 45 // 64, n * 60 // 64)),
    "Fourier": ("fourier", lambda n: (n, n)),
    "Cosine": ("dct", lambda n: (n, n)),
    "Haar": ("haar", lambda n: (n, n)),
    "S-matrix": ("s-matrix", lambda n: (n - 1, n + 1)),
    "Scan, random order": ("scan", lambda n: (n, n)),
}


def milliseconds(work):
    """Return the mean processor time of the calls that fit into a tenth of a second."""
    work()
    start, calls = time.process_time(), 0
    while not calls or time.process_time() < start + 0.1:
        work()
        calls += 1
    return 1000 * (time.process_time() - start) / calls


def times(family, shape):
    patterns = spi.Patterns.of(family, shape, 0.1, "random" if family == "scan" else None)
    scene = transform.resize(data.camera() / 255, shape).astype("f4")
    solve = partial(spi.reconstruct, spi.simulate(scene, patterns, snr_db=30))
    steps = (
        partial(patterns.operator.forward, scene[None]),
        partial(solve, "pinv"),
        partial(solve, "tv"),
    )
    return [f"{float(f'{milliseconds(step):.2g}'):g}" for step in steps]


if __name__ == "__main__":
    print("| Family | A·x, 64² | `pinv` | `tv` | A·x, 512² | `pinv` | `tv` |\n|" + " --- |" * 7)
    for name, (family, shape) in SHAPES.items():
        print("|", " | ".join([name, *times(family, shape(64)), *times(family, shape(512))]), "|")
