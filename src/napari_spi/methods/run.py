"""Runs a method on a measurement. Cubes and units are handled here, once for every method."""

import time
from collections import defaultdict
from collections.abc import Generator
from contextlib import closing
from dataclasses import asdict
from typing import Any

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.measurement.bands import select_bands
from napari_spi.measurement.measurement import Measurement
from napari_spi.measurement.pictures import Reconstruction
from napari_spi.methods.base import Problem, Step
from napari_spi.methods.memory import check_memory
from napari_spi.methods.noise import estimate_noise
from napari_spi.methods.registry import get_method
from napari_spi.methods.spectral.components import Components
from napari_spi.methods.spectral.decompose import decompose
from napari_spi.methods.units import Units, normalise, refit


def reconstruct(
    measurement: Measurement, method: str | None = None, **options: Any
) -> Reconstruction:
    """Reconstruct `measurement` in the scene's own units, with the default method unless named."""
    run = Run(measurement, method, **options)
    for _ in run.steps():
        pass
    return run.result()


class Run:
    """One reconstruction that can be watched and stopped.

    Iterate over `steps`. Between two steps, `preview` and `history` show the current state.
    To stop early, close the generator; `result` then gives the estimate so far.
    """

    def __init__(self, measurement: Measurement, method: str | None = None, **options: Any) -> None:
        if not isinstance(measurement, Measurement):
            raise SpiError(
                f"Only a Measurement can be reconstructed, not {type(measurement).__name__}; "
                "Measurement.from_readings makes one from readings and their patterns."
            )
        self._started = time.perf_counter()
        self.method = get_method(method)
        self.options = self.method.configure(**options)
        if self.options.percent < 100:
            measurement = measurement[
                : max(1, round(len(measurement) * self.options.percent / 100))
            ]
        self.measurement = select_bands(
            measurement,
            self.options.wavelength_min,
            self.options.wavelength_max,
            self.options.binning,
        )
        check_memory(self.measurement, self.options.binning)
        self.history: dict[str, list[float]] = defaultdict(list)
        self._patterns = self.measurement.patterns
        joint = self.options.joint and not self.method.raw
        self._components = decompose(
            self.measurement, joint=joint, rank=self.options.rank, noise=self.options.noise
        )
        shape = (len(self._components.signals), *self._patterns.operator.image_shape)
        self._images = np.empty(shape, np.float32)
        self._spread: np.ndarray | None = None
        self._snapshots: list[np.ndarray] = []
        self._reached = 0  # images before this one hold an estimate
        self._latest: tuple[slice, Problem, Units | None, Step] | None = None  # not yet in _images
        self._finished = False

    def steps(self) -> Generator[float]:
        """Advance the method, yielding the progress from 0 to 1 after each of its steps."""
        total, count = len(self._images), 0
        size = max(1, self.method.batch_pixels(self.options) // self._patterns.pixels)
        for first in range(0, total, size):
            batch = slice(first, min(first + size, total))
            problem, units = self._pose(batch)
            with closing(self.method.solve(problem, self.options)) as steps:
                for step in steps:
                    self._latest = (batch, problem, units, step)
                    self._record(step, count := count + 1)
                    yield (first + step.progress * (batch.stop - first)) / total
            self._settle()
        self._finished = True

    def preview(self, band: int = 0) -> np.ndarray:
        """Return the current estimate of one band, (rows, cols), or of a colour picture."""
        self._settle()
        self._fill_unreached()
        return self._arrange(self._components.recombine(self._images, band), single=True)

    def result(self) -> Reconstruction:
        """Return the reconstruction. Bands that a stopped run never reached are least-norm ones."""
        self._settle()
        self._fill_unreached()
        single = self.measurement.signals.ndim == 1
        extras = {"snapshots": np.stack(self._snapshots)} if self._snapshots else {}
        if self._spread is not None:
            spread = self._components.recombine_spread(self._spread)
            extras["uncertainty"] = self._arrange(spread, single, clip=False)
        metadata = {"patterns": len(self._patterns), "order": self._patterns.order}
        return Reconstruction(
            self._arrange(self._components.recombine(self._images), single),
            self.measurement.wavelengths,
            metadata | ({} if self._finished else {"stopped_early": True}),
            method=self.method.name,
            options=asdict(self.options),
            history={name: np.array(values) for name, values in self.history.items()},
            extras=extras,
            seconds=time.perf_counter() - self._started,
            white=None if self._patterns.bayer else self.measurement.white,
            offset_known=self.measurement.offset_known,
        )

    def _pose(self, batch: slice) -> tuple[Problem, Units | None]:
        components, patterns = self._components, self._patterns
        signals = components.signals[batch]
        units, scale, zero, start = None, np.ones(len(signals)), np.zeros(len(signals)), None
        if self.method.raw:
            signals = signals.astype(np.float32)
            start = patterns.operator.pinv(signals)
        else:
            units, signals, start = normalise(patterns, signals.astype(np.float64))
            scale, zero = units.scale, -units.offset / units.scale

        def find_noise(problem: Problem) -> np.ndarray:
            if components.noise is None:
                return estimate_noise(problem.patterns, problem.signals, problem.start)
            return components.noise[batch] / (scale * np.sqrt(patterns.operator.gain))

        floor = None if isinstance(components, Components) else zero.astype(np.float32)
        weight = (scale / scale.max()).astype(np.float32)
        return Problem(patterns, signals, start, weight, floor, find_noise), units

    def _record(self, step: Step, count: int) -> None:
        for name, value in step.losses.items():
            self.history[name].append(float(value))
        if not np.isfinite(list(step.losses.values())).all():
            raise self._diverged()
        if self.options.snapshot_every and count % self.options.snapshot_every == 0:
            self._snapshots.append(self.preview(self.measurement.bands // 2))

    def _settle(self) -> None:
        """Bring the latest step back into the scene's units."""
        if self._latest is None:
            return
        (batch, problem, units, step), self._latest = self._latest, None
        estimate = step.estimate
        if not np.isfinite(estimate.sum()):
            raise self._diverged()
        if self.method.loses_scale:
            estimate = refit(self._patterns, estimate, problem.signals)
        self._images[batch] = units.restore(estimate) if units else estimate
        self._reached = max(self._reached, batch.stop)
        if step.spread is not None:
            if self._spread is None:
                self._spread = np.zeros_like(self._images)
            self._spread[batch] = step.spread * (units.scale.reshape(-1, 1, 1, 1) if units else 1)

    def _fill_unreached(self) -> None:
        for index in range(self._reached, len(self._images)):
            signals = self._components.signals[index].astype(np.float32)
            self._images[index] = self._patterns.operator.pinv(signals)
        self._reached = len(self._images)

    def _arrange(self, bands: np.ndarray, single: bool, clip: bool = True) -> np.ndarray:
        """Turn (bands, channels, rows, cols) into a grey, colour or cube array."""
        if clip and self.options.nonnegative:
            np.maximum(bands, 0, out=bands)
        if self._patterns.bayer:
            gains = self.measurement.white
            colour = np.moveaxis(bands[0], 0, -1)
            return np.ascontiguousarray(colour if gains is None else colour / gains, np.float32)
        return bands[0, 0] if single else bands[:, 0]

    def _diverged(self) -> SpiError:
        return SpiError(
            f"The method {self.method.name} diverged; lower its learning rate or step size, "
            "or go back to its defaults."
        )
