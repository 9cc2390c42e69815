import pickle

import numpy as np
import pytest

import napari_spi as spi
from napari_spi.data import Picture
from napari_spi.methods.builtin.learned import solver
from napari_spi.scenes.catalogue import make_scene
from napari_spi.scenes.photographs import SIX_PICTURES, fit_scene, photograph

METHODS = ("learned", "tv", "pinv")


def covered(result, truth):
    return np.mean(np.abs(result.data - truth) <= 1.96 * result.uncertainty)


@pytest.fixture
def solved(monkeypatch):
    """Return a list that gains the number of images in each problem that the prior is given."""
    counts, solve = [], solver.solve

    def counting(problem, options):
        counts.append(len(problem.start))
        return solve(problem, options)

    monkeypatch.setattr(solver, "solve", counting)
    return counts


def unrelated_crops(count, colour=False):
    """Return planes of 32×32 that share no spectra, with brightnesses over a decade."""
    rng = np.random.default_rng(0)
    whole = [photograph(name, 96, colour=colour) for name in SIX_PICTURES[colour:]]
    crops = (
        whole[n % len(whole)][top : top + 32, left : left + 32]
        for n, (top, left) in enumerate(rng.integers(64, size=(count, 2)))
    )
    return np.stack([crop * 10 ** rng.uniform(-1, 0) for crop in crops])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("rate", "snr_db"), [(0.05, None), (0.25, None), (0.1, 5), (1, 15)])
def test_bars_cover_a_photograph_and_beat_a_constant_one(method, rate, snr_db):
    scene = photograph("astronaut", 64)
    measurement = spi.simulate(scene, spi.Patterns.hadamard(64, rate), snr_db=snr_db)
    result = spi.reconstruct(measurement, method)
    share = covered(result, scene)
    assert 0.9 < share < 0.99
    assert 1.96 * result.uncertainty.mean() < 1.02 * np.quantile(np.abs(result.data - scene), share)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["colour", "cube", "video", "spectral video", "colour video"])
def test_bars_cover_every_kind_of_result(method, kind):
    colour, spectral = kind.startswith("colour"), kind in ("cube", "spectral video")
    scene = (
        make_scene("infrared", 32).data[::16]
        if spectral
        else photograph("coffee", 32, colour=colour)
    )
    times = np.arange(3) if kind.endswith("video") else None
    scene = scene if times is None else np.stack([np.roll(scene, 2 * n, -2) for n in times])
    patterns = spi.Patterns.hadamard(32, 0.25, bayer=1 if colour else None)
    result = spi.reconstruct(spi.simulate(scene, patterns, snr_db=20, times=times), method)
    assert result.uncertainty.shape == scene.shape
    assert 0.88 < covered(result, scene) < 0.995
    if times is not None:
        np.testing.assert_array_equal(result.frame(-1).uncertainty, result.uncertainty[2])


@pytest.mark.parametrize(
    "patterns",
    [
        spi.Patterns.fourier(32, 0.25),
        spi.Patterns.dct((30, 44), 0.25),
        spi.Patterns.haar(32, 0.25),
        spi.Patterns.s_matrix((31, 33)),
        spi.Patterns.s_matrix((63, 65), 0.5),
        spi.Patterns.scan(32),
        spi.Patterns.random(32, 0.3),
        spi.Patterns.hadamard((30, 44), 0.25),
    ],
    ids=repr,
)
def test_bars_cover_every_family(patterns):
    scenes = [fit_scene(photograph(name, 128), patterns.shape) for name in SIX_PICTURES[:4]]
    results = (spi.reconstruct(spi.simulate(scene, patterns, snr_db=25)) for scene in scenes)
    assert 0.9 < np.mean([*map(covered, results, scenes)]) < 0.99


@pytest.mark.parametrize("name", ["coffee", "chelsea"])
def test_bars_cover_a_cube_of_one_material(name):
    cube = photograph(name, 64) * np.linspace(0.5, 1, 24)[:, None, None]
    measurement = spi.simulate(cube, spi.Patterns.hadamard(64, 0.05), snr_db=20)
    assert 0.93 < covered(spi.reconstruct(measurement, rank=1), cube) < 0.99


def test_bars_cover_a_real_cube_whose_remainder_is_kept(real_data):
    cube = fit_scene(
        spi.read(real_data / "real" / "cubes" / "rock.npz").data[::2], (64, 64), kind="cube"
    )
    result = spi.reconstruct(spi.simulate(cube, spi.Patterns.hadamard(64), snr_db=30))
    assert 0.9 < covered(result, cube) < 0.99


def test_the_bars_of_a_full_set_are_its_noise():
    scene, patterns = photograph("coffee", 64), spi.Patterns.hadamard(64)
    noisy = spi.simulate(scene, patterns, snr_db=10)
    typical = np.sqrt(np.mean(spi.reconstruct(noisy, "pinv").uncertainty ** 2))
    assert typical == pytest.approx(noisy.noise[0] / 64, rel=0.1)
    for method in METHODS:
        assert spi.reconstruct(spi.simulate(scene, patterns), method).uncertainty.max() < 1e-4


@pytest.mark.parametrize(
    "patterns",
    [
        spi.Patterns.hadamard(32),
        spi.Patterns.hadamard((30, 44)),
        spi.Patterns.fourier(32),
        spi.Patterns.dct((30, 44)),
        spi.Patterns.s_matrix((31, 33)),
        spi.Patterns.scan(32),
    ],
    ids=repr,
)
def test_a_least_norm_image_from_a_full_set_needs_no_prior(patterns, solved):
    scene = fit_scene(photograph("coffee", 64), patterns.shape)
    result = spi.reconstruct(spi.simulate(scene, patterns, snr_db=15), "pinv")
    assert 0.93 < covered(result, scene) < 0.97
    exact = spi.reconstruct(spi.simulate(scene, patterns), "pinv")
    assert covered(exact, scene) > 0.93
    assert exact.uncertainty.max() < 1e-5
    assert not solved


def test_the_noise_of_a_full_set_is_found_without_the_prior(solved):
    scene, patterns = photograph("camera", 64), spi.Patterns.hadamard(64)
    signals = spi.simulate(scene, patterns, snr_db=10).signals
    assert 0.9 < covered(spi.reconstruct(spi.Measurement(patterns, signals), "pinv"), scene) < 0.99
    assert not solved


@pytest.mark.parametrize(
    ("patterns", "method"),
    [
        (spi.Patterns.hadamard(32), "tv"),
        (spi.Patterns.hadamard(32, 0.99), "pinv"),
        (spi.Patterns.hadamard(32, bayer=1), "pinv"),
        (spi.Patterns.haar(32), "pinv"),
        (spi.Patterns.random(16, 1), "pinv"),
    ],
    ids=repr,
)
def test_errors_that_are_not_white_noise_come_from_the_prior(patterns, method, solved):
    scene = photograph("coffee", patterns.shape[0], colour=bool(patterns.bayer))
    result = spi.reconstruct(spi.simulate(scene, patterns, snr_db=15), method)
    assert covered(result, scene) > 0.88
    assert solved == [1]


@pytest.mark.parametrize("method", ["pinv", "tv"])
@pytest.mark.parametrize("kind", ["cube", "video", "colour video"])
def test_many_unrelated_planes_borrow_their_bars_from_a_few(kind, method, solved):
    scene = unrelated_crops(60, colour := kind == "colour video")
    patterns = spi.Patterns.hadamard(32, 0.25, bayer=1 if colour else None)
    axis = {"wavelengths" if kind == "cube" else "times": 400 + np.arange(60)}
    measurement = spi.simulate(Picture(scene, **axis), patterns, snr_db=25)
    result = spi.reconstruct(measurement, method, joint=kind == "cube")
    each = np.abs(result.data - scene) <= 1.96 * result.uncertainty
    assert 0.9 < each.mean() < 0.99
    assert np.quantile(each.reshape(60, -1).mean(axis=1), 0.1) > 0.8
    assert sum(solved) == 8


def test_a_long_spectral_video_borrows_whole_frames(solved):
    cube = make_scene("infrared", 16).data[::16]
    scene = np.stack([np.roll(cube, n, 2) * (1 + n / 10) for n in range(20)])
    patterns = spi.Patterns.hadamard(16, 0.4)
    result = spi.reconstruct(spi.simulate(scene, patterns, snr_db=20, times=range(20)), "pinv")
    assert 0.88 < covered(result, scene) < 0.995
    assert len(solved) == 8
    spot = np.pad(np.ones((4, 4), bool), 6)
    assert np.all(spi.line_test(result, spot, ~spot, len(cube) // 2, 1).error > 0)


@pytest.mark.parametrize("unit", [1e-15, 1, 1e12])
def test_one_odd_frame_among_dark_and_flat_ones_has_its_own_bars(unit, solved):
    scene = np.zeros((40, 32, 32))
    scene[20:], scene[13] = 0.5, photograph("camera", 32)
    scene[:10] = 1e-2 * unrelated_crops(10)
    measurement = spi.simulate(unit * scene, spi.Patterns.hadamard(32, 0.25), times=range(40))
    result = spi.reconstruct(measurement, "pinv")
    assert covered(result.frame(13), unit * scene[13]) > 0.9
    assert result.uncertainty[14:].max() < 1e-4 * unit


@pytest.mark.parametrize("method", ["learned", "pinv"])
@pytest.mark.parametrize("unit", [1e-15, 1e12])
def test_bars_are_in_the_unit_of_the_scene(method, unit):
    cube, patterns = make_scene("infrared", 32).data[::20], spi.Patterns.hadamard(32, 0.2)
    plain, scaled = (
        spi.reconstruct(spi.simulate(factor * cube.astype(float), patterns, snr_db=20), method)
        for factor in (1, unit)
    )
    np.testing.assert_allclose(scaled.uncertainty / unit, plain.uncertainty, rtol=0.05)


@pytest.mark.parametrize("scene", [np.zeros((16, 16)), np.ones((1, 16)), np.ones((20, 16, 16))])
@pytest.mark.parametrize("rate", [0.07, 1])
def test_a_flat_scene_has_finite_bars(scene, rate):
    result = spi.reconstruct(spi.simulate(scene, spi.Patterns.hadamard(scene.shape[-2:], rate)))
    assert 0 <= result.uncertainty.min() <= result.uncertainty.max() < 1e-5


def test_options_that_spoil_a_picture_widen_its_bars():
    scene = photograph("camera", 32)
    measurement = spi.simulate(scene, spi.Patterns.hadamard(32, 0.5), snr_db=30)
    for method, options in (("tv", {"weight": 0.3}), ("dgi", {}), ("learned", {"rounds": 2})):
        assert covered(spi.reconstruct(measurement, method, **options), scene) > 0.9


@pytest.mark.parametrize("method", ["learned", "pinv"])
def test_a_result_travels_between_processes_before_its_bars_are_known(method):
    measurement = spi.simulate(
        make_scene("infrared", 16).data[::20], spi.Patterns.hadamard(16, 0.3)
    )
    result = spi.reconstruct(measurement, method)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(result)).uncertainty, result.uncertainty
    )


@pytest.mark.parametrize("suffix", [".spi", ".tif", ".hdr"])
@pytest.mark.parametrize("kind", ["grey", "colour", "cube"])
def test_bars_and_tests_survive_saving(kind, suffix, tmp_path):
    colour = kind == "colour"
    scene = (
        make_scene("infrared", 16).data[::20]
        if kind == "cube"
        else photograph("coffee", 16, colour=colour)
    )
    patterns = spi.Patterns.hadamard(16, 0.4, bayer=1 if colour else None)
    result = spi.reconstruct(spi.simulate(scene, patterns, snr_db=20))
    spi.save(tmp_path / f"result{suffix}", result)
    opened, spot = spi.read(tmp_path / f"result{suffix}"), np.pad(np.ones((4, 4), bool), 6)
    np.testing.assert_array_equal(opened.uncertainty, result.uncertainty)
    errors = (spi.contrast_test(one, spot, ~spot).error for one in (opened, result))
    np.testing.assert_array_equal(*errors)
    spi.save(tmp_path / f"bars{suffix}", result.uncertainty_picture())
    opened = spi.read(tmp_path / f"bars{suffix}")
    np.testing.assert_array_equal(opened.data, result.uncertainty)
    assert opened.uncertainty is None


def test_bars_follow_reflectance_and_absorbance():
    cube, patterns = 0.3 + make_scene("infrared", 32).data[::16], spi.Patterns.hadamard(32, 0.3)
    white = np.linspace(2, 5, len(cube))
    result = spi.reconstruct(spi.simulate(cube * white[:, None, None], patterns, snr_db=25))
    share = covered(result, cube * white[:, None, None])
    assert covered(spi.reflectance(result, white), cube) == pytest.approx(share, abs=1e-3)
    assert covered(spi.absorbance(result, white), -np.log10(cube)) == pytest.approx(share, abs=0.02)


def test_a_noisy_white_target_adds_its_own_error():
    scene, patterns = 0.2 + photograph("coffee", 32), spi.Patterns.hadamard(32)
    rng, lamp = np.random.default_rng(0), np.linspace(1, 2, 32) * np.ones((32, 1))
    signals = spi.simulate(lamp, patterns).signals + 1.5 * rng.standard_normal(1024)
    white = spi.reconstruct(spi.Measurement(patterns, signals, noise=1.5), "pinv")
    result = spi.reconstruct(spi.simulate(scene * lamp, patterns), "pinv")
    assert 0.9 < covered(spi.reflectance(result, white), scene) < 0.995


@pytest.mark.parametrize("name", ["ala1_181125", "coliseo1_201125", "usaf1_271125"])
def test_bars_from_a_part_cover_a_whole_real_capture(real_data, name):
    readings = spi.read(real_data / "real" / "zigzag_hadamard" / f"{name}.txt")
    patterns = spi.Patterns.hadamard(64, order="zigzag")
    measurement = spi.Measurement.from_readings(readings, patterns, "pairs")
    full = spi.reconstruct(measurement, "pinv")
    for percent in (10, 25):
        part = spi.reconstruct(measurement, percent=percent)
        bar = 1.96 * np.hypot(part.uncertainty, full.noise / 64)
        assert np.mean(np.abs(part.data - full.data) <= bar) > 0.85
