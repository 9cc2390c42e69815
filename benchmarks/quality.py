"""Scores the methods, and solving a cube's bands together:  python -m benchmarks.quality"""

from functools import partial
from itertools import product

import numpy as np

import napari_spi as spi
from benchmarks.parts import run_parts
from benchmarks.scenes import captures, psnr, scenes
from tests.cases import REAL_CUBES, narrow_line_scores, real_cube

METHODS, RATES = ("pinv", "tv", "learned"), (0.05, 0.1, 0.2)
WEIGHTS = (0.016, 0.028, 0.045, 0.07, 0.11)  # around the best for one band at an SNR of 10 dB
CASES = {
    "Photographs": {},
    "128×128": {"size": 128},
    "SNR 20 dB": {"snr_db": 20},
    "The same, noise not given": {"snr_db": 20, "bare": True},
    "SNR 5 dB": {"snr_db": 5},
    "Cake-cutting": {"order": "cake-cutting"},
    "Natural order": {"order": "natural"},
    "Fourier": {"family": spi.Patterns.fourier},
    "Cosines": {"family": spi.Patterns.dct},
    "Haar": {"family": spi.Patterns.haar},
    "Random masks": {"family": spi.Patterns.random},
    "Objects": {"kind": "objects"},
    "Charts": {"kind": "charts"},
    "Colour": {"kind": "colour", "bayer": 1},
    "Cubes, SNR 20 dB": {"kind": "cubes", "snr_db": 20},
}


def simulated(tuning, kind="photographs", size=64, snr_db=None, bare=False, **patterns):
    """Yield the PSNR of every method, for each rate and scene."""
    build = partial(patterns.pop("family", spi.Patterns.hadamard), size, **patterns)
    for shown, (seed, scene) in product(map(build, RATES), enumerate(scenes(kind, size, tuning))):
        measurement = spi.simulate(scene, shown, snr_db=snr_db, seed=seed)
        if bare:
            measurement = spi.Measurement(shown, measurement.signals)
        yield [psnr(spi.reconstruct(measurement, method), scene) for method in METHODS]


def real():
    for measurement, rate in product(captures(), RATES):
        part = partial(spi.reconstruct, measurement, percent=100 * rate)
        full = spi.reconstruct(measurement, "pinv").data
        yield [psnr(part(method), full) for method in METHODS]


def methods(tuning):
    yield "Case", *(f"`{method}`" for method in METHODS), "Least gain over `tv`"
    rows = {name: simulated(tuning, **case) for name, case in CASES.items()}
    for name, row in (rows | {"Real captures": real()}).items():
        scores = np.array([*row])
        least = np.diff(scores)[:, -1].min()
        yield name, *(f"{mean:.1f}" for mean in scores.mean(axis=0)), f"{least:+z.1f}"


def cubes(tuning):
    yield "Band by band → together", "SNR 10 dB", "No noise", "Line's depth, %", "False line, %"
    patterns = spi.Patterns.hadamard(64, 0.1, "cake-cutting")
    for name in REAL_CUBES:
        cube, pairs = real_cube(name), []
        for snr_db, weights in ((10, WEIGHTS), (None, [0])):
            solve = partial(spi.reconstruct, spi.simulate(cube, patterns, snr_db=snr_db), "tv")
            apart = max(psnr(solve(joint=False, weight=weight), cube) for weight in weights)
            pairs.append((apart, psnr(solve(), cube)))
        line = slice(len(cube) // 3, len(cube) // 3 + 3)
        lines = [narrow_line_scores(cube, line, joint=joint) for joint in (False, True)]
        pairs.extend(100 * np.transpose(lines))
        yield name.replace("_", " ").title(), *(f"{a:.1f} → {b:.1f}" for a, b in pairs)


if __name__ == "__main__":
    run_parts(__doc__, methods, cubes)
