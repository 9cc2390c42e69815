"""Takes raw readings through the rig model, run by run, to signals, their noise and a verdict."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_spi.calibration.alignment import (
    align,
    find_slip,
    has_steady_sums,
    slipped,
    unpaired,
)
from napari_spi.calibration.drift import reference_gain, remove_drift, remove_flicker
from napari_spi.calibration.faults import Signals, paired_signals, settle_offset, unpaired_signals
from napari_spi.calibration.multiplexed import calibrate_multiplexed
from napari_spi.calibration.noise import FEWEST_VALUES, Noise, joined, measured_noise
from napari_spi.calibration.plausibility import picture_cost
from napari_spi.calibration.robust import (
    ALL_CLIPPED,
    OVERLOAD,
    noise_allowance,
    sample,
    without_hot_pixels,
)
from napari_spi.calibration.verdict import doubts_about_import
from napari_spi.data import (
    Correction,
    Layout,
    Measurement,
    Multiplex,
    Readings,
    Shown,
    band_count,
    exposures_per_pattern,
    is_binary,
    over_bands,
    per_band,
)
from napari_spi.data.raw import checked_table
from napari_spi.errors import SpiError, finite_array
from napari_spi.patterns.patterns import Patterns

Calibrated = tuple[Signals, Noise | None]  # one run

_BY_SUMS = ("gain", "flicker", "clipped", "recovered")  # corrections that name what showed them
_STEP_SUMS = "the sums of the phase steps"
_VISIBLE = 0.02  # of the picture's contrast, as a change from run to run
_SAFETY = 1.25  # since noise is seldom quite Gaussian and even
_CLEARLY_SMOOTHER = 0.85  # to mistake a motion for a drift left 0.9 or more of a picture's cost
_AS_MOVING = Correction(
    "note",
    detail="The scene changes from frame to frame, so slight changes of the light were left in.",
)
_DROPOUT = 0.25  # of the light in the frames before and after
_BLURRED = (
    "The scene changes from run to run, so their average is blurred; keep them apart as a time "
    "series (--time-series)."
)


def calibrate(
    readings: Readings | ArrayLike,
    layout: Shown,
    *,
    dark: ArrayLike | None = None,
    white: ArrayLike | None = None,
    reference: ArrayLike | None = None,
    series: bool = False,
    drift: bool = True,
    faults: bool = True,
    verdict: bool = True,
) -> Measurement:
    """As `Measurement.from_readings`, but doubts are only recorded, and only with `verdict`."""
    if not isinstance(readings, Readings):
        readings = Readings(finite_array(readings, "readings"))
    bands, table = band_count(readings.data), readings.data.reshape(len(readings), -1)
    if dark is None and readings.dark is not None:
        dark = readings.dark * readings.polarity
    darks = None if dark is None else finite_array(dark, "dark reading").astype(np.float64)
    if darks is not None and darks.size == len(np.atleast_1d(darks)) * bands:
        dark = (darks := darks.reshape(-1, bands)).mean(axis=0)
    dark = per_band(dark, bands, "dark reading")
    if isinstance(layout, Multiplex):
        return calibrate_multiplexed(
            readings, layout, dark, None if white is None else np.asarray(white)
        )
    if reference is not None:
        reference = checked_table(reference, "reference")
        if reference.shape != (len(table),):
            raise SpiError(
                f"There are {reference.size} reference values for {len(table)} readings."
            )
    sources, records = align(over_bands(table), layout, faults)
    raw = layout.split(table[sources] if records else table)
    levels, gains = raw.sum(axis=3, dtype=np.float64).mean(axis=2), np.ones((layout.runs, 1))
    if reference is not None and drift:
        gains, found = reference_gain(layout.split(reference[sources]).mean(axis=2), levels)
        records += found
    patterns = _measured_patterns(layout, levels.mean(axis=0))
    full_scale = np.inf if readings.full_scale is None else readings.full_scale
    one_run = Layout(patterns.uncropped, layout.encoding)
    steady = has_steady_sums(one_run, np.median(levels, axis=0))
    if not steady:  # the level of split or sliding patterns follows the scene, not just the lamp
        drift &= not (layout.parts or patterns.kind.is_sliding)
    rig = _Rig(one_run, dark, darks, full_scale, drift, faults, steady)
    each_run = raw, layout.split(sources < 0).max(axis=2), gains
    runs = list(map(rig.run, *each_run))
    moves = layout.runs > 1 and _scene_moves(runs)
    if moves and series:
        made_first, runs = runs, list(map(rig.moving_run, runs, *each_run))
        records += [_AS_MOVING] * any(a is not b for a, b in zip(runs, made_first, strict=True))
    if faults and layout.runs == 1:
        _mend_slip(rig.layout, runs[0][0])
    if series and faults:
        records += _set_aside_dropouts(patterns, [signals for signals, _ in runs])
    signals, noise, source = joined(patterns, runs, series)
    made = _summary([signals for signals, _ in runs], rig.layout.exposures)
    if layout.steps:
        source = "step sums" if source == "pair sums" else source
        made = [replace(one, detail=_STEP_SUMS) if one.kind in _BY_SUMS else one for one in made]
    records += made
    records += [Correction("repeats", layout.repeats)] * (layout.repeats > 1)
    records += [Correction("series" if series else "runs", layout.runs)] * (layout.runs > 1)
    if readings.data.ndim == 1:
        signals, noise = signals[..., 0], None if noise is None else noise[..., 0]
    times = np.arange(layout.runs)
    if readings.times is not None:
        times = readings.times[sources[:: layout.exposures // layout.runs]]
    measurement = Measurement(
        *(patterns, signals, readings.wavelengths, readings, layout, dark),
        None if white is None else np.asarray(white),
        reference=reference,
        noise=noise,
        noise_source=source,
        times=times - times[0] if series else None,
        time_unit="frame" if series and readings.times is None else "s",
        calibration=(*readings.calibration, *records),
        judged=verdict,
    )
    if verdict:  # in place, since a copy of the signals can be large
        vars(measurement)["doubts"] = doubts_about_import(measurement, layout, levels.mean(axis=0))
        vars(measurement)["doubts"] += (_BLURRED,) * (moves and not series)
    return measurement


def changes(signals: np.ndarray, noise: float = np.inf) -> bool:
    """Whether runs (runs, M) differ visibly in more than their gain, offset and `noise`."""
    if len(signals) < 2 or signals.shape[1] < 2 * FEWEST_VALUES:
        return False
    signals = signals[:, 1:] - np.median(signals, axis=1, keepdims=True)  # the first may clip
    mean = signals.mean(axis=0)
    residual = signals - np.outer(signals @ mean / (mean @ mean or 1), mean)
    # Noise is alike in all patterns and runs; a scene changes most in a few, or else smoothly.
    bounds = [residual, np.diff(residual, 2, axis=0) / 6**0.5][: len(signals) - 1]
    noise = min(noise, *(np.quantile(np.abs(one), 0.75) / 1.15 for one in bounds))
    noise *= _SAFETY * noise_allowance(residual.size)
    return bool(np.mean(residual**2) > noise**2 + _VISIBLE**2 * np.mean(signals**2))


def _set_aside_dropouts(patterns: Patterns, frames: list[Signals]) -> list[Correction]:
    """Distrust each frame that has lost its light, and has faulty readings, unlike a dark one."""
    light = np.array([frame.values[patterns.all_on].sum() for frame in frames])
    dark = 1 + np.flatnonzero(np.abs(light[1:-1]) < _DROPOUT * np.minimum(light[:-2], light[2:]))
    lost = [n for n in dark.tolist() if frames[n].untrusted.any()]
    for n in lost:
        frames[n].untrusted[:] = True
    text = f"Set aside frame(s) {', '.join(map(str, lost))}, where the light dropped out."
    return [Correction("note", detail=text)] * bool(lost)


def _scene_moves(runs: list[Calibrated]) -> bool:
    """Whether the sum of the bands `changes`; a signal that was set aside says neither."""
    values = np.stack([over_bands(one.values) for one, _ in runs])
    lost = np.stack([one.untrusted.any(axis=1) for one, _ in runs])
    usual = np.sum(values * ~lost, axis=0) / np.maximum(np.sum(~lost, axis=0), 1)
    most = np.median([noise[0].sum() if noise else np.inf for _, noise in runs])
    return changes(np.where(lost, usual, values), float(most))


@dataclass(frozen=True, eq=False)
class _Rig:
    """What holds for every run: the layout of one, the references, and what may be corrected."""

    layout: Layout
    dark: np.ndarray | None
    dark_frames: np.ndarray | None
    full_scale: float
    drift: bool
    faults: bool
    steady_sums: bool
    moving: bool = False  # whether the scene itself may make the sums jump

    def run(self, repeats: np.ndarray, missing: np.ndarray, lamp: np.ndarray) -> Calibrated:
        """Calibrate one run's readings, (exposures, repeats, bands)."""
        layout, once = self.layout, repeats.shape[1] == 1
        raw, peaks = (repeats[:, 0] if once else f(repeats, axis=1) for f in (np.mean, np.max))
        bad = without_hot_pixels((peaks >= self.full_scale) & self.faults)
        if (lost := missing[:, None] | (np.abs(raw) >= OVERLOAD)).any():
            raw, bad = np.where(lost, np.median(raw, axis=0), raw), bad | lost
        light = (
            raw
            if self.dark is None or layout.encoding == "signed"
            else raw - self.dark.astype(raw.dtype)
        )
        light = light / lamp[:, None] if len(lamp) > 1 else light
        signals, records = None, list[Correction]()
        if layout.parts:  # until the drift is off, its steps would pass for faults
            faulty = np.any([bad[part].max(axis=1) for part in layout.parts], axis=0)
        else:
            faulty = (signals := self._signals(light, raw, bad)).untrusted.max(axis=1)
        drift = self.drift and (~faulty).sum() >= 2 * FEWEST_VALUES and np.ptp(sample(light)) > 0
        if drift := drift and not layout.patterns.all_on.all():
            # No change of gain may scale the dark level, which the all-off pattern shows.
            off = layout.all_off(light) if self.dark is None else None
            off = np.zeros(1, raw.dtype) if off is None else off.clip(0, None)
            off = off * (off < np.median(sample(light), axis=0))
            dark = float(np.sum(off if self.dark is None else self.dark))
            steady, records = remove_drift(layout, above := light - off, faulty, dark)
            if steady is not above:
                light, signals = steady + off, None
        signals = signals or self._signals(light, raw, bad)
        if (
            self.faults
            and self.steady_sums
            and not self.moving
            and (records or not layout.adjacent)
        ):
            signals.corrections += unpaired(over_bands(light), layout)  # drift can hide it
        if self.faults and layout.stride == 1:
            settle_offset(layout, signals, raw, bad, self.dark is not None, bool(records))
        if signals.untrusted.all():
            raise SpiError(ALL_CLIPPED)
        noise = measured_noise(
            layout, repeats, light, signals.values, self.dark_frames, self.steady_sums
        )
        if drift and layout.stride > 1 and noise is None:
            light, flicker = remove_flicker(layout, light)
            signals, records = (
                self._signals(light, raw, bad) if flicker else signals,
                records + flicker,
            )
        signals.corrections[:0] = records
        return signals, noise

    def moving_run(self, corrected: Calibrated, *readings: np.ndarray) -> Calibrated:
        """Return a frame of a moving scene, `corrected` only if that clearly improves its picture.

        The scene's own change within the frame looks like a drift or a fault too.
        """
        if not corrected[0].corrections:
            return corrected
        plain = replace(self, drift=False, moving=True).run(*readings)
        if plain[0].corrections == corrected[0].corrections:
            return corrected
        both = np.stack([over_bands(one.values) for one, _ in (corrected, plain)])
        with_them, without = picture_cost(self.layout.patterns, both)
        return corrected if with_them < _CLEARLY_SMOOTHER * without else plain

    def _signals(self, light: np.ndarray, raw: np.ndarray, bad: np.ndarray) -> Signals:
        if not self.faults:
            return Signals(values := self.layout.decode(light), np.zeros(values.shape, bool))
        layout = self.layout
        if self.steady_sums and (bad.any() or not self.moving):
            return paired_signals(layout, light, raw, bad)
        if layout.parts:
            light, bad = layout.decode(light), np.any([bad[part] for part in layout.parts], axis=0)
            layout = Layout(layout.patterns, "signed")
        return unpaired_signals(layout, light, bad)


def _measured_patterns(layout: Layout, signals: np.ndarray) -> Patterns:
    """Return the patterns whose sums the signals are; only a dense set differs from those shown."""
    shown = layout.patterns
    if layout.encoding == "single":
        return shown.as_light() or shown
    if layout.pair_slices or shown.levels[0] < 0:
        return shown.less_complements()
    if shown.less_complements() is shown or not (shown.kind.is_binary or is_binary(shown.table)):
        return shown
    # Masks of 0 and 1: were the complements subtracted? Light has one sign, and a uniform scene
    # gives other signals with them than without.
    rivals = shown, shown.less_complements()
    plain, subtracted = (np.var(one.without_level(signals)) + 1e-300 for one in rivals)
    clear = len(signals) * np.log(plain / subtracted) > 20
    return rivals[int(clear or 0.2 < np.mean(signals < 0) < 0.8)]


def _mend_slip(layout: Layout, signals: Signals) -> None:
    """Put the signals back in step, if a whole pattern is missing or was read twice."""
    if layout.patterns.kind.is_sliding:  # a slip only moves the picture
        return
    shifts = (2, -2) if layout.steps else (1, -1) if layout.adjacent else (1, -1, 2, -2)
    if slip := find_slip(layout.patterns, over_bands(signals.values), shifts):
        sources = slipped(len(signals.values), *slip)
        each, group = exposures_per_pattern(layout.encoding), int(layout.groups[slip[0]])
        signals.values = signals.values[sources] * (sources >= 0)[:, None]
        signals.untrusted = signals.untrusted[sources] | (sources < 0)[:, None]
        where = ((each * group, each * (group + 1)),)
        signals.corrections.append(
            Correction("extra" if slip[1] > 0 else "missing", exposures=where)
        )


def _summary(runs: list[Signals], exposures: int) -> list[Correction]:
    """Return one correction of each kind, however many runs it was made in."""
    sizes, places = defaultdict[Any, list](list), defaultdict[Any, list](list)
    for number, signals in enumerate(runs):
        for one in signals.corrections:
            sizes[one.kind, one.detail].append(one.size)
            places[one.kind, one.detail] += [
                np.add(pair, number * exposures) for pair in one.exposures
            ]
    return [
        Correction(kind, max(each), detail, tuple(places[kind, detail]), min(len(each), len(runs)))
        for (kind, detail), each in sizes.items()
    ]
