"""Times `spi.read` on oscilloscope CSV files of growing size against a bare pandas read."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import napari_spi as spi

SIZES = (1_000_000, 10_000_000)
BLOCK = 100_000
REPEATS = 3


def write_capture(path, samples):
    """Write a Keysight export of one channel."""
    volts = [f",{value:+.5E}\n" for value in np.random.default_rng(0).normal(size=BLOCK)]
    with path.open("w") as file:
        file.write("x-axis,1\nsecond,Volt\n")
        for start in range(0, samples, BLOCK):
            file.writelines(f"{start + n}E-06{cell}" for n, cell in enumerate(volts))


def best_seconds(read, path):
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        read(path)
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def main():
    print("samples      MB  spi.read  pandas  ratio")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "capture.csv")
        for samples in SIZES:
            write_capture(path, samples)
            assert spi.read(path).data.shape == (1, samples)
            ours = best_seconds(spi.read, path)
            bare = best_seconds(lambda path: pd.read_csv(path, skiprows=1), path)
            megabytes = path.stat().st_size / 1e6
            print(f"{samples:<10} {megabytes:4.0f} {ours:7.2f} s {bare:5.2f} s {ours / bare:6.2f}")


if __name__ == "__main__":
    main()
