"""Filters and baselines along the spectrum, for any spacing of the bands.

Spectra are finite arrays (pixels, bands), and their `positions` (bands,) ascend.
"""

from functools import lru_cache

import numpy as np

from napari_spi.errors import SpiError

_BANDS_AT_ONCE = 32
_CLOSEST = 1e-3  # of the mean step: how far apart a hull takes two bands of one wavelength to lie
_POLYNOMIAL_ROUNDS = 25


def savitzky_golay(
    spectra: np.ndarray, positions: np.ndarray, width: float, derivative: int = 0
) -> np.ndarray:
    """Return the value or a derivative, at each band, of a parabola fitted to the bands near it.

    Those lie within a window of this `width`, which stops at the ends of the spectrum, and are at
    least the band and its neighbours. With even steps that is `scipy.signal.savgol_filter`.
    """
    made = np.empty(spectra.shape[::-1], np.float32)
    for bands, window, weights in _parabolas(positions.tobytes(), width, derivative):
        np.matmul(weights, spectra.T[window], out=made[bands])
    return made.T


@lru_cache(4)
def _parabolas(
    packed: bytes, width: float, derivative: int
) -> list[tuple[slice, slice, np.ndarray]]:
    """Return the filter's banded matrix as dense tiles: their rows, columns and values."""
    distinct, rank = np.unique(x := np.frombuffer(packed), return_inverse=True)
    if len(distinct) < 3:
        raise SpiError("Smoothing and derivatives need at least three unmasked bands.")
    half, rank = width / 2 * (1 + 1e-9), rank.clip(1, len(distinct) - 2)
    centre = x.clip(x[0] + width / 2, x[-1] - width / 2)
    first = np.searchsorted(x, np.minimum(centre - half, distinct[rank - 1]))
    end = np.searchsorted(x, np.maximum(centre + half, distinct[rank + 1]), "right")
    tiles = []
    for bands in (slice(n, n + _BANDS_AT_ONCE) for n in range(0, len(x), _BANDS_AT_ONCE)):
        window = slice(first[bands].min(), end[bands].max())
        index = np.arange(len(x))[window]
        used = (index >= first[bands, None]) & (index < end[bands, None])
        span = (x[end[bands] - 1] - x[first[bands]])[:, None]
        design = ((x[window] - x[bands, None]) / span)[..., None] ** np.arange(3) * used[..., None]
        weights = np.linalg.pinv(design)[:, derivative] * max(derivative, 1) / span**derivative
        tiles.append((bands, window, weights.astype(np.float32)))
    return tiles


def upper_hull(spectra: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return each spectrum's least concave majorant, which spectroscopists call its continuum.

    Its slopes are the falling isotonic regression of the spectrum's, which takes linear time.
    """
    from scipy.optimize import isotonic_regression

    if len(positions) < 3 or positions[0] == positions[-1]:
        raise SpiError("A baseline needs at least three unmasked bands.")
    steps = np.diff(positions)
    steps = np.maximum(steps, _CLOSEST * steps.mean())
    hull = np.array(spectra, np.float64, order="C")
    falls = hull[:, :-1] - hull[:, 1:]
    falls /= steps
    # One regression serves all the spectra, since each is lifted clear of the one before.
    size = np.maximum(falls.max(axis=1), -falls.min(axis=1))[:, None] + np.finfo(float).tiny
    lift = 3.0 * np.arange(len(falls))[:, None]
    falls /= size
    falls += lift
    falls = isotonic_regression(falls.ravel(), weights=np.tile(steps, len(falls))).x
    rises = lift - falls.reshape(len(hull), -1)
    rises *= size
    np.multiply(rises, steps, out=hull[:, 1:])
    return np.cumsum(hull, axis=1, out=hull).astype(np.float32)


def polynomial_baseline(spectra: np.ndarray, positions: np.ndarray, degree: int) -> np.ndarray:
    """Return a polynomial under each spectrum's peaks, and through the noise between them.

    Each round cuts off what stands more than the residuals' standard deviation above the last fit:
    a modified polynomial fit (ModPoly) that allows for noise.
    """
    if len(np.unique(positions)) <= degree + 1:
        raise SpiError(f"A baseline of degree {degree} needs at least {degree + 2} unmasked bands.")
    scaled = np.interp(positions, positions[[0, -1]], (-1, 1))
    basis = np.linalg.qr(np.polynomial.legendre.legvander(scaled, degree)).Q.astype(np.float32)
    rest = np.array(spectra.T, order="C")
    fit, coefficients = np.empty_like(rest), np.zeros((degree + 1, len(spectra)), np.float32)
    for _ in range(_POLYNOMIAL_ROUNDS):
        coefficients += (change := basis.T @ rest)
        rest -= np.matmul(basis, change, out=fit)
        np.minimum(rest, np.sqrt(np.einsum("bp,bp->p", rest, rest) / len(rest)), out=rest)
    return np.matmul(basis, coefficients, out=fit).T


def trapezoid_weights(positions: np.ndarray) -> np.ndarray:
    """Return the factor of each band in the area under a spectrum."""
    halves = np.diff(positions) / 2
    return (np.append(0, halves) + np.append(halves, 0)).astype(np.float32)


def quotient(dividend: np.ndarray, divisor: np.ndarray) -> np.ndarray:
    """Divide, with NaN where the divisor is not positive."""
    return dividend / np.where(divisor > 0, divisor, np.float32(np.nan))
