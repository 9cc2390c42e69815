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
_SERIAL_PRODUCT = 2**19 - 1  # multiplications, above which OpenBLAS starts its threads
_MOST_STEPS = 200  # of conjugate residuals
_IMPROVEMENT = 0.2  # of the residual of a guess
_TOLERANCES = {4: 1e-4, 8: 1e-9}  # of their residual, by the bytes in a number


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


def serial_product(left: Any, right: Any, out: np.ndarray | None = None) -> Any:
    """Return the product of two matrices, in pieces that BLAS works out on the calling thread.

    For a long, thin product its own threads gain nothing, and on a busy machine waiting for them
    takes many times longer than the product.
    """
    (rows, inner), cols = left.shape, right.shape[1]
    if (rows * inner * cols <= _SERIAL_PRODUCT and out is None) or not isinstance(left, np.ndarray):
        return left @ right
    out = result = np.empty((rows, cols), left.dtype) if out is None else out
    if cols > rows:
        left, right, out, rows, cols = right.T, left.T, out.T, cols, rows
    size = 1 << max(4, (_SERIAL_PRODUCT // (inner * cols)).bit_length() - 1)
    if whole := rows - rows % size:
        np.matmul(left[:whole].reshape(-1, size, inner), right, out[:whole].reshape(-1, size, cols))
    if whole < rows:
        np.matmul(left[whole:], right, out[whole:])
    return result


class Operator(ABC):
    """A linear map from images to signals."""

    image_shape: tuple[int, int, int]  # (channels, rows, cols): 3 channels if Bayer-coded, else 1
    # A pattern's typical squared norm: noise of σ on the signals is σ / √gain per pixel. Where the
    # norms differ widely, as those of wavelets do, it is their harmonic mean.
    gain: float

    @abstractmethod
    def forward(self, image: Array) -> Array:
        """Return the signals A·x."""

    @abstractmethod
    def adjoint(self, signals: Array) -> Array:
        """Return the image Aᵀ·y."""

    @abstractmethod
    def solve_gram(self, signals: Array, ridge: Any, guess: Any = None) -> Array:
        """Return (A·Aᵀ + ridge)⁺·y. Where that takes iterations, a `guess` is only improved."""

    @property
    def modes(self) -> list[np.ndarray] | None:
        """The non-zero eigenvalues of A·Aᵀ, rising, and their vectors; None if not needed."""
        return None

    @property
    def norms(self) -> np.ndarray | float:
        """The squared norm of each pattern, or `gain` where they are all much alike."""
        return self.gain

    @property
    def distinct(self) -> np.ndarray | None:
        """The places at which each pattern is first shown; None unless some are known to repeat."""
        return None

    @property
    def local_coverage(self) -> np.ndarray | None:
        """(16, rows / 4, cols / 4): which Walsh functions of each tile are measured, from 0 to 1.

        None for patterns that treat all places alike.
        """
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


class _Wrapper(Operator):
    """Another operator after a change of the image that leaves A·Aᵀ as it is."""

    def __init__(self, inner: Operator, image_shape: tuple[int, int, int]) -> None:
        self._inner, self.image_shape, self.gain = inner, image_shape, inner.gain

    def solve_gram(self, signals: Array, ridge: Any, guess: Any = None) -> Array:
        return self._inner.solve_gram(signals, ridge, guess)

    @property
    def modes(self) -> list[np.ndarray] | None:
        return self._inner.modes

    @property
    def norms(self) -> np.ndarray | float:
        return self._inner.norms

    @property
    def distinct(self) -> np.ndarray | None:
        return self._inner.distinct

    @property
    def local_coverage(self) -> np.ndarray | None:
        return self._inner.local_coverage


class BayerOperator(_Wrapper):
    """Another operator behind a colour mosaic."""

    def __init__(self, grey: Operator, mask: np.ndarray) -> None:
        super().__init__(grey, (3, *grey.image_shape[1:]))
        self._mask = mask

    def forward(self, image: Array) -> Array:
        mosaic = (image * self._constant("_mask", image)).sum(-3)
        return self._inner.forward(mosaic[..., None, :, :])

    def adjoint(self, signals: Array) -> Array:
        return self._inner.adjoint(signals) * self._constant("_mask", signals)


class TurnedOperator(_Wrapper):
    """Another operator's patterns, transposed and then flipped as `orientation` says."""

    def __init__(self, upright: Operator, orientation: tuple[bool, bool, bool]) -> None:
        _, rows, cols = upright.image_shape
        super().__init__(upright, (1, cols, rows) if orientation[0] else (1, rows, cols))
        self._orientation = orientation

    def forward(self, image: Array) -> Array:
        image = turned(image, (False, *self._orientation[1:]))
        return self._inner.forward(turned(image, (self._orientation[0], False, False)))

    def adjoint(self, signals: Array) -> Array:
        image = turned(self._inner.adjoint(signals), self._orientation)
        return image.reshape(-1).reshape(image.shape)  # contiguous

    @property
    def local_coverage(self) -> np.ndarray | None:
        upright = self._inner.local_coverage
        return None if upright is None else turned_coverage(upright, self._orientation)


def turned(images: Array, orientation: tuple[bool, bool, bool]) -> Array:
    """Return `images` (..., rows, cols) transposed, flipped top to bottom, and left to right."""
    images = images.swapaxes(-2, -1) if orientation[0] else images
    axes = tuple(axis for axis in (-2, -1) if orientation[axis])
    return library_of(images).flip(images, axes) if axes else images


def turned_coverage(coverage: Array, orientation: tuple[bool, bool, bool]) -> Array:
    """As `turned`, for a `local_coverage` (..., 16, rows, cols)."""
    if orientation[0]:
        coverage = coverage[..., np.arange(16).reshape(4, 4).T.ravel(), :, :]
    return turned(coverage, orientation)


class CroppedOperator(Operator):
    """The top-left part of orthogonal patterns, which are then no longer orthogonal.

    Those of a `complete` set still have AᵀA = gain·I, and so need no iterations.
    """

    def __init__(self, whole: Operator, shape: tuple[int, int], complete: bool) -> None:
        self._whole, self._complete = whole, complete
        self.image_shape, self.gain = (1, *shape), whole.gain

    @property
    def norms(self) -> np.ndarray | float:
        return self._whole.norms

    @property
    def local_coverage(self) -> np.ndarray | None:
        (_, rows, cols), whole = self.image_shape, self._whole.local_coverage
        return None if whole is None else whole[:, : -(-rows // 4), : -(-cols // 4)]

    def forward(self, image: Array) -> Array:
        shape = (*image.shape[:-3], *self._whole.image_shape)
        padded = library_of(image).zeros(shape, dtype=image.dtype, device=image.device)
        padded[..., : image.shape[-2], : image.shape[-1]] = image
        return self._whole.forward(padded)

    def adjoint(self, signals: Array) -> Array:
        return self._whole.adjoint(signals)[..., : self.image_shape[1], : self.image_shape[2]] * 1

    def solve_gram(self, signals: Array, ridge: Any, guess: Any = None) -> Array:
        """By conjugate residuals, which also cope with signals that no image explains."""
        if self._complete and (not np.ndim(ridge) or ridge.shape[-1] == 1):
            return signals / (self.gain + ridge)
        norms = self._constant("norms", signals) if np.ndim(self.norms) else self.gain
        scale = (norms + ridge) ** -0.5

        def dot(one: Any, other: Any) -> Any:
            return (one * other).sum(-1)[..., None]

        def gram(y: Any) -> Any:
            return scale * (self.forward(self.adjoint(scale * y)) + ridge * scale * y)

        size = abs(scale * signals).mean(-1)[..., None] + 1e-30
        residual = direction = scale * signals / size
        solution = 0 * residual
        least = _TOLERANCES[signals.dtype.itemsize] ** 2 * dot(residual, residual)
        if guess is not None:
            solution = guess / (size * scale)
            residual = direction = residual - gram(solution)
        mapped = gram(residual)
        energy = dot(residual, mapped)
        if guess is not None:
            least = least + _IMPROVEMENT**2 * energy
        for _ in range(_MOST_STEPS):
            if not (going := energy > least).any():
                break
            step = going * energy / (dot(mapped, mapped) + ~going)
            solution, residual = solution + step * direction, residual - step * mapped
            product, previous = gram(residual), energy
            energy = dot(residual, product)
            kept = going * energy / (previous * going + ~going)
            direction, mapped = residual + kept * direction, product + kept * mapped
        return solution * size * scale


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

    def solve_gram(self, signals: Array, ridge: Any, guess: Any = None) -> Array:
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
