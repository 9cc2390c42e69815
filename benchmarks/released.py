"""Times the default beside that of an earlier release:  python -m benchmarks.released CHECKOUT

Each version runs in processes of its own, in turn, on the same scenes and patterns.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.gauges import figure, median_seconds, write_table

SIZES, TURNS = (64, 256, 512), 3
SCENES = 4  # of the photographs


def scores(folder, options):
    """Return the mean PSNR and milliseconds at each size. This must also run on the release."""
    import napari_spi as spi

    found = []
    for size in SIZES:
        each, patterns = [], spi.Patterns.hadamard(size, 0.1, "cake-cutting")
        for scene in np.load(Path(folder, f"{size}.npy")):
            measurement = spi.simulate(scene, patterns, snr_db=30)

            def solve(measurement=measurement):
                return spi.reconstruct(measurement, **options).data

            decibels = -10 * np.log10(np.mean((solve() - scene) ** 2, dtype=float))
            each.append((decibels, 1000 * median_seconds(solve, 0.2)))
        found.append(np.mean(each, axis=0).tolist())
    return found


def rows(checkout):
    from benchmarks.unseen import photographs

    here = Path(__file__).parents[1]
    runs = {"Release 0.1": (checkout, {}), "Now": (here, {}), "`rounds=4`": (here, {"rounds": 4})}
    with tempfile.TemporaryDirectory() as folder:
        for size in SIZES:
            np.save(Path(folder, f"{size}.npy"), photographs(size)[:SCENES])

        def run(root, options):
            arguments = [sys.executable, "-m", __spec__.name, "--in", folder, json.dumps(options)]
            path = {"PYTHONPATH": str(Path(root, "src").resolve())}
            return json.loads(subprocess.check_output(arguments, env=os.environ | path, cwd=here))

        turns = [[run(*how) for how in runs.values()] for _ in range(TURNS)]
    yield "Default", *(f"{size}²" for size in SIZES)
    for name, found in zip(runs, np.median(turns, axis=0), strict=True):
        yield name, *(f"{figure(time)} ms, {decibels:.2f} dB" for decibels, time in found)


if __name__ == "__main__":
    if sys.argv[1] == "--in":
        print(json.dumps(scores(sys.argv[2], json.loads(sys.argv[3]))))
    else:
        from benchmarks.parts import tabulate

        write_table("released", tabulate(rows(sys.argv[1])))
