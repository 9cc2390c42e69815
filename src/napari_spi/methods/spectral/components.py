"""The images that a method solves for, and the way back from them to bands."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from napari_spi.methods.conditioning import weak_modes
from napari_spi.patterns.patterns import Patterns

_VALUES_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class Bands:
    """Each band as an image of its own: `signals` (images, M), and their σ (images,) if known.

    `band_noise` is the σ of each band's signals, if comparing the bands has revealed it.
    """

    patterns: Patterns
    signals: np.ndarray
    noise: np.ndarray | None
    band_noise: np.ndarray | None = field(default=None, kw_only=True)

    def recombine(self, images: np.ndarray, band: int | None = None) -> np.ndarray:
        """Return every band, or only one, as (bands, channels, rows, cols)."""
        return images if band is None else images[band : band + 1].copy()

    def recombine_spread(self, spread: np.ndarray) -> np.ndarray:
        """Return each band's standard deviation, given those of the images."""
        return spread


@dataclass(frozen=True, eq=False)
class Components(Bands):
    """band = level + unit·(spectraᵀ·images + least-norm image of the remainder).

    Attributes
    ----------
    spectra
        One row per image to solve for, then one per image in `spots`, which are known already.
    remainder
        (M, bands), or None.
    """

    spectra: np.ndarray
    level: np.ndarray
    unit: float
    spots: Sequence[np.ndarray] = ()
    remainder: np.ndarray | None = None

    def recombine(self, images: np.ndarray, band: int | None = None) -> np.ndarray:
        chosen = slice(None) if band is None else slice(band, band + 1)
        # The level joins as one more component, a flat one, to spare a pass over the cube.
        every = np.stack([*images, *self.spots, np.ones_like(images[0])])
        spectra = np.vstack([self.unit * self.spectra[:, chosen], self.level[chosen]])
        bands = np.tensordot(spectra.T.astype(np.float32), every, axes=1)
        if self.remainder is not None:
            remainder = self.remainder[:, chosen]
            step = max(1, _VALUES_AT_ONCE // self.patterns.pixels)
            for first in range(0, len(bands), step):
                signals = np.float32(self.unit) * remainder[:, first : first + step].T
                ridge = weak_modes(self.patterns, signals).ridge
                bands[first : first + step] += self.patterns.operator.pinv(signals, ridge)
        return bands

    def recombine_spread(self, spread: np.ndarray) -> np.ndarray:
        squares = (self.spectra[: len(spread)] ** 2).T.astype(np.float32)
        variance = np.tensordot(squares, spread**2, axes=1)
        return np.multiply(np.sqrt(variance, out=variance), self.unit, out=variance)
