"""What the neural methods share. This module does without torch; those beside it do not."""

from collections import deque
from dataclasses import dataclass
from typing import Literal

import numpy as np

from napari_spi.methods.base import Options, Problem
from napari_spi.methods.builtin import tv
from napari_spi.options import Settings, option

Device = Literal["auto", "cpu", "cuda", "mps"]


@dataclass(frozen=True, kw_only=True)
class DeviceSettings(Settings):
    """Where a network runs and how it is seeded, in a method or in training."""

    device: Device = option("auto", "Where to compute; auto takes a CUDA or Apple GPU if present.")
    seed: int = option(0, "The same seed gives the same result.", low=0, high=2**31 - 1)


@dataclass(frozen=True, kw_only=True)
class NetworkOptions(DeviceSettings, Options):
    """The options that every neural method has."""


def tv_image(problem: Problem) -> np.ndarray:
    """Return what `tv` finds with its defaults, shaped like `problem.start`."""
    (last,) = deque(tv.solve(problem, tv.TvOptions()), maxlen=1)
    return last.estimate
