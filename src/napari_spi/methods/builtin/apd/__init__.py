"""APD-Net (Zhang et al., Adv. Photon. Nexus 4, 036005, 2025): diffusion with a physics step."""

from dataclasses import dataclass
from typing import Literal

from napari_spi.methods.base import Method
from napari_spi.methods.networks import DeviceSettings, NetworkOptions
from napari_spi.options import option

PIXELS_PER_SIGNAL = 7.5  # of the finest grid that the model works on; more would be guesswork


@dataclass(frozen=True, kw_only=True)
class ModelSettings(DeviceSettings):
    model: str = option(
        "google/ddpm-cifar10-32",
        "An unconditional diffusers model of pixels: its name on the Hub, or its folder.",
        main=True,
    )


@dataclass(frozen=True, kw_only=True)
class ApdOptions(ModelSettings, NetworkOptions):
    steps: int = option(30, "Number of denoising steps.", low=1, high=1000, main=True)
    samples: int = option(
        1, "Runs to average; two or more add an uncertainty map.", low=1, high=100, main=True
    )
    start: Literal["pinv", "noise"] = option(
        "pinv", "Start from the pseudo-inverse, or from pure noise, which wants 100 steps."
    )
    fast: bool = option(
        True, "Use coarse grids and quicker layers; otherwise run the model as it is, at full size."
    )


@dataclass(frozen=True, kw_only=True)
class ApdTraining(ModelSettings):
    steps: int = option(200, "Number of training steps.", low=1, high=10**6, main=True)
    learning_rate: float = option(1e-4, "Adam's highest rate.", low=1e-7, high=1e-2)


METHOD = Method(
    "apd",
    "Diffusion prior",
    "For colour and the lowest rates. Downloads a pretrained model (143 MB) on first use.",
    f"{__name__}.solver:solve",
    ApdOptions,
    batch_pixels=lambda options: 2**22,  # all components at once, to weigh them against each other
)
