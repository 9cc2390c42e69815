"""The forward operator A of a set of patterns, for NumPy arrays and torch tensors alike.

Images are (..., channels, rows, cols) and signals (..., M); leading axes are a batch. Results
have the type, precision and device of the input, and are differentiable when that is a tensor.
"""

import sys
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

Array = TypeVar("Array", bound=Any)
_FEW_ROWS = 5


def library_of(array: Any) -> Any:
    """Return the module numpy or torch."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def converted(values: np.ndarray | list[np.ndarray], like: Any) -> Any:
    """Return `values` in the library, precision and device of `like`. Indices stay indices."""
    if isinstance(values, list):
        return [converted(one, like) for one in values]
    library, dtype = library_of(like), None if values.dtype == np.intp else like.dtype
    if library is np:
        return np.ascontiguousarray(values, dtype=dtype)
    # A tensor first made during inference could never take part in training.
    with library.inference_mode(False):
        return library.tensor(values, dtype=dtype, device=like.device)


class Operator(ABC):
    """A linear map from images to signals."""

    image_shape: tuple[int, int, int]  # (channels, rows, cols): 3 channels if Bayer-coded, else 1
    gain: float  # a pattern's typical squared norm; noise of σ on signals is σ / √gain per pixel

    @abstractmethod
    def forward(self, image: Array) -> Array:
        """Return the signals A·x."""

    @abstractmethod
    def adjoint(self, signals: Array) -> Array:
        """Return the image Aᵀ·y."""

    @abstractmethod
    def solve_gram(self, signals: Array, ridge: Any) -> Array:
        """Return (A·Aᵀ + ridge)⁺·y."""

    @property
    def modes(self) -> list[np.ndarray] | None:
        """The non-zero eigenvalues of A·Aᵀ, rising, and their vectors; None if it is diagonal."""
        return None

    def pinv(self, signals: Array, ridge: Any = 0.0) -> Array:
        """Return the least-norm image Aᵀ(A·Aᵀ + ridge·gain)⁺·y."""
        return self.adjoint(self.solve_gram(signals, ridge * self.gain))

    def project(self, image: Array, signals: Array, ridge: Any = 0.0) -> Array:
        """Step from `image` back onto the measurements.

        Returns the z that minimises ‖A·z − y‖² / gain + ridge·‖z − x‖². With ridge 0 it fits
        the signals exactly. Under noise, use (noise per pixel / error of `image` per pixel)²;
        Hadamard sets then go 1 / (1 + ridge) of the way. `ridge` is a number, or one value
        per image with shape (..., 1).
        """
        return image + self.pinv(signals - self.forward(image), ridge)

    def _constant(self, name: str, like: Any) -> Any:
        """Return the attribute `name`, an array or a list of them, `converted` to suit `like`."""
        key, constants = (name, like.dtype, like.device), vars(self).setdefault("_constants", {})
        if key not in constants:
            constants[key] = converted(getattr(self, name), like)
        return constants[key]


class BayerOperator(Operator):
    """Another operator behind a colour mosaic, which leaves A·Aᵀ as it is."""

    def __init__(self, grey: Operator, mask: np.ndarray) -> None:
        self.image_shape = (3, *grey.image_shape[1:])
        self.gain = grey.gain
        self._grey, self._mask = grey, mask

    def forward(self, image: Array) -> Array:
        mosaic = (image * self._constant("_mask", image)).sum(-3)
        return self._grey.forward(mosaic[..., None, :, :])

    def adjoint(self, signals: Array) -> Array:
        return self._grey.adjoint(signals) * self._constant("_mask", signals)

    def solve_gram(self, signals: Array, ridge: Any) -> Array:
        return self._grey.solve_gram(signals, ridge)

    @property
    def modes(self) -> list[np.ndarray] | None:
        return self._grey.modes


class DenseOperator(Operator):
    """Holds the patterns as a matrix, with one factorisation that is made on first use."""

    def __init__(self, stack: np.ndarray) -> None:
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
            solved = [self._conjugate_gradients(y, r) for y, r in zip(signals, ridge, strict=True)]
            return np.array(solved, signals.dtype)  # type: ignore[return-value]
        return _product(_product(signals, vectors) / (values + ridge), vectors.T)

    def _conjugate_gradients(self, signals: np.ndarray, ridge: np.ndarray) -> np.ndarray:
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
