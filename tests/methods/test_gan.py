"""The untrained networks, gan and gidc."""

import math
from contextlib import closing

import numpy as np
import pytest
import torch

import napari_spi as spi
from napari_spi.methods.builtin.gan import GanOptions
from napari_spi.methods.builtin.gan.edges import edge_penalty
from napari_spi.methods.builtin.gan.solver import Discriminator
from napari_spi.methods.networks.runtime import Randomness
from napari_spi.methods.run import Run
from napari_spi.scenes.catalogue import make_scene
from napari_spi.scenes.photographs import photograph
from tests.cases import psnr

METHODS = ["gan", "gidc"]
SMALL_PUBLISHED = {"preset": "published", "discriminator_width": 16, "width": 4}


@pytest.fixture(scope="module")
def scene():
    return photograph("astronaut", 16)


@pytest.fixture(scope="module")
def measurement(scene):
    return spi.simulate(scene, spi.Patterns.hadamard(16, 0.3))


def gain_over_tv(scene, patterns, snr_db=None):
    measurement = spi.simulate(scene, patterns, snr_db=snr_db)
    gan, tv = (psnr(spi.reconstruct(measurement, name).data, scene) for name in ("gan", "tv"))
    return gan - tv


@pytest.mark.parametrize("snr_db", [None, 20])
def test_gan_beats_tv_on_a_picture(snr_db):
    assert (
        gain_over_tv(photograph("coffee", 64), spi.Patterns.hadamard(64, 0.1, "haar"), snr_db) > 1
    )


def test_gan_beats_joint_tv_on_a_cube():
    assert gain_over_tv(make_scene("infrared", 32).data, spi.Patterns.hadamard(32, 0.2, "haar")) > 0


@pytest.mark.parametrize(
    "patterns",
    [
        spi.Patterns.fourier(32, 0.2),
        spi.Patterns.random(32, 0.3),
        spi.Patterns.from_array(np.random.default_rng(0).integers(0, 2, (300, 32, 32))),
        spi.Patterns.hadamard(32, 0.2, bayer=1),
    ],
    ids=["fourier", "random", "binary", "colour"],
)
def test_gan_beats_tv_with_other_patterns(patterns):
    assert gain_over_tv(photograph("coffee", 32, colour=bool(patterns.bayer)), patterns) > 0


def test_gidc_improves_on_the_ghost_image_that_it_is_given(scene):
    measurement = spi.simulate(scene, spi.Patterns.random(16, 0.5))
    gidc = spi.reconstruct(measurement, "gidc", iterations=60)
    assert psnr(gidc.data, scene) > psnr(spi.reconstruct(measurement, "dgi").data, scene) + 2


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("shape", "patterns"),
    [
        ((16, 256), spi.Patterns.hadamard((16, 256), 0.05)),
        ((3, 17, 22), spi.Patterns.fourier((17, 22), 0.2)),
        ((16, 16, 3), spi.Patterns.hadamard(16, 0.3, bayer=1)),
    ],
    ids=["long", "odd cube", "colour"],
)
def test_any_shape_comes_back_in_the_scenes_units(method, shape, patterns):
    scene = 1 + np.random.default_rng(0).random(shape)
    plain, scaled = (
        spi.reconstruct(spi.simulate(unit * scene, patterns), method, iterations=1).data / unit
        for unit in (1, 1e-6)
    )
    assert plain.shape == shape
    np.testing.assert_allclose(scaled, plain, atol=0.01)
    assert plain.mean() == pytest.approx(scene.mean(), rel=0.05)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("level", [0, -300])
def test_a_flat_scene_stays_flat(method, level):
    measurement = spi.simulate(np.full((16, 16), level), spi.Patterns.hadamard(16, 0.3))
    result = spi.reconstruct(measurement, method, iterations=3)
    np.testing.assert_allclose(result.data, level, rtol=1e-5, atol=1e-20)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [(8, 32), (16, 512)])
def test_other_sizes_are_refused(method, size):
    measurement = spi.simulate(np.ones(size), spi.Patterns.hadamard(size, 0.1))
    with pytest.raises(spi.SpiError, match=f"16 to 256 pixels a side, not {size[0]}×{size[1]}"):
        spi.reconstruct(measurement, method)


@pytest.mark.parametrize("method", METHODS)
def test_a_seed_repeats_without_the_global_generator(measurement, method):
    state = torch.get_rng_state()
    first, again, other = (
        spi.reconstruct(measurement, method, iterations=3, seed=seed, device="cpu").data
        for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_the_adversarial_term_steers_the_generator(measurement):
    with_it, without = (
        spi.reconstruct(measurement, "gan", iterations=20, adversarial_weight=weight)
        for weight in (1, 0)
    )
    assert {name: len(loss) for name, loss in with_it.history.items()} == {
        "generator": 20,
        "discriminator": 20,
    }
    assert list(without.history) == ["generator"]
    # Both start alike, with a discriminator that can only guess.
    extra = with_it.history["generator"][0] - without.history["generator"][0]
    assert extra == pytest.approx(math.log(2), abs=0.15)
    assert np.abs(with_it.data - without.data).max() > 1e-4


def test_the_discriminator_learns_to_object_to_fakes():
    randomness = Randomness(0)
    real, fake = randomness.normal((2, 1, 50), torch.device("cpu"))
    discriminator = Discriminator(real, GanOptions(discriminator_width=16, learning_rate=0.01))
    losses = [discriminator.learn(fake).item() for _ in range(30)]
    assert losses[0] == pytest.approx(2 * math.log(2), abs=0.1)
    assert losses[-1] < 0.05
    assert discriminator.adversarial_loss(real) < 0.05 and discriminator.adversarial_loss(fake) > 3


def test_a_discriminator_too_large_for_memory_is_refused():
    measurement = spi.simulate(np.ones((256, 256)), spi.Patterns.hadamard(256))
    with pytest.raises(spi.SpiError, match="discriminator_width to 2048 or less"):
        spi.reconstruct(measurement, "gan", preset="published")


@pytest.mark.parametrize("source", ["noise", "dgi", "tv"])
def test_the_published_generator_fits_the_signals_from_any_input(measurement, source):
    options = {**SMALL_PUBLISHED, "input": source, "learning_rate": 0.01, "iterations": 50}
    fitted = spi.simulate(spi.reconstruct(measurement, "gan", **options).data, measurement.patterns)
    misfit = np.linalg.norm(fitted.signals - measurement.signals)
    assert misfit < 0.4 * np.linalg.norm(measurement.signals[1:])


def test_the_published_preset_takes_bands_one_after_another(scene):
    patterns, options = spi.Patterns.hadamard(16, 0.3), {**SMALL_PUBLISHED, "iterations": 4}
    cube, band = (
        spi.reconstruct(spi.simulate(bands, patterns), "gan", **options)
        for bands in (np.stack([scene, scene.T]), scene.T)
    )
    assert len(cube.history["discriminator"]) == 8
    np.testing.assert_allclose(cube.data[1], band.data, atol=1e-4)


def test_a_stopped_run_keeps_its_estimate_and_snapshots(measurement):
    run = Run(measurement, "gan", snapshot_every=5)
    with torch.no_grad(), closing(run.steps()) as steps:
        for _ in range(10):
            next(steps)
        assert not torch.is_grad_enabled()
    shorter = spi.reconstruct(measurement, "gan", iterations=10)
    np.testing.assert_allclose(run.result().data, shorter.data, atol=1e-5)
    first, last = run.result().extras["snapshots"]
    assert np.array_equal(last, run.result().data) and not np.array_equal(first, last)


def test_divergence_ends_with_a_message(measurement):
    with pytest.raises(spi.SpiError, match="gan diverged"):
        spi.reconstruct(measurement, "gan", learning_rate=10)


def test_the_penalty_straightens_a_stepped_edge():
    rows, cols = torch.meshgrid(torch.arange(32), torch.arange(32), indexing="ij")
    straight = torch.sigmoid(2.0 * (rows - cols))
    stepped = torch.sigmoid(8.0 * (rows // 4 - cols // 4))
    image = stepped[None, None].clone().requires_grad_()
    for _ in range(300):
        (gradient,) = torch.autograd.grad(edge_penalty(image).sum(), image)
        image = image - 0.001 * gradient
    assert (image - straight).norm() < 0.8 * (stepped - straight).norm()


def test_gan_beats_joint_tv_on_a_textured_cube():
    pictures = np.stack([photograph(name, 32) for name in ("coffee", "astronaut", "rocket")])
    cube = np.tensordot(np.random.default_rng(0).random((20, 3)) / 2, pictures, 1)
    assert gain_over_tv(cube, spi.Patterns.hadamard(32, 0.2, "haar")) > 0.2
