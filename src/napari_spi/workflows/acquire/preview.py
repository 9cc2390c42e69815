"""The picture so far."""

import math

import numpy as np

from napari_spi.data.measurement import Measurement
from napari_spi.data.pictures import Reconstruction
from napari_spi.patterns.patterns import Patterns

_MOST_VALUES = 2**22  # of a cube; a larger one is previewed with its bands binned


def quick_picture(measurement: Measurement) -> Reconstruction:
    """Return the least-norm picture, which takes an instant."""
    from napari_spi.methods.run import Run  # slow to import

    return Run(measurement, "pinv").finish()


class Preview:
    """One thread may `add` readings, cheaply, while another asks for the `picture`."""

    def __init__(
        self, patterns: Patterns, repeats: int, bands: int, wavelengths: np.ndarray | None
    ) -> None:
        self._patterns, self._repeats, self._count = patterns, repeats, 0
        self._starts = np.arange(0, bands, math.ceil(bands * patterns.pixels / _MOST_VALUES))
        self._sizes = np.diff(self._starts, append=bands)
        self._signals = np.empty((len(patterns), len(self._starts)), np.float32)
        self._wavelengths = None if wavelengths is None else self._binned(wavelengths)
        self._is_cube = bands > 1 or wavelengths is not None

    def __len__(self) -> int:
        return self._count

    def add(self, readings: np.ndarray) -> None:
        """Take the next whole patterns' readings, (exposures, bands)."""
        binned = self._binned(readings)
        pairs = binned.reshape(-1, 2, self._repeats, binned.shape[1]).mean(axis=2)
        self._signals[self._count : self._count + len(pairs)] = pairs[:, 0] - pairs[:, 1]
        self._count += len(pairs)

    def picture(self) -> Reconstruction:
        count = self._count
        signals = self._signals[:count] if self._is_cube else self._signals[:count, 0]
        so_far = Measurement(self._patterns[:count], signals, self._wavelengths, judged=True)
        return quick_picture(so_far)

    def _binned(self, values: np.ndarray) -> np.ndarray:
        if len(self._starts) == values.shape[-1]:
            return values
        return np.add.reduceat(values, self._starts, axis=-1) / self._sizes
