import numpy as np
import pytest

import napari_spi as spi
from napari_spi.methods.builtin.apd.physics import Physics
from napari_spi.methods.run import Run
from napari_spi.scenes.photographs import photograph
from tests.cases import psnr
from tests.tiny_model import save_tiny_model

SCENE = photograph("coffee", 32)
PATTERNS = spi.Patterns.hadamard(32, 0.2)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return {"model": save_tiny_model(tmp_path_factory.mktemp("model")), "steps": 4, "noise": 0}


def test_the_real_model_beats_total_variation_and_can_start_from_noise():
    measurement = spi.simulate(SCENE, spi.Patterns.hadamard(32, 0.1))
    ours, tv = spi.reconstruct(measurement, "apd", steps=10), spi.reconstruct(measurement, "tv")
    assert psnr(ours.data, SCENE) > psnr(tv.data, SCENE) + 0.3
    run = Run(measurement, "apd", start="noise", steps=12)
    first, *_, last = (psnr(run.preview(), SCENE) for _ in run.steps())
    assert first < psnr(spi.reconstruct(measurement, "pinv").data, SCENE) + 0.5 < last


@pytest.mark.parametrize(
    "patterns",
    [
        spi.Patterns.hadamard((16, 64), 0.2, "walsh"),
        spi.Patterns.hadamard(256, 0.002),
        spi.Patterns.hadamard(32, 0.1, bayer=1),
        spi.Patterns.hadamard(32, 0.1, "cake-cutting", bayer=4),
        spi.Patterns.fourier((30, 42), 0.2),
        spi.Patterns.hadamard((20, 28), 0.2),
        spi.Patterns.haar((20, 28), 0.2),
        spi.Patterns.s_matrix((15, 17), 0.5),
        spi.Patterns.random(20, 0.2),
        spi.Patterns.from_array(spi.Patterns.random(20, 0.2).to_array() > 0),
    ],
    ids=repr,
)
def test_the_result_fits_the_signals_in_their_own_units(patterns, tiny):
    rows, cols = patterns.shape
    scene = 1e-5 * photograph("coffee", max(rows, cols), colour=bool(patterns.bayer))[:rows, :cols]
    measurement = spi.simulate(scene, patterns)
    result = spi.reconstruct(measurement, "apd", **tiny)
    assert (result.data.shape, result.data.dtype) == (scene.shape, np.float32)
    misfit = spi.simulate(result.data, patterns).signals - measurement.signals
    assert np.abs(misfit).max() < 1e-4 * np.abs(measurement.signals).max()


@pytest.mark.parametrize("colour", [False, True])
def test_a_grey_model_serves_grey_and_colour(colour, tmp_path):
    model = save_tiny_model(tmp_path, channels=1, pipeline=True)
    scene = photograph("coffee", 32, colour=colour)
    measurement = spi.simulate(scene, spi.Patterns.hadamard(32, 0.3, bayer=1 if colour else None))
    assert psnr(spi.reconstruct(measurement, "apd", model=model, steps=2).data, scene) > 17


@pytest.mark.parametrize(("scene", "rate"), [(SCENE, 1), (0 * SCENE, 0.1), (0 * SCENE + 7, 0.1)])
def test_what_the_signals_determine_comes_back_exactly(scene, rate, tiny):
    measurement = spi.simulate(scene, spi.Patterns.hadamard(32, rate))
    np.testing.assert_allclose(spi.reconstruct(measurement, "apd", **tiny).data, scene, atol=1e-4)


def test_samples_give_a_mean_and_an_uncertainty_and_repeat_with_a_seed(tiny):
    measurement = spi.simulate(100 * SCENE, PATTERNS)
    one, again, other = (
        spi.reconstruct(measurement, "apd", seed=seed, **tiny) for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(one.data, again.data)
    assert np.abs(one.data - other.data).max() > 0.1
    assert "uncertainty" not in one.extras
    both = spi.reconstruct(measurement, "apd", seed=1, samples=2, **tiny)
    expected = np.sqrt(2) * np.abs(both.data - one.data)
    np.testing.assert_allclose(both.extras["uncertainty"], expected, atol=1e-3)


def test_a_cube_keeps_its_spectra_and_spends_its_steps_on_strong_components(tiny):
    spectra = np.array([np.linspace(1, 2, 12), 0.01 * np.cos(np.arange(12))])
    cube = np.tensordot(spectra.T, [SCENE, photograph("camera", 32)], axes=1)
    run = Run(spi.simulate(cube, PATTERNS), "apd", **tiny)
    assert list(run.steps()) == [0.25, 0.5, 0.75, 1]
    np.testing.assert_allclose(run.result().data.mean((1, 2)), cube.mean((1, 2)), rtol=1e-4)


def test_the_physics_step_leaves_noise_in_the_signals():
    operator, truth = PATTERNS.operator, SCENE[None]
    noise = 0.2 * np.random.default_rng(0).standard_normal(len(PATTERNS), np.float32)
    signals = operator.forward(truth) + noise * operator.gain**0.5
    hard, soft = (
        Physics(operator, signals, operator.pinv(signals), level).step(truth, 0.05, (32, 32))
        for level in (0, 0.2)
    )
    assert psnr(soft, truth) > psnr(hard, truth) + 8


def test_the_weighted_pseudo_inverse_shows_no_mosaic():
    scene = np.moveaxis(photograph("coffee", 64, colour=True), -1, 0)
    operator = spi.Patterns.hadamard(64, 0.05, "cake-cutting", bayer=4).operator
    signals = operator.forward(scene)
    plain = operator.project(np.full_like(scene, scene.mean()), signals)
    assert psnr(Physics(operator, signals, plain, 0).first, scene) > psnr(plain, scene) + 3


def test_more_patterns_than_the_model_could_get_through_are_refused():
    patterns = spi.Patterns.hadamard((512, 1024), 0.07)
    with pytest.raises(spi.SpiError, match="at most 34952 patterns"):
        spi.reconstruct(spi.Measurement(patterns, np.ones(len(patterns))), "apd")
