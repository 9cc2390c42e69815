import numpy as np
import pytest

import napari_spi as spi

SCENE = np.random.default_rng(0).random((32, 32))
PATTERNS = spi.Patterns.hadamard(32)


def test_a_signal_is_the_sum_of_pattern_times_scene():
    expected = (PATTERNS.to_array() * SCENE).sum(axis=(1, 2))
    np.testing.assert_allclose(spi.simulate(SCENE, PATTERNS).signals, expected, atol=1e-9)


def test_gaussian_noise_has_one_sigma_for_all_bands_and_repeats_with_its_seed():
    cube = spi.Cube(np.stack([SCENE, 10 * SCENE]), [900, 1000])
    clean = spi.simulate(cube, PATTERNS).signals
    noisy = spi.simulate(cube, PATTERNS, snr_db=20, seed=3)
    sigma = 0.1 * np.sqrt(np.mean(clean[1:] ** 2))
    np.testing.assert_allclose(np.std(noisy.signals - clean, axis=0), sigma, rtol=0.07)
    assert noisy.wavelengths.tolist() == [900, 1000]
    assert (noisy.signals == spi.simulate(cube, PATTERNS, snr_db=20, seed=3).signals).all()
    assert (noisy.signals != spi.simulate(cube, PATTERNS, snr_db=20, seed=4).signals).all()


def test_photon_noise_grows_with_the_root_of_the_light():
    cube = np.stack([SCENE, 4 * SCENE])
    noise = spi.simulate(cube, PATTERNS, photons=1e4).signals - spi.simulate(cube, PATTERNS).signals
    light = cube.sum(axis=(1, 2))
    np.testing.assert_allclose(noise.std(axis=0), np.sqrt(light * light.mean() / 1e4), rtol=0.07)


@pytest.mark.parametrize(
    ("scene", "options", "cause"),
    [
        (SCENE[:16], {}, r"shape \(16, 32\), but the patterns are 32×32"),
        (np.where(SCENE > 0.999, np.nan, SCENE), {}, "NaN"),
        (np.ones((32, 32, 3)), {}, "needs Bayer-coded patterns"),
        (SCENE - 1, {"photons": 10}, "no negative values"),
        (SCENE, {"photons": 0}, "photon count"),
        (SCENE, {"snr_db": float("nan")}, "signal-to-noise"),
        (np.stack([SCENE, SCENE]), {"wavelengths": [1, 2, 3]}, "3 wavelengths for 2"),
    ],
)
def test_bad_input_names_its_cause(scene, options, cause):
    with pytest.raises(spi.SpiError, match=cause):
        spi.simulate(scene, PATTERNS, **options)
