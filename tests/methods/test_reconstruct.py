from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_spi as spi
from napari_spi.methods import run
from napari_spi.methods.base import Method, Step
from napari_spi.methods.run import Run
from napari_spi.scenes.photographs import photograph
from tests.cases import psnr

QUICK = ["dgi", "pinv", "gd", "tv", "learned"]


@pytest.fixture(scope="module")
def scene():
    return photograph("camera", 32)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize(
    ("family", "method"),
    [("hadamard", method) for method in QUICK] + [("fourier", "pinv"), ("fourier", "tv")],
)
def test_full_sampling_returns_the_scene_in_its_own_units(scene, unit, family, method):
    result = spi.reconstruct(spi.simulate(unit * scene, getattr(spi.Patterns, family)(32)), method)
    assert result.data.dtype == np.float32
    np.testing.assert_allclose(result.data / unit, scene, atol=1e-4)


@given(
    method=st.sampled_from(QUICK),
    rows=st.sampled_from([1, 2, 8, 16]),
    cols=st.sampled_from([1, 4, 16]),
    rate=st.floats(0.6, 1),
    bands=st.sampled_from([(), (1,), (2,), (40,)]),
    unit=st.sampled_from([1e-12, 1e9]),
)
def test_any_shape_gives_a_finite_result_that_scales_with_the_signals(
    method, rows, cols, rate, bands, unit
):
    rng = np.random.default_rng(0)
    scene = np.multiply.outer(1 + rng.random(bands), rng.random((rows, cols)).cumsum(axis=1))
    patterns = spi.Patterns.hadamard((rows, cols), rate)
    plain, scaled = (
        spi.reconstruct(spi.simulate(factor * scene, patterns), method).data for factor in (1, unit)
    )
    assert plain.shape == scene.shape
    np.testing.assert_allclose(scaled / unit, plain, atol=0.02 * scene.max())


@pytest.mark.parametrize("method", QUICK)
@pytest.mark.parametrize("level", [0, 0.5, -3e4])
@pytest.mark.parametrize("shape", [(16, 16), (30, 16, 16)])
def test_a_flat_scene_stays_flat(method, level, shape):
    measurement = spi.simulate(np.full(shape, level), spi.Patterns.hadamard(16, 0.3))
    np.testing.assert_allclose(
        spi.reconstruct(measurement, method).data, level, rtol=1e-5, atol=1e-20
    )


def test_pinv_is_the_least_norm_solution_and_gd_fits_the_signals(scene):
    stack = np.random.default_rng(0).normal(size=(200, 32, 32))
    measurement = spi.simulate(scene, spi.Patterns.from_array(stack))
    expected = np.linalg.pinv(stack.reshape(200, -1)) @ measurement.signals
    np.testing.assert_allclose(
        spi.reconstruct(measurement, "pinv").data.ravel(), expected, atol=1e-4
    )
    fitted = spi.simulate(spi.reconstruct(measurement, "gd").data, measurement.patterns)
    np.testing.assert_allclose(fitted.signals, measurement.signals, atol=0.02)


def test_dgi_equals_its_formula_up_to_scale_and_offset(scene):
    stack = np.random.default_rng(0).integers(0, 2, (900, 32, 32))
    measurement = spi.simulate(scene, spi.Patterns.from_array(stack))
    y, sums = measurement.signals, stack.sum(axis=(1, 2))
    formula = np.tensordot(y, stack, 1) - y.mean() / sums.mean() * np.tensordot(sums, stack, 1)
    result = spi.reconstruct(measurement, "dgi").data
    assert np.corrcoef(formula.ravel(), result.ravel())[0, 1] > 0.99999
    assert result.mean() == pytest.approx(scene.mean(), rel=0.02)


def test_non_negativity_lets_gd_recover_a_sparse_scene():
    scene = (np.random.default_rng(0).random((16, 16)) < 0.04).astype(float)
    measurement = spi.simulate(scene, spi.Patterns.hadamard(16, 0.4, "random"))
    free, bounded = (
        spi.reconstruct(measurement, "gd", nonnegative=on).data for on in (False, True)
    )
    assert bounded.min() >= 0
    assert psnr(bounded, scene) > psnr(free, scene) + 15


def test_percent_uses_only_the_first_patterns_and_options_repeat_the_result(scene):
    whole = spi.simulate(scene, spi.Patterns.hadamard(32), snr_db=20)
    result = spi.reconstruct(whole, "tv", percent=25)
    np.testing.assert_array_equal(result.data, spi.reconstruct(whole[:256], "tv").data)
    repeated = spi.reconstruct(whole, result.method, **result.options)
    np.testing.assert_array_equal(repeated.data, result.data)


def test_repeated_patterns_are_averaged(scene):
    once = spi.simulate(scene, spi.Patterns.hadamard(32, 0.2))
    twice = spi.Patterns.hadamard(32, indices=np.tile(once.patterns.indices, (2, 1)))
    measurement = spi.Measurement(twice, np.r_[once.signals + 3, once.signals - 3])
    expected = spi.reconstruct(once, "pinv").data
    np.testing.assert_allclose(spi.reconstruct(measurement, "pinv").data, expected, atol=1e-5)


def test_a_stopped_run_keeps_its_estimate_and_its_snapshots(scene):
    cube = np.multiply.outer(np.arange(1, 71), scene)  # more bands than one batch
    measurement = spi.simulate(cube, spi.Patterns.hadamard(32, 0.2))
    started = Run(measurement, "tv", joint=False, weight=0, snapshot_every=4)
    with closing(started.steps()) as steps:
        progress = [next(steps) for _ in range(12)]
    result, least_norm = started.result(), spi.reconstruct(measurement, "pinv").data
    assert progress == sorted(progress) and progress[-1] < 1
    assert result.metadata["stopped_early"]
    assert result.extras["snapshots"].shape == (3, 32, 32)
    np.testing.assert_array_equal(result.extras["snapshots"][-1], result.data[35])
    assert psnr(result.data[0], scene) > psnr(least_norm[0], scene) + 1
    np.testing.assert_allclose(result.data[-1], least_norm[-1], atol=1e-3)


def use_method(monkeypatch, solver, **entry):
    monkeypatch.setattr(run, "get_method", lambda _: Method("mine", "", "", solver, **entry))


def test_scale_offset_and_spread_come_back_in_scene_units(monkeypatch, scene):
    def solve(problem, options):
        assert problem.start.min() == pytest.approx(0, abs=1e-5)
        assert problem.start.max() == pytest.approx(1)
        yield Step(7 - 2 * problem.start, spread=np.ones_like(problem.start))

    use_method(monkeypatch, solve, loses_scale=True)
    result = spi.reconstruct(spi.simulate(500 * scene - 20, spi.Patterns.hadamard(32)))
    np.testing.assert_allclose(result.data, 500 * scene - 20, atol=0.01)
    np.testing.assert_allclose(result.extras["uncertainty"], 500 * np.ptp(scene), rtol=1e-4)


@pytest.mark.parametrize("fault", ["estimate", "losses"])
def test_divergence_is_an_error(monkeypatch, scene, fault):
    def solve(problem, options):
        bad = {"estimate": problem.start * np.nan, "losses": {"loss": np.inf}}
        yield replace(Step(problem.start), **{fault: bad[fault]})

    use_method(monkeypatch, solve)
    with pytest.raises(spi.SpiError, match="diverged"):
        spi.reconstruct(spi.simulate(scene, spi.Patterns.hadamard(32, 0.1)))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"method": "magic"}, "no method 'magic'"),
        ({"wieght": 1}, "no option 'wieght'"),
        ({"method": "tv", "weight": -1}, "weight must lie from 0"),
        ({"method": "tv", "weight": float("nan")}, "must be a number"),
        ({"method": "tv", "iterations": 2.5}, "whole number"),
        ({"method": "gd", "demosaic": "cubic"}, "one of 'malvar', 'joint'"),
        ({"percent": 0}, "percent must lie"),
    ],
)
def test_bad_options_name_their_cause(scene, arguments, cause):
    with pytest.raises(spi.SpiError, match=cause):
        spi.reconstruct(spi.simulate(scene, spi.Patterns.hadamard(32, 0.1)), **arguments)


@pytest.mark.parametrize(
    "solver",
    [
        pytest.param(lambda problem, _: (step for step in ()), id="nothing"),
        pytest.param(lambda problem, _: Step(problem.start), id="returned"),
        pytest.param(lambda problem, _: (problem.start for _ in "x"), id="bare array"),
        pytest.param(lambda problem, _: (Step(problem.start[0, 0]) for _ in "x"), id="one plane"),
    ],
)
def test_a_faulty_solver_gives_no_result(solver, monkeypatch):
    monkeypatch.setattr(run, "get_method", lambda _: Method("mine", "Mine", "", solver))
    with pytest.raises(spi.SpiError, match=r"mine must yield .* \(1, 1, 8, 8\)"):
        spi.reconstruct(spi.simulate(np.eye(8), spi.Patterns.hadamard(8)), "mine")
