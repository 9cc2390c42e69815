"""The forward operator A of a set of patterns, for NumPy arrays and torch tensors alike.

Images are (..., channels, rows, cols) and signals (..., M); leading axes are a batch. Results
have the type, precision and device of the input, and are differentiable when that is a tensor.
"""

import sys
from abc import ABC, abstractmethod
from typing import Any, TypeVar

import numpy as np

Array = TypeVar("Array", bound=Any)


def library_of(array: Any) -> Any:
    """Return the module numpy or torch."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def converted(values: np.ndarray, like: Any) -> Any:
    """Return `values` in the library, precision and device of `like`. Indices stay indices."""
    library, dtype = library_of(like), None if values.dtype == np.intp else like.dtype
    if library is np:
        return np.ascontiguousarray(values, dtype=dtype)
    # A tensor first made during inference could never take part in training.
    with library.inference_mode(False):
        return library.tensor(values, dtype=dtype, device=like.device)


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
        key = (name, like.dtype, like.device)
        if key not in self._constants:
            value = getattr(self, name)
            self._constants[key] = (
                [converted(item, like) for item in value]
                if isinstance(value, list)
                else converted(value, like)
            )
        return self._constants[key]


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

    @property
    def modes(self) -> list[np.ndarray] | None:
        return self._grey.modes
