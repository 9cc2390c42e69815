import numpy as np
import pytest

import napari_spi as spi
from napari_spi.metrics.signals import signal_fit
from napari_spi.scenes.photographs import photograph
from tests.cases import psnr

CAMERA = photograph("camera", 32)
RNG = np.random.default_rng
QUICK = {"gan": {"iterations": 5}, "gidc": {"iterations": 5}}


def score(measurement, method, **options):
    return psnr(spi.reconstruct(measurement, method, **options).data, CAMERA)


@pytest.mark.parametrize("method", ["pinv", "dgi", "gd", "tv", "learned", "gan"])
@pytest.mark.parametrize(
    "patterns", [spi.Patterns.hadamard(32, 0.4), spi.Patterns.random(32, 0.4)], ids=str
)
@pytest.mark.parametrize("error", [100, 1e6])
def test_every_method_gives_little_weight_to_noisy_signals(method, patterns, error):
    clean, noise = spi.simulate(CAMERA, patterns), error * (np.arange(410) % 50 == 45)
    flawed = spi.Measurement(patterns, clean.signals + noise, noise=noise, judged=True)
    options = QUICK.get(method, {})
    assert score(flawed, method, **options) > score(clean[noise == 0], method, **options) - 0.5


@pytest.mark.parametrize("method", ["tv", "learned"])
def test_uneven_noise_beats_its_average_and_dropping_the_noisy_signals(method):
    patterns = spi.Patterns.hadamard(32, 0.5)
    noise = np.where(RNG(0).random(512) < 0.3, 3, 0.1)
    signals = spi.simulate(CAMERA, patterns).signals + noise * RNG(1).normal(size=512)
    weighed = spi.Measurement(patterns, signals, noise=noise)
    assert score(weighed, method) > score(weighed[noise < 1], method)
    assert score(weighed, method) > score(weighed, method, noise=noise.std()) - 0.1
    assert score(weighed, method) > 1 + score(
        spi.Measurement(patterns, signals, noise=1.65), method
    )


@pytest.mark.parametrize("method", ["tv", "learned", "gd", "gan", "gidc"])
@pytest.mark.parametrize("snr_db", [None, 20])
def test_the_result_explains_each_band_to_within_its_noise(method, snr_db):
    cube = np.stack([CAMERA, CAMERA.T, RNG(0).random((32, 32))])
    measurement = spi.simulate(cube, spi.Patterns.hadamard(32, 0.3), snr_db=snr_db)
    fit = signal_fit(spi.reconstruct(measurement, method, **QUICK.get(method, {})), measurement)
    assert (fit.rms_by_band < 1.3 * measurement.noise[0] + 0.01).all()


def test_a_method_can_be_left_as_published():
    measurement = spi.simulate(CAMERA, spi.Patterns.hadamard(32, 0.3))
    result = spi.reconstruct(measurement, "gidc", iterations=5, consistent=False)
    assert signal_fit(result, measurement).relative > 0.05


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("axis", ["frames", "bands"])
def test_what_occurs_in_one_frame_or_band_survives(axis, known, noise):
    patterns, scenes = spi.Patterns.hadamard(32), np.stack([CAMERA] * 40)
    flashes = (np.arange(40), *RNG(0).integers(0, 32, (2, 40)))
    scenes[flashes] += 2
    signals = spi.simulate(scenes, patterns).signals + RNG(1).normal(0, noise, (1024, 40))
    given = {
        "noise": noise if known else None,
        "times": np.arange(40) if axis == "frames" else None,
    }
    measurement = spi.Measurement(patterns, signals.T if axis == "frames" else signals, **given)
    assert (spi.reconstruct(measurement).data - CAMERA)[flashes].min() > 1.5


@pytest.mark.parametrize("kind", ["bars", "checkerboard", "points", "glint", "square"])
def test_the_default_keeps_up_with_tv_and_pinv_on_sparse_scenes(kind):
    rows, cols = np.mgrid[:64, :64]
    points = np.isin(rows * 64 + cols, [700, 1500, 2222, 3010])
    scene = (
        1.0
        * {
            "bars": cols % 6 < 3,
            "checkerboard": (rows // 4 + cols // 4) % 2,
            "points": points,
            "glint": photograph("camera", 64) + 300 * (rows * 64 + cols == 1500),
            "square": (abs(rows - 37) < 9) & (abs(cols - 25) < 12),
        }[kind]
    )
    measurement = spi.simulate(scene, spi.Patterns.hadamard(64, 0.25), snr_db=70)
    default, *others = (
        psnr(spi.reconstruct(measurement, m).data, scene) for m in (None, "tv", "pinv")
    )
    assert default > max(others) - 1.5


def test_more_random_patterns_do_no_harm_under_faint_unknown_noise():
    patterns = spi.Patterns.random(32, 0.9)
    measurement = spi.Measurement(patterns, spi.simulate(CAMERA, patterns, snr_db=30).signals)
    assert score(measurement, None) > score(measurement, None, percent=75) - 0.5


def test_no_noise_is_given_back_at_the_edge_of_cropped_patterns():
    """Their last row is a sliver of a coarse cell, where the pseudo-inverse piles noise up."""
    scene, patterns = photograph("camera", 33), spi.Patterns.hadamard(33, 0.25, "circular")
    for seed in range(5):
        measurement = spi.simulate(scene, patterns, snr_db=15, seed=seed)
        held, free = (spi.reconstruct(measurement, "tv", consistent=c).data for c in (True, False))
        assert psnr(held, scene) > psnr(free, scene) - 0.02
