"""The scenes of a study, and their simulated measurements."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from napari_spi.data import Measurement, Picture
from napari_spi.errors import check_known
from napari_spi.metrics.reference import natural_range
from napari_spi.options import option
from napari_spi.scenes.catalogue import SCENES, make_scene
from napari_spi.scenes.photographs import HELD_OUT, SIX_PICTURES, photograph
from napari_spi.workflows.simulate import SimulateSettings, simulate_scene


@dataclass(frozen=True, kw_only=True)
class SceneSettings(SimulateSettings):
    rate: float = option(  # the same for every family, or a sweep of them would be unfair
        0.1, "The share of the whole set of patterns: 0.1 is 10 %.", low=0, high=1, main=True
    )
    picture_noise: float = option(
        0.0,
        "Standard deviation of Gaussian noise on the picture, as a fraction of the data range. "
        "Scores are against the clean picture.",
        low=0,
        high=10,
    )
    data_range: float | None = option(
        None, "The peak value for PSNR and SSIM, in the scene's unit.", low=1e-30, high=1e30
    )


def built_in_names() -> tuple[str, ...]:
    return (*SCENES, *SIX_PICTURES, *HELD_OUT)


def names_a_file(name: str) -> bool:
    """Whether a scene as typed means a file, rather than a built-in one or a slip of its name."""
    return name not in built_in_names() and bool(Path(name).suffix or Path(name).exists())


def measure(scene: str | Picture, settings: SceneSettings) -> tuple[Picture, Measurement, float]:
    """Return the ground truth, its measurement and its data range."""
    if isinstance(scene, str):
        picture, peak = built_in(scene, settings.shape, bool(settings.bayer)), 1.0
    else:
        picture, peak = scene, natural_range(scene)
    truth, measurement = simulate_scene(picture, settings)
    peak = settings.data_range or peak
    if settings.picture_noise:
        # A stream of its own, so that this noise is independent of the detector's.
        rng = np.random.default_rng([settings.seed, 1])
        noise = rng.normal(0, settings.picture_noise * peak, truth.data.shape)
        _, measurement = simulate_scene(replace(truth, data=truth.data + noise), settings)
    return truth, measurement, peak


@lru_cache(maxsize=8)  # a study goes through its scenes once for each swept value
def built_in(name: str, shape: tuple[int, int], colour: bool) -> Picture:
    check_known("scene or file", name, built_in_names())
    if name in SCENES:
        return make_scene(name, shape, colour)
    return Picture(photograph(name, max(shape), colour=colour))  # cropped when it is measured
