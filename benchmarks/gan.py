"""The GAN's times, cubes and steadiness: `python -m benchmarks.gan [times] [cubes] [steadiness]`.

Its quality on pictures comes from `napari-spi compare --preset gan`.
"""

import os
import sys
from itertools import product

import numpy as np

import napari_spi as spi
from napari_spi.methods.run import Run
from napari_spi.scenes.catalogue import make_scene
from napari_spi.scenes.photographs import SIX_PICTURES, photograph
from tests.cases import REAL_CUBES, psnr, real_cube

ORDERS, SNRS = ("haar", "cake-cutting"), (None, 20)


def measure(scene, order="haar", rate=0.1, snr_db=None):
    return spi.simulate(scene, spi.Patterns.hadamard(scene.shape[-1], rate, order), snr_db=snr_db)


def times():
    image, cube = (measure(s) for s in (photograph("camera", 64), make_scene("infrared", 64).data))
    spi.reconstruct(image, "gan", iterations=1)  # loads torch
    for case, measurement, method, options in [
        ("64×64", image, "tv", {}),
        ("64×64", image, "gan", {}),
        ("64×64", image, "gidc", {"consistent": False}),
        ("64×64", image, "gan", {"preset": "published"}),
        ("512 bands of 64×64", cube, "gan", {}),
        ("256×256", measure(photograph("camera", 256)), "gan", {}),
    ]:
        seconds = spi.reconstruct(measurement, method, **options).seconds
        print(f"| {case} | {method} {options or ''} | {seconds:.2f} s |", flush=True)


def cubes():
    """Print the PSNR of joint tv and of gan, for each order without and with noise."""
    scenes = {"infrared": make_scene("infrared", 64).data}
    if "NAPARI_SPI_TEST_DATA" in os.environ:
        scenes |= {name: real_cube(name) for name in REAL_CUBES}
    for name, cube in scenes.items():
        cells = []
        for order, snr_db in product(ORDERS, SNRS):
            measurement = measure(cube, order, snr_db=snr_db)
            tv, gan = (psnr(spi.reconstruct(measurement, m).data, cube) for m in ("tv", "gan"))
            cells.append(f"{tv:.2f} → {gan:.2f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def steadiness():
    """Print how far the PSNR after 450 iterations lies below its best, in dB."""
    for snr_db in SNRS:
        curves = []
        for index, (name, order) in enumerate(product(SIX_PICTURES, ORDERS)):
            scene, rate = photograph(name, 64), (0.05, 0.1, 0.2)[index % 3]
            run = Run(measure(scene, order, rate, snr_db), "gan", iterations=450)
            curves.append([psnr(run.preview(), scene) for _ in run.steps()])
        mean = np.mean(curves, axis=0)
        falls = np.max(curves, axis=1) - np.array(curves)[:, -1]
        print(f"SNR {snr_db}: {mean.max() - mean[-1]:.2f} for the mean, {falls.round(2)} for each")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (times, cubes, steadiness)}
    for name in sys.argv[1:] or parts:
        parts[name]()
