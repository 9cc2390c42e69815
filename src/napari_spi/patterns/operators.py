"""The forward operator A of each pattern family, for NumPy arrays and torch tensors alike.

Images are (..., channels, rows, cols) and signals (..., M); leading axes are a batch. Results
have the type, precision and device of the input, and are differentiable when that is a tensor.
"""

import sys
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from napari_spi.patterns.walsh import sylvester_matrix, sylvester_row

Array = TypeVar("Array", bound=Any)

_BITS_PER_FACTOR = 4


def _library(array: Any) -> Any:
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def _converted(value: np.ndarray | list[np.ndarray], like: Any) -> Any:
    if isinstance(value, list):
        return [_converted(item, like) for item in value]
    library, dtype = _library(like), None if value.dtype == np.intp else like.dtype
    if library is np:
        return np.ascontiguousarray(value, dtype=dtype)
    # A tensor first made during inference could never take part in training.
    with library.inference_mode(False):
        return library.tensor(value, dtype=dtype, device=like.device)


class Operator(ABC):
    """A linear map from images to signals.

    Attributes
    ----------
    image_shape
        (channels, rows, cols), with 3 channels for Bayer-coded patterns and otherwise 1.
    gain
        The typical squared norm of a pattern. Noise of σ on the signals is σ / √gain per pixel.
    """

    image_shape: tuple[int, int, int]
    gain: float

    def __init__(self) -> None:
        self._constants: dict[tuple[str, Any, Any], Any] = {}

    @abstractmethod
    def forward(self, image: Array) -> Array:
        """Return the signals A·x."""

    @abstractmethod
    def adjoint(self, signals: Array) -> Array:
        """Return the image Aᵀ·y."""

    @abstractmethod
    def solve_gram(self, signals: Array, ridge: Any) -> Array:
        """Return (A·Aᵀ + ridge)⁺·y."""

    def pinv(self, signals: Array, softness: Any = 0.0) -> Array:
        """Return the least-norm image Aᵀ(A·Aᵀ + softness·gain)⁺·y."""
        return self.adjoint(self.solve_gram(signals, softness * self.gain))

    def project(self, image: Array, signals: Array, softness: Any = 0.0) -> Array:
        """Step from `image` back onto the measurements.

        Returns the z that minimises ‖A·z − y‖² / gain + softness·‖z − x‖². With softness 0 it fits
        the signals exactly. Under noise, use (noise per pixel / error of `image` per pixel)²;
        Hadamard sets then go 1 / (1 + softness) of the way. `softness` is a number, or one value
        per image with shape (..., 1).
        """
        return image + self.pinv(signals - self.forward(image), softness)

    def _constant(self, name: str, like: Any) -> Any:
        """Return the array attribute `name` in the library, precision and device of `like`."""
        key = (name, like.dtype, like.device)
        if key not in self._constants:
            self._constants[key] = _converted(getattr(self, name), like)
        return self._constants[key]


class _TransformOperator(Operator):
    """Picks entries from an orthogonal transform of the image, so that A·Aᵀ is diagonal."""

    def __init__(
        self, shape: tuple[int, int], entries: np.ndarray, size: int, energy: np.ndarray | float
    ) -> None:
        super().__init__()
        self.image_shape = (1, *shape)
        self._entries = entries.astype(np.intp)
        self._size = size
        showings = np.bincount(self._entries)[self._entries]
        self._repeats = bool(showings.max() > 1)
        self._gram = energy * showings.astype(np.float64)

    def solve_gram(self, signals: Array, ridge: Any) -> Array:
        return signals / (self._constant("_gram", signals) + ridge)

    def _pick(self, transform: Any, batch: tuple[int, ...]) -> Any:
        """Return the signals (*batch, M) in a transform (size, images)."""
        entries = self._constant("_entries", transform)
        if isinstance(transform, np.ndarray):
            return transform.take(entries, axis=0).T.reshape(*batch, len(entries))
        return transform.index_select(0, entries).T.reshape(*batch, len(entries))

    def _place(self, signals: Any) -> Any:
        """The adjoint of `_pick`."""
        entries = self._constant("_entries", signals)
        columns = signals.reshape(-1, len(entries)).T
        shape = (self._size, columns.shape[1])
        if not isinstance(signals, np.ndarray):
            return signals.new_zeros(shape).index_add(0, entries, columns)
        transform = np.zeros(shape, signals.dtype)
        if self._repeats:
            np.add.at(transform, entries, columns)
        elif shape[1] == 1:  # several times quicker
            transform[:, 0][entries] = columns[:, 0]
        else:
            transform[entries] = columns
        return transform


class HadamardOperator(_TransformOperator):
    """Entries (u, v) of W·x·Wᵀ, by a fast transform.

    The Sylvester matrix over all pixels is a Kronecker product of small ones, one for each few bits
    of a pixel's number. Each is applied as one matrix product, with only the rows that are in use.
    """

    def __init__(self, shape: tuple[int, int], indices: np.ndarray) -> None:
        (rows, cols), (u, v) = shape, indices.T
        number = sylvester_row(u, rows) * cols + sylvester_row(v, cols)
        bits = (rows * cols).bit_length() - 1
        self._factors: list[np.ndarray] = []
        entries, size = np.zeros_like(number), 1
        for group in np.array_split(range(bits), max(1, -(-bits // _BITS_PER_FACTOR))):
            number, digit = np.divmod(number, 1 << len(group))
            used, position = np.unique(digit, return_inverse=True)
            self._factors.append(sylvester_matrix(1 << len(group))[used])
            entries += position * size
            size *= len(used)
        self.gain = float(rows * cols)
        super().__init__(shape, entries, size, self.gain)

    def forward(self, image: Array) -> Array:
        transform = image
        for factor in self._constant("_factors", image):  # each moves the last axis to the front
            transform = factor @ transform.reshape(-1, factor.shape[1]).T
        return self._pick(transform.reshape(self._size, -1), image.shape[:-3])

    def adjoint(self, signals: Array) -> Array:
        image = self._place(signals)
        for factor in reversed(self._constant("_factors", signals)):
            image = image.reshape(len(factor), -1).T @ factor
        return image.reshape(*signals.shape[:-1], *self.image_shape)


class FourierOperator(_TransformOperator):
    """Sums of the image times cos θ or sin θ, with θ = 2π(u·r / rows + v·c / cols)."""

    def __init__(self, shape: tuple[int, int], indices: np.ndarray) -> None:
        (rows, cols), (u, v, sine) = shape, indices.T
        pixels = rows * cols
        frequency, mirrored = u % rows * cols + v % cols, -u % rows * cols + -v % cols
        self.gain = pixels / 2
        entries = sine * pixels + np.minimum(frequency, mirrored)
        super().__init__(shape, entries, 2 * pixels, self.gain * (1 + (frequency == mirrored)))
        # Opposite frequencies are one pattern, up to the sign of the sine; some sines are all zero.
        self._sign = np.where(sine, np.sign(mirrored - frequency), 1).astype(np.float64)

    def forward(self, image: Array) -> Array:
        library = _library(image)
        spectrum = library.fft.fft2(image).reshape(-1, self._size // 2)
        transform = library.concatenate([spectrum.real, -spectrum.imag], -1)
        return self._pick(transform.T, image.shape[:-3]) * self._constant("_sign", image)

    def adjoint(self, signals: Array) -> Array:
        transform = self._place(signals * self._constant("_sign", signals))
        parts = transform.T.reshape(*signals.shape[:-1], 2, *self.image_shape[1:])
        return _library(signals).fft.fft2(parts[..., :1, :, :] + 1j * parts[..., 1:, :, :]).real


class DenseOperator(Operator):
    """Arbitrary patterns, as a matrix with one cached factorisation."""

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
        signals = image.reshape(-1, self._matrix.shape[1]) @ self._constant("_matrix", image).T
        return signals.reshape(*image.shape[:-3], -1)

    def adjoint(self, signals: Array) -> Array:
        image = signals @ self._constant("_matrix", signals)
        return image.reshape(*signals.shape[:-1], *self.image_shape)

    def solve_gram(self, signals: Array, ridge: Any) -> Array:
        vectors, values = (self._constant(name, signals) for name in ("_vectors", "_values"))
        return (signals @ vectors / (values + ridge)) @ vectors.T

    @cached_property
    def _eigen(self) -> tuple[np.ndarray, np.ndarray]:
        """The non-zero eigenvalues of A·Aᵀ and their vectors, from the smaller Gram matrix."""
        matrix = self._matrix.astype(np.float64)
        wide = matrix.shape[0] <= matrix.shape[1]
        values, vectors = np.linalg.eigh(matrix @ matrix.T if wide else matrix.T @ matrix)
        kept = values > 1e-10 * values[-1]
        values, vectors = values[kept], vectors[:, kept]
        return values, vectors if wide else matrix @ (vectors / np.sqrt(values))

    @property
    def _values(self) -> np.ndarray:
        return self._eigen[0]

    @property
    def _vectors(self) -> np.ndarray:
        return self._eigen[1]


class BayerOperator(Operator):
    """Another operator behind a colour mosaic, which leaves A·Aᵀ as it is."""

    def __init__(self, grey: Operator, mask: np.ndarray) -> None:
        super().__init__()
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
