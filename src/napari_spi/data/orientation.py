"""Flips and transposes the picture that a measurement will give. Readings cannot reveal either."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress

import numpy as np

from napari_spi.data.measurement import Measurement
from napari_spi.patterns.bayer import Bayer
from napari_spi.patterns.patterns import Patterns

_TRANSPOSED = "Transposed the picture."
_FLIPPED = ("Flipped the picture top to bottom.", "Flipped the picture left to right.")


def oriented(
    measurement: Measurement,
    *,
    transpose: bool = False,
    flip_vertical: bool = False,
    flip_horizontal: bool = False,
) -> Measurement:
    """Return the measurement of the picture transposed, and then flipped."""
    wanted = (transpose, flip_vertical, flip_horizontal)
    return oriented_as(measurement, compress((_TRANSPOSED, *_FLIPPED), wanted))


def oriented_as(measurement: Measurement, corrections: Iterable[str]) -> Measurement:
    """Repeat the flips and transpositions that are among another measurement's `corrections`."""
    for note in corrections:
        patterns, signals = measurement.patterns, measurement.signals
        if note == _TRANSPOSED:
            patterns = _transposed(patterns)
        elif note in _FLIPPED:
            patterns, signals = _flipped(patterns, signals, _FLIPPED.index(note))
        else:
            continue
        done = (*measurement.corrections, note)
        measurement = replace(measurement, patterns=patterns, signals=signals, corrections=done)
    return measurement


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
