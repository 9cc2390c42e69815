"""A simulated optical bench: the light that a scene returns under the frames shown, over time."""

import threading
import time
from bisect import bisect_left, bisect_right

import numpy as np

from napari_spi.data.pictures import Picture
from napari_spi.errors import SpiError
from napari_spi.hardware.base import Modulator
from napari_spi.hardware.placement import Area


class Bench:
    """The scene fills the modulator's central square. All-on gives 1 in the brightest band.

    Attributes
    ----------
    pulses
        When each frame of the latest sequence began, by `time.perf_counter`.
    memory_s
        How far back the light can be asked for.
    """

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
        self.pulses, self.memory_s = np.empty(0), 2.0
        self._binned: tuple[Area, np.ndarray] | None = None
        self._lock = threading.Lock()
        self._times, self._lights = [-np.inf], [np.zeros(self.bands)]

    def light(self, frames: np.ndarray, area: Area) -> np.ndarray:
        """Return the light under each of `frames`, as (count, bands)."""
        if not frames.any():
            return np.zeros((len(frames), self.bands))
        cells = self._cells(area)
        if frames.ndim == 4:
            lit = np.moveaxis(frames, -1, 1)
            cells = np.broadcast_to(cells if self._colour else cells / 3, (3, cells.shape[1]))
            cells = cells.reshape(1, -1)
        else:
            lit, cells = frames, cells.sum(axis=0, keepdims=True) if self._colour else cells
        return lit.reshape(len(frames), -1).astype(cells.dtype) @ cells.T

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
