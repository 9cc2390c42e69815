"""The acquisition loop: measure a batch, check it, put it on disk, and show the picture so far."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any, Self

import numpy as np

from napari_spi.data import (
    Geometry,
    Layout,
    Measurement,
    Multiplex,
    Schedule,
    Shown,
    Trace,
    exposures_per_pattern,
    same_wavelengths,
)
from napari_spi.errors import SpiError
from napari_spi.hardware.calibration import Reference, dark_level, white_level
from napari_spi.hardware.frames import is_grey
from napari_spi.hardware.rig import Rig, Stopped
from napari_spi.hardware.timings import CheckedMeasurer
from napari_spi.io.formats.journal import Header
from napari_spi.workflows.acquire.box import Box
from napari_spi.workflows.acquire.plan import Plan, seconds_per_exposure
from napari_spi.workflows.acquire.planner import Planner
from napari_spi.workflows.acquire.preview import Preview, take_glimpse
from napari_spi.workflows.acquire.recording import Recording, new_record, require_memory
from napari_spi.workflows.acquire.run_file import KEY, EarlierRun, RunFile
from napari_spi.workflows.acquire.series import SeriesPlanner, stretches

_BATCH_PIXELS = 2**25  # of frames
_DITHERED_BATCH_PIXELS = 2**28
_COMPARED_PATTERNS = 12
_ALLOWED_CHANGE = 0.005  # of all the light
_POLL_S, _LATE = 0.02, 1.1  # the latter of the interval
_FAILURES_TO_RECHECK = 2  # groups in a row


class Acquisition:
    """One run on a connected rig. Call `run`; any other thread may watch, pause or stop it.

    Parameters
    ----------
    rig, plan : the open devices, and what to measure
    path, overwrite : the run's .spi file, and whether to replace an earlier run there
    dark, white : from `hardware.calibration`; with no dark at this exposure, black frames stand in
    box : a part of an earlier picture to measure, in place of the rig's placement and the shape
    glimpse : whether a quick rig first takes a coarse `preview`, unchecked and not recorded

    Attributes
    ----------
    done, total, unit : how much is on disk and planned, in patterns or, if the planner picks
        those, in exposures, or else in frames; the two are equal once the run is `complete`
    planner : what the run chose, and the error to expect so far
    paused : while it is set, the modulator is black and the run waits; to stop, set `rig.stop`
    preview : the picture so far, once the run has begun
    repeated : how many batches failed a check and were measured again
    measurement : what `run` left in the file, also if it failed; signals (done[, bands])

    Examples
    --------
    >>> with Rig() as rig:
    ...     len(Acquisition(rig, Plan(size=4, rate=0.5), "run.spi").run())
    8
    """

    def __init__(
        self,
        rig: Rig,
        plan: Plan,
        path: str | PathLike[str],
        *,
        overwrite: bool = False,
        dark: Reference | None = None,
        white: Reference | None = None,
        box: Box | None = None,
        glimpse: bool = False,
    ) -> None:
        plan, self._box = box.plan(plan) if box else plan, box
        self.rig, self.plan, self.file = rig, plan, RunFile(path)
        self._like = plan.layout()
        self._recording = Recording(plan, self.file, seconds_per_exposure(plan, rig.settings))
        self.planner, self.repeated, self.complete = self._recording.planner, 0, False
        self.done, self.unit = 0, plan.unit
        self.paused = threading.Event()
        self.preview: Preview | None = None
        self.measurement: Measurement | None = None
        self._overwrite, self._dark, self._white = overwrite, dark, white
        self._earlier: EarlierRun | None = None
        self._glimpse = glimpse
        self._measured, self._measuring_s = 0, 0.0

    @classmethod
    def resume(
        cls, rig: Rig, earlier: EarlierRun, rate: float | None = None, **limits: Any
    ) -> Self:
        """Continue a run with its own exposure, placement and gamma curve, as planned or further.

        A `rate`, `exposures` or `seconds` are for the whole run. `target_db` replaces its target.
        A time series goes on to a number of `frames`, at an `interval`.
        """
        if earlier.settings is None:
            raise SpiError(
                f"A Python function drove {earlier.path.name}; resume it in spi.acquire."
            )
        series = {name: limits.pop(name) for name in ("frames", "interval") if name in limits}
        target = limits.pop("target_db", earlier.plan.target_db)
        plan = replace(earlier.plan.extended(rate=rate, **limits), target_db=target, **series)
        if plan.frames or earlier.plan.frames:
            earlier.require_same_patterns(plan)
        elif plan.rate and plan.count < earlier.done:
            plan = replace(plan, rate=earlier.shown.patterns.rate)
        before = earlier.shown.patterns
        if not plan.is_free and plan.patterns()[: len(before)] != before:
            raise SpiError(
                f"The {plan.order} order begins otherwise at another rate; "
                f"keep the rate {earlier.plan.share:g}, or start a new run."
            )
        acquisition = cls(rig, plan, earlier.path)
        acquisition._earlier, acquisition._box = earlier, earlier.box
        acquisition.done = plan.extent(earlier.shown)
        return acquisition

    @property
    def total(self) -> int:
        if self.complete:
            return self.done
        budget = self.planner.budget
        if self.plan.frames:
            return max(self.done, self.plan.frames)
        if self.plan.is_free:
            return max(self.done, budget * self.plan.repeats)
        groups = budget // exposures_per_pattern(self._like.encoding)
        return max(self.done, int(self._like.groups.searchsorted(groups)))

    @property
    def seconds_left(self) -> float | None:
        """The time still to go at the pace so far, once there is one."""
        if not self._measured:
            return None
        pace = max(self._measuring_s / self._measured, self.plan.interval or 0)
        return (self.total - self.done) * pace

    def run(self, on_batch: Callable[[], object] = lambda: None) -> Measurement:
        """Measure until the plan is done or `rig.stop` is set, and return what the file holds."""
        placement, curve = self.rig.settings.placement, self.rig.settings.gamma_curve
        with self.file.locked():
            try:
                with self.rig.in_use(), suppress(Stopped):
                    self._record(on_batch)
            except BaseException as error:
                with suppress(SpiError):  # the journal stays, and opens just as well
                    self._finish()
                if isinstance(error, SpiError) and self.done:
                    safe = f"The first {self.done} {self.unit}s are safe, and the run can resume."
                    raise SpiError(f"{error} {safe}") from error
                raise
            finally:
                self.rig.settings = replace(self.rig.settings, gamma_curve=curve)
                if self._box:  # later runs see the whole field again
                    self.rig.settings = replace(self.rig.settings, placement=placement)
            self._finish()
        if self.measurement is None:
            raise Stopped(
                f"Stopped before any {'frame' if self.plan.frames else 'pattern'} was measured."
            )
        return self.measurement

    def summary(self) -> str:
        """Say what was saved, and what was done about doubtful readings."""
        share = "" if self.complete else f" of {self.total}"
        notes = [f"Saved {self.done}{share} {self.unit}s in {self.file.path}."]
        if self.complete and not self._measured:
            further = "target" if self.planner.reached else "limit"
            notes.append(f"It had reached its {further} already; raise it to go on.")
        elif self.planner.reached:
            notes.append(f"Stopped at the target of {self.plan.target_db:g} dB.")
        if self.measurement and (late := _lateness(self.measurement, self.plan)):
            notes.append(late)
        if self.repeated:
            notes.append(f"Measured {self.repeated} doubtful batch(es) again.")
        if self.measurement:
            notes += [*self.measurement.corrections, *self.measurement.doubts]
        return " ".join(notes)

    def _finish(self) -> None:
        finished = self._recording.finish()
        self.measurement = self.measurement if finished is None else finished

    def _record(self, on_batch: Callable[[], object]) -> None:
        measurer = self._continue(self._earlier) if self._earlier else self._begin()
        self._earlier = None  # and with it its readings
        while measurer:
            self._wait()
            started, first = time.perf_counter(), self.done
            most = min(measurer.sequencer.batch_exposures, self._most_frames()) // self.plan.repeats
            if not first:
                # Short, for an early picture; but the all-on pattern alone is no use if it clipped.
                most = max(2 * exposures_per_pattern(self._like.encoding), most // 4)
            if (step := self.planner.next(most)) is None:
                break
            if self.planner.failures >= _FAILURES_TO_RECHECK:
                measurer.check_rig()
            readings, traces = self._measure(measurer, step)
            if not first and self._overwrite:  # only now is there something to replace it
                self.file.remove()
            self._recording.add(step, readings, time.perf_counter() - started)
            shown = step if isinstance(self.planner, SeriesPlanner) else self.planner.shown
            assert shown is not None
            self._show(shown, readings)  # first, since a watcher goes by `done`
            self.done = first + 1 if self.plan.frames else self.plan.extent(shown)
            self.repeated = measurer.repeated
            self.file.keep_traces(traces, first)
            self._measured += self.done - first
            self._measuring_s += time.perf_counter() - started
            on_batch()
        self.complete = True

    def _wait(self) -> None:
        """Keep the sample in the dark during a pause, and until the next frame is due."""

        def left() -> float:
            due = self.planner.wait_s if isinstance(self.planner, SeriesPlanner) else 0
            return _POLL_S if self.paused.is_set() else due

        if left():
            self.rig.blank()
        while seconds := left():
            self.rig.wait(min(seconds, _POLL_S))

    def _measure(self, measurer: CheckedMeasurer, step: Any) -> tuple[np.ndarray, list[Trace]]:
        if not self.plan.frames:
            return measurer.measure(step, self.plan.repeats), measurer.sequencer.traces
        readings, traces = [], list[Trace]()
        for stretch in stretches(step, self._most_frames()):
            assert not isinstance(stretch, Multiplex)
            readings.append(measurer.measure_moving(stretch, self.plan.repeats))
            traces += measurer.sequencer.traces
        return np.concatenate(readings), traces

    def _show(self, shown: Shown | Schedule, readings: np.ndarray) -> None:
        header = self._recording.header
        assert header is not None
        preview = Preview(header) if self.preview is None or self.preview.doubts else self.preview
        preview.add(shown, readings)
        self.preview = preview

    def _most_frames(self) -> int:
        patterns = self._like.patterns
        values = patterns.pixels * (3 if patterns.bayer else 1)
        if not (is_grey(self._like) and self.rig.dithers):
            return _BATCH_PIXELS // values
        enlarged = values * self.rig.area(patterns.shape).scale ** 2
        return min(_BATCH_PIXELS // values, _DITHERED_BATCH_PIXELS // enlarged)

    def _begin(self) -> CheckedMeasurer:
        rig, patterns, detector = self.rig, self._like.patterns, self.rig.detector
        if not self._overwrite:
            self.file.require_free()
        require_memory(self.planner.budget * self.plan.repeats, rig.bands)
        if box := self._box:
            rig.adjust(box.placement(rig))
        white = white_level(self._white, rig, patterns, part=bool(box)) if self._white else None
        geometry = box.geometry if box else Geometry(area=tuple(rig.area(patterns.shape).bounds))
        wavelengths = detector.wavelengths
        wavelengths = None if wavelengths is None else np.asarray(wavelengths, float)
        if self._glimpse:
            self.preview = take_glimpse(rig, patterns, wavelengths, geometry)
        measurer = CheckedMeasurer(rig, self._like, moving=bool(self.plan.frames))
        dark = dark_level(self._dark, rig) if self._dark else measurer.dark
        sensor = rig.bands, wavelengths, _full_scale(rig)
        metadata = {KEY: new_record(self.plan) | _rig_record(rig)}
        header = Header(patterns, self.plan.repeats, *sensor, dark, white, metadata, geometry)
        self._recording.header = header
        return measurer

    def _continue(self, earlier: EarlierRun) -> CheckedMeasurer | None:
        if self.file.stamp() != earlier.stamp:
            raise SpiError(f"{self.file.path.name} has just changed; resume it once more.")
        rig, settings, measurer = self.rig, earlier.settings, None
        assert settings is not None
        header = earlier.header(self.plan)
        # Or else there is at most a journal to turn in.
        if self.done < self.total or self.plan.seconds:
            rig.adjust(settings.placement, exposure_ms=settings.timing.exposure_ms)
            rig.settings = replace(rig.settings, gamma_curve=settings.gamma_curve)
            _require_same_devices(rig, earlier)
            require_memory(self.planner.budget * self.plan.repeats, rig.bands)
            measurer = CheckedMeasurer(rig, self._like, moving=bool(self.plan.frames))
            if not self.plan.frames:
                _require_same_scene(measurer, earlier)
            # An oscilloscope's range may have been turned up, and the old readings still clipped.
            ceiling = min(filter(None, (header.full_scale, _full_scale(rig))), default=None)
            metadata = header.metadata | {KEY: header.metadata[KEY] | _rig_record(rig)}
            header = replace(header, full_scale=ceiling, metadata=metadata)
        self._recording.take_over(earlier, header)
        if isinstance(self.planner, Planner) and (shown := self.planner.shown):
            self._show(shown, earlier.readings.data.reshape(len(earlier.readings), -1))
        return measurer


def _lateness(measurement: Measurement, plan: Plan) -> str:
    if plan.interval and measurement.times is not None and measurement.frames > 1:
        pace = float(np.median(np.diff(measurement.times)))
        if pace > _LATE * plan.interval:
            return f"The frames came every {pace:.3g} s, since they took longer than the interval."
    return ""


def _full_scale(rig: Rig) -> float | None:
    return float(rig.detector.full_scale) if np.isfinite(rig.detector.full_scale) else None


def _rig_record(rig: Rig) -> dict[str, object]:
    devices = [f"{one.title} {one.identity}".strip() for one in (rig.modulator, rig.detector)]
    return {"rig": rig.settings.to_values(), "devices": devices}


def _require_same_devices(rig: Rig, earlier: EarlierRun) -> None:
    before = earlier.measurement
    if tuple(rig.area(earlier.plan.shape).bounds) != before.geometry.area:
        raise SpiError("The modulator has another resolution than when the run began.")
    then, now = before.wavelengths, rig.detector.wavelengths
    if rig.bands != before.bands or not same_wavelengths(then, now):
        raise SpiError("The detector has other bands than when the run began.")


def _require_same_scene(measurer: CheckedMeasurer, earlier: EarlierRun) -> None:
    """Measure the first patterns again; only the lamp's brightness may have changed."""
    shown, repeats = earlier.shown, earlier.plan.repeats
    layout = shown.opening if isinstance(shown, Multiplex) else shown
    assert isinstance(layout, Layout)
    groups, each = layout.groups, exposures_per_pattern(layout.encoding)
    count = min(groups[-1] + 1, _COMPARED_PATTERNS)
    if count < 2 or not measurer.sequencer.rig.timing.check:
        return
    # The all-on pattern is left out, since it may have clipped.
    again = Layout(layout.patterns[slice(*groups.searchsorted([1, count]))], layout.encoding)
    dark = measurer.dark if earlier.measurement.dark is None else earlier.measurement.dark
    old = earlier.readings.data[each * repeats : each * repeats * count]
    old = old.reshape(count - 1, each, -1).mean(axis=2) - dark.mean()
    new = measurer.measure(again, 1).reshape(count - 1, each, -1).mean(axis=2)
    new -= measurer.dark.mean()
    old_light, new_light = 2 * old.mean(), 2 * new.mean()
    misfit = new - old * (new_light / old_light if old_light > measurer.tolerance else 1)
    change = np.ptp(misfit, axis=1).max() if each > 1 else np.abs(misfit).max()
    if change > _ALLOWED_CHANGE * new_light + 1.5 * measurer.tolerance:
        raise SpiError(
            "The scene or the alignment has changed since the run began, "
            "so new readings would not fit the old ones."
        )
