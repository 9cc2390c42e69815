"""Each family against its textbook definition."""

import numpy as np
import pytest
from scipy import fft, linalg

import napari_spi as spi
from napari_spi import Layout, Patterns, SpiError
from napari_spi.io.formats.pattern_list import NAME, list_text

WHOLE_SETS = {
    "hadamard": Patterns.hadamard((11, 14)),
    "fourier": Patterns.fourier((11, 14), order="square"),
    "dct": Patterns.dct((11, 14)),
    "haar": Patterns.haar((11, 14)),
    "s-matrix": Patterns.s_matrix((11, 13)),
    "scan": Patterns.scan((11, 14)),
}
every_family = pytest.mark.parametrize("patterns", WHOLE_SETS.values(), ids=WHOLE_SETS)


def scene_for(patterns):
    return np.random.default_rng(0).random(patterns.shape)


def test_cosine_signals_are_the_unscaled_dct():
    scene = scene_for(patterns := Patterns.dct((9, 12), order="raster"))
    np.testing.assert_allclose(spi.simulate(scene, patterns).signals, fft.dctn(scene).ravel() / 4)


def test_haar_signals_are_block_sums_and_differences_in_mallats_pyramid():
    scene = scene_for(patterns := Patterns.haar(8, order="raster"))
    table = scene.copy()
    for side in 8, 4, 2:
        for part in table[:side, :side], table[:side, :side].T:
            part[:] = np.vstack([part[::2] + part[1::2], part[::2] - part[1::2]])
    np.testing.assert_allclose(spi.simulate(scene, patterns).signals, table.ravel())
    assert Patterns.haar(8).indices[:9].tolist() == [
        [0, 0], [0, 1], [1, 0], [1, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 0]
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("shape", "order"),
    [((7, 9), "maximal-length"), ((11, 13), "twin-prime"), ((1, 43), "quadratic-residue")],
)
def test_an_s_matrix_has_the_textbook_inverse(shape, order):
    patterns = Patterns.s_matrix(shape)
    matrix, n = patterns.to_array().reshape(len(patterns), -1).astype(float), patterns.pixels
    assert patterns.order == order
    np.testing.assert_array_equal(matrix[1:], np.roll(matrix[:-1], -1, axis=1))
    np.testing.assert_allclose(np.linalg.inv(matrix), (2 * matrix.T - 1) * 2 / (n + 1), atol=1e-9)


def test_other_sides_are_the_next_hadamard_patterns_cropped():
    stack = Patterns.hadamard((3, 6), order="natural").to_array()
    np.testing.assert_array_equal(stack, linalg.hadamard(32).reshape(32, 4, 8)[:, :3, :6])


def test_the_triangle_follows_from_the_count_and_goes_column_by_column():
    expected = [[u, v] for v in range(31) for u in range(31 - v)]
    assert Patterns.hadamard(32, 496 / 1024, "triangle").indices.tolist() == expected
    assert len(np.unique(Patterns.hadamard((4, 8), order="triangle").indices, axis=0)) == 32


def test_fourier_orders_grow_in_squares_or_run_along_the_rows_of_the_fft():
    reach = np.abs(Patterns.fourier(9, order="square").indices[:, :2]).max(axis=1)
    assert np.bincount(reach).tolist() == [1, 8, 16, 24, 32] and (np.diff(reach) >= 0).all()
    waves = Patterns.fourier(3, order="raster").indices[::2, :2]
    assert waves.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1], [1, -1]]


@every_family
@pytest.mark.parametrize("turns", np.ndindex(2, 2, 2))
def test_a_whole_set_returns_the_scene_in_any_orientation(patterns, turns, tmp_path):
    scene = scene_for(patterns)
    measurement = spi.simulate(scene, patterns).oriented(*turns).oriented(True, False, True)
    scene = np.flip(scene.T if turns[0] else scene, np.flatnonzero(turns[1:])).T[:, ::-1]
    spi.save(tmp_path / "run.spi", measurement)
    (tmp_path / NAME).write_text(list_text(measurement.patterns, {}))
    assert spi.read(tmp_path / NAME) == measurement.patterns
    result = spi.reconstruct(spi.read(tmp_path / "run.spi"), "pinv")
    np.testing.assert_allclose(result.data, scene, atol=1e-4)


@pytest.mark.parametrize("steps", [3, 4])
def test_phase_steps_show_the_textbook_fringes(steps):
    waves, (r, c) = [(0, 0), (1, 2), (4, 0), (0, 3), (2, 5)], np.indices((5, 6))
    layout = Layout(Patterns.fourier((5, 6), indices=waves), f"{steps}-step")
    expected = [
        0.5 + 0.5 * np.cos(2 * np.pi * (a * r / 5 + b * c / 6 + k / steps))
        for a, b in waves
        for k in range(steps)
    ]
    assert layout.exposures == len(expected)
    np.testing.assert_allclose(layout.light(), expected, atol=1e-6)
    np.testing.assert_allclose(layout.light(slice(5, 7)), expected[5:7], atol=1e-6)


@every_family
@pytest.mark.parametrize("encoding", ["pairs", "pairs-reversed", "blocks", "single", "3-step"])
def test_the_light_shown_decodes_to_the_signals(patterns, encoding):
    possible = patterns.family == "fourier" if encoding == "3-step" else patterns.family != "scan"
    if not (possible or encoding == "single"):
        with pytest.raises(SpiError, match="encoding is"):
            Layout(patterns, encoding)
        return
    layout, scene = Layout(patterns, encoding), scene_for(patterns)
    light = layout.light()
    assert light.min() >= 0 and light.max() == 1
    measured = patterns if encoding == "single" else patterns.less_complements()
    signals = spi.simulate(scene, measured).signals
    np.testing.assert_allclose(layout.decode(np.tensordot(light, scene)), signals, atol=1e-4)
