"""The acquisition loop: measure a batch, check it, put it on disk, and show the picture so far."""

import math
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from os import PathLike
from typing import Self

import numpy as np

from napari_spi.data import (
    Geometry,
    Layout,
    Measurement,
    Reconstruction,
    exposures_per_pattern,
    same_wavelengths,
)
from napari_spi.errors import SpiError, check_memory
from napari_spi.hardware.calibration import Reference, dark_level, white_level
from napari_spi.hardware.frames import is_grey
from napari_spi.hardware.rig import Rig, Stopped
from napari_spi.hardware.timings import CheckedMeasurer
from napari_spi.io.formats.journal import Batch, Header
from napari_spi.workflows.acquire.plan import Plan
from napari_spi.workflows.acquire.run_file import KEY, EarlierRun, RunFile

_MOST_VALUES = 2**22  # of a cube; a larger one is previewed with its bands binned
_BATCH_PIXELS = 2**25  # of frames
_DITHERED_BATCH_PIXELS = 2**28
_COPIES = 3  # of the readings, while a file opens
_COMPARED_PATTERNS = 12
_ALLOWED_CHANGE = 0.005  # of all the light


def quick_picture(measurement: Measurement) -> Reconstruction:
    """Return the least-norm picture, which takes an instant."""
    from napari_spi.methods.run import Run  # slow to import

    return Run(measurement, "pinv").finish()


class Preview:
    """One thread may `add` readings, cheaply, while another asks for the `picture`."""

    def __init__(self, layout: Layout, header: Header) -> None:
        bands, wavelengths = header.bands, header.wavelengths
        self._layout, self._repeats, self._count, self._exposures = layout, header.repeats, 0, 0
        self._starts = np.arange(0, bands, math.ceil(bands * layout.patterns.pixels / _MOST_VALUES))
        self._sizes = np.diff(self._starts, append=bands)
        self._light = np.empty((layout.exposures, len(self._starts)), np.float32)
        self._dark = 0 if header.dark is None else self._binned(np.asarray(header.dark))
        self._wavelengths = None if wavelengths is None else self._binned(wavelengths)
        self._is_cube = bands > 1 or wavelengths is not None

    def __len__(self) -> int:
        return self._count

    def add(self, patterns: int, readings: np.ndarray) -> None:
        """Take the readings, (exposures, bands), of the next so many patterns."""
        binned = self._binned(readings)
        light = binned.reshape(-1, self._repeats, binned.shape[1]).mean(axis=1) - self._dark
        self._light[self._exposures : self._exposures + len(light)] = light
        self._exposures += len(light)
        self._count += patterns

    def picture(self) -> Reconstruction:
        shown = self._layout.patterns[: self._count]
        so_far = Layout(shown, self._layout.encoding)
        signals = so_far.decode(self._light[: so_far.exposures])
        patterns = shown.less_complements() if so_far.pair_slices else shown
        signals = signals if self._is_cube else signals[:, 0]
        return quick_picture(Measurement(patterns, signals, self._wavelengths, judged=True))

    def _binned(self, values: np.ndarray) -> np.ndarray:
        if len(self._starts) == values.shape[-1]:
            return values
        return np.add.reduceat(values, self._starts, axis=-1) / self._sizes


class Acquisition:
    """One run on a connected rig. Call `run`; any other thread may watch, pause or stop it.

    Parameters
    ----------
    rig, plan : the open devices, and the patterns to show
    path, overwrite : the run's .spi file, and whether to replace an earlier run there
    dark, white : from `hardware.calibration`; with no dark at this exposure, black frames stand in

    Attributes
    ----------
    done, total : the numbers of patterns on disk and planned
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
    ) -> None:
        self.rig, self.plan, self.file = rig, plan, RunFile(path)
        self.layout = plan.layout()
        self.patterns = self.layout.patterns
        self.done, self.total, self.repeated = 0, len(self.patterns), 0
        self.paused = threading.Event()
        self.preview: Preview | None = None
        self.measurement: Measurement | None = None
        self._overwrite, self._dark, self._white = overwrite, dark, white
        self._earlier: EarlierRun | None = None
        self._measured, self._measuring_s = 0, 0.0

    @classmethod
    def resume(cls, rig: Rig, earlier: EarlierRun, rate: float | None = None) -> Self:
        """Continue a run, to its planned rate or to `rate`, with its own exposure and placement."""
        plan = replace(earlier.plan, rate=rate or earlier.plan.rate)
        if plan.count < earlier.done:
            plan = replace(plan, rate=earlier.measurement.patterns.rate)
        acquisition = cls(rig, plan, earlier.path)
        if acquisition.patterns[: earlier.done] != earlier.plan.patterns()[: earlier.done]:
            raise SpiError(
                f"The {plan.order} order begins otherwise at another rate; "
                f"keep the rate {earlier.plan.rate:g}, or start a new run."
            )
        acquisition._earlier, acquisition.done = earlier, earlier.done
        return acquisition

    @property
    def seconds_left(self) -> float | None:
        """The time still to go at the pace so far, once there is one."""
        if not self._measured:
            return None
        return (self.total - self.done) * self._measuring_s / self._measured

    def run(self, on_batch: Callable[[], object] = lambda: None) -> Measurement:
        """Measure until the plan is done or `rig.stop` is set, and return what the file holds."""
        with self.file.locked():
            try:
                with self.rig.in_use(), suppress(Stopped):
                    self._record(on_batch)
            except BaseException as error:
                with suppress(SpiError):  # the journal stays, and opens just as well
                    self._finish()
                if isinstance(error, SpiError) and self.done:
                    raise SpiError(
                        f"{error} The first {self.done} patterns are safe, and the run can resume."
                    ) from error
                raise
            self._finish()
        if self.measurement is None:
            raise Stopped("Stopped before any pattern was measured.")
        return self.measurement

    def summary(self) -> str:
        """Say what was saved, and what was done about doubtful readings."""
        share = "" if self.done == self.total else f" of {self.total}"
        notes = [f"Saved {self.done}{share} patterns in {self.file.path}."]
        if self.repeated:
            notes.append(f"Measured {self.repeated} doubtful batch(es) again.")
        if self.measurement:
            notes += [*self.measurement.corrections, *self.measurement.doubts]
        return " ".join(notes)

    def _finish(self) -> None:
        finished = self.file.finish()
        self.measurement = self.measurement if finished is None else finished

    def _record(self, on_batch: Callable[[], object]) -> None:
        earlier, self._earlier = self._earlier, None
        measurer, header = self._continue(earlier) if earlier else self._begin()
        self.preview = Preview(self.layout, header)
        if earlier:
            self.preview.add(self.done, earlier.readings.data.reshape(len(earlier.readings), -1))
        del earlier  # and with it its readings
        began = datetime.fromisoformat(header.metadata[KEY]["started"]).timestamp()
        groups, each = self.layout.groups, exposures_per_pattern(self.layout.encoding)
        while self.done < self.total and measurer:
            if self.paused.is_set():
                self.rig.blank()
            while self.paused.is_set():
                self.rig.wait(0.02)
            started = time.perf_counter()
            exposures = min(measurer.sequencer.batch_exposures, self._most_frames())
            count = max(1, exposures // (each * self.plan.repeats))
            if not self.done:
                # Short, for an early picture; but the all-on pattern alone is no use if it clipped.
                count = max(2, count // 4)
            batch = self.patterns[self.done : groups.searchsorted(groups[self.done] + count)]
            first_s = time.time() - began
            readings = measurer.measure(Layout(batch, self.layout.encoding), self.plan.repeats)
            times = np.linspace(first_s, time.time() - began, len(readings), endpoint=False)
            if not self.done and self._overwrite:  # only now is there something to replace it
                self.file.remove()
            self.file.append(header, Batch(batch, readings, times))
            first, self.done, self.repeated = self.done, self.done + len(batch), measurer.repeated
            self.file.keep_traces(measurer.sequencer.traces, first)
            self.preview.add(len(batch), readings)
            self._measured += len(batch)
            self._measuring_s += time.perf_counter() - started
            on_batch()

    def _most_frames(self) -> int:
        values = self.patterns.pixels * (3 if self.patterns.bayer else 1)
        if not (is_grey(self.layout) and self.rig.dithers):
            return _BATCH_PIXELS // values
        enlarged = values * self.rig.area(self.patterns.shape).scale ** 2
        return min(_BATCH_PIXELS // values, _DITHERED_BATCH_PIXELS // enlarged)

    def _begin(self) -> tuple[CheckedMeasurer, Header]:
        rig = self.rig
        if not self._overwrite:
            self.file.require_free()
        self._require_memory()
        white = white_level(self._white, rig, self.patterns) if self._white else None
        measurer = CheckedMeasurer(rig, self.layout)
        dark = dark_level(self._dark, rig) if self._dark else None
        record = {"id": uuid.uuid4().hex, "started": datetime.now(UTC).isoformat(" ", "seconds")}
        return measurer, self._header(measurer.dark if dark is None else dark, white, record)

    def _continue(self, earlier: EarlierRun) -> tuple[CheckedMeasurer | None, Header]:
        if self.file.stamp() != earlier.stamp:
            raise SpiError(f"{self.file.path.name} has just changed; resume it once more.")
        rig, before, measurer = self.rig, earlier.measurement, None
        # The readings keep their own bands, whatever is connected now.
        sensor = before.bands, before.wavelengths, earlier.readings.full_scale
        kept = *sensor, before.dark, before.white, before.metadata, before.geometry
        header = Header(self.patterns, self.plan.repeats, *kept, self.layout.encoding)
        if self.done < self.total:  # or else there is at most a journal to turn in
            rig.adjust(earlier.settings.placement, exposure_ms=earlier.settings.timing.exposure_ms)
            _require_same_devices(rig, earlier)
            self._require_memory()
            measurer = CheckedMeasurer(rig, self.layout)
            _require_same_scene(measurer, earlier)
            now = self._header(before.dark, before.white, before.metadata[KEY])
            # An oscilloscope's range may have been turned up, and the old readings still clipped.
            ceiling = min(filter(None, (header.full_scale, now.full_scale)), default=None)
            header = replace(header, full_scale=ceiling, metadata=now.metadata)
        self.file.take_over(header, earlier)
        return measurer, header

    def _header(self, dark: np.ndarray | None, white: np.ndarray | None, record: dict) -> Header:
        rig, detector, repeats = self.rig, self.rig.detector, self.plan.repeats
        record = record | {
            "plan": asdict(self.plan),
            "rig": rig.settings.to_values(),
            "devices": [f"{one.title} {one.identity}".strip() for one in (rig.modulator, detector)],
        }
        bands, wavelengths = rig.bands, detector.wavelengths
        wavelengths = None if wavelengths is None else np.asarray(wavelengths, float)
        full_scale = float(detector.full_scale) if np.isfinite(detector.full_scale) else None
        geometry = Geometry(area=tuple(rig.area(self.patterns.shape).bounds))
        sensor = bands, wavelengths, full_scale
        header = Header(self.patterns, repeats, *sensor, dark, white, {KEY: record}, geometry)
        return replace(header, encoding=self.layout.encoding)

    def _require_memory(self) -> None:
        needed = _COPIES * 4 * self.layout.exposures * self.plan.repeats * self.rig.bands
        check_memory(needed, "lower the size, the rate or the repeats")


def _require_same_devices(rig: Rig, earlier: EarlierRun) -> None:
    before = earlier.measurement
    if tuple(rig.area(earlier.plan.shape).bounds) != before.geometry.area:
        raise SpiError("The modulator has another resolution than when the run began.")
    then, now = before.wavelengths, rig.detector.wavelengths
    if rig.bands != before.bands or not same_wavelengths(then, now):
        raise SpiError("The detector has other bands than when the run began.")


def _require_same_scene(measurer: CheckedMeasurer, earlier: EarlierRun) -> None:
    """Measure the first patterns again; only the lamp's brightness may have changed."""
    layout, repeats = earlier.plan.layout(), earlier.plan.repeats
    groups, each = layout.groups[: earlier.done], exposures_per_pattern(layout.encoding)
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
