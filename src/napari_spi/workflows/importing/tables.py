"""Tables whose columns are no bands: phase steps, complements, runs or frames."""

from dataclasses import replace

import numpy as np

from napari_spi.calibration.robust import scatter
from napari_spi.data import Correction, Layout, Readings, Trace

_MOST_COLUMNS = 4  # phase steps
_CLEAR_IMBALANCE = 5  # typical signals


def untimed(trace: Trace) -> np.ndarray:
    """Return the whole table of a file whose first column rises, and so has passed for time."""
    return np.column_stack([trace.time, *trace.data])


def in_a_row(readings: Readings, listed: Layout | None = None) -> Readings:
    """Return a table with one row per pattern and one column per exposure as a single column.

    The other way round works too. The readings show that, or else the table's size fits the
    patterns `listed` in a file. Any other table is returned as it is.
    """
    table = readings.data
    if table.ndim == 1 or readings.wavelengths is not None or "frames" in readings.metadata:
        return readings
    table = table.T if len(table) <= _MOST_COLUMNS < table.shape[1] else table
    if not 1 < table.shape[1] <= _MOST_COLUMNS < len(table):
        return readings
    fits = listed and listed.steps == table.shape[1] and listed.exposures == table.size
    if not (fits if listed else _share_the_light(table)):
        return readings
    metadata = {name: value for name, value in readings.metadata.items() if name != "columns"}
    calibration = (*readings.calibration, Correction("columns", table.shape[1]))
    single = readings.with_bands(np.array([0]))
    return replace(
        single, data=table.ravel(), times=None, metadata=metadata, calibration=calibration
    )


def _share_the_light(table: np.ndarray) -> bool:
    """Whether one column falls as another rises, whereas bands and runs rise and fall together."""
    steps = np.diff(table.astype(np.float64), axis=0)
    sizes = np.abs(steps).mean(axis=0)
    if len(sizes) == _MOST_COLUMNS and sizes[[1, 3]].max() < sizes[[0, 2]].min():
        sizes[[1, 3]] = sizes[[0, 2]]  # the sines of a plain or symmetric scene are faint
    if not sizes.max() < 3 * sizes.min():  # one is a reference channel, say
        return False
    steps /= sizes
    # Of unrelated columns the sum would move √columns times as much as each.
    if np.abs(steps.sum(axis=1)).mean() < 0.6 * np.sqrt(table.shape[1]):
        # So do bands of opposite contrast, but not at the all-on pattern.
        sums = table[:16].sum(axis=1)
        return bool(sums[0] - np.median(sums) < np.ptp(table, axis=1).max() / 2)
    # Noise can hide that, and split patterns lack it, but only one column holds the all-on reading.
    first, usual = table[0], np.median(table, axis=0)
    alike = np.ptp(usual) < 0.25 * np.ptp(first)
    return bool(alike and first.max() >= np.quantile(table, 0.99) and first.min() <= usual.min())


def balanced(readings: Readings, layout: Layout) -> Readings:
    """Match the gains of two detectors, which read patterns and complements into a column each."""
    patterns = layout.patterns
    two_columns = Correction("columns", 2) in readings.calibration and layout.adjacent
    if not (two_columns and patterns.kind.is_binary and patterns.all_on[0] and len(patterns) >= 32):
        return readings
    table = readings.data.reshape(-1, 2)
    usual = np.median(table, axis=0)
    difference = table[:, 0] - table[:, 1]
    if np.ptp(usual) <= _CLEAR_IMBALANCE * scatter(difference - np.median(difference)):
        return readings
    # The all-on pair takes each detector from its usual level, half the light, to all or none.
    swings = np.abs(table[0] - usual)
    if not swings.max() < 3 * swings.min():
        return readings
    gain = swings[0] / swings[1]
    second = usual[0] + gain * (table[:, 1] - usual[1])
    calibration = (*readings.calibration, Correction("balance", gain))
    return replace(
        readings, data=np.column_stack([table[:, 0], second]).ravel(), calibration=calibration
    )


def along_first_axis(readings: Readings, exposures: int) -> Readings:
    """Transpose a table that has one column, and not one row, for each of so many exposures."""
    if readings.wavelengths is not None or readings.data.shape[1:] != (exposures,):
        return readings
    if len(readings) == exposures:
        return readings
    return Readings(readings.data.T, calibration=(*readings.calibration, Correction("rows")))
