import math
import zlib
from fractions import Fraction

import numpy as np
import pytest
from scipy import linalg, ndimage

from napari_spi import Patterns, SpiError
from napari_spi.patterns.orders import ORDERS

SHAPES = [(8, 8), (4, 16), (16, 2)]


def sign_changes(rows):
    return np.count_nonzero(np.diff(rows), axis=-1)


def sorted_walsh(size):
    matrix = linalg.hadamard(size)
    return matrix[np.argsort(sign_changes(matrix))]


def by_definition(shape, key):
    """The patterns sorted by key(u, v, pattern), ties by u and then v."""
    left, right = map(sorted_walsh, shape)
    patterns = {(u, v): np.outer(left[u], right[v]) for u, v in np.ndindex(shape)}
    return [patterns[uv] for uv in sorted(patterns, key=lambda uv: (key(*uv, patterns[uv]), uv))]


def pieces(u, v, pattern):
    return ndimage.label(pattern > 0)[1] + ndimage.label(pattern < 0)[1]


KEYS = {
    "cake-cutting": pieces,
    "circular": lambda u, v, _: u * u + v * v,
    "star": lambda u, v, _: (u * u + u * v + v * v) * (3 - Fraction(1, min(u, v) + 1)) ** 2,
    "haar": lambda u, v, _: (math.floor(math.log2(max(u, v, 1))), u * u + v * v),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("order", KEYS)
def test_order_equals_its_definition(order, shape):
    stack = Patterns.hadamard(shape, order=order).to_array()
    np.testing.assert_array_equal(stack, by_definition(shape, KEYS[order]))


@pytest.mark.parametrize("shape", SHAPES)
def test_natural_and_walsh_are_rows_of_the_sylvester_matrix(shape):
    pixels = shape[0] * shape[1]
    for order, rows in ("natural", linalg.hadamard(pixels)), ("walsh", sorted_walsh(pixels)):
        stack = Patterns.hadamard(shape, order=order).to_array()
        np.testing.assert_array_equal(stack.reshape(pixels, pixels), rows)


@pytest.mark.parametrize("shape", SHAPES)
def test_zigzag_walks_the_diagonals_as_jpeg_does(shape):
    walk = []
    for total in range(sum(shape)):
        diagonal = [[u, total - u] for u in range(shape[0]) if 0 <= total - u < shape[1]]
        walk += diagonal if total % 2 else diagonal[::-1]
    assert Patterns.hadamard(shape, order="zigzag").indices.tolist() == walk
    assert Patterns.hadamard(8, order="zigzag")[:5].indices.tolist() == [
        [0, 0], [0, 1], [1, 0], [2, 0], [1, 1]
    ]  # fmt: skip


@pytest.mark.parametrize("order", ORDERS)
def test_every_order_starts_all_on_and_holds_each_pattern_once(order):
    indices = Patterns.hadamard((16, 8), order=order).indices
    assert indices[0].tolist() == [0, 0]
    assert len(np.unique(indices, axis=0)) == len(indices) == 128
    assert Patterns.hadamard((16, 8), 0.25, order) == Patterns.hadamard((16, 8), order=order)[:32]


@pytest.mark.parametrize(
    ("order", "checksum"), [("star", 3391024471), ("colour", 2048649183), ("random", 2488701307)]
)
def test_our_own_orders_never_change(order, checksum):
    indices = Patterns.hadamard(128, order=order).indices
    assert zlib.crc32(indices.astype("<i2").tobytes()) == checksum


def test_random_patterns_repeat_with_their_seed():
    for make in Patterns.random, lambda *a, **k: Patterns.hadamard(*a, order="random", **k):
        assert make(8, 0.5, seed=1) == make(8, 0.5, seed=1) != make(8, 0.5, seed=2)
    assert set(np.unique(Patterns.random(8).to_array())) == {-1, 1}


def test_defaults_and_count():
    assert Patterns.hadamard(64, 0.1) == Patterns.hadamard(64, order="star")[:410]
    assert Patterns.hadamard(64, 0.1, bayer=1).order == "colour"


def test_mean_level_is_that_of_a_uniform_scene_or_zero_if_unseen():
    for patterns in Patterns.hadamard(8, 0.5), Patterns.random(8, 0.5):
        signals = np.outer([3, -2], patterns.to_array().sum(axis=(1, 2)))
        assert patterns.mean_level(signals) == pytest.approx([3, -2])
    assert Patterns.hadamard(8)[1:].mean_level(np.ones(63)) == 0


def test_only_scattered_sets_miss_the_coarse_structure():
    sets = [Patterns.hadamard(32, 0.25, order) for order in ("star", "cake-cutting", "random")]
    sets += [Patterns.fourier(32, 0.25), Patterns.random(32, 0.25), Patterns.random(8)]
    assert [one.coarse_share < 0.7 for one in sets] == [False, False, True, False, True, False]


def test_fourier_patterns_are_a_complete_set():
    for shape in (8, 8), (5, 6):
        stack = Patterns.fourier(shape).to_array()
        assert (
            np.linalg.matrix_rank(stack.reshape(len(stack), -1)) == len(stack) == math.prod(shape)
        )


def test_a_fourier_pattern_is_the_wave_of_its_index():
    row, col = np.indices((5, 6))
    angle = 2 * np.pi * (-2 * row / 5 + col / 6)
    stack = Patterns.fourier((5, 6), indices=[(-2, 1, 0), (-2, 1, 1)]).to_array()
    np.testing.assert_allclose(stack, [np.cos(angle), np.sin(angle)], atol=1e-6)


def test_extended_bayer_gives_each_cell_one_colour():
    all_on = Patterns.hadamard(8, order="walsh", bayer=2).to_array()[0]
    assert all_on.argmax(axis=-1)[1:3, :5].tolist() == [[0, 0, 1, 1, 0], [1, 1, 2, 2, 1]]
    assert (all_on.sum(axis=-1) == 1).all()


def test_a_cell_size_may_be_a_whole_float():
    assert np.array_equal(*(Patterns.hadamard(8, bayer=cell).to_array() for cell in (2, 2.0)))


def test_a_number_picks_a_set_of_one_pattern():
    for patterns in Patterns.hadamard(2), Patterns.random(2):
        assert patterns[-1] == patterns[3:]
        assert list(patterns) == [patterns[n : n + 1] for n in range(4)]


def test_later_edits_of_a_stack_change_nothing():
    stack = np.ones((2, 4, 4))
    patterns = Patterns.from_array(stack)
    stack[:] = 5
    assert patterns.to_array().max() == 1


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Patterns.s_matrix(32), "nearest sizes are 31×33, 33×31, 29×31"),
        (lambda: Patterns.s_matrix((1, 7), sequence=[1, 1, 1, 1, 0, 0, 0]), "overlap alike"),
        (lambda: Patterns.of("walsh", 8), "no pattern family 'walsh'"),
        (lambda: Patterns.fourier(8, order="natural"), "no Fourier order 'natural'"),
        (lambda: Patterns.hadamard((64, 0)), "positive whole number"),
        (lambda: Patterns.hadamard(2048), "up to 1024"),
        (lambda: Patterns.hadamard(64, rate=0), "rate must be above 0"),
        (lambda: Patterns.hadamard(64, rate=10), "at most 1"),
        (lambda: Patterns.hadamard(64, rate=float("nan")), "rate must be"),
        (lambda: Patterns.hadamard(4, rate=0.001), "no pattern at all"),
        (lambda: Patterns.hadamard(8, order="spiral"), "no Hadamard order 'spiral'"),
        (lambda: Patterns.hadamard(8, indices=[(0, 8)]), "outside"),
        (lambda: Patterns.hadamard(8, indices=[(0, 0.5)]), "whole numbers"),
        (lambda: Patterns.hadamard(8, 0.5, indices=[(0, 0)]), "not both"),
        (lambda: Patterns.fourier(8, 0.5, indices=[(0, 0, 0)]), "not both"),
        (lambda: Patterns.hadamard(8, bayer=3), "cell size"),
        (lambda: Patterns.hadamard(8, bayer=8), "multiples of 16"),
        (lambda: Patterns.random(512, 0.5), "At most 1024 patterns"),
        (lambda: Patterns.random(8, seed=-1), "seed"),
        (lambda: Patterns.from_array(np.ones((4, 4))), "count, rows, cols"),
        (lambda: Patterns.from_array(np.full((1, 4, 4), np.nan)), "NaN"),
        (lambda: Patterns.from_array(np.zeros((1, 4, 4))), "all zero"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(SpiError, match=cause):
        make()
