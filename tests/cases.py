"""Scenes and a score that the benchmarks and the tests share."""

import os
from functools import partial
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter
from skimage.transform import resize

import napari_spi as spi
from napari_spi.metrics import reference

REAL_CUBES = ("indian_pines", "rock", "corn_kernel")
LINE_OBJECT = np.s_[20:24, 37:41]

psnr = partial(reference.psnr, data_range=1)


def beads(size):
    """Sparse bright spots on black, with a peak of 1."""
    points = np.zeros((size, size))
    rng = np.random.default_rng(1)
    points.flat[rng.choice(size**2, size**2 // 270)] = rng.uniform(0.5, 1, size**2 // 270)
    spots = gaussian_filter(points, 0.8)
    return spots / spots.max()


def real_cube(name, size=64):
    """A cube from the folder in NAPARI_SPI_TEST_DATA, resized and scaled to a peak of 1."""
    folder = Path(os.environ["NAPARI_SPI_TEST_DATA"]) / "real" / "cubes"
    cube = np.load(folder / f"{name}.npz")["cube"].astype(np.float32)
    cube = resize(cube, (len(cube), size, size), anti_aliasing=True)
    return cube / cube.max()


def with_narrow_line(cube, line):
    """Return `cube` with a 4×4 object that absorbs half the light in the bands `line`."""
    cube = cube.copy()
    cube[(line, *LINE_OBJECT)] *= 0.5
    return cube


def line_depths(cube, plain, line):
    """Return each pixel's dip in the bands `line`, beyond its dip in the scene `plain`."""
    beside = [line.start - 2, line.start - 1, line.stop, line.stop + 1]
    error = (cube - plain) / plain[line].mean(axis=0)
    return error[beside].mean(axis=0) - error[line].mean(axis=0)


def narrow_line_scores(plain, line, method="tv", **options):
    """Return the depth kept on the object, and the deepest false line away from it."""
    patterns = spi.Patterns.hadamard(64, 0.2, "cake-cutting")
    measurement = spi.simulate(with_narrow_line(plain, line), patterns, snr_db=30)
    depths = line_depths(spi.reconstruct(measurement, method, **options).data, plain, line)
    away = np.ones(depths.shape, bool)
    away[16:28, 33:45] = False
    return float(depths[LINE_OBJECT].mean()), float(depths[away].max())
