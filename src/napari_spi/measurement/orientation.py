"""Flips and transposes the picture that a measurement will give. Readings cannot reveal either."""

from dataclasses import replace

import numpy as np

from napari_spi.measurement.measurement import Measurement
from napari_spi.patterns.bayer import Bayer
from napari_spi.patterns.patterns import Patterns


def oriented(
    measurement: Measurement,
    *,
    transpose: bool = False,
    flip_vertical: bool = False,
    flip_horizontal: bool = False,
) -> Measurement:
    """Return the measurement of the picture transposed, and then flipped."""
    patterns, signals, done = measurement.patterns, measurement.signals, []
    if transpose:
        patterns = _transposed(patterns)
        done.append("Transposed the picture.")
    for axis, way in enumerate(("top to bottom", "left to right")):
        if (flip_vertical, flip_horizontal)[axis]:
            patterns, signals = _flipped(patterns, signals, axis)
            done.append(f"Flipped the picture {way}.")
    if not done:
        return measurement
    corrections = (*measurement.corrections, *done)
    return replace(measurement, patterns=patterns, signals=signals, corrections=corrections)


def _transposed(patterns: Patterns) -> Patterns:
    if patterns.family == "dense":
        table = patterns.table.swapaxes(1, 2)
    else:
        table = patterns.table[:, [1, 0, 2][: patterns.table.shape[1]]]
    bayer = _rearranged(patterns.bayer, (0, 2, 1, 3))
    return replace(patterns, shape=patterns.shape[::-1], table=table, bayer=bayer)


def _flipped(patterns: Patterns, signals: np.ndarray, axis: int) -> tuple[Patterns, np.ndarray]:
    patterns = replace(
        patterns, bayer=_rearranged(patterns.bayer, ((2, 3, 0, 1), (1, 0, 3, 2))[axis])
    )
    if patterns.family == "dense":
        return replace(patterns, table=np.flip(patterns.table, axis + 1)), signals
    if patterns.family == "hadamard":
        # A Walsh function with an odd number of sign changes is its own mirror image, negated.
        return patterns, np.where(patterns.table[:, axis] % 2, -signals.T, signals.T).T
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
    pictures = np.flip(replace(patterns, bayer=None).operator.pinv(signals.T), axis - 2)
    return mirrored, replace(mirrored, bayer=None).operator.forward(pictures).T


def _rearranged(bayer: Bayer | None, places: tuple[int, ...]) -> Bayer | None:
    return bayer and replace(bayer, phase="".join(bayer.phase[place] for place in places))
