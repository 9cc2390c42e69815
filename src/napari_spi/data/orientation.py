"""Flips and transposes the picture that a measurement will give. Readings cannot reveal either."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress

from napari_spi.data.measurement import Measurement
from napari_spi.patterns.symmetry import flipped, transposed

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
            patterns = transposed(patterns)
        elif note in _FLIPPED:
            patterns, signals, _ = flipped(patterns, signals.T, _FLIPPED.index(note))
            signals = signals.T
        else:
            continue
        done = (*measurement.corrections, note)
        measurement = replace(measurement, patterns=patterns, signals=signals, corrections=done)
    return measurement
