"""What the symmetries of a family say about other patterns: mirror images, and a mosaic's twins."""

from dataclasses import replace

import numpy as np

from napari_spi.patterns.bayer import Bayer
from napari_spi.patterns.patterns import Patterns


def transposed(patterns: Patterns) -> Patterns:
    """Return the patterns whose signals, unchanged, are those of the transposed scene."""
    bayer = _rearranged(patterns.bayer, (0, 2, 1, 3))
    return replace(patterns.kind.transposed(patterns), bayer=bayer)


def flipped(
    patterns: Patterns, signals: np.ndarray, axis: int
) -> tuple[Patterns, np.ndarray, np.ndarray | slice]:
    """Return the patterns and signals (..., M) of the mirrored scene, and which patterns remain."""
    places = (1, 0, 3, 2) if axis else (2, 3, 0, 1)
    patterns = replace(patterns, bayer=_rearranged(patterns.bayer, places))
    return patterns.kind.flipped(patterns, signals, axis)


def _rearranged(bayer: Bayer | None, places: tuple[int, ...]) -> Bayer | None:
    return bayer and replace(bayer, phase="".join(bayer.phase[place] for place in places))


def mosaic_patterns(patterns: Patterns, bayer: Bayer) -> tuple[Patterns, np.ndarray]:
    """Return the patterns of the grey mosaic, and the signals to copy for those that were added.

    A mosaic holds red minus blue twice, around its right and its bottom carrier, and interpolation
    averages the two. The colour order measures mostly the first, so the second is copied from it.
    """
    grey, none = replace(patterns, bayer=None), np.zeros(0, int)
    if patterns.family != "hadamard" or patterns.cropped or bayer.cell > 1:
        return grey, none
    (rows, cols), (u, v) = patterns.shape, patterns.table.T
    right, bottom = (2 * u < rows) & (2 * v >= cols), (2 * u >= rows) & (2 * v < cols)
    number, last = u * cols + v, rows * cols - 1
    if not np.isin([cols - 1, last - cols + 1], number).all() or right.sum() < 1.5 * bottom.sum():
        return grey, none
    # Only what lies near the carrier is colour rather than brightness.
    lone = right & (u + (cols - v) < cols // 4) & ~np.isin(last - number, number)
    twins = np.subtract((rows - 1, cols - 1), patterns.table[lone])
    return replace(grey, table=np.vstack([patterns.table, twins])), np.flatnonzero(lone)
