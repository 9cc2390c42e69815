from dataclasses import replace

import numpy as np
import pytest

import napari_spi as spi
from napari_spi.metrics.signals import signal_fit


def test_fit_by_hand():
    measurement = spi.Measurement(spi.Patterns.hadamard(2), [8, 2, 2, 2])
    fit = signal_fit(np.full((2, 2), 2), measurement)
    assert fit.residual[:, 0].tolist() == [0, -2, -2, -2]
    assert (fit.rms, fit.relative) == pytest.approx((np.sqrt(3), 1))


@pytest.mark.parametrize(
    "options", [{}, {"percent": 30}, {"binning": 4}, {"wavelength_min": 520, "percent": 50}]
)
def test_a_reconstruction_is_held_to_the_signals_that_made_it(options):
    cube = spi.Cube(np.random.default_rng(0).random((6, 8, 8)), np.linspace(500, 600, 6))
    measurement = spi.simulate(cube, spi.Patterns.hadamard(8, rate=0.5))
    result = spi.reconstruct(measurement, "pinv", **options)
    fit = signal_fit(result, measurement)
    assert fit.relative < 1e-5
    assert len(fit.rms_by_band) == len(result.data)


def test_colour_fits_and_other_bands_do_not():
    scene = np.random.default_rng(0).random((8, 8, 3))
    assert signal_fit(scene, spi.simulate(scene, spi.Patterns.hadamard(8, bayer=1))).rms == 0
    cube = spi.simulate(np.ones((2, 8, 8)), spi.Patterns.hadamard(8))
    with pytest.raises(spi.SpiError, match="1 band"):
        signal_fit(scene[..., 0], cube)


def test_a_white_balance_is_undone_and_reflectance_is_refused():
    scene, gains = np.random.default_rng(0).random((8, 8, 3)), np.array([1, 0.6, 0.3])
    measured = spi.simulate(scene * gains, spi.Patterns.hadamard(8, bayer=1))
    assert signal_fit(scene, replace(measured, white=gains)).relative < 1e-9
    grey = spi.simulate(scene[..., 0], spi.Patterns.hadamard(8))
    with pytest.raises(spi.SpiError, match="holds reflectance"):
        signal_fit(spi.reflectance(spi.reconstruct(grey, "pinv"), 2), grey)
