"""Takes raw readings through every correction, run by run, to their signals."""

from dataclasses import replace

import numpy as np

from napari_spi.calibration import trends
from napari_spi.calibration.corrections.lamp import remove_ripple
from napari_spi.calibration.corrections.pairs import correct_pairs
from napari_spi.calibration.corrections.run import FEWEST_PATTERNS, RunState, drift_note
from napari_spi.calibration.corrections.unpaired import correct_signed, correct_single
from napari_spi.data.layout import Layout
from napari_spi.data.raw import Readings
from napari_spi.errors import SpiError
from napari_spi.patterns.patterns import Patterns


class Corrector:
    """Corrects the readings of one layout, and says in `notes` what it did."""

    def __init__(
        self, layout: Layout, dark: np.ndarray | None, *, drift: bool, faults: bool
    ) -> None:
        self.notes: list[str] = []
        self._layout, self._one_run = layout, replace(layout, runs=1, repeats=1)
        self._dark, self._drift, self._faults = dark, drift, faults

    def signals(
        self, readings: Readings, reference: np.ndarray | None, series: bool
    ) -> tuple[Patterns, np.ndarray]:
        """Return the usable patterns and their signals: a column per run, or the runs' mean."""
        layout = self._layout
        runs = layout.split(readings.data.reshape(len(readings), -1))
        gains = None
        if reference is not None and self._drift:
            gains = self._lamp(layout.split(reference).mean(axis=2), runs.sum(axis=(2, 3)))
        each, usable, full_scale = [], [], readings.metadata.get("full_scale")
        for number, data in enumerate(runs):
            gain = None if gains is None else gains[number]
            run = self._correct(data, gain, np.inf if full_scale is None else full_scale)
            self.notes += [f"Run {number + 1}: " * (len(runs) > 1) + note for note in run.notes]
            # An untouched run is decoded from its raw readings, so that not even rounding differs.
            if run.notes or gain is not None:
                patterns, signals = self._one_run.decode(run.light)
            else:
                dark = 0.0 if self._dark is None else self._dark
                raw = data.reshape(-1, data.shape[-1])
                patterns, signals = replace(layout, runs=1).decode(raw, dark)
            each.append(signals)
            usable.append(run.usable)
            del run  # and with it a copy of the readings
        signals, kept = _combined(np.stack(each), np.stack(usable), series)
        if not kept.any():
            raise SpiError("No reading is usable, since they clipped; lower the light or the gain.")
        if layout.repeats > 1:
            self.notes.append(f"Averaged {layout.repeats} readings of each exposure.")
        if layout.runs > 1:
            verb = "Kept {} runs as a time series." if series else "Averaged {} runs."
            self.notes.append(verb.format(layout.runs))
        if readings.data.ndim == 1 and not series:
            signals = signals[:, 0]
        return (patterns, signals) if kept.all() else (patterns[kept], signals[kept])

    def _correct(self, data: np.ndarray, gain: np.ndarray | None, full_scale: float) -> RunState:
        """Correct one run, (exposures, repeats, bands)."""
        layout, peaks = self._one_run, _peaks(data, full_scale)
        light = data.mean(axis=1)
        light -= self._floor(light)
        if gain is not None:
            light /= gain[:, None]
        usable = np.ones(len(layout.patterns), bool)
        clipped = (peaks >= full_scale) & self._faults
        run = RunState(layout, light, self._dark is not None, clipped, peaks == peaks.max(), usable)
        if self._drift and gain is None and layout.encoding != "signed":
            remove_ripple(run)
        if layout.pair_slices:
            correct_pairs(run, *layout.pair_slices, self._drift and gain is None, self._faults)
        elif layout.encoding == "single":
            correct_single(run, self._drift and gain is None, self._faults)
        elif self._faults:
            correct_signed(run)
        return run

    def _floor(self, data: np.ndarray) -> np.ndarray | float:
        """Return the dark reading; failing that, the complement of the all-on pattern is one."""
        floor = self._one_run.all_off(data) if self._dark is None else self._dark
        return 0.0 if floor is None or self._layout.encoding == "signed" else floor

    def _lamp(self, reference: np.ndarray, brightness: np.ndarray) -> np.ndarray:
        """Return the lamp's level relative to its start, from a reference (runs, exposures)."""
        usual = np.median(reference)
        gain = reference.ravel() / (usual or np.inf)
        if len(gain) < 2 or not np.median(gain) > 5 * trends.jitter(gain):
            raise SpiError("The reference channel holds no steady light; choose another channel.")
        gain = np.where(gain > 0.2, gain, 1.0)  # the lamp was off: a dropout, and not a drift
        if len(gain) >= FEWEST_PATTERNS and (smooth := trends.slow_part(gain)).min() > 0:
            # The reference's own noise would enter every reading, unless it is real flicker.
            quick, slow = (trends.jitter(brightness.ravel() / each) for each in (gain, smooth))
            gain = smooth if slow < quick else gain
        if np.ptp(gain) > 0:
            self.notes.append(drift_note(gain, "the reference channel"))
        return (gain / gain[0]).reshape(reference.shape)


def _peaks(data: np.ndarray, full_scale: float) -> np.ndarray:
    """Return the highest value of each exposure, leaving out the bands of hot pixels."""
    stuck = data.min(axis=(0, 1)) >= min(full_scale, data.max())
    if stuck.any() and not stuck.all():
        data = data[:, :, ~stuck]
    return data.max(axis=(1, 2))


def _combined(signals: np.ndarray, usable: np.ndarray, series: bool) -> tuple[np.ndarray, ...]:
    """Join signals (runs, patterns, bands); return them, and which patterns have a value."""
    if series:
        return signals[:, :, 0].T, usable.min(axis=0)
    weights = (usable / np.maximum(usable.sum(axis=0), 1)).astype(signals.dtype)
    return np.einsum("rp,rpb->pb", weights, signals), usable.max(axis=0)
