import numpy as np
import pytest

import napari_spi as spi
from napari_spi.data.selection import Selection


def reconstructed(wavelengths, **options):
    """Reconstruct a cube in which each band's value is its wavelength."""
    cube = np.multiply.outer(wavelengths, np.ones((4, 4)))
    measurement = spi.simulate(cube, spi.Patterns.hadamard(4), wavelengths=wavelengths)
    result = spi.reconstruct(measurement, "pinv", **options)
    np.testing.assert_allclose(result.data[:, 1, 2], result.wavelengths)
    return result.wavelengths.tolist()


def test_a_range_keeps_the_order_of_the_bands():
    limits = {"wavelength_min": 500, "wavelength_max": 700}
    assert reconstructed([800, 700, 520, 500, 400], **limits) == [700, 520, 500]
    assert reconstructed([400, 650, 710, 690, 800], **limits) == [650, 690]


def test_binning_averages_neighbours_in_wavelength():
    assert reconstructed([400, 410, 430, 470, 550], binning=2) == [405, 450, 550]
    assert reconstructed([550, 470, 430, 410], binning=2) == [510, 420]
    assert reconstructed([400, 700, 420, 720], binning=2) == [410, 710]


def test_binning_lowers_the_noise():
    measurement = spi.Measurement(spi.Patterns.hadamard(2), np.ones((4, 3)), noise=[3, 4, 1])
    np.testing.assert_allclose(Selection(binning=2).apply(measurement).noise, [[2.5, 1]] * 4)


def test_an_empty_range_says_what_there_is():
    with pytest.raises(spi.SpiError, match="covers 400 to 500 nm"):
        reconstructed([400, 500], wavelength_min=600)
