"""Runs a method on a measurement, to the end or step by step."""

import math
import time
from collections import defaultdict
from collections.abc import Generator
from contextlib import closing
from typing import Any

import numpy as np

from napari_spi.data.measurement import Measurement
from napari_spi.data.pictures import Reconstruction
from napari_spi.data.selection import Selection, is_time_series
from napari_spi.errors import SpiError, check_memory
from napari_spi.methods.estimate import Estimate
from napari_spi.methods.registry import get_method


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

    Iterate over `steps`. Between two steps, `preview`, `history` and `note` show the current state.
    To stop early, close the generator; `result` then gives the estimate so far.
    """

    def __init__(self, measurement: Measurement, method: str | None = None, **options: Any) -> None:
        if not isinstance(measurement, Measurement):
            raise SpiError(
                f"Only a Measurement can be reconstructed, not {type(measurement).__name__}; "
                "Measurement.from_readings makes one from readings and their patterns."
            )
        self.method = get_method(method)
        self._started = time.perf_counter()
        self.options = self.method.configure(**options)
        self.measurement = Selection.of(vars(self.options)).apply(measurement)
        _check_cube_fits(self.measurement, self.options.binning)
        self.history: dict[str, list[float]] = defaultdict(list)
        self.note = ""
        self._estimate = Estimate(self.measurement, self.method, self.options)
        self._snapshots: list[np.ndarray] = []
        self._finished = False

    def steps(self) -> Generator[float]:
        """Advance the method, yielding the progress from 0 to 1 after each of its steps."""
        total, count, every = len(self._estimate), 0, self.options.snapshot_every
        size = max(1, self.method.batch_pixels(self.options) // self.measurement.patterns.pixels)
        for first in range(0, total, size):
            batch = slice(first, min(first + size, total))
            with closing(self.method.solve(self._estimate.pose(batch), self.options)) as steps:
                for step in steps:
                    self._estimate.update(step)
                    self.note, count = step.note, count + (not step.note)
                    for name, value in step.losses.items():
                        self.history[name].append(float(value))
                    if every and not step.note and count % every == 0:
                        self._snapshots.append(self.preview(self.measurement.bands // 2))
                    yield (first + step.progress * (batch.stop - first)) / total
        self._finished = True

    def preview(self, band: int = 0) -> np.ndarray:
        """Return the current estimate of one band, (rows, cols), or of a colour picture."""
        return self._estimate.picture(band)

    def result(self) -> Reconstruction:
        """Return the reconstruction. Bands that a stopped run never reached are least-norm ones."""
        measurement, patterns = self.measurement, self.measurement.patterns
        extras = {"snapshots": np.stack(self._snapshots)} if self._snapshots else {}
        if (uncertainty := self._estimate.uncertainty()) is not None:
            extras["uncertainty"] = uncertainty
        metadata: dict[str, Any] = {"patterns": len(patterns), "order": patterns.order}
        if is_time_series(measurement):
            metadata["time_series"] = True
        if not self._finished:
            metadata["stopped_early"] = True
        return Reconstruction(
            self._estimate.picture(),
            measurement.wavelengths,
            metadata,
            method=self.method.name,
            options=dict(vars(self.options)),
            history={name: np.array(values) for name, values in self.history.items()},
            extras=extras,
            seconds=time.perf_counter() - self._started,
            white=None if patterns.bayer else measurement.white,
            offset_known=measurement.offset_known,
        )


def _check_cube_fits(measurement: Measurement, binning: int) -> None:
    """Refuse a cube, already binned by `binning`, that is too large; name a binning that fits."""
    per_band = 2 * 4 * measurement.patterns.pixels  # two float32 copies at the peak

    def remedy(free: int) -> str:
        fitting = binning * math.ceil(measurement.bands / max(1, free // per_band))
        return f"set binning to {fitting}, or narrow the wavelength range"

    check_memory(per_band * measurement.bands, remedy)
