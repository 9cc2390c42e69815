"""The operator of arbitrary patterns."""

from functools import cached_property
from typing import Any

import numpy as np

from napari_spi.patterns.operators import Array, Operator

_FEW_ROWS = 5


class DenseOperator(Operator):
    """Holds the patterns as a matrix, with one factorisation that is made on first use."""

    def __init__(self, stack: np.ndarray) -> None:
        super().__init__()
        self.image_shape = (1, stack.shape[1], stack.shape[2])
        self._matrix = stack.reshape(len(stack), -1)
        if stack.dtype == np.intp:  # or `_constant` would take it for indices
            self._matrix = self._matrix.astype(np.float64)
        # Unlike the mean square, the variance is the same for 0/1 patterns as for ±½ ones.
        sample = self._matrix[:: len(stack) // 64 + 1].astype(np.float64)
        self.gain = float(sample.var() or np.mean(sample**2) or 1) * sample.shape[1]

    def forward(self, image: Array) -> Array:
        return _product(image.reshape(*image.shape[:-3], -1), self._constant("_matrix", image).T)

    def adjoint(self, signals: Array) -> Array:
        image = _product(signals, self._constant("_matrix", signals))
        return image.reshape(*signals.shape[:-1], *self.image_shape)

    def solve_gram(self, signals: Array, ridge: Any) -> Array:
        values, vectors = self._constant("modes", signals)
        if np.ndim(ridge) and ridge.shape[-1] > 1:  # one for each signal, so no closed form
            solved = [
                self._by_conjugate_gradients(*pair) for pair in zip(signals, ridge, strict=True)
            ]
            return np.array(solved, signals.dtype)  # type: ignore[return-value]
        return _product(_product(signals, vectors) / (values + ridge), vectors.T)

    def _by_conjugate_gradients(self, signals: np.ndarray, ridge: np.ndarray) -> np.ndarray:
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import LinearOperator, cg

        (values, vectors), ridge = self.modes, ridge + 1e-4 * self.gain
        gram = LinearOperator(
            (len(ridge),) * 2, lambda y: vectors @ (values * (y @ vectors)) + ridge * y, dtype=float
        )
        return cg(gram, signals, rtol=1e-5, maxiter=100, M=diags_array(1 / (self.gain + ridge)))[0]

    @cached_property
    def modes(self) -> list[np.ndarray]:
        """From the smaller of the two Gram matrices."""
        wide = self._matrix.shape[0] <= self._matrix.shape[1]
        values, vectors = np.linalg.eigh(_gram(self._matrix if wide else self._matrix.T))
        kept = values > 1e-10 * values[-1]
        values, vectors = values[kept], vectors[:, kept]
        return [values, vectors if wide else self._matrix @ (vectors / np.sqrt(values))]


def _gram(matrix: np.ndarray) -> np.ndarray:
    """Return matrix·matrixᵀ. Single precision, at twice the speed, is exact for 0 and ±1."""
    binary = matrix.shape[1] < 2**24 and np.array_equal(matrix, np.sign(matrix))
    matrix = matrix.astype(np.float32 if binary else np.float64, copy=False)
    return (matrix @ matrix.T).astype(np.float64, copy=False)


def _product(rows: Array, matrix: Any) -> Array:
    """Return rows·matrix. BLAS does a few rows up to three times quicker one by one."""
    flat = rows.reshape(-1, rows.shape[-1])
    product = (flat[:, None] if len(flat) <= _FEW_ROWS else flat) @ matrix
    return product.reshape(*rows.shape[:-1], -1)
