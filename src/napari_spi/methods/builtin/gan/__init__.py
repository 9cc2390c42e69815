"""The physics-guided GAN: a generator and a discriminator, both fitted to the one measurement.

The preset "published" follows Wang et al. (Photonics 11, 174, 2024); the defaults are tuned for
quality and speed.
"""

from dataclasses import dataclass
from typing import Literal

from napari_spi.methods.base import Method
from napari_spi.methods.networks import NetworkOptions
from napari_spi.options import option

_PIXELS_PER_GENERATOR = 2**22


@dataclass(frozen=True, kw_only=True)
class GanOptions(NetworkOptions):
    preset: Literal["default", "published"] = option(
        "default", "Our tuned settings, or the paper's: slower, and band by band.", main=True
    )
    iterations: int = option(
        120, "Number of updates of each network.", low=1, high=10**6, main=True
    )
    input: Literal["tv", "dgi", "noise"] = option(
        "tv", "What the generator is given: a rough image by that method, or noise."
    )
    learning_rate: float = option(0.003, "Adam's rate for both networks.", low=1e-9, high=10)
    adversarial_weight: float = option(
        0.01, "Weight of −log D in the generator's loss; 0 leaves it out.", low=0, high=1000
    )
    refine: bool = option(
        True,
        "Add the generator's output to the tv image, hold it to the signals and average over "
        "iterations. Otherwise that output alone is the result.",
    )
    smoothing: float = option(
        1.0,
        "Strength of the penalty on ragged edges when refining; 0 leaves it out.",
        low=0,
        high=1000,
    )
    width: int = option(16, "Channels of the generator at full size.", low=1, high=64)
    depth: int = option(2, "How many times the generator halves the image.", low=1, high=4)
    kernel: Literal[3, 5] = option(3, "Side of the generator's convolutions, in pixels.")
    discriminator_width: int = option(32, "Units in each discriminator layer.", low=1, high=8192)


PUBLISHED = {
    "iterations": 150,
    "input": "noise",
    "learning_rate": 0.001,
    "adversarial_weight": 1.0,
    "refine": False,
    "width": 16,
    "depth": 3,
    "kernel": 5,
    "discriminator_width": 4090,
    "joint": False,
    "consistent": False,
}

METHOD = Method(
    "gan",
    "Physics-guided GAN",
    "Fits two untrained networks to this one measurement: finer than tv, with no training data.",
    f"{__name__}.solver:solve",
    GanOptions,
    presets={"published": PUBLISHED},
    batch_pixels=lambda options: _PIXELS_PER_GENERATOR if options.joint else 1,
)
