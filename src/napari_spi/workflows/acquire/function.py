"""A run on any rig that a Python function can drive."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_spi.data import Measurement, Readings
from napari_spi.data.raw import one_each, per_band
from napari_spi.errors import SpiError, finite_array, warn_of
from napari_spi.hardware.frames import frames_of
from napari_spi.io.formats.journal import Header
from napari_spi.patterns.patterns import Size, checked_shape
from napari_spi.workflows.acquire.plan import Plan
from napari_spi.workflows.acquire.recording import Recording, new_record, require_memory
from napari_spi.workflows.acquire.run_file import KEY, RunFile
from napari_spi.workflows.acquire.series import SeriesPlanner, stretches

Expose = Callable[[np.ndarray], ArrayLike]

_VALUES_AT_ONCE = 2**24  # of frames
_FIRST_STEP, _STEP_S = 32, 1.0  # exposures, then seconds: a kill loses the step under way


def acquire(
    expose: Expose,
    size: Size,
    exposures: int | None = None,
    *,
    wavelengths: ArrayLike | None = None,
    white: ArrayLike | None = None,
    full_scale: float | None = None,
    path: str | PathLike[str] | None = None,
    resume: bool = False,
    **options: Any,
) -> Measurement:
    """Measure a scene in few exposures, through a function that drives the rig.

    The first exposures measure the noise and the flicker. The rest go on adaptive patterns with no
    complements, or else on pairs. `corrections` says which, and a `SpiWarning` names any doubt.

    Parameters
    ----------
    expose
        Shows frames (count, rows, cols[, 3]) of 0 and 1 in turn, and returns one reading of each,
        (count,) or (count, bands). Only the families "fourier" and "dct" have grey frames.
    size, exposures
        The side or (rows, cols); and the most frames to show, references included. By default,
        as many as 10 % of the patterns would take in pairs.
    wavelengths, white
        As for `Measurement`.
    full_scale
        The reading at which the detector clips.
    path, resume
        A new .spi file for the run, which then survives a kill; and whether to go on with the run
        that is already there. `exposures` then includes the earlier ones.
    **options
        `seconds` instead of `exposures`; `target_db`, a PSNR at which to stop early; `bayer=1` for
        colour; `adaptive` to overrule the choice; `frames` and `interval` for a time series, with
        the `exposures` in each frame; or any other field of `Plan`. A `rate`, `order`, `family` or
        `encoding` is obeyed.

    Returns
    -------
    Measurement
        With the patterns shown, the raw readings and the measured noise.

    Examples
    --------
    >>> scene = np.pad(np.ones((8, 8)), 28)
    >>> run = spi.acquire(lambda frames: (frames * scene).sum(axis=(1, 2)), 64, exposures=400)
    >>> len(run.readings) <= 400, np.allclose(spi.reconstruct(run).data, scene, atol=0.05)
    (True, True)
    """
    if not callable(expose):
        raise SpiError(f"expose must be a function of the frames, not {type(expose).__name__}.")
    if resume and path is None:
        raise SpiError("To resume a run, give its path.")
    rows, cols = checked_shape(size)
    plan = Plan.from_values({"size": rows, "columns": cols, "exposures": exposures} | options)
    file = None if path is None else RunFile(path)
    with ExitStack() as stack:
        if file:
            stack.enter_context(file.locked())
        earlier = file.earlier() if file and resume and file.exists() else None
        if file and not earlier:
            file.require_free()
        recording = Recording(plan, file)
        if earlier:
            earlier.require_same_patterns(plan)
            recording.take_over(earlier, earlier.header(plan))
        try:
            record_into(recording, expose, wavelengths, white, full_scale)
        finally:
            measurement = recording.finish()
    assert measurement is not None
    warn_of(measurement.doubts)
    return measurement


def record_into(
    recording: Recording,
    expose: Expose,
    wavelengths: ArrayLike | None,
    white: ArrayLike | None,
    full_scale: float | None,
) -> None:
    """Show each of the planner's steps through `expose`, and add its readings to `recording`."""
    plan, planner, most = recording.plan, recording.planner, _FIRST_STEP
    values = plan.shape[0] * plan.shape[1] * plan.repeats * (3 if plan.bayer else 1)
    bands = recording.header.bands if recording.header else None
    require_memory(planner.budget * plan.repeats, bands or 1)
    started, fitting = time.perf_counter(), _VALUES_AT_ONCE // values
    while True:
        if isinstance(planner, SeriesPlanner):
            time.sleep(planner.wait_s)
            started = time.perf_counter()
        if (step := planner.next(min(most, fitting))) is None:
            break
        parts = []
        for stretch in stretches(step, fitting):
            frames = frames_of(stretch).repeat(plan.repeats, axis=0)
            frames = frames.view(np.uint8) if frames.dtype == bool else frames
            parts.append(_checked(expose(frames), len(frames), bands))
            bands = parts[-1].shape[1]
        readings = np.concatenate(parts)
        if recording.header is None:
            bands = readings.shape[1]
            require_memory(recording.planner.budget * plan.repeats, bands)
            nanometres = one_each(wavelengths, "wavelengths", bands, "band(s)")
            gains = per_band(white, 3 if plan.bayer else bands, "white reference")
            ceiling = Readings(readings, full_scale=full_scale).full_scale
            record = {KEY: new_record(plan) | {"devices": ["a Python function"]}}
            sensor = bands, nanometres, ceiling, None, gains
            recording.header = Header(step.patterns, plan.repeats, *sensor, record)
        seconds, started = time.perf_counter() - started, time.perf_counter()
        recording.add(step, readings, seconds)
        most = int(_STEP_S * step.exposures / seconds)


def _checked(returned: ArrayLike, count: int, bands: int | None) -> np.ndarray:
    if returned is None:
        raise SpiError("expose returned nothing; it must return one reading of each frame.")
    readings = finite_array(returned, "readings that expose returned")
    if readings.ndim not in (1, 2) or len(readings) != count:
        raise SpiError(
            f"expose was given {count} frames, so it must return the shape ({count},) or "
            f"({count}, bands), not {readings.shape}."
        )
    readings = readings.reshape(count, -1)
    if bands and readings.shape[1] != bands:
        raise SpiError(f"expose returned {readings.shape[1]} bands, after {bands} before.")
    return readings.astype(np.float64)  # a copy, since a driver may reuse its buffer
