"""Turns the bands of a cube into a few component images, and those back into bands."""

from dataclasses import dataclass

import numpy as np

from napari_spi.measurement.measurement import Measurement


@dataclass(frozen=True, eq=False)
class Components:
    """Signals (K, M), their noise (K,) if known, and spectra (K, bands) unless they are the bands."""

    signals: np.ndarray
    noise: np.ndarray | None = None
    basis: np.ndarray | None = None

    def recombine(self, images: np.ndarray, bands: slice = slice(None)) -> np.ndarray:
        """Return (bands, channels, rows, cols) from one image per component."""
        if self.basis is None:
            return images[bands]
        return np.tensordot(self.basis[:, bands].T.astype(np.float32), images, axes=1)

    def recombine_spread(self, spread: np.ndarray) -> np.ndarray:
        """Return each band's standard deviation from those of independent components."""
        if self.basis is None:
            return spread
        size = np.abs(self.basis).max() * (spread.max() or 1)
        weights = (self.basis.T * ((spread.max() or 1) / size)).astype(np.float32)
        variance = np.tensordot(weights**2, (spread / (spread.max() or 1)) ** 2, axes=1)
        return np.sqrt(variance, out=variance) * np.float32(size)


def decompose(
    measurement: Measurement, *, joint: bool, rank: int | None, noise: float | None
) -> Components:
    signals = measurement.signals.reshape(len(measurement), -1).T
    if not joint or measurement.bands == 1:
        return Components(signals, None if noise is None else np.full(len(signals), noise))
    _, values, basis = np.linalg.svd(signals.T[~measurement.patterns.all_on], full_matrices=False)
    sigma = np.median(values) / np.sqrt(max(signals.shape))
    kept = rank or max(1, int(np.sum(values > 2.5 * np.median(values))))
    kept = min(kept, 16)
    mean = signals[:, 0] - basis[:kept].T @ (basis[:kept] @ signals[:, 0])
    basis = np.vstack([basis[:kept], mean / np.linalg.norm(mean)])
    return Components(basis @ signals, np.full(kept + 1, sigma), basis)
