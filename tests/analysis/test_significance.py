from dataclasses import replace

import numpy as np
import pytest

import napari_spi as spi
from napari_spi.analysis.significance import Contrast, surroundings
from napari_spi.scenes.catalogue import make_scene
from napari_spi.scenes.photographs import photograph


def square(top, left, side=64):
    region = np.zeros((side, side), bool)
    region[top : top + 5, left : left + 5] = True
    return region, surroundings(region)


PLACES = [square(*corner) for corner in np.random.default_rng(0).integers(60, size=(60, 2))]


@pytest.mark.parametrize("method", ["learned", "tv", "pinv"])
def test_intervals_hold_the_truth_and_grow_as_patterns_are_taken_away(method):
    scene = photograph("astronaut", 64)
    measurement = spi.simulate(scene, spi.Patterns.hadamard(64), snr_db=15)
    true = np.array([scene[region].mean() - scene[ring].mean() for region, ring in PLACES])
    scores, errors = [], []
    for percent in (100, 50, 25, 10, 5):
        result = spi.reconstruct(measurement, method, percent=percent)
        tests = [spi.contrast_test(result, *place) for place in PLACES]
        difference, error = np.transpose([(test.difference, test.error) for test in tests])
        scores.append((difference - true) / error)
        errors.append(error.mean())
    assert np.mean(np.abs(scores) > 1.96) < 0.08
    assert np.std(scores) > 0.5  # nor are they needlessly wide
    assert (np.diff(errors) > -0.02 * errors[0]).all()


def test_the_error_of_a_full_noisy_set_is_about_that_of_independent_pixels():
    measurement = spi.simulate(photograph("coffee", 64), spi.Patterns.hadamard(64), snr_db=10)
    region, ring = square(30, 30)
    expected = measurement.noise[0] / 64 * np.sqrt(1 / region.sum() + 1 / ring.sum())
    error = spi.contrast_test(spi.reconstruct(measurement, "pinv"), region, ring).error
    assert expected < error < 1.4 * expected


def test_a_faint_blob_is_found_and_an_empty_place_is_not():
    region, ring = square(20, 20)
    patterns, rng = spi.Patterns.hadamard(64), np.random.default_rng(0)
    signals = spi.simulate(1 + 0.15 * region, patterns).signals + 6 * rng.standard_normal(4096)
    result = spi.reconstruct(spi.Measurement(patterns, signals, noise=6))
    assert spi.contrast_test(result, region, ring).significant
    assert not spi.contrast_test(result, *square(45, 40)).significant


def test_a_line_is_found_where_it_is_and_nowhere_else():
    cube, (region, ring) = make_scene("infrared", 64), square(29, 9)
    dip = 0.15 * np.exp(-0.5 * ((cube.wavelengths - 1050) / 3) ** 2)
    marked = replace(cube, data=cube.data - dip[:, None, None] * region)
    result = spi.reconstruct(spi.simulate(marked, spi.Patterns.hadamard(64, 0.25), snr_db=30))
    line = spi.line_test(result, region, ring, 1050, 8)
    assert line.difference < 0
    assert line.verdict == "real"
    others = [spi.line_test(result, region, ring, nm, 8) for nm in range(900, 1030, 10)]
    assert sum(other.significant for other in others) <= 1
    assert spi.contrast_test(result, region, ring).error.shape == (len(cube.data),)


def test_a_sloping_continuum_is_no_line_on_uneven_unsorted_wavelengths():
    wavelengths = np.array([930.0, 900, 1000, 912, 921, 960])
    scene = wavelengths[:, None, None] * photograph("coffee", 16) / 1000
    result = spi.reconstruct(
        spi.simulate(scene, spi.Patterns.hadamard(16), wavelengths=wavelengths)
    )
    assert spi.line_test(result, square(3, 3, 16)[0], None, 930, 1).difference == pytest.approx(
        0, abs=1e-5
    )
    with pytest.raises(spi.SpiError, match="both sides"):
        spi.line_test(result, *square(3, 3, 16), 1000, 1)
    with pytest.raises(spi.SpiError, match="from 900 to 1000"):
        spi.line_test(result, *square(3, 3, 16), 500, 1)


def test_masked_values_are_left_out():
    cube = 1 + make_scene("infrared", 16).data[::128]
    result = spi.reconstruct(spi.simulate(cube, spi.Patterns.hadamard(16), snr_db=30))
    white, (region, ring) = np.ones_like(cube), square(4, 4, 16)
    white[0], white[1, :6] = 0, 0
    test = spi.contrast_test(spi.reflectance(result, white), region, ring)
    assert "masked" in test[0].sentence()
    plane = result.data[1, 6:]
    assert test.difference[1] == pytest.approx(
        plane[region[6:]].mean() - plane[ring[6:]].mean(), abs=1e-5
    )
    assert np.isfinite(test.error[1:]).all()


def test_unusable_input_is_named():
    result = spi.reconstruct(spi.simulate(np.eye(16), spi.Patterns.hadamard(16)))
    region, ring = square(4, 4, 16)
    cases = {
        "no error bars": (result.data, region, ring),
        "has the shape": (result, region[1:], ring),
        "region covers no pixel": (result, region & False, ring),
        "outside the region": (result, region, region),
    }
    for cause, arguments in cases.items():
        with pytest.raises(spi.SpiError, match=cause):
            spi.contrast_test(*arguments)


def test_the_sentence_follows_the_evidence():
    assert "+0.1 ± 0.1, which its error can explain" in str(Contrast(0.1, 0.1))
    assert "3.0 times its error" in str(Contrast(-0.3, 0.1))
    assert str(Contrast(1.0, 0.0)).endswith("it is real.")
