"""Judges a method on a real measurement, by signals that it was not shown."""

from collections.abc import Callable

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.measurement.measurement import Measurement
from napari_spi.measurement.pictures import Reconstruction
from napari_spi.metrics.signals import SignalFit, predict

FOLDS = 2
TAIL = 0.2
FEWEST_PATTERNS = 20


def withheld_fit(
    measurement: Measurement, solve: Callable[[Measurement], Reconstruction]
) -> SignalFit:
    """Return how well `solve` predicts the last fifth of the signals, half of them at a time."""
    count = len(measurement)
    if count < FEWEST_PATTERNS:
        raise SpiError(f"Withholding signals needs at least {FEWEST_PATTERNS} patterns.")
    last = np.flatnonzero(~measurement.patterns.all_on)[-round(TAIL * count) :]
    fits = []
    for held in np.array_split(np.random.default_rng(0).permutation(last), FOLDS):
        result = solve(measurement[np.delete(np.arange(count), held)])
        fits.append(predict(result, measurement[held]))
    return SignalFit(np.vstack([f.residual for f in fits]), np.vstack([f.detail for f in fits]))
