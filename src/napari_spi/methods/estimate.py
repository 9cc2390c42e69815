"""Hands a measurement to a method as `Problem`s, and turns its steps back into a picture."""

import numpy as np

from napari_spi.data.measurement import Measurement
from napari_spi.methods.base import Method, Options, Problem, Step
from napari_spi.methods.noise import estimate_noise
from napari_spi.methods.spectral.components import Components
from napari_spi.methods.spectral.decompose import decompose
from napari_spi.methods.units import Units, normalise, refit


class Estimate:
    """The current picture, as one image per band or spectral component in the scene's units."""

    def __init__(self, measurement: Measurement, method: Method, options: Options) -> None:
        self._measurement, self._patterns = measurement, measurement.patterns
        self._method, self._nonnegative = method, options.nonnegative
        self._parts = decompose(
            measurement,
            joint=options.joint and not method.raw,
            rank=options.rank,
            noise=None if options.noise is None else options.noise / np.sqrt(options.binning),
        )
        self._images = np.empty((len(self), *self._patterns.operator.image_shape), np.float32)
        self._spread: np.ndarray | None = None
        self._reached = 0  # images before this one hold an estimate
        self._posed: tuple[slice, Problem, Units | None]
        self._pending: Step | None = None  # converted only when somebody looks

    def __len__(self) -> int:
        """The number of images to solve for."""
        return len(self._parts.signals)

    def pose(self, batch: slice) -> Problem:
        """Return the problem of these images, to which all further steps belong."""
        self._settle()
        parts, patterns = self._parts, self._patterns
        signals, units = parts.signals[batch], None
        if self._method.raw:
            signals = signals.astype(np.float32)
            start = patterns.operator.pinv(signals)
            scale, zero = np.ones(len(signals)), np.zeros(len(signals))
        else:
            units, signals, start = normalise(patterns, signals.astype(np.float64))
            scale, zero = units.scale, -units.offset / units.scale

        def find_noise(problem: Problem) -> np.ndarray:
            if parts.noise is None:
                return estimate_noise(problem.patterns, problem.signals, problem.start)
            return parts.noise[batch] / (scale * np.sqrt(patterns.operator.gain))

        floor = None if isinstance(parts, Components) else zero.astype(np.float32)
        weight = (scale / scale.max()).astype(np.float32)
        problem = Problem(patterns, signals, start, weight, floor, find_noise)
        self._posed = batch, problem, units
        return problem

    def update(self, step: Step) -> None:
        if not np.isfinite(list(step.losses.values())).all():
            raise self._method.diverged()
        self._pending = step

    def picture(self, band: int | None = None) -> np.ndarray:
        """Return the grey, colour or cube array, or only one band of a cube.

        Images that the method has not reached yet are least-norm ones.
        """
        self._settle()
        for index in range(self._reached, len(self)):
            signals = self._parts.signals[index].astype(np.float32)
            self._images[index] = self._patterns.operator.pinv(signals)
        self._reached = len(self)
        bands = self._parts.recombine(self._images, band)
        if self._nonnegative:
            np.maximum(bands, 0, out=bands)
        return self._arranged(bands, band)

    def uncertainty(self) -> np.ndarray | None:
        """Return the standard deviation of each value in `picture`, if the method gave any."""
        self._settle()
        if self._spread is None:
            return None
        return self._arranged(self._parts.recombine_spread(self._spread), None)

    def _settle(self) -> None:
        step, self._pending = self._pending, None
        if step is None:
            return
        (batch, problem, units), images = self._posed, step.estimate
        if not self._method.raw and not np.isfinite(images).all():
            raise self._method.diverged()
        if self._method.loses_scale:
            images = refit(self._patterns, images, problem.signals)
        if units:
            self._images[batch] = units.restore(images)
        elif images is problem.start and len(images) == len(self):
            self._images = images  # a copy would take a fifth of the pseudo-inverse's time
        else:
            self._images[batch] = images
        self._reached = max(self._reached, batch.stop)
        if step.spread is not None:
            if self._spread is None:
                self._spread = np.zeros_like(self._images)
            self._spread[batch] = step.spread * (units.scale.reshape(-1, 1, 1, 1) if units else 1)

    def _arranged(self, bands: np.ndarray, band: int | None) -> np.ndarray:
        """Turn (bands, channels, rows, cols) into the shape that users get."""
        if self._patterns.bayer:
            colour, gains = np.moveaxis(bands[0], 0, -1), self._measurement.white
            return np.ascontiguousarray(colour if gains is None else colour / gains, np.float32)
        single = band is not None or self._measurement.signals.ndim == 1
        return bands[0, 0] if single else bands[:, 0]
