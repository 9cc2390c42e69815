"""Images as cosine spectra: what natural scenes hold at each frequency, and changes of grid."""

import numpy as np
from scipy import fft

from napari_spi.methods.variation import OPPONENT, mixed

Shape = tuple[int, int]

_OPPONENTS = OPPONENT.astype(np.float32)
_OPPONENT_POWER = (3, 0.2, 0.03)  # of each in photographs
_DECAY, _KNEE = 2.5, 2  # power falls as frequency^−decay above this many half cycles


def analyse(images: np.ndarray) -> np.ndarray:
    """Return the orthonormal spectra of images (..., channels, rows, cols)."""
    return fft.dctn(mixed(images, _OPPONENTS), axes=(-2, -1), norm="ortho")


def synthesise(spectra: np.ndarray) -> np.ndarray:
    return mixed(fft.idctn(spectra, axes=(-2, -1), norm="ortho"), _OPPONENTS.T)


def natural_power(channels: int, shape: Shape) -> np.ndarray:
    """Return the variance of each entry of a spectrum, for scenes of variance 1."""
    down, across = (np.arange(side) * (max(shape) / side) for side in shape)
    power = (down[:, None] ** 2 + across**2 + _KNEE**2) ** (-_DECAY / 2)
    shares = _OPPONENT_POWER if channels == 3 else (1,)
    return np.multiply.outer(shares, power / power.mean()).astype(np.float32)


def regrid(images: np.ndarray, shape: Shape) -> np.ndarray:
    """Resample by dropping or appending frequencies, which leaves white noise white."""
    rows, cols = images.shape[-2:]
    if (rows, cols) == shape:
        return images
    spectra = fft.dctn(images, axes=(-2, -1), norm="forward")
    return fft.idctn(spectra, s=shape, axes=(-2, -1), norm="forward")
