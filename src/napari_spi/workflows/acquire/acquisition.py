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

from napari_spi.data import Geometry, Measurement, Reconstruction, same_wavelengths
from napari_spi.errors import SpiError, check_memory
from napari_spi.hardware.calibration import Reference, dark_level, white_level
from napari_spi.hardware.rig import Rig, Stopped
from napari_spi.hardware.timings import CheckedMeasurer, halves
from napari_spi.io.formats.journal import Batch, Header
from napari_spi.patterns.patterns import Patterns
from napari_spi.workflows.acquire.plan import Plan
from napari_spi.workflows.acquire.run_file import KEY, EarlierRun, RunFile

_MOST_VALUES = 2**22  # of a cube; a larger one is previewed with its bands binned
_BATCH_BYTES = 2**25  # of frames
_COPIES = 3  # of the readings, while a file opens
_COMPARED_PATTERNS = 12
_ALLOWED_CHANGE = 0.005  # of all the light


def quick_picture(measurement: Measurement) -> Reconstruction:
    """Return the least-norm picture, which takes an instant."""
    from napari_spi.methods.run import Run  # slow to import

    return Run(measurement, "pinv").finish()


class Preview:
    """One thread may `add` readings, cheaply, while another asks for the `picture`."""

    def __init__(
        self, patterns: Patterns, repeats: int, bands: int, wavelengths: np.ndarray | None
    ) -> None:
        self._patterns, self._repeats, self._count = patterns, repeats, 0
        self._starts = np.arange(0, bands, math.ceil(bands * patterns.pixels / _MOST_VALUES))
        self._sizes = np.diff(self._starts, append=bands)
        self._signals = np.empty((len(patterns), len(self._starts)), np.float32)
        self._wavelengths = None if wavelengths is None else self._binned(wavelengths)
        self._is_cube = bands > 1 or wavelengths is not None

    def __len__(self) -> int:
        return self._count

    def add(self, readings: np.ndarray) -> None:
        """Take the next whole patterns' readings, (exposures, bands)."""
        binned = self._binned(readings)
        pairs = binned.reshape(-1, 2, self._repeats, binned.shape[1]).mean(axis=2)
        self._signals[self._count : self._count + len(pairs)] = pairs[:, 0] - pairs[:, 1]
        self._count += len(pairs)

    def picture(self) -> Reconstruction:
        count = self._count
        signals = self._signals[:count] if self._is_cube else self._signals[:count, 0]
        so_far = Measurement(self._patterns[:count], signals, self._wavelengths, judged=True)
        return quick_picture(so_far)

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
        self.patterns = plan.patterns()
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
            plan = replace(plan, rate=earlier.done / math.prod(plan.shape))
        acquisition = cls(rig, plan, earlier.path)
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
        self.preview = Preview(self.patterns, header.repeats, header.bands, header.wavelengths)
        if earlier:
            self.preview.add(earlier.readings.data.reshape(len(earlier.readings), -1))
        del earlier  # and with it its readings
        began = datetime.fromisoformat(header.metadata[KEY]["started"]).timestamp()
        frame_bytes = self.patterns.pixels * (3 if self.patterns.bayer else 1)
        while self.done < self.total and measurer:
            if self.paused.is_set():
                self.rig.blank()
            while self.paused.is_set():
                self.rig.wait(0.02)
            started = time.perf_counter()
            exposures = min(measurer.sequencer.batch_exposures, _BATCH_BYTES // frame_bytes)
            count = max(1, exposures // (2 * self.plan.repeats))
            if not self.done:
                # Short, for an early picture; but the all-on pattern alone is no use if it clipped.
                count = max(2, count // 4)
            batch = self.patterns[self.done : self.done + count]
            first_s = time.time() - began
            readings = measurer.measure(batch, self.plan.repeats)
            times = np.linspace(first_s, time.time() - began, len(readings), endpoint=False)
            if not self.done and self._overwrite:  # only now is there something to replace it
                self.file.remove()
            self.file.append(header, Batch(batch, readings, times))
            first, self.done, self.repeated = self.done, self.done + len(batch), measurer.repeated
            self.file.keep_traces(measurer.sequencer.traces, first)
            self.preview.add(readings)
            self._measured += len(batch)
            self._measuring_s += time.perf_counter() - started
            on_batch()

    def _begin(self) -> tuple[CheckedMeasurer, Header]:
        rig = self.rig
        if not self._overwrite:
            self.file.require_free()
        self._require_memory()
        white = white_level(self._white, rig, self.patterns) if self._white else None
        measurer = CheckedMeasurer(rig, self.patterns)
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
        header = Header(self.patterns, self.plan.repeats, *kept)
        if self.done < self.total:  # or else there is at most a journal to turn in
            rig.adjust(earlier.settings.placement, exposure_ms=earlier.settings.timing.exposure_ms)
            _require_same_devices(rig, earlier)
            self._require_memory()
            measurer = CheckedMeasurer(rig, self.patterns)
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
        return Header(self.patterns, repeats, *sensor, dark, white, {KEY: record}, geometry)

    def _require_memory(self) -> None:
        needed = _COPIES * 4 * 2 * self.total * self.plan.repeats * self.rig.bands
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
    plan, count = earlier.plan, min(earlier.done, _COMPARED_PATTERNS)
    if count < 2 or not measurer.sequencer.rig.timing.check:
        return
    # The all-on pattern is left out, since it may have clipped.
    old = halves(earlier.readings.data[: 2 * plan.repeats * count].reshape(count, -1))[1:]
    new = halves(measurer.measure(plan.patterns()[1:count], 1).reshape(count - 1, -1))
    dark = earlier.measurement.dark
    old_light = np.median(old.sum(axis=1)) - 2 * (measurer.dark if dark is None else dark).mean()
    new_light = np.median(new.sum(axis=1)) - 2 * measurer.dark.mean()
    change = np.abs(np.diff(new) - np.diff(old) * new_light / old_light).max()
    if change > _ALLOWED_CHANGE * new_light + 1.5 * measurer.tolerance:
        raise SpiError(
            "The scene or the alignment has changed since the run began, "
            "so new readings would not fit the old ones."
        )
