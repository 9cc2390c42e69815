"""What the symmetries of a family say about other patterns: mirror images, and a mosaic's twins."""

from dataclasses import replace

import numpy as np

from napari_spi.patterns.bayer import Bayer
from napari_spi.patterns.patterns import Patterns


def transposed(patterns: Patterns) -> Patterns:
    """Return the patterns whose signals, unchanged, are those of the transposed scene."""
    if patterns.family == "dense":
        table = patterns.table.swapaxes(1, 2)
    else:
        table = patterns.table[:, [1, 0, 2][: patterns.table.shape[1]]]
    bayer = _rearranged(patterns.bayer, (0, 2, 1, 3))
    return replace(patterns, shape=patterns.shape[::-1], table=table, bayer=bayer)


def flipped(
    patterns: Patterns, signals: np.ndarray, axis: int
) -> tuple[Patterns, np.ndarray, np.ndarray | slice]:
    """Return the patterns and signals (..., M) of the mirrored scene, and which patterns remain."""
    places = (1, 0, 3, 2) if axis else (2, 3, 0, 1)
    patterns = replace(patterns, bayer=_rearranged(patterns.bayer, places))
    if patterns.family == "dense":
        return replace(patterns, table=np.flip(patterns.table, axis + 1)), signals, slice(None)
    if patterns.family == "hadamard":
        # A Walsh function with an odd number of sign changes is its own mirror image, negated.
        return patterns, np.where(patterns.table[:, axis] % 2, -signals, signals), slice(None)
    # A mirrored wave is shifted by one pixel, which mixes its cosine and its sine. Waves that
    # were measured in one phase only are lost.
    table = patterns.table.copy()
    table[:, axis] *= -1
    waves = patterns.table[:, :2] % patterns.shape
    _, wave = np.unique(waves, axis=0, return_inverse=True)
    phases = np.zeros((wave.max() + 1, 2), bool)
    phases[wave, patterns.table[:, 2]] = True
    kept = phases[wave].all(axis=1) | (2 * waves[:, axis] % patterns.shape[axis] == 0)
    mirrored = replace(patterns, table=table[kept])
    pictures = np.flip(replace(patterns, bayer=None).operator.pinv(signals), axis - 2)
    return mirrored, replace(mirrored, bayer=None).operator.forward(pictures), kept


def _rearranged(bayer: Bayer | None, places: tuple[int, ...]) -> Bayer | None:
    return bayer and replace(bayer, phase="".join(bayer.phase[place] for place in places))


def mosaic_patterns(patterns: Patterns, bayer: Bayer) -> tuple[Patterns, np.ndarray]:
    """Return the patterns of the grey mosaic, and the signals to copy for those that were added.

    A mosaic holds red minus blue twice, around its right and its bottom carrier, and interpolation
    averages the two. The colour order measures mostly the first, so the second is copied from it.
    """
    grey, none = replace(patterns, bayer=None), np.zeros(0, int)
    if patterns.family != "hadamard" or bayer.cell > 1:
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
