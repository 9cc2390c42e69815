import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import napari_spi as spi
from napari_spi.methods.builtin.learned.evidence import mirror
from napari_spi.methods.builtin.learned.layers import convolve
from napari_spi.methods.builtin.learned.solver import TV_STEPS
from napari_spi.methods.builtin.learned.weights import BUILT_IN, built_in, load_weights
from napari_spi.methods.networks import runtime
from napari_spi.methods.spectral.decompose import decompose
from napari_spi.methods.variation import TotalVariation
from napari_spi.metrics.reference import psnr
from napari_spi.metrics.signals import signal_fit
from napari_spi.scenes.catalogue import make_scene
from napari_spi.scenes.photographs import photograph
from tests.cases import beads
from tests.released_weights import RELEASED_PIXELS, released_weights


def gain_over_tv(scene, patterns, **noise):
    measurement = spi.simulate(scene, patterns, **noise)
    learned, tv = (spi.reconstruct(measurement, method) for method in ("learned", "tv"))
    return psnr(learned, scene, data_range=1) - psnr(tv, scene, data_range=1)


@pytest.fixture(scope="module")
def measurement():
    return spi.simulate(photograph("camera", 32), spi.Patterns.hadamard(32, 0.2))


def test_the_weights_are_small():
    assert BUILT_IN.stat().st_size <= 5e6


@pytest.mark.parametrize(
    ("patterns", "snr_db", "least"),
    [
        pytest.param(spi.Patterns.hadamard(64, 0.1), None, 1.0, id="default"),
        pytest.param(spi.Patterns.hadamard(64, 0.1), 10, 0, id="noisy"),
        pytest.param(spi.Patterns.hadamard(64, 0.1, "cake-cutting"), None, 0.3, id="cake-cutting"),
        pytest.param(spi.Patterns.fourier(64, 0.1), None, 0, id="fourier"),
        pytest.param(spi.Patterns.random(32, 0.3), None, 0, id="random"),
        pytest.param(spi.Patterns.hadamard(64, 0.1, bayer=1), None, 0.5, id="colour"),
    ],
)
def test_it_beats_total_variation(patterns, snr_db, least):
    scene = photograph("astronaut", patterns.shape[0], colour=patterns.bayer is not None)
    assert gain_over_tv(scene, patterns, snr_db=snr_db) > least


def test_a_sparse_scene_that_total_variation_finds_exactly_is_left_so():
    scene = np.zeros((32, 32))
    scene[5:8, 20:23], scene[21:23, 9:11] = 1, 0.6
    result = spi.reconstruct(spi.simulate(scene, spi.Patterns.random(32, 0.2)), "learned")
    assert psnr(result, scene, data_range=1) > 50


def test_a_glint_from_few_patterns_keeps_up_with_total_variation():
    scene = photograph("camera", 64)
    scene[53, 41] = 300
    assert gain_over_tv(scene, spi.Patterns.hadamard(64, 0.1, "cake-cutting"), snr_db=70) > -1


def test_noise_does_not_shift_the_mean_level():
    noisy = spi.simulate(photograph("camera", 32), spi.Patterns.hadamard(32, 0.3), snr_db=5)
    mean = spi.reconstruct(noisy, "learned").data.mean()
    assert mean == pytest.approx(noisy.signals[0] / 32**2, rel=1e-5)


def test_it_beats_total_variation_on_a_cube():
    cube = make_scene("infrared", 64).data[::16]
    assert gain_over_tv(cube, spi.Patterns.hadamard(64, 0.1), snr_db=25) > 0


@pytest.mark.parametrize(
    "patterns",
    [
        spi.Patterns.hadamard((16, 64), 0.2),
        spi.Patterns.hadamard((1, 32), 0.5),
        spi.Patterns.hadamard(16, 0.004),
        spi.Patterns.fourier((17, 22), 0.3),
        spi.Patterns.fourier((18, 22), 0.3, bayer=1),
        spi.Patterns.from_array(np.random.default_rng(0).integers(0, 2, (60, 13, 15))),
    ],
    ids=repr,
)
@pytest.mark.parametrize("views", [1, 8])
def test_any_patterns_are_fitted_exactly_without_noise(patterns, views):
    scene = make_scene("colour-photograph", patterns.shape, patterns.bayer is not None).data
    measurement = spi.simulate(scene, patterns)
    result = spi.reconstruct(measurement, "learned", noise=0, views=views)
    assert result.data.shape == scene.shape
    assert signal_fit(result, measurement).rms < 1e-4 * np.abs(measurement.signals).max()


@pytest.mark.parametrize("snr_db", [5, 20, 35])
def test_the_misfit_stays_within_the_noise(snr_db):
    scene, patterns = photograph("coffee", 64), spi.Patterns.hadamard(64, 0.1)
    clean, noisy = (spi.simulate(scene, patterns, snr_db=snr) for snr in (None, snr_db))
    misfit = signal_fit(spi.reconstruct(noisy, "learned"), noisy).rms
    assert misfit < 1.1 * np.std(noisy.signals - clean.signals)


def test_a_flat_scene_stays_flat():
    flat = spi.simulate(np.full((64, 64), 0.4), spi.Patterns.hadamard(64, 0.1))
    np.testing.assert_allclose(spi.reconstruct(flat, "learned").data, 0.4, rtol=1e-5)
    noise = np.random.default_rng(0).standard_normal(len(flat))
    noisy = spi.Measurement(flat.patterns, flat.signals + noise)
    learned, plain = (spi.reconstruct(noisy, method).data.std() for method in ("learned", "pinv"))
    assert learned < 0.3 * plain


@pytest.mark.parametrize("width", [2, 3, 4, 6])
@pytest.mark.parametrize("rate", [0.05, 0.1, 0.2])
def test_a_bar_target_gains_no_bars(width, rate):
    scene = np.zeros((64, 64))
    for bar in range(3):
        scene[14:50, 15 + 2 * bar * width :][:, :width] = 1
    result = spi.reconstruct(spi.simulate(scene, spi.Patterns.hadamard(64, rate)), "learned")
    profile = result.data[18:46].mean(axis=0)
    assert np.count_nonzero(np.diff(profile > 0.35)) <= 6
    assert np.abs(np.delete(profile, np.s_[12 : 18 + 5 * width])).max() < 0.15


@pytest.mark.parametrize("bayer", [None, 2])
def test_the_tensors_of_training_give_the_same_picture(bayer, monkeypatch):
    monkeypatch.setattr(runtime, "choose_device", lambda name: torch.device("cpu"))
    scene = make_scene("colour-photograph", (20, 28), bayer is not None).data
    measurement = spi.simulate(scene, spi.Patterns.fourier((20, 28), 0.3, bayer=bayer), snr_db=15)
    arrays, tensors = (spi.reconstruct(measurement, device=d, views=2) for d in ("cpu", "auto"))
    np.testing.assert_allclose(arrays.data, tensors.data, atol=1e-5)


def test_it_needs_no_torch():
    code = (
        "import sys, numpy, napari_spi as spi;"
        "spi.reconstruct(spi.simulate(numpy.eye(16), spi.Patterns.hadamard(16, 0.5)), 'learned');"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_views_differ_and_can_be_undone():
    images = torch.arange(6.0).view(1, 1, 2, 3)
    assert len({tuple(mirror(images, view).flatten().tolist()) for view in range(8)}) == 8
    for view in range(8):
        assert torch.equal(mirror(mirror(images, view), view, back=True), images)


def test_other_weights_are_used(measurement, tmp_path):
    silent = {name: 0 * weight for name, weight in load_file(BUILT_IN).items()}
    silent["judge.2.bias"][2] = 20
    save_file(silent, tmp_path / "silent.safetensors")
    result = spi.reconstruct(measurement, "learned", weights=tmp_path / "silent.safetensors")
    rough = spi.reconstruct(measurement, "tv", weight=0, iterations=TV_STEPS)
    np.testing.assert_allclose(result.data, rough.data, atol=1e-4)


def test_weights_of_version_0_1_give_the_picture_that_they_gave_then(tmp_path):
    """The picture was computed by that release, from these random weights and this scene."""
    weights = released_weights() | judge_that_keeps_the_network()
    save_file(weights, tmp_path / "mine.safetensors")
    scene = photograph("astronaut", 32)
    measurement = spi.simulate(scene, spi.Patterns.hadamard(32, 0.25), snr_db=25)
    result = spi.reconstruct(
        measurement, weights=tmp_path / "mine.safetensors", noise=0.3, consistent=False
    )
    np.testing.assert_allclose(result.data[5::11, 5::11].ravel(), RELEASED_PIXELS, atol=2e-4)


def test_weights_from_before_adaptive_runs_load_as_they_are(tmp_path):
    earlier = {
        name: torch.tensor(w).contiguous()
        for name, w in built_in().items()
        if "coverage" not in name
    }
    save_file(earlier, tmp_path / "mine.safetensors")
    assert load_weights(tmp_path / "mine.safetensors").keys() == earlier.keys()
    scene = photograph("camera", 64)
    run = spi.acquire(lambda frames: (frames * scene).sum(axis=(1, 2)), 64)
    result = spi.reconstruct(run, weights=tmp_path / "mine.safetensors")
    assert np.mean(np.abs(result.data - scene) < 1.96 * result.uncertainty) > 0.8


def test_weights_of_version_0_1_get_the_built_in_error_bars(measurement, tmp_path):
    save_file(released_weights(), tmp_path / "mine.safetensors")
    result = spi.reconstruct(measurement, weights=tmp_path / "mine.safetensors")
    error = np.abs(result.data - photograph("camera", 32))
    assert 0.85 < np.mean(error < 1.96 * result.uncertainty) < 1


def judge_that_keeps_the_network():
    return {"judge.2.weight": torch.zeros(3, 48), "judge.2.bias": torch.tensor([0.0, 0, 25])}


def test_later_rounds_improve_on_earlier_ones():
    scene = photograph("coffee", 64)
    measurement = spi.simulate(scene, spi.Patterns.hadamard(64, 0.2))
    results = [spi.reconstruct(measurement, rounds=rounds) for rounds in (2, 4, None)]
    scores = [psnr(r, scene, data_range=1) for r in (spi.reconstruct(measurement, "tv"), *results)]
    assert scores == sorted(set(scores))
    assert signal_fit(results[0], measurement).relative < 1e-3


@pytest.mark.parametrize("outputs", [4, 32])
@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 18, 23), (1, 70, 130)])
def test_each_way_to_convolve_equals_torch(shape, outputs):
    rng = np.random.default_rng(0)
    sizes = (*shape, 32), (outputs, 32, 3, 3), outputs
    arrays = [rng.standard_normal(size, np.float32) for size in sizes]
    expected = convolve(*map(torch.from_numpy, arrays))
    np.testing.assert_allclose(convolve(*arrays), expected, atol=1e-3)


def test_noisy_signals_count_for_less():
    scene, patterns = photograph("coffee", 64), spi.Patterns.hadamard(64, 0.25)
    rng = np.random.default_rng(0)
    noise = np.where(rng.random(len(patterns)) < 0.3, 20.0, 0.5)
    signals = spi.simulate(scene, patterns).signals + noise * rng.standard_normal(len(patterns))
    told, alike = (
        spi.reconstruct(spi.Measurement(patterns, signals, noise=sigma))
        for sigma in (noise, np.sqrt(np.mean(noise**2)))
    )
    assert psnr(told, scene, data_range=1) > psnr(alike, scene, data_range=1) + 1
    assert 0.9 < np.mean(np.abs(told.data - scene) < 1.96 * told.uncertainty) < 0.99


def test_unusable_weights_are_named(measurement, tmp_path):
    (tmp_path / "text").write_text("no tensors")
    save_file({"other": torch.zeros(1)}, tmp_path / "other")
    save_file({name: w * np.nan for name, w in load_file(BUILT_IN).items()}, tmp_path / "nan")
    causes = {"absent": "cannot be read", "text": "cannot be read", "other": "does not hold"}
    for name, cause in (causes | {"nan": "damaged"}).items():
        with pytest.raises(spi.SpiError, match=cause):
            spi.reconstruct(measurement, "learned", weights=tmp_path / name)


@pytest.mark.parametrize("name", ["ala1_181125", "coliseo1_201125", "usaf1_271125"])
def test_real_captures_come_closer_to_the_full_picture(real_data, name):
    def plain_solver(patterns, signals, start, isotropic):
        return TotalVariation(patterns, signals, start)

    readings = spi.read(real_data / "real" / "zigzag_hadamard" / f"{name}.txt")
    patterns = spi.Patterns.hadamard(64, order="zigzag")
    measurement = spi.Measurement.from_readings(readings, patterns, "pairs")
    full = spi.reconstruct(measurement, "pinv")
    for percent in (10, 25, 50):
        learned, tv = (spi.reconstruct(measurement, m, percent=percent) for m in ("learned", "tv"))
        with patch("napari_spi.methods.builtin.tv.HuberVariation", plain_solver):
            plain = spi.reconstruct(measurement, "tv", percent=percent)
        learned, tv, plain = (psnr(one, full, data_range=1) for one in (learned, tv, plain))
        assert learned > max(plain, tv - 0.2)


def test_the_components_of_a_cube_are_solved_the_right_way_up():
    cube, patterns = make_scene("infrared", 32).data, spi.Patterns.hadamard(32, 0.2)
    for bands in (cube[::64], cube[::4]):
        signals = spi.simulate(bands, patterns, snr_db=30).signals
        assert decompose(patterns, signals, True, None, None, True).spectra[0].min() >= 0


def test_soft_spots_keep_all_that_the_network_gains():
    assert gain_over_tv(beads(64), spi.Patterns.hadamard(64, 0.1, "circular")) > 2.5


@pytest.mark.parametrize("snr_db", [None, 10])
def test_beads_from_few_patterns_beat_total_variation(snr_db):
    patterns = spi.Patterns.hadamard(64, 0.05, "cake-cutting")
    assert gain_over_tv(beads(64), patterns, snr_db=snr_db) > 0
