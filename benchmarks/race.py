"""Races us against deepinv and spyrit on the same signals, and writes the manual's table.

`python -m benchmarks.race`, in an environment with benchmarks/peers.txt. With words after it, such
as `Fourier` or `2048`, it runs only the cases whose names hold one, and writes nothing.
"""

import sys
import time
from functools import partial
from typing import NamedTuple

import numpy as np

import napari_spi as spi
from benchmarks import peers
from benchmarks.gauges import figure, median_seconds, peak_bytes, table_head, table_row, write_table
from benchmarks.unseen import cube, picture
from tests.cases import psnr

AIM = 2  # times the peer's speed
SAME_QUALITY = 0.1  # dB
U_NET_BANDS = 512

star = partial(spi.Patterns.hadamard, rate=0.1)
cake = partial(star, order="cake-cutting")

# The name of the patterns, the patterns, the scene (a picture's name, or a cube's bands), the SNR.
CASES = [
    ("Hadamard", cake(32, rate=0.25), "head", None),
    ("Hadamard", star(64), "portrait", 20),
    ("Hadamard", cake(256), "terrain", None),
    ("Hadamard", star(512), "portrait", 30),
    ("Fourier", spi.Patterns.fourier(128, 0.1), "handwriting", 30),
    ("Random", spi.Patterns.random(64, 0.25), "head", 30),
    ("Bayer", star(128, bayer=1), "portrait", 30),
    ("Hadamard", cake(64), 512, 30),
    ("Hadamard", cake(32, rate=0.25), 2048, 20),
]


class Score(NamedTuple):
    decibels: float
    milliseconds: float
    megabytes: float

    def cells(self, remark):
        time = f"{figure(self.milliseconds)} {remark}".strip()
        return f"{self.decibels:.2f}", time, figure(self.megabytes)

    def against(self, peer):
        """Return the cells, with how many times quicker we are: in bold if that meets the aim."""
        ratio = peer.milliseconds / self.milliseconds
        bold = "**" * (ratio >= AIM and self.decibels >= peer.decibels - SAME_QUALITY)
        return self.cells(f"({bold}{figure(ratio)}×{bold})")


def score(solve, truth):
    time.sleep(0.1)  # until the other library's threads stop spinning
    return Score(
        psnr(np.reshape(solve(), truth.shape), truth),
        1000 * median_seconds(solve),
        peak_bytes(solve) / 1e6,
    )


def race(measurement, truth):
    """Return the table's columns, each as its cells (dB, ms, MB), and the score of `learned`."""

    def ours(method):
        return score(lambda: spi.reconstruct(measurement, method).data, truth)

    solvers = {"deepinv": peers.deepinv_pinv(measurement), "spyrit": peers.spyrit_pinv(measurement)}
    inverses = {name: score(solve, truth) for name, solve in solvers.items() if solve}
    quicker = min(inverses, key=lambda name: inverses[name].milliseconds)
    theirs, learned = score(peers.tuned_deepinv_tv(measurement, truth), truth), ours("learned")
    columns = [
        inverses[quicker].cells(quicker),
        ours("pinv").against(inverses[quicker]),
        theirs.cells(""),
        ours("tv").against(theirs),
        learned.against(theirs),
    ]
    return columns, learned


def lines_of(words):
    titles = "Quicker peer's pinv", "`pinv`", "deepinv TV, tuned", "`tv`", "`learned`"
    yield table_head("Case", "", *titles)
    footnotes = []
    for family, patterns, scene, snr_db in CASES:
        size, is_cube = patterns.shape[0], isinstance(scene, int)
        name = f"{family} {size}²" + (f" × {scene} bands" if is_cube else f", {scene}")
        if words and not any(word in name for word in words):
            continue
        truth = cube(size, scene) if is_cube else picture(scene, size, bool(patterns.bayer))
        measurement = spi.simulate(truth, patterns, snr_db=snr_db)
        columns, learned = race(measurement, truth)
        order = f"{patterns.order}, " if patterns.family == "hadamard" else ""
        noise = "no noise" if snr_db is None else f"SNR {snr_db} dB"
        labels = f"**{name}**", f"{order}{100 * patterns.rate:.0f} %", noise
        yield from map(table_row, labels, ("dB", "ms", "MB"), *columns)
        if scene == U_NET_BANDS:
            unet = score(peers.spyrit_pinv(measurement, unet=True), truth)
            footnotes += [
                "",
                f"On the {scene}-band cube spyrit's U-Net takes {figure(unet.milliseconds)} ms and "
                f"{figure(unet.megabytes)} MB: `learned` is "
                f"{figure(unet.milliseconds / learned.milliseconds)} times as quick.",
            ]
    yield from footnotes


def main(words):
    lines = []
    for line in lines_of(words):
        print(line, flush=True)
        lines.append(line)
    if not words:
        write_table("race", lines)


if __name__ == "__main__":
    main(sys.argv[1:])
