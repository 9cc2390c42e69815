"""Our own small trained prior: total variation, refined by rounds of a network and a projection."""

from dataclasses import dataclass
from typing import Literal

from napari_spi.methods.base import Method, Options
from napari_spi.methods.builtin import tv
from napari_spi.methods.networks import Device
from napari_spi.options import option


@dataclass(frozen=True, kw_only=True)
class LearnedOptions(Options):
    views: int = option(
        1,
        "Number of mirrored views to average; more are slightly better, and slower.",
        low=1,
        high=8,
        main=True,
    )
    rounds: Literal[2, 4, 6] | None = option(
        None, "Stop after this many rounds of the network, for speed.", unset="all"
    )
    weights: str | None = option(
        None, "A file written by `napari-spi train learned`.", unset="built in"
    )
    device: Device = option("cpu", "Where to compute; a GPU pays only for very large images.")


METHOD = Method(
    "learned",
    "Learned prior",
    "The best picture from few patterns, at once and with nothing to tune.",
    f"{__name__}.solver:solve",
    LearnedOptions,
    batch_pixels=tv.METHOD.batch_pixels,
)
