"""Runs one case, and scores it."""

import time
from pkgutil import resolve_name
from threading import Event

import numpy as np

from napari_spi.data.measurement import Measurement
from napari_spi.data.pictures import Picture, Reconstruction
from napari_spi.data.selection import Selection
from napari_spi.methods.registry import get_method
from napari_spi.metrics.reference import SSIM_WINDOW, psnr, rmse, spectral_angle, ssim
from napari_spi.metrics.signals import signal_fit
from napari_spi.patterns.patterns import Patterns
from napari_spi.workflows.compare.cases import Case
from napari_spi.workflows.compare.scenes import measure
from napari_spi.workflows.compare.withheld import pilot_trial, reconstruct_until, try_withheld


def score_case(case: Case, cancel: Event | None = None) -> Picture:
    """Return the result, or a cube's middle band, with its scores by name as metadata."""
    if isinstance(solver := get_method(case.method).solver, str):
        resolve_name(solver)  # so that importing torch is not timed
    truth = None
    if isinstance(case.source, Measurement):
        measurement = case.source
    else:
        assert case.settings
        truth, measurement, peak = measure(case.source or case.scene, case.settings)
    started = time.process_time()
    result = reconstruct_until(cancel, case.method, measurement, **case.options)
    times = {"seconds": result.seconds, "cpu_seconds": time.process_time() - started}
    if truth:
        scores = _against(_in_bands_of(result, truth), result, peak)
    else:
        trial = try_withheld(result, measurement, cancel)
        noise = pilot_trial(measurement, Selection.of(case.options), cancel).noise
        scores = {"expected": trial.expected_error(noise), "withheld": trial.withheld.rms}
    scores["fit"] = signal_fit(result, measurement).relative
    return Picture(shown_image(result), metadata=scores | times)


def shown_image(picture: Picture) -> np.ndarray:
    return picture.data[len(picture.data) // 2].copy() if picture.kind == "cube" else picture.data


def _against(truth: Picture, result: Picture, peak: float) -> dict[str, float]:
    scores = {"psnr": psnr(result, truth, data_range=peak)}
    bands, *sides = truth.planes.shape
    if min(sides) >= SSIM_WINDOW:
        scores["ssim"] = ssim(result, truth, data_range=peak)
    scores["rmse"] = rmse(result, truth)
    if bands > 1 and truth.data.any():
        scores["spectral_angle"] = spectral_angle(result, truth)
    return scores | {"data_range": peak}


def _in_bands_of(result: Reconstruction, truth: Picture) -> Picture:
    """Return `truth` with the wavelength range and binning of `result`."""
    if truth.kind != "cube" or truth.data.shape == result.data.shape:
        return truth
    # Selecting from one unit signal per band gives each band's weight in every bin.
    bands = len(truth.data)
    unit = Measurement(
        Patterns.from_array(np.ones((bands, 1, 1))), np.eye(bands), truth.wavelengths
    )
    weights = Selection.of(result.options)._replace(percent=100).apply(unit).signals
    return Picture(np.tensordot(weights.T, truth.data, axes=1))
