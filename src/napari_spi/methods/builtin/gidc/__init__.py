"""Ghost imaging with a deep-network constraint (Wang et al., Light Sci. Appl. 11, 1, 2022)."""

from dataclasses import dataclass

from napari_spi.methods.base import Method
from napari_spi.methods.networks import NetworkOptions
from napari_spi.options import option


@dataclass(frozen=True, kw_only=True)
class GidcOptions(NetworkOptions):
    iterations: int = option(200, "Number of updates of the network.", low=1, high=10**6, main=True)
    learning_rate: float = option(
        0.05, "Adam's first rate; it falls by a tenth every 100 iterations.", low=1e-9, high=10
    )
    tv_weight: float = option(1e-9, "Weight of the summed total variation.", low=0, high=1)


METHOD = Method(
    "gidc",
    "Untrained network (GIDC)",
    "Fits an untrained U-Net to the signals, with its authors' settings: a baseline for gan.",
    f"{__name__}.solver:solve",
    GidcOptions,
    loses_scale=True,
    batch_pixels=lambda options: 1,  # a network of its own for each image
)
