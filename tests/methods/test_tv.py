import cvxpy as cp
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import napari_spi as spi
from napari_spi.scenes.photographs import SIX_PICTURES, photograph
from tests.cases import psnr


def convex_minimiser(measurement, weight=0, isotropic=True):
    """The same problem, stated plainly for a general solver."""
    side = measurement.patterns.shape[0]
    matrix = measurement.patterns.to_array().reshape(len(measurement), -1).astype(float)
    difference = np.diff(np.eye(side), axis=0, append=np.eye(side)[-1:])
    image = cp.Variable((side, side))
    edges = cp.vstack([cp.vec(difference @ image, "C"), cp.vec(image @ difference.T, "C")])
    variation = cp.sum(cp.norm(edges, 2 if isotropic else 1, axis=0))
    residual = matrix @ cp.vec(image, "C") - measurement.signals
    if weight:
        cp.Problem(
            cp.Minimize(weight * variation + cp.sum_squares(residual) / (2 * side**2))
        ).solve()
    else:
        cp.Problem(cp.Minimize(variation), [residual == 0]).solve()
    return image.value


@pytest.mark.parametrize(
    "patterns",
    [
        spi.Patterns.hadamard(16, 0.3, "cake-cutting"),
        spi.Patterns.hadamard(16, 0.3),
        spi.Patterns.hadamard(16, 0.4, "random"),
        spi.Patterns.random(16, 0.3),
    ],
    ids=repr,
)
def test_tv_reaches_the_minimiser_of_a_convex_solver_and_untuned_is_no_worse(patterns):
    scene = photograph("camera", 16)
    measurement = spi.simulate(scene, patterns)
    reference = convex_minimiser(measurement)
    result = spi.reconstruct(measurement, "tv", weight=0).data
    assert psnr(result, scene) == pytest.approx(psnr(reference, scene), abs=0.1)
    assert psnr(result, reference) > 40
    assert psnr(spi.reconstruct(measurement, "tv").data, scene) > psnr(reference, scene) - 0.1


def gain_over_plain(scene, patterns):
    measurement = spi.simulate(scene, patterns)
    untuned, plain = (spi.reconstruct(measurement, "tv", weight=weight) for weight in (None, 0))
    return psnr(untuned.data, scene) - psnr(plain.data, scene)


def test_a_smooth_scene_is_not_cut_into_terraces():
    hills = gaussian_filter(np.random.default_rng(0).random((64, 64)), 2)
    assert gain_over_plain(hills / np.ptp(hills), spi.Patterns.hadamard(64, 0.1)) > 1


@pytest.mark.parametrize("order", ["star", "random"])
def test_flat_areas_come_back_although_their_first_artefacts_look_like_texture(order):
    scene = np.zeros((32, 32))
    scene[:, :13], scene[5:, 13:] = 1, 0.5
    result = spi.reconstruct(spi.simulate(scene, spi.Patterns.hadamard(32, 0.3, order)), "tv")
    assert psnr(result.data, scene) > 40


@pytest.mark.parametrize("isotropic", [True, False])
def test_the_weight_is_relative_to_the_range_of_the_first_image(isotropic):
    measurement = spi.simulate(photograph("camera", 16), spi.Patterns.hadamard(16), snr_db=15)
    span = np.ptp(spi.reconstruct(measurement, "pinv").data)
    reference = convex_minimiser(measurement, 0.03 * span, isotropic)
    result = spi.reconstruct(measurement, "tv", weight=0.03, isotropic=isotropic, tolerance=1e-3)
    np.testing.assert_allclose(result.data, reference, atol=1e-3)


@pytest.mark.parametrize("snr_db", [None, 30, 20, 10])
def test_the_weight_found_is_nearly_the_best(snr_db):
    patterns, losses = spi.Patterns.hadamard(64, 0.1, "cake-cutting"), []
    weights = [0.002, 0.005, 0.012, 0.03, 0.07, 0.12] if snr_db else [0]
    for seed, name in enumerate(SIX_PICTURES):
        scene = photograph(name, 64)
        measurement = spi.simulate(scene, patterns, snr_db=snr_db, seed=seed)
        best = max(psnr(spi.reconstruct(measurement, "tv", weight=w).data, scene) for w in weights)
        losses.append(best - psnr(spi.reconstruct(measurement, "tv").data, scene))
    assert max(losses) < (0.5 if snr_db else 0.1)


def test_a_known_noise_level_sets_the_weight():
    scene, patterns = photograph("coffee", 64), spi.Patterns.hadamard(64, 0.2)
    measurement = spi.simulate(scene, patterns, snr_db=10)
    sigma = np.std(measurement.signals - spi.simulate(scene, patterns).signals)
    told, exact = (spi.reconstruct(measurement, "tv", noise=noise).data for noise in (sigma, 0))
    assert psnr(told, scene) > psnr(exact, scene) + 1


@pytest.mark.parametrize(
    ("slope", "period", "order"), [(0, 6, "star"), (1, 10, "cake-cutting"), (0.2, 9, "star")]
)
def test_blurred_bars_are_not_taken_for_texture(slope, period, order):
    rows, cols = np.mgrid[:64, :64]
    scene = 1.0 * ((slope * rows + cols) % period < period / 2)
    measurement = spi.simulate(scene, spi.Patterns.hadamard(64, 0.25, order), snr_db=30)
    untuned, *plain = (
        psnr(spi.reconstruct(measurement, "tv", weight=weight).data, scene)
        for weight in (None, 0, 0.005, 0.02)
    )
    assert untuned > max(plain) - 1.5
