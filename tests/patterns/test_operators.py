from dataclasses import replace

import numpy as np
import pytest
import torch

from napari_spi import Patterns
from napari_spi.patterns.bayer import Bayer
from napari_spi.patterns.operators import serial_product
from napari_spi.patterns.orders import ORDERS

RNG = np.random.default_rng(0)
FAMILIES = {
    **{order: Patterns.hadamard((8, 16), 0.3, order) for order in ORDERS},
    "full": Patterns.hadamard(16),
    "one row": Patterns.hadamard((1, 32), 0.5),
    "one pixel": Patterns.hadamard(1),
    "repeats": Patterns.hadamard(8, indices=[(0, 0), (1, 2), (7, 7), (1, 2), (0, 0), (1, 2)]),
    "fourier": Patterns.fourier((8, 16), 0.4),
    "fourier, by FFT": Patterns.fourier((4, 128), 0.9),
    "fourier, by FFT, odd sides": Patterns.fourier((3, 111)),
    "fourier, odd sides": Patterns.fourier((5, 7)),
    "fourier, mirrored": Patterns.fourier(
        8, indices=[(0, 0, 0), (0, 0, 1), (1, 2, 1), (-1, -2, 1), (-1, -2, 0), (4, 4, 0), (4, 0, 1)]
    ),
    "fourier, edge columns": Patterns.fourier(
        8, indices=[(1, 0, 1), (-1, 0, 1), (3, 4, 1), (-3, 4, 1), (3, -4, 0), (2, 7, 1)]
    ),
    "fourier, one column": Patterns.fourier((4, 1)),
    "fourier, whole plane": Patterns.fourier((4, 5), indices=list(np.ndindex(4, 5))),
    "triangle": Patterns.hadamard(8, 0.3, "triangle"),
    "cropped": Patterns.hadamard((11, 6), 0.4),
    "cropped, whole": Patterns.hadamard((5, 7)),
    "cropped, turned": replace(Patterns.hadamard(6, 0.3, bayer=1), orientation=(True, True, False)),
    "dct": Patterns.dct((9, 6), 0.4),
    "dct, repeats": Patterns.dct(4, indices=[(0, 0), (3, 1), (3, 1)]),
    "haar": Patterns.haar(8),
    "haar, coarse": Patterns.haar((16, 8), 0.05),
    "haar, odd sides": Patterns.haar((11, 21)),
    "haar, odd and coarse": Patterns.haar((23, 13), 0.04),
    "haar, one pixel": Patterns.haar(1),
    "s-matrix": Patterns.s_matrix((7, 9)),
    "s-matrix, part": Patterns.s_matrix((5, 7))[np.array([0, 3, 4, 3, 20])],
    "s-matrix, pairs": Patterns.s_matrix((1, 19)).less_complements(),
    "s-matrix, turned": replace(Patterns.s_matrix((3, 5), 0.5), orientation=(True, False, True)),
    "scan": Patterns.scan((5, 6), 0.5, "random"),
    "binary": Patterns.random((6, 10), 0.5),
    "0/1 stack": Patterns.from_array(RNG.integers(0, 2, (20, 6, 6))),
    "more patterns than pixels": Patterns.from_array(RNG.normal(size=(40, 4, 5))),
    "dependent stack": Patterns.from_array(np.repeat(RNG.normal(size=(5, 4, 4)), 2, axis=0)),
    "bayer": Patterns.hadamard(16, 0.2, bayer=1),
    "wide bayer": Patterns.random(8, 0.5, bayer=Bayer(2, "GBRG")),
}
every_family = pytest.mark.parametrize("patterns", FAMILIES.values(), ids=FAMILIES)


def matrix_of(patterns):
    stack = patterns.to_array().astype(np.float64)
    return (np.moveaxis(stack, -1, 1) if patterns.bayer else stack).reshape(len(patterns), -1)


def random_pair(patterns, *batch):
    rng = np.random.default_rng(1)
    image = rng.normal(size=(*batch, *patterns.operator.image_shape))
    return image, rng.normal(size=(*batch, len(patterns)))


@every_family
def test_dot_test(patterns):
    x, y = random_pair(patterns)
    operator = patterns.operator
    assert np.vdot(operator.forward(x), y) == pytest.approx(np.vdot(x, operator.adjoint(y)))


@every_family
def test_equals_its_dense_matrix(patterns):
    x, y = random_pair(patterns, 2, 3)
    operator, matrix = patterns.operator, matrix_of(patterns)
    np.testing.assert_allclose(operator.forward(x), x.reshape(2, 3, -1) @ matrix.T, atol=1e-5)
    np.testing.assert_allclose(operator.adjoint(y).reshape(2, 3, -1), y @ matrix, atol=1e-5)
    np.testing.assert_allclose(patterns.sums, matrix.sum(axis=1), atol=1e-4)


@every_family
@pytest.mark.parametrize("ridge", [0, 0.7])
def test_project_solves_its_least_squares_problem(patterns, ridge):
    x, y = random_pair(patterns)
    operator, matrix = patterns.operator, matrix_of(patterns)
    gram = matrix @ matrix.T + ridge * operator.gain * np.eye(len(matrix))
    expected = x.ravel() + matrix.T @ np.linalg.pinv(gram, 1e-9) @ (y - matrix @ x.ravel())
    np.testing.assert_allclose(operator.project(x, y, ridge).ravel(), expected, atol=1e-5)


@every_family
def test_tensors_give_the_same_values_and_the_adjoint_as_gradient(patterns):
    x, y = (part.astype(np.float32) for part in random_pair(patterns, 2))
    ridge = np.float32([[0], [2]])
    operator, tensor = patterns.operator, torch.tensor(x, requires_grad=True)
    with torch.inference_mode():
        projected = operator.project(torch.tensor(x), torch.tensor(y), torch.tensor(ridge))
    expected = operator.project(x, y, ridge)
    assert expected.dtype == np.float32
    np.testing.assert_allclose(projected, expected, atol=1e-4)
    (operator.forward(tensor) * torch.tensor(y)).sum().backward()
    np.testing.assert_allclose(tensor.grad, operator.adjoint(y), atol=1e-4)


def test_whole_numbers_too_large_for_single_precision_invert_exactly():
    patterns = Patterns.from_array(RNG.integers(60000, 65536, (16, 4, 4), np.uint16))
    x, _ = random_pair(patterns)
    np.testing.assert_allclose(patterns.operator.pinv(patterns.operator.forward(x)), x, atol=1e-6)


@pytest.mark.parametrize("shape", [(16, 16, 5000), (5000, 108, 32), (36, 64, 4096), (7, 3, 2)])
def test_a_product_in_pieces_is_the_whole_product(shape):
    rng = np.random.default_rng(0)
    left, right = rng.random(shape[:2]), rng.random(shape[:0:-1]).T
    np.testing.assert_allclose(serial_product(left, right), left @ right)
    out = np.empty((shape[2], shape[0])).T
    serial_product(left, right, out)
    np.testing.assert_allclose(out, left @ right)


def test_improving_a_guess_again_and_again_solves_cropped_patterns():
    operator = Patterns.hadamard(21, 0.3).operator
    signals, guess = operator.forward(np.random.default_rng(0).random((2, 1, 21, 21))), None
    for scale in (0.1, 0.5, *[1] * 12):
        guess = operator.solve_gram(scale * signals, 0.0, guess)
    np.testing.assert_allclose(operator.adjoint(guess), operator.pinv(signals), atol=1e-5)
