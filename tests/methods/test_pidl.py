from dataclasses import replace

import numpy as np
import platformdirs
import pytest

import napari_spi as spi
from napari_spi.data.pictures import Picture
from napari_spi.methods.builtin.pidl import solver
from napari_spi.methods.run import Run
from napari_spi.scenes.photographs import photograph

SCENE = photograph("camera", 16)
MEASUREMENT = spi.simulate(SCENE, spi.Patterns.hadamard(16, 0.25))
BRIEF = {"minutes": 0.001}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """A cache of the test's own, and steps so small that `minutes` of 1 means 2000 of them."""
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path)
    monkeypatch.setattr(solver, "_PIXELS_PER_STEP", 2**11)
    monkeypatch.setattr(solver, "_PIXELS_PER_MINUTE", 2000 * 2**11)
    return tmp_path / "pidl"


@pytest.fixture
def pictures(tmp_path):
    (tmp_path / "pictures").mkdir()
    spi.save(tmp_path / "pictures" / "coins.png", Picture(photograph("coins", 48)))
    return str(tmp_path / "pictures")


def trains(measurement=MEASUREMENT, **options):
    return "training" in spi.reconstruct(measurement, "pidl", **BRIEF | options).history


def test_training_improves_on_the_pseudo_inverse(pictures):
    ours = spi.reconstruct(MEASUREMENT, "pidl", minutes=0.04, scenes=pictures)
    plain = spi.reconstruct(MEASUREMENT, "pinv")
    assert np.std(ours.data - SCENE) < 0.95 * np.std(plain.data - SCENE)


def test_a_network_is_trained_once_for_each_pattern_set_and_recipe(pictures):
    assert trains()
    renamed = replace(MEASUREMENT.patterns, order="custom")
    assert not trains(spi.simulate(np.stack([SCENE, SCENE.T]), renamed))
    assert trains(percent=50)
    assert trains(minutes=0.002)
    assert trains(scenes=pictures)


def test_a_damaged_cache_is_trained_again_to_the_same_result(cache):
    first = spi.reconstruct(MEASUREMENT, "pidl", **BRIEF)
    next(cache.iterdir()).write_bytes(b"cut short")
    again = spi.reconstruct(MEASUREMENT, "pidl", **BRIEF)
    np.testing.assert_array_equal(again.data, first.data)


def test_stopping_early_caches_nothing(cache):
    steps = Run(MEASUREMENT, "pidl").steps()
    assert next(steps) < 0.001
    steps.close()
    assert not list(cache.iterdir())


def test_weights_serve_only_their_own_patterns(cache):
    trains()
    weights = str(next(cache.iterdir()))
    assert not trains(weights=weights, minutes=10)
    with pytest.raises(spi.SpiError, match="not a pidl network for these patterns"):
        trains(weights=weights, percent=50)


def test_finetuning_fits_colour_signals_but_not_their_noise():
    scene = photograph("coffee", 16, colour=True)
    measurement = spi.simulate(scene, spi.Patterns.hadamard(16, 0.25, bayer=1))
    options = {"finetune": True, "iterations": 25, **BRIEF}
    result = spi.reconstruct(measurement, "pidl", noise=0, **options)
    assert result.data.shape == scene.shape
    assert result.history["signals"][-1] < 0.5 * result.history["signals"][0]
    assert len(spi.reconstruct(measurement, "pidl", noise=5, **options).history["signals"]) == 1


def test_a_cache_that_cannot_be_made_is_refused_before_training(cache):
    cache.write_text("in the way")
    with pytest.raises(spi.SpiError, match="Cannot make the cache folder"):
        next(Run(MEASUREMENT, "pidl").steps())
