"""Total variation that is rounded off below the image's own fine texture (Huber's function).

Plain total variation turns texture and slopes into terraces, and takes most of its steps to do so.
Here a gradient below the corner costs its square instead. The corner follows the estimate: it is
high where gradients are much alike, and falls to zero for flat areas with a few edges.
"""

from functools import lru_cache

import numpy as np

from napari_spi.methods.variation import COLOUR_MIX, TotalVariation, mixed
from napari_spi.patterns.patterns import Patterns

_STEPS_PER_LOOK = 4
_SAMPLES = 2048  # pixels at which the gradients are sized up
# The evenness of gradients is the square of their mean root, over their mean: 0.93 for noise, about
# 0.7 for photographs and near 0 for flat areas. These are in mean gradients, at an evenness of 1.
_CORNER, _CORNER_POWER = 2.8, 6
_GRAIN, _GRAIN_POWER = 12, 2
_STEP_FACTOR = 0.48
# The evenness of the finer signals' powers is 0.64 for noise and about 0.55 for photographs. Bars,
# grids and rings put their power into a few signals.
_PERIODIC, _TEXTURED = 0.33, 0.43


class HuberVariation(TotalVariation):
    """As `TotalVariation`, with a corner and a `grain` for each image."""

    def __init__(
        self,
        patterns: Patterns,
        signals: np.ndarray,
        start: np.ndarray,
        isotropic: bool = True,
    ) -> None:
        super().__init__(patterns, signals, start, _STEP_FACTOR, isotropic)
        # Aliasing by scattered patterns looks like texture, and so do blurred bars.
        self._trust = patterns.coarse_share * _texture_share(patterns, signals)
        self._unmeasured = max(1 - patterns.rate, 0)
        self._taken = 0
        self._look_at(start)

    def step(self, weight: np.ndarray) -> np.ndarray:
        estimate = super().step(weight)
        self._taken += 1
        if self._taken % _STEPS_PER_LOOK == 0:
            self._look_at(estimate)
        return estimate

    def _look_at(self, images: np.ndarray) -> None:
        pixels = images.reshape(*images.shape[:2], -1).take(_neighbours(*images.shape[2:]), -1)
        slopes = mixed(pixels[:, :, 1:] - pixels[:, :, :1], COLOUR_MIX)
        lengths = np.sqrt(np.square(slopes).sum((1, 2)))
        total = lengths.sum(-1) + 1e-20
        evenness = np.sqrt(lengths).sum(-1) ** 2 / (_SAMPLES * total)
        mean = self._trust / _SAMPLES * total
        self.grain = _GRAIN * mean * evenness**_GRAIN_POWER
        corner = _CORNER * self._unmeasured * mean * evenness**_CORNER_POWER
        self._least_length.T[:] = self._step_size + self._dual_step * corner


def _texture_share(patterns: Patterns, signals: np.ndarray) -> np.ndarray:
    """Return 1 for each image whose detail is spread over the signals, down to 0 if periodic."""
    if patterns.bayer:  # the mosaic itself is periodic
        return np.ones(len(signals))
    sizes = np.abs(patterns.without_level(signals).compress(patterns.fineness > 0.3, axis=1))
    evenness = sizes.sum(-1) ** 2 / (sizes.shape[1] * np.vecdot(sizes, sizes) + 1e-30)
    return np.interp(evenness, (_PERIODIC, _TEXTURED), (0, 1))


@lru_cache(maxsize=8)
def _neighbours(rows: int, cols: int) -> np.ndarray:
    """Return the numbers (3, samples) of evenly spread pixels, and of those below and beside."""
    count = np.arange(_SAMPLES)
    row, col = count * rows // _SAMPLES, (count * (5**0.5 - 1) / 2 % 1 * cols).astype(np.intp)
    here = row * cols + col
    return np.stack([here, here + cols * (row < rows - 1), here + (col < cols - 1)])
