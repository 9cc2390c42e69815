"""Robust statistics of a long series: its scatter and its local level."""

from statistics import NormalDist

import numpy as np

OVERLOAD = 1e30  # instruments write 9.9e37 for a value beyond their range
ALL_CLIPPED = "No reading is usable, since they clipped; lower the light or the gain."
_FEWEST_LEVELS = 30  # of a converter; a coarser grid of values is the scene's own
_NEIGHBOURS = 31


def without_overload(values: np.ndarray) -> np.ndarray:
    sound = np.abs(values) < OVERLOAD
    return values if sound.all() else np.where(sound, values, np.median(values))


def without_hot_pixels(clipped: np.ndarray) -> np.ndarray:
    """Return which readings (exposures, bands) clipped, but for the bands that always do so."""
    return clipped if clipped.all() else clipped & ~clipped.all(axis=0)


def sample(values: np.ndarray, most: int = 512) -> np.ndarray:
    """Return evenly spaced rows, at an odd stride so that they miss no half of a pattern set."""
    return values[:: len(values) // most | 1]


def scatter(values: np.ndarray) -> float:
    """Return the standard deviation about zero that `values` would have without outliers."""
    return float(np.median(np.abs(values)) / 0.6745)


def noise_allowance(count: int) -> float:
    """Return the factor by which the rms of `count` values of pure noise may exceed its σ.

    A measured noise is itself uncertain, and so is the energy of one draw of it.
    """
    return 1.1 + 3 / count**0.5


def clipped_rms(values: np.ndarray, sound: float = 0.9) -> np.ndarray:
    """Return the rms down each column, without the values beyond four times that.

    Unlike a median, it also sees the noise of coarse readings, most of which agree exactly. At
    least the share `sound` of the values must be no outliers.
    """
    squares = np.square(values.T, order="C")
    gaussian = NormalDist().inv_cdf((1 + sound) / 2) ** 2
    mean = np.sort(squares)[..., int(sound * (len(values) - 1))] / gaussian
    for _ in range(2):
        kept = squares <= 16 * mean[..., None]
        mean = np.einsum("...n,...n", squares, kept) / kept.sum(axis=-1)
    return np.sqrt(mean)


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


def rounding_step(readings: np.ndarray) -> float:
    """Return the step of the grid on which readings (count, bands) lie, or 0."""
    levels = np.unique(sample(readings, 4096)[:, readings.shape[1] // 2])
    gaps = np.diff(levels.astype(np.float64))
    if len(gaps) < 3:
        return 0.0
    steps = gaps / gaps.min()
    on_grid = np.abs(steps - steps.round()) < 1e-3 * steps.clip(max=100)
    fine = max(steps.sum(), np.abs(levels).max() / gaps.min()) >= _FEWEST_LEVELS
    return float(gaps.min()) if on_grid.all() and fine else 0.0
