import numpy as np
import pytest

import napari_spi as spi
from napari_spi.analysis.reflectance import white_from_region, white_from_spectrum
from napari_spi.data.pictures import Picture

LAMP = np.array([0.0, 0.5, 80, 200, 120])
WAVELENGTHS = np.array([900.0, 1000, 1100, 1200, 1300])
PATTERNS = spi.Patterns.hadamard(8)


def measure(reflectance, white=None, patterns=PATTERNS):
    signals = spi.simulate(LAMP[:, None, None] * reflectance, patterns).signals
    return spi.reconstruct(spi.Measurement(patterns, signals, WAVELENGTHS, white=white), "pinv")


def test_a_grey_target_reads_a_half_and_unlit_bands_are_masked():
    white = white_from_spectrum(64 * LAMP / 4 + 7, 64, dark=7, exposure_ratio=4)
    result = measure(np.full((8, 8), 0.5), white)
    reflectance, absorbance = spi.reflectance(result), spi.absorbance(result)
    assert np.isnan(reflectance.data[:2]).all() and np.isnan(absorbance.data[:2]).all()
    np.testing.assert_allclose(reflectance.data[2:], 0.5, rtol=1e-5)
    np.testing.assert_allclose(absorbance.data[2:], np.log10(2), rtol=1e-5)
    assert absorbance.quantity == "absorbance"


def test_a_white_picture_corrects_uneven_light():
    light = np.linspace(0.3, 1, 64).reshape(8, 8)
    np.testing.assert_allclose(
        spi.reflectance(measure(0.25 * light), measure(light)).data[2:], 0.25, rtol=1e-4
    )


def test_a_region_balances_colours():
    scene = np.ones((4, 4, 3))
    scene[2:] = 0.8, 0.1, 0.4
    seen, top = Picture(scene * [1, 0.6, 0.3]), np.indices((4, 4))[0] < 2
    np.testing.assert_allclose(
        spi.reflectance(seen, white_from_region(seen, top)).data, scene, rtol=1e-6
    )


def test_bands_that_hold_only_noise_are_masked_even_when_the_lamp_is_weak():
    white = np.r_[np.zeros(100), np.full(100, 20.0)] + np.random.default_rng(0).normal(size=200)
    masked = np.isnan(spi.reflectance(spi.Cube(np.ones((200, 2, 2))), white).data[:, 0, 0])
    assert masked[:100].all() and not masked[100:].any()


def test_refusals_name_their_cause():
    grey = np.full((8, 8), 0.5)
    cases = {
        "no white reference": lambda: spi.reflectance(measure(grey)),
        "mean level": lambda: spi.reflectance(measure(grey, LAMP, PATTERNS[1:])),
        "reflectance already": lambda: spi.absorbance(spi.reflectance(measure(grey, LAMP))),
        "needs 5 value": lambda: spi.reflectance(measure(grey), [1, 2]),
        "no light": lambda: spi.reflectance(measure(grey), 0),
        "other wavelengths": lambda: spi.reflectance(
            measure(grey), spi.Cube(np.ones((5, 8, 8)), WAVELENGTHS + 5)
        ),
    }
    for cause, case in cases.items():
        with pytest.raises(spi.SpiError, match=cause):
            case()
