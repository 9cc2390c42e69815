"""The sets of scenes behind the manual's page on quality, and their score."""

from functools import cache

import numpy as np

import napari_spi as spi
from benchmarks import unseen
from napari_spi.metrics import reference
from napari_spi.scenes.catalogue import make_scene
from napari_spi.scenes.photographs import SIX_PICTURES, photograph
from tests.cases import real_cube

CAP_DB = 50


def in_an_oval(picture):
    down, across = np.indices(picture.shape) / len(picture) - 0.48
    return picture * (np.hypot(down / 0.36, across / 0.27) < 1)


@cache
def scenes(kind, size, tuning):
    """Return photographs, objects, colour, charts or cubes: unseen ones, or those for tuning."""
    if kind == "charts":
        built_in = [make_scene(name, size).data for name in ("chart", "text")]
        return built_in if tuning else [unseen.picture("handwriting", size), unseen.bars(size)]
    if kind == "cubes":
        made = make_scene("infrared", size).data[::8] if tuning else unseen.cube(size, 64)
        names = ("indian_pines",) if tuning else ("rock", "corn_kernel")
        return [made, *(real_cube(name, size)[::4] for name in names)]
    if kind == "objects":
        return [*map(in_an_oval, scenes("photographs", size, tuning))]
    colour = kind == "colour"
    if tuning:
        return [photograph(name, size, colour=colour) for name in SIX_PICTURES[colour:]]
    return unseen.photographs(size, colour)


def captures():
    """Return the real captures, each of a full set of 64×64."""
    zigzag = spi.Patterns.hadamard(64, order="zigzag")
    paths = sorted(unseen.folder("NAPARI_SPI_TEST_DATA").glob("real/zigzag_hadamard/*_*.txt"))
    return [spi.Measurement.from_readings(spi.read(path), zigzag, "pairs") for path in paths]


def psnr(result, scene):
    """Return the PSNR for the scene's own peak, capped so that no easy scene carries a mean."""
    return min(CAP_DB, reference.psnr(result.data, scene, data_range=float(scene.max())))
