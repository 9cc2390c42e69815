from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from scipy import ndimage

import napari_spi as spi
from napari_spi.methods.spectral.decompose import decompose
from napari_spi.scenes.photographs import SIX_PICTURES, photograph
from tests.cases import REAL_CUBES, narrow_line_scores, psnr, real_cube

PATTERNS = spi.Patterns.hadamard(32, 0.2)


def mixture(size, bands, materials=3):
    """A cube of a few photographs, each with a smooth spectrum of its own."""
    maps = [photograph(name, size) for name in SIX_PICTURES[:materials]]
    turns = np.outer(np.linspace(0, 1, bands), 2 + 3 * np.arange(materials))
    return np.tensordot(1.2 + np.sin(turns + np.arange(materials)), maps, 1) / (2.2 * materials)


@pytest.fixture(scope="module")
def cube():
    return mixture(32, 96)


def components(measurement, rank=None):
    options = {"joint": True, "rank": rank, "noise": None, "independent": False}
    return decompose(measurement.patterns, measurement.signals, **options)


def gain_over_band_by_band(measurement, truth, weights=(0.003, 0.01, 0.03, 0.09)):
    apart = (spi.reconstruct(measurement, "tv", joint=False, weight=w).data for w in weights)
    best = max(psnr(picture, truth) for picture in apart)
    return psnr(spi.reconstruct(measurement, "tv").data, truth) - best


def with_noise(cube, make_noise, patterns=PATTERNS):
    clean = spi.simulate(cube, patterns).signals
    noise = make_noise(np.random.default_rng(0).standard_normal(clean.shape), clean)
    return spi.Measurement(patterns, clean + np.std(clean[1:]) * noise)


NOISES = {
    "white": lambda white, clean: 0.3 * white,
    "correlated channels": lambda white, clean: 0.5 * ndimage.uniform_filter1d(white, 4, axis=1),
    "lamp flicker": lambda white, clean: (
        0.1 * white + 0.25 * white[:, :1] * clean[0] / clean[0].mean()
    ),
    "uneven channels": lambda white, clean: white * np.where(np.arange(96) % 9, 0.1, 1.0),
}


@pytest.mark.parametrize("noise", NOISES)
def test_joint_wins_under_real_kinds_of_noise(cube, noise):
    assert gain_over_band_by_band(with_noise(cube, NOISES[noise]), cube) > 0.5


def test_joint_wins_with_photon_noise(cube):
    assert gain_over_band_by_band(spi.simulate(cube, PATTERNS, photons=1e4), cube) > 1


@pytest.mark.parametrize(
    ("bands", "patterns"),
    [(300, PATTERNS[:100]), (6, PATTERNS), (96, spi.Patterns.random(32, 0.3))],
    ids=["more bands than patterns", "few bands", "random patterns"],
)
def test_joint_wins_for_other_shapes_of_table(bands, patterns):
    cube = mixture(32, bands)
    assert gain_over_band_by_band(spi.simulate(cube, patterns, snr_db=10), cube) > 0.2


def test_rank_and_noise_come_from_the_data(cube):
    measurement = with_noise(cube, lambda white, clean: 0.01 * white)
    sigma = 0.01 * np.std(measurement.signals[1:])
    parts = components(measurement)
    assert len(parts.signals) == 3
    np.testing.assert_allclose(parts.noise[-1] * parts.unit, sigma, rtol=0.25)
    assert len(components(measurement, rank=7).signals) == 7


def test_dead_and_wild_channels_harm_no_other(cube):
    clean = with_noise(cube, lambda white, clean: 0.05 * white)
    signals = clean.signals.copy()
    signals[:, [0, 40]] = 0
    signals[:, 60] += 1e3 * np.random.default_rng(1).standard_normal(len(signals))
    others = np.delete(np.arange(96), [0, 40, 60])
    result = spi.reconstruct(spi.Measurement(PATTERNS, signals), "tv").data
    expected = psnr(spi.reconstruct(clean, "tv").data[others], cube[others])
    assert psnr(result[others], cube[others]) > expected - 0.1
    assert not result[[0, 40]].any()


def test_no_band_is_rescaled_on_its_own(cube):
    levels = np.geomspace(1e-4, 1e3, 96)[:, None, None]
    result = spi.reconstruct(spi.simulate(cube * levels, spi.Patterns.hadamard(32)), "tv").data
    np.testing.assert_allclose(result / levels, cube, atol=2e-3)


def test_bands_that_share_nothing_lose_nothing():
    smooth = ndimage.gaussian_filter(np.random.default_rng(0).random((60, 32, 32)), (0, 3, 3))
    cube = (smooth > 0.5).astype(float)
    assert gain_over_band_by_band(spi.simulate(cube, PATTERNS), cube, [None]) > -0.1


@pytest.mark.parametrize(("width", "kept"), [(3, 0.9), (1, 0.85)])
def test_a_small_object_with_one_narrow_line_survives(width, kept):
    plain, line = mixture(64, 40), slice(20, 20 + width)
    depth, false_line = narrow_line_scores(plain, line)
    depth_apart, false_line_apart = narrow_line_scores(plain, line, joint=False, weight=0.002)
    assert depth > kept * depth_apart > 0.2
    assert false_line < false_line_apart


@pytest.mark.parametrize(
    ("family", "depth"), [("hadamard", 0.025), ("hadamard", 0.05), ("fourier", 0.05)]
)
def test_a_faint_line_survives_in_each_small_object_and_nowhere_else(cube, family, depth):
    patterns, objects = getattr(spi.Patterns, family)(32, 0.3), np.zeros((32, 32), bool)
    objects[6:10, 20:24] = objects[22:26, 8:12] = True
    lined = cube.copy()
    lined[40:44, objects] -= depth
    noise = 0.5 * np.random.default_rng(0).standard_normal((len(patterns), 96))
    before, after = (
        spi.reconstruct(spi.Measurement(patterns, spi.simulate(x, patterns).signals + noise), "tv")
        for x in (cube, lined)
    )
    dip = (before.data - after.data) / depth
    assert 0.8 < dip[40:44, 6:10, 20:24].mean() < 1.2
    assert 0.8 < dip[40:44, 22:26, 8:12].mean() < 1.2
    assert dip[40:44, ~ndimage.binary_dilation(objects, iterations=3)].mean(axis=0).max() < 0.3
    assert abs(np.delete(dip, range(38, 46), axis=0)[:, objects].mean(axis=1)).max() < 0.2


def test_noise_of_any_kind_makes_no_faint_line(cube):
    kinds = [
        *NOISES.values(),
        lambda white, clean: 0.1 * white * np.exp(0.6 * white[:, :1]),  # uneven exposures
        lambda white, clean: 0.1 * white + 3 * (white > 3.6),  # cosmic rays
    ]
    for kind in kinds:
        assert not components(with_noise(cube, kind)).spots


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize("name", REAL_CUBES)
def test_real_cubes_at_half_size(name):
    cube, patterns = real_cube(name, 32)[::2], spi.Patterns.hadamard(32, 0.2, "cake-cutting")
    noisy = spi.simulate(cube, patterns, snr_db=10)
    assert gain_over_band_by_band(noisy, cube, [0.02, 0.04, 0.08]) > 1
    assert gain_over_band_by_band(spi.simulate(cube, patterns), cube, [0]) > -0.1


def test_too_large_a_result_is_refused_with_the_binning_that_fits(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**8))
    patterns = spi.Patterns.hadamard(256, 0.001)
    measurement = spi.Measurement(patterns, np.ones((len(patterns), 700)), judged=True)
    with pytest.raises(spi.SpiError, match="set binning to 4"):
        spi.reconstruct(measurement, "pinv")
    assert len(spi.reconstruct(measurement, "pinv", binning=4).data) == 175
