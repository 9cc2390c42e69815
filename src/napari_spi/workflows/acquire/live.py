"""A live view: one thread measures the same few patterns over and over, another reconstructs."""

import threading
import time
from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.calibration.calibrate import calibrate
from napari_spi.calibration.robust import clipped_rms, without_hot_pixels
from napari_spi.data import Geometry, Layout, Measurement, Readings, Reconstruction, over_bands
from napari_spi.errors import SpiError
from napari_spi.hardware.base import Glitch
from napari_spi.hardware.frames import frames_of
from napari_spi.hardware.rig import Rig, Stopped
from napari_spi.hardware.timings import Sequencer, probe, retried, sequencer_for
from napari_spi.io.saving import save
from napari_spi.methods.run import Run
from napari_spi.options import Settings, option
from napari_spi.patterns.patterns import Patterns
from napari_spi.workflows.acquire.run_file import RunFile, free_name

_FEWEST_PATTERNS = 16
_VIDEO_PERIOD_S = 1 / 30  # a quicker rig leaves the prior no less time than this
_ROUNDS = {None: 9.5, 6: 7.5, 4: 5.5, 2: 3.5}  # and what a picture costs, in units of one round
_BUSY_SHARE = 0.8  # of a frame's time, for the prior
_RATE_FRAMES = 16  # to average the rate over
_LEAST_LIGHT = 5  # standard deviations of a signal
_CLIPPED = "The detector saturates; lower the exposure, the light or the gain."
_NO_LIGHT = "No light arrives; check the lamp, the shutter and the alignment."


@dataclass(frozen=True, kw_only=True)
class LiveSettings(Settings):
    """How fine a live view is; the fewer patterns, the more frames a second.

    Parameters
    ----------
    size, rate, colour : see each field's help

    Examples
    --------
    >>> LiveSettings(size=16, rate=0.25).layout((1, 1)).exposures
    128
    """

    size: int = option(32, "Rows of the live picture, in pixels.", low=8, high=128, main=True)
    rate: float = option(
        0.1, "The share of the whole set of patterns in each frame.", low=0, high=1, main=True
    )
    colour: bool = option(False, "Show colour, with a projector and a photodiode.", main=True)

    def layout(self, field: tuple[int, int]) -> Layout:
        """Return Hadamard pairs on a grid with the proportions of `field`."""
        shape = self.size, max(2, 2 * round(self.size * field[1] / field[0] / 2))
        rate = min(1, max(self.rate, _FEWEST_PATTERNS / (shape[0] * shape[1])))
        return Layout(Patterns.hadamard(shape, rate, bayer=1 if self.colour else None), "pairs")


@dataclass(frozen=True, eq=False)
class LiveFrame:
    """One picture of a live view.

    Parameters
    ----------
    picture : (rows, cols[, 3]) with its `doubts`; of a spectrometer, the sum of its bands
    sharpness, best : see `sharpness`; and the highest so far of a frame without doubts
    rate : pictures a second, lately
    readings, layout : what was measured, with all bands, and how

    Examples
    --------
    >>> with Rig() as rig:
    ...     frame = next(LiveView(rig, LiveSettings(size=8)).frames())
    >>> frame.save("live.spi")[0].name, frame.save("live.spi")[0].name
    ('live.spi', 'live-2.spi')
    """

    picture: Reconstruction
    sharpness: float
    best: float
    rate: float
    readings: Readings
    layout: Layout

    def __str__(self) -> str:
        return f"Sharpness {self.sharpness:.0f}, best {self.best:.0f}. {self.rate:.3g} frames/s."

    def save(self, path: str | PathLike[str]) -> tuple[Path, Measurement]:
        """Save the measurement as `path`, or under the next free name; return both."""
        measurement = calibrate(self.readings, self.layout, drift=False)
        doubts = (*self.picture.doubts, *measurement.doubts)
        measurement = replace(measurement, geometry=self.picture.geometry, doubts=doubts)
        save(path := free_name(RunFile(path).path), measurement)
        return path, measurement


class LiveView:
    """A looping picture of a connected rig, to focus and to place the sample by.

    Parameters
    ----------
    rig, settings : the open devices, and how fine the picture is
    field : the rows and columns of the run to come, whose part of the modulator it covers

    Attributes
    ----------
    best : the highest sharpness so far; set it to 0 once the scene has changed

    Examples
    --------
    >>> with Rig() as rig:
    ...     for frame in LiveView(rig, LiveSettings(size=8)).frames():
    ...         break
    >>> frame.picture.data.shape, frame.picture.doubts
    ((8, 8), ())
    """

    def __init__(
        self, rig: Rig, settings: LiveSettings | None = None, field: tuple[int, int] = (64, 64)
    ) -> None:
        self.rig, self.best = rig, 0.0
        self.layout = (settings or LiveSettings()).layout(field)
        self._scale = max(1, rig.area(field).scale * field[0] // self.layout.patterns.shape[0])
        self._geometry = Geometry()
        self._newest: deque[tuple[Readings, tuple[str, ...]]] = deque(maxlen=1)
        self._arrived = threading.Event()
        self._period_s = 0.0  # of the rig's latest frame
        self._round_s = deque[float](maxlen=5)  # what one round of the prior took lately

    def frames(self) -> Generator[LiveFrame]:
        """Yield the newest frame, until `rig.stop` is set or the generator is closed.

        The rig measures on meanwhile, and any frame that nobody asked for in time is dropped.
        """
        ended, moments = threading.Event(), deque([time.perf_counter()], maxlen=_RATE_FRAMES)
        self._newest.clear()
        with ThreadPoolExecutor(1, "live view") as pool:
            measuring = pool.submit(self._measure, ended)
            measuring.add_done_callback(lambda _: self._arrived.set())
            try:
                while not measuring.done():
                    self._arrived.wait(0.1)  # Windows cannot interrupt an endless wait
                    self._arrived.clear()
                    if self._newest:
                        yield self._frame(*self._newest.pop(), moments)
            finally:
                ended.set()
        measuring.result()

    def _measure(self, ended: threading.Event) -> None:
        rig, placement, frames = self.rig, self.rig.settings.placement, frames_of(self.layout)
        with suppress(Stopped), rig.in_use():
            rig.adjust(replace(placement, scale=self._scale))
            try:
                self._geometry = Geometry(area=tuple(rig.area(self.layout.patterns.shape).bounds))
                self._loop(sequencer_for(rig), frames, ended)
            finally:
                rig.settings = replace(rig.settings, placement=placement)

    def _loop(self, sequencer: Sequencer, frames: np.ndarray, ended: threading.Event) -> None:
        detector, doubts, readings = self.rig.detector, None, None
        ceiling = detector.full_scale if np.isfinite(detector.full_scale) else None
        metadata = {"rig": self.rig.settings.to_values()}
        while True:
            if doubts != ():  # until the rig passes, since the user may be putting it right
                doubts = _failed_probe(sequencer, self.layout.patterns)
            started, parts, done = time.perf_counter(), [], 0
            try:
                while done < len(frames):
                    if ended.is_set() or not threading.main_thread().is_alive():
                        return
                    batch = frames[done : done + max(2, sequencer.batch_exposures // 2 * 2)]
                    parts.append(retried(partial(sequencer.measure, batch)))
                    done += len(batch)
            except Glitch as glitch:
                if readings is None:
                    raise
                doubts = (f"{glitch} The picture is an old one.",)
            else:
                table = np.concatenate(parts)
                table = table[:, 0] if table.shape[1] == 1 else table
                readings = Readings(table, detector.wavelengths, metadata, full_scale=ceiling)
                self._period_s = time.perf_counter() - started
            self._newest.append((readings, doubts or ()))
            self._arrived.set()

    def _frame(
        self, readings: Readings, doubts: tuple[str, ...], moments: deque[float]
    ) -> LiveFrame:
        layout, levels = self.layout, over_bands(readings.data)
        signals, sums = layout.decode(levels), layout.totals(levels)
        # Second differences are blind to the scene's own, slower changes.
        noise = float(clipped_rms(np.diff(sums, 2))) / 6**0.5
        light = float(np.median(sums) - 2 * levels[1])  # which holds if the all-on reading clips
        clipped = readings.data.reshape(len(levels), -1) >= (readings.full_scale or np.inf)
        if without_hot_pixels(clipped).any():
            doubts = (_CLIPPED,)
        elif light <= _LEAST_LIGHT * noise:
            doubts, light = doubts or (_NO_LIGHT,), np.inf
        known: dict[str, Any] = {"noise": noise, "noise_source": "pair sums", "doubts": doubts}
        picture = self._solved(
            Measurement(layout.patterns, signals, geometry=self._geometry, judged=True, **known)
        )
        figure = sharpness(layout.patterns, signals, noise, light) if light > 0 else 0.0
        self.best = self.best if doubts else max(self.best, figure)
        moments.append(now := time.perf_counter())
        if len(moments) == 2:  # the wait for the first frame includes the rig's check
            moments[0] = now - self._period_s
        rate = (len(moments) - 1) / (now - moments[0])
        return LiveFrame(picture, figure, self.best, rate, readings, layout)

    def _solved(self, measurement: Measurement) -> Reconstruction:
        """Apply as many rounds of the learned prior as fit into the time of a frame."""
        allowed_s = _BUSY_SHARE * max(self._period_s, _VIDEO_PERIOD_S)
        affordable = allowed_s / np.median(self._round_s or np.inf)
        rounds = next((one for one, cost in _ROUNDS.items() if cost <= affordable), 2)
        picture = Run(measurement, "learned", rounds=rounds).finish()
        self._round_s.append(picture.seconds / _ROUNDS[rounds])
        return picture


def _failed_probe(sequencer: Sequencer, like: Patterns) -> tuple[str, ...]:
    try:
        retried(lambda: probe(sequencer, like, moving=True))
    except SpiError as error:  # one that is no passing fault comes again with the first frame
        return (str(error),)
    return ()


def sharpness(patterns: Patterns, signals: np.ndarray, noise: float, light: float) -> float:
    """Return a focus measure: the rms of the scene's gradient, in % of its mean.

    It is Tenengrad's sum in the domain of the patterns: each signal's power, less that of the
    noise, counts by the square of its pattern's sequency. So no prior has a say in it.
    """
    assert patterns.sequencies is not None
    weights = np.sum(patterns.sequencies**2, axis=1)
    if patterns.bayer:  # the finer patterns see the mosaic
        weights *= (patterns.sequencies < np.divide(patterns.shape, 2)).all(axis=1)
    return 100 * float(np.sqrt(max(0, weights @ (signals**2 - noise**2)))) / light
