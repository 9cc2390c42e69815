"""Time and peak memory of `napari-spi reconstruct` on 100 and on 1,000 files.

Each file is a 32-band cube of 64×64 at 10 %, whose result takes 0.5 MB. The memory is that of the
command and its workers together. Run as `python -m benchmarks.batch [--workers N] [--method M]`.
"""

import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import psutil

import napari_spi as spi
from napari_spi.scenes.photographs import photograph

COUNTS = (100, 1000)


def run(arguments):
    """Return the seconds and the peak MB of one command."""
    command = [
        sys.executable,
        "-c",
        "from napari_spi.cli import main; main()",
        *map(str, arguments),
    ]
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):  # a worker may end between two calls
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.05)
    if process.returncode:
        raise click.ClickException(f"The command failed: {' '.join(command[3:])}")
    return time.perf_counter() - started, peak / 1e6


@click.command()
@click.option("--workers", type=int)
@click.option("--method", default="pinv", show_default=True)
@click.option("--files", "counts", multiple=True, default=COUNTS, show_default=True)
def main(workers, method, counts):
    cube = photograph("camera", 64) * np.linspace(0.5, 1, 32)[:, None, None]
    measurement = spi.simulate(cube, spi.Patterns.hadamard(64, 0.1), snr_db=30)
    for count in counts:
        with TemporaryDirectory() as name:
            captures, results = Path(name, "captures"), Path(name, "results")
            spi.save(captures / "0.spi", measurement)
            for number in range(1, count):
                shutil.copy(captures / "0.spi", captures / f"{number}.spi")
            arguments = ["reconstruct", captures, "-o", results, "-m", method]
            seconds, peak = run(arguments + (["--workers", workers] if workers else []))
            assert len(list(results.iterdir())) == count
            again, _ = run(arguments)
            print(
                f"{count} files: {seconds:.1f} s, {peak:.0f} MB; skipping them all: {again:.1f} s"
            )


if __name__ == "__main__":
    main()
