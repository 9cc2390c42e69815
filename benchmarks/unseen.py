"""Scenes for the benchmarks. No method, order or weight of ours was tuned or trained on them."""

import gzip
import os
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
from matplotlib.cbook import get_sample_data
from skimage import data

from napari_spi.scenes.photographs import fit_scene
from napari_spi.scenes.training import image_paths


def _sample(name):
    return get_sample_data(name, asfileobj=False)


def _head():
    with gzip.open(_sample("s1045.ima.gz")) as file:
        return np.frombuffer(file.read(), ">u2").reshape(256, 256)


PICTURES = {
    "portrait": lambda: imageio.imread(_sample("grace_hopper.jpg")),
    "head": _head,
    "terrain": lambda: np.load(_sample("jacksboro_fault_dem.npz"))["elevation"],
    "handwriting": data.text,
    "galaxies": data.hubble_deep_field,
    "gravel": data.gravel,
}


def picture(name, size, colour=False):
    """Return a picture that ships with Matplotlib or scikit-image, from 0 to 1."""
    scene = fit_scene(PICTURES[name](), (size, size), colour=colour)
    return (scene - scene.min()) / np.ptp(scene)


def folder(variable):
    if variable not in os.environ:
        raise SystemExit(f"Set {variable} to the folder that docs/evidence/quality.md describes.")
    return Path(os.environ[variable])


def photographs(size, colour=False):
    """Return the pictures in the folder that NAPARI_SPI_PICTURES names."""
    paths = image_paths(folder("NAPARI_SPI_PICTURES"))
    found = (imageio.imread(path, mode="RGB") for path in paths)
    return [fit_scene(one, (size, size), colour=colour) / 255 for one in found]


def bars(size):
    """Return groups of three bars, down and across, that shrink to one pixel."""
    chart, top = np.full((size, size), 0.1, np.float32), 2
    for width in (size // 20, size // 32, 1):
        group = np.tile(np.arange(5 * width) // width % 2 == 0, (5 * width, 1)) * 0.8 + 0.1
        for left, shown in ((3, group), (size // 2 + 1, group.T), (size // 3, group / 2)):
            chart[top : top + 5 * width, left : left + 5 * width] = shown
        top += 7 * width + 1
    return chart


def cube(size, bands):
    """Return the portrait under five absorbers, each as thick as one of the other pictures.

    Absorption multiplies, so the cube is not exactly of low rank.
    """
    light, *thickness = (picture(name, size) for name in PICTURES)
    centre, width, depth = (
        np.random.default_rng(0)
        .uniform((0, 0.005, 0.2), (1, 0.08, 1), (len(thickness), 4, 1, 3))
        .transpose(3, 0, 1, 2)
    )
    lines = depth * np.exp(-0.5 * ((np.linspace(0, 1, bands) - centre) / width) ** 2)
    return (light * np.exp(-np.tensordot(lines.sum(axis=1).T, thickness, 1))).astype(np.float32)
