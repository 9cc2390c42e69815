"""What a series of numbers looks like, where no name tells."""

import numpy as np

from napari_spi.errors import SpiError

LEAST_BANDS = 4  # that can be told from readings by their look


def rises(series: np.ndarray) -> bool:
    return bool((series[1:] > series[:-1]).all())


def is_smooth(series: np.ndarray) -> bool:
    """Whether it advances in steps that change only slowly."""
    steps = np.diff(series[:4096])
    return len(series) > 2 and bool(np.mean(abs(np.diff(steps)) < 0.15 * abs(steps[1:])) >= 0.9)


def in_nanometres(series: np.ndarray, least: float = 150) -> bool:
    return bool(least <= series.min() and series.max() <= 30_000)


def is_wavelengths(series: np.ndarray) -> bool:
    return len(series) >= LEAST_BANDS and in_nanometres(series) and is_smooth(series)


def counts(series: np.ndarray) -> bool:
    """Whether it goes 0, 1, 2… or 1, 2, 3…"""
    return len(series) > 0 and series[0] in (0, 1) and bool((np.diff(series) == 1).all())


def numbers_rows(series: np.ndarray) -> bool:
    """Whether a column numbers the rows, or pairs of them. One that slips is refused."""
    if len(series) < 2 or series[0] not in (0, 1):
        return False
    if counts(series) or (len(series) > 3 and counts(series[::2]) and counts(series[1::2])):
        return counts(series) or series[0] == series[1]
    steps = np.diff(series)
    if (steps == 1).mean() > 0.8 and (steps >= 0).all() and not (steps % 1).any():
        at = int((steps != 1).argmax())
        raise SpiError(
            f"Its row numbers go from {series[at]:.0f} to {series[at + 1]:.0f}, "
            "so a reading is missing or repeated."
        )
    return False
