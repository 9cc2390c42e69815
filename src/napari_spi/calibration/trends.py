"""Robust statistics of a long series: its scatter, its local level and its slow part."""

import numpy as np
from numpy.polynomial import legendre

_NEIGHBOURS = 31
_MOST_DEGREE = 32


def scatter(values: np.ndarray) -> float:
    """Return the standard deviation about zero that `values` would have without outliers."""
    return float(np.median(np.abs(values)) / 0.6745)


def jitter(values: np.ndarray) -> float:
    """Return the standard deviation of the part of `values` that changes from one to the next."""
    steps = np.diff(values) if len(values) > 1 else np.zeros(1)
    # A high quantile, since most steps of finely digitised values can be exactly zero.
    return float(np.quantile(np.abs(steps - np.median(steps)), 0.8) / (1.2816 * np.sqrt(2)))


def running_median(values: np.ndarray, width: int = _NEIGHBOURS) -> np.ndarray:
    from scipy.ndimage import median_filter

    return median_filter(values, min(width, len(values)) - 1 | 1, mode="mirror")


def local_level(values: np.ndarray) -> np.ndarray:
    """Return a running median that follows a slope right to both ends."""
    place, lag = np.arange(len(values)), max(1, min(len(values) // 4, _NEIGHBOURS))
    slopes = (values[lag:] - values[:-lag]) / lag
    first, last = np.median(slopes[: 2 * lag]), np.median(slopes[-2 * lag :])
    ramp = first * place + (last - first) * place**2 / (2 * len(values))
    return running_median(values - ramp) + ramp


def polynomial_trend(values: np.ndarray) -> np.ndarray:
    """Return the lowest polynomial that follows `values`, whose scatter may vary along the way.

    It is a constant unless a higher term stands clear of that scatter.
    """
    count = len(values)
    place, starts = np.linspace(-1, 1, count), np.arange(0, count, count // 1024 + 1)
    trend, least = local_level(values), 1e-7 * np.abs(values).max() + 1e-100
    for _ in range(4):
        residual = np.abs(values - trend)
        spread = np.maximum(running_median(residual), 0.2 * np.median(residual)) / 0.6745 + least
        weight = 1 / (spread**2 + residual**2 / 4)
        total, at, mean = (np.add.reduceat(weight * part, starts) for part in (1, place, values))
        root = np.sqrt(total)
        basis = legendre.legvander(at / total, min(_MOST_DEGREE, count // 8))
        orthonormal, triangle = np.linalg.qr(basis * root[:, None])
        terms = orthonormal.T @ (mean / root)
        last = np.flatnonzero(np.abs(terms) > 4).max(initial=0)
        used = last + 2 if last else 1  # the term after the last clear one is rarely zero
        trend = legendre.legval(place, np.linalg.solve(triangle[:used, :used], terms[:used]))
    return trend


def slow_part(values: np.ndarray) -> np.ndarray:
    """Return `values` without their white noise: only what stands clear of it in the spectrum."""
    from scipy.fft import dct, idct
    from scipy.ndimage import uniform_filter1d

    ramp = np.linspace(-1, 1, len(values))
    ramp /= np.linalg.norm(ramp)
    slope = ramp @ values
    spectrum = dct(values - values.mean() - slope * ramp, norm="ortho")
    noise = scatter(spectrum[len(values) // 2 :])
    clear = uniform_filter1d(spectrum**2, 17) > 5 * noise**2
    line = values.mean() + ramp * (slope if abs(slope) > 5 * noise or clear[0] else 0)
    return line + idct(spectrum * clear, norm="ortho")


def random_walk(values: np.ndarray) -> np.ndarray | None:
    """Return the likeliest random walk under the scatter of `values`; None if none stands clear."""
    from scipy.linalg import cho_solve_banded, cholesky_banded
    from scipy.ndimage import uniform_filter1d

    squares = np.diff(values, prepend=values[1]) ** 2 / 2
    variance = uniform_filter1d(squares, _NEIGHBOURS)
    weights = 1 / np.maximum(variance, 0.1 * np.median(variance) + (1e-7 * values.max()) ** 2)
    fits = []
    for stiffness in np.median(weights) * np.array([1e10, 1e5, 1e4, 1e3, 300, 100, 30, 10, 3]):
        bands = np.stack([np.full(len(values), -stiffness), weights + 2 * stiffness])
        bands[1, [0, -1]] -= stiffness
        factor = cholesky_banded(bands)
        walk = cho_solve_banded((factor, False), weights * values)
        misfit = weights @ (values - walk) ** 2 + stiffness * np.sum(np.diff(walk) ** 2)
        # Twice the negative log-likelihood, less a constant.
        cost = misfit + 2 * np.log(factor[1]).sum() - (len(values) - 1) * np.log(stiffness)
        fits.append((cost, walk))
    cost, walk = min(fits, key=lambda fit: fit[0])
    return walk if cost < fits[0][0] - 40 else None
