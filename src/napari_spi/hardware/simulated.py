"""A simulated modulator and detector, and the optical bench between them."""

import math
import threading
import time
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace

import numpy as np

from napari_spi.data import Picture, Trace
from napari_spi.errors import SpiError
from napari_spi.hardware.base import Modulator, Recorder, sleep_until
from napari_spi.hardware.frames import Area
from napari_spi.options import Settings, option

_DARK_COUNTS = 1000.0
_SAMPLES_PER_EXPOSURE = 32
_MOST_CELLS = 2**23  # bands times pixels of a frame
_VALUES_AT_ONCE = 2**20


class Bench:
    """The scene fills the modulator's central square. All-on gives 1 in the brightest band."""

    def __init__(self, scene: Picture) -> None:
        planes = np.maximum(np.nan_to_num(np.asarray(scene.planes, np.float32), posinf=0), 0)
        self._colour = scene.kind == "colour"
        rows, cols = planes.shape[1:]
        side = min(rows, cols)
        self._planes = planes[:, (rows - side) // 2 :, (cols - side) // 2 :][:, :side, :side]
        totals = self._planes.sum(axis=(1, 2), dtype=np.float64)
        self._total = float(totals.sum() if self._colour else totals.max())
        if not self._total:
            raise SpiError("The simulated scene is black, so there is nothing to measure.")
        self.bands = 1 if self._colour else len(planes)
        self.wavelengths = scene.wavelengths
        self.pulses = np.empty(0)  # when each frame of the latest sequence began, by `perf_counter`
        self.memory_s = 2.0  # how far back the light can be asked for
        self._binned: tuple[Area, np.ndarray] | None = None
        self._lock = threading.Lock()
        self._times, self._lights = [-np.inf], [np.zeros(self.bands)]

    def light(self, frames: np.ndarray, area: Area) -> np.ndarray:
        """Return the light under each of `frames`, as (count, bands)."""
        if not frames.any():
            return np.zeros((len(frames), self.bands))
        if self.bands * math.prod(area.shape) > _MOST_CELLS:
            frames, area = self._coarser(frames, area)
        cells = self._cells(area)
        if frames.ndim == 4:
            lit = np.moveaxis(frames, -1, 1)
            cells = np.broadcast_to(cells if self._colour else cells / 3, (3, cells.shape[1]))
            cells = cells.reshape(1, -1)
        else:
            lit, cells = frames, cells.sum(axis=0, keepdims=True) if self._colour else cells
        step = 1 + _VALUES_AT_ONCE // cells.shape[1]
        parts = np.split(lit, range(step, len(lit), step))
        return np.vstack([p.reshape(len(p), -1).astype(cells.dtype) @ cells.T for p in parts])

    def change(self, lights: np.ndarray, period_s: float = 0.0) -> None:
        """Let `lights` follow each other from now on; a sequence also sends pulses."""
        now = time.perf_counter()
        times = now + period_s * np.arange(len(lights))
        with self._lock:
            kept = slice(
                bisect_right(self._times, now - self.memory_s) - 1, bisect_left(self._times, now)
            )
            del self._times[kept.stop :], self._lights[kept.stop :]
            del self._times[: kept.start], self._lights[: kept.start]
            self._times += times.tolist()
            self._lights += list(lights)
        if period_s:
            self.pulses = times

    def mean(self, start: float, stop: float) -> np.ndarray:
        """Return the mean light between two moments, (bands,)."""
        with self._lock:
            first = max(0, bisect_right(self._times, start) - 1)
            last = max(first + 1, bisect_left(self._times, stop))
            edges, lights = self._times[first + 1 : last], self._lights[first:last]
        if not edges:
            return lights[0]
        return np.diff([start, *edges, stop]) @ np.array(lights) / (stop - start)

    def sample(self, times: np.ndarray) -> np.ndarray:
        """Return the light at `times`, averaged over the bands."""
        with self._lock:
            which = np.searchsorted(self._times, times, side="right") - 1
            return np.mean(self._lights, axis=1)[np.maximum(which, 0)]

    def _coarser(self, frames: np.ndarray, area: Area) -> tuple[np.ndarray, Area]:
        """Average dithered frames over blocks of about a pixel of the scene."""
        block = max(1, min(area.canvas) // self._planes.shape[-1] // area.scale)
        for axis in (1, 2):
            frames = np.add.reduceat(frames, range(0, frames.shape[axis], block), axis, np.float32)
        return frames / block**2, replace(area, shape=frames.shape[1:3], scale=area.scale * block)

    def _cells(self, area: Area) -> np.ndarray:
        """Return the light from each pixel of the pattern, (planes, pixels)."""
        if self._binned is None or self._binned[0] != area:
            pitch = min(area.canvas) / self._planes.shape[-1]
            down, across = (self._overlap(area, axis, pitch) for axis in (0, 1))
            cells = (down / self._total) @ self._planes @ across.T
            # Single precision blurs the faintest signals of a large pattern, but a cube is big.
            exact = np.float64 if self.bands == 1 else np.float32
            self._binned = area, cells.reshape(len(cells), -1).astype(exact, copy=False)
        return self._binned[1]

    def _overlap(self, area: Area, axis: int, pitch: float) -> np.ndarray:
        """Return how much of each scene pixel each pattern pixel covers, along one axis."""
        margin = (area.canvas[axis] - min(area.canvas)) / 2
        edges = area.bounds[axis] - margin + area.scale * np.arange(area.shape[axis] + 1)
        covered = np.clip(edges[:, None] / pitch - np.arange(self._planes.shape[-1]), 0, 1)
        return np.diff(covered, axis=0).astype(np.float32)


class Observed(Modulator):
    """Passes frames on to any modulator, and lights a bench with those that it has shown."""

    def __init__(self, modulator: Modulator, bench: Bench) -> None:
        self._modulator, self._bench = modulator, bench

    def load(self, frames: np.ndarray, area: Area) -> None:
        self._modulator.load(frames, area)
        self._frames, self._lights = frames, self._bench.light(frames, area)

    def show(self, index: int) -> None:
        self._modulator.show(index)
        self._bench.change(self._lights[index : index + 1])

    def play(self, period_s: float) -> None:
        if self._modulator.sends_triggers:
            self._bench.change(self._lights, period_s)
            self._modulator.play(period_s)
        else:
            super().play(period_s)


@dataclass(frozen=True, kw_only=True)
class SimulatedModulatorOptions(Settings):
    colour: bool = option(True, "Whether it shows colour like a projector, or not, like a DMD.")


class SimulatedModulator(Modulator):
    title = "simulated modulator"
    Options = SimulatedModulatorOptions
    shape = (1024, 1024)
    grey = sends_triggers = True
    settle_ms = 0.5

    def open(self) -> None:
        self.colour = self.options.colour

    def show(self, index: int) -> None:
        """Do nothing, since only a `Bench` sees the frames."""

    def play(self, period_s: float) -> None:
        time.sleep(len(self._frames) * period_s)


@dataclass(frozen=True, kw_only=True)
class SimulatedDetectorOptions(Settings):
    noise: float = option(2.0, "Standard deviation of a reading, in counts.", low=0, high=1e5)
    latency_ms: float = option(0.0, "Delay from a new frame to its light, in ms.", low=0, high=1000)
    drift: float = option(0.0, "Change of the lamp, in % a minute.", low=-1000, high=1000)
    saturation_ms: float = option(
        20.0, "Exposure at which the all-on pattern saturates, in ms.", low=0.001, high=1e6
    )
    record_s: float = option(1.0, "Time base: the length of a trace, in s.", low=0.01, high=60)
    seed: int = option(0, "Seed of the noise.", low=0, high=2**31 - 1)


class SimulatedDetector(Recorder):
    """A 16-bit photodiode or, looking at a cube, a spectrometer. It takes as long as a real one."""

    title = "simulated detector"
    Options = SimulatedDetectorOptions
    full_scale = 65535.0
    exposure_limits_ms = (0.001, 60_000.0)
    takes_triggers = True
    bench: Bench

    def open(self) -> None:
        self.wavelengths = self.bench.wavelengths
        self.bench.memory_s += self.options.record_s
        self._rng = np.random.default_rng(self.options.seed)
        self._opened, self._latency_s = time.perf_counter(), self.options.latency_ms / 1000
        self._armed_at: float | None = None

    def set_exposure(self, exposure_ms: float) -> float:
        self._exposure_s = exposure_ms / 1000
        return exposure_ms

    def read(self) -> np.ndarray:
        start = time.perf_counter() if self._armed_at is None else self._next_pulse()
        stop = start + self._exposure_s
        sleep_until(stop)
        return self._counts(self.bench.mean(start - self._latency_s, stop - self._latency_s), start)

    def arm(self) -> None:
        self._armed_at = time.perf_counter()

    def disarm(self) -> None:
        self._armed_at = None

    def window(self) -> tuple[float, float]:
        if self.bench.bands > 1:
            raise SpiError("A spectrometer records no trace; choose the step or trigger timing.")
        return self.options.record_s, self._exposure_s / _SAMPLES_PER_EXPOSURE

    def start_record(self) -> None:
        self._record_start = time.perf_counter()

    def fetch_record(self) -> Trace:
        start, interval = self._record_start, self.window()[1]
        margin = 3 * self._exposure_s + self._latency_s
        sleep_until(stop := time.perf_counter() + margin)
        times = np.arange(start - margin, stop, interval)
        light = self.bench.sample(times - self._latency_s)
        # A reading averages about 60 % of an exposure's samples.
        channels = [self._counts(light, times, np.sqrt(0.6 * _SAMPLES_PER_EXPOSURE))]
        if self.has_sync:
            pulses = self.bench.pulses
            since = times - pulses[np.maximum(np.searchsorted(pulses, times) - 1, 0)]
            channels.append(3.3 * ((since > 0) & (since < self._exposure_s / 2)))
        return Trace(np.array(channels), times - start, ("signal", "sync")[: len(channels)])

    def _next_pulse(self) -> float:
        after = self._armed_at or 0.0
        self.wait_until(lambda: (self.bench.pulses[-1:] > after).any(), "was not triggered")
        pulses = self.bench.pulses
        self._armed_at = pulse = float(pulses[np.searchsorted(pulses, after, side="right")])
        return pulse

    def _counts(
        self, light: np.ndarray, moment: np.ndarray | float, noisier: float = 1.0
    ) -> np.ndarray:
        options = self.options
        lamp = np.exp(np.minimum(options.drift / 100 * (moment - self._opened) / 60, 50))
        gain = (self.full_scale - _DARK_COUNTS) * 1000 * self._exposure_s / options.saturation_ms
        counts = self._rng.normal(_DARK_COUNTS, options.noise * noisier, len(light))
        counts += gain * lamp * light
        return counts.clip(0, self.full_scale)
