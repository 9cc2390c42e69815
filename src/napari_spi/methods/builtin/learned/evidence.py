"""What the network is told about a batch of measurements, whatever their patterns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from napari_spi.methods.base import Problem
from napari_spi.methods.variation import edges_per_signal, typical_signal
from napari_spi.patterns.operators import Array, Operator, converted, library_of
from napari_spi.patterns.patterns import Patterns

_PROBE_CELLS = (1, 2, 4, 8)
FACTS = 6 + 2 * len(_PROBE_CELLS)
_IMAGE_SPREAD = 0.3  # of an image in 0–1: bounds the noise that a near-singular pattern set lets in


@dataclass(frozen=True, eq=False)
class Evidence:
    """Arrays or tensors. Images are (batch, channels, rows, cols), in about 0–1."""

    rough: Any  # the total-variation images
    noise: Any  # (batch,): the noise per pixel
    facts: Any  # (batch, FACTS): how noisy and how densely sampled each measurement is
    misfit: Callable[[Any], Any]  # given images, a small change that makes them fit the signals

    @classmethod
    def of(cls, problem: Problem, rough: np.ndarray, like: Any) -> Self:
        """Return the evidence in the library and on the device of `like`."""
        arrays = [rough, problem.noise, _facts(problem, rough), problem.signals]
        image, noise, facts, signals = converted(arrays, like)
        operator, ridge = problem.operator, (noise[:, None] / _IMAGE_SPREAD) ** 2
        fill = _colour_filling(problem.patterns, like)

        def misfit(images: Array) -> Array:
            return fill(operator.pinv(signals - operator.forward(images), ridge))

        return cls(image, noise, facts, misfit)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return one batch from several of the same shape."""
        concatenate = library_of(parts[0].rough).concatenate

        def misfit(images: Array) -> Array:
            pieces = images.reshape(len(parts), *parts[0].rough.shape)
            return concatenate([p.misfit(piece) for p, piece in zip(parts, pieces, strict=True)])

        columns = zip(*((part.rough, part.noise, part.facts) for part in parts), strict=True)
        rough, noise, facts = map(concatenate, columns)
        return cls(rough, noise, facts, misfit)

    def viewed(self, view: int) -> Self:
        """Return the evidence for the images as `mirror` shows them."""

        def misfit(images: Array) -> Array:
            return mirror(self.misfit(mirror(images, view)), view, centre=0)

        return type(self)(mirror(self.rough, view), self.noise, self.facts, misfit)


def mirror(images: Any, view: int, centre: float = 0.5) -> Any:
    """Return one of eight views, flipped or negated about `centre`. Each view undoes itself."""
    images = library_of(images).flip(images, ((), (-2, -1), (-1,), (-2,))[view % 4])
    return 2 * centre - images if view >= 4 else images


def _colour_filling(patterns: Patterns, like: Any) -> Callable[[Array], Array]:
    """Return what interpolates the colours that a mosaic hides, which changes no signal."""
    if patterns.bayer is None:
        return lambda images: images
    seen, cell = patterns.bayer.mask(patterns.shape).astype(np.float32), patterns.bayer.cell
    weights = converted((1 - seen) / _box_sums(seen, cell), like)
    return lambda mosaics: mosaics + weights * _box_sums(mosaics, cell)


def _box_sums(images: Array, reach: int) -> Array:
    """Return the sum over the square that reaches so many pixels from each pixel."""
    for _ in range(2):
        sums = images * 1
        for shift in range(1, reach + 1):
            sums[..., shift:] += images[..., :-shift]
            sums[..., :-shift] += images[..., shift:]
        images = sums.swapaxes(-1, -2)
    return images


def _facts(problem: Problem, rough: np.ndarray) -> np.ndarray:
    patterns, noise = problem.patterns, problem.noise
    typical = typical_signal(patterns, problem.signals)
    columns = [
        np.log(np.minimum(noise, _IMAGE_SPREAD) + 0.003) / 2 + 2,
        np.minimum(noise, 2 * typical) / (typical + 1e-4),
        np.log(typical + 0.003) / 2 + 1.5,
        np.log(edges_per_signal(rough, patterns) + 0.2) - 1,
        np.log(np.clip(patterns.rate, 0.005, 1)) + 2.3,
        float(patterns.bayer is not None),
        *_coverage(problem.operator),
    ]
    return np.stack(np.broadcast_arrays(*columns), axis=1)


def _coverage(operator: Operator) -> np.ndarray:
    """Return how much the patterns see of brightness, then of colour, at each scale of detail."""
    channels, rows, cols = operator.image_shape
    signs = np.random.default_rng(0).integers(0, 2, (rows, cols)).astype(np.float32) * 2 - 1
    blocks = [signs[np.arange(rows) // cell][:, np.arange(cols) // cell] for cell in _PROBE_CELLS]
    shares = np.zeros((2, len(blocks)))
    for n, tint in enumerate([[1]] if channels == 1 else [[1, 1, 1], [1, 0, -1]]):
        probes = np.stack(blocks)[:, None] * np.array(tint, np.float32)[:, None, None]
        seen = operator.pinv(operator.forward(probes))
        shares[n] = np.sqrt(np.mean(seen**2, axis=(1, 2, 3)) * channels)
    return 2 * shares.ravel() - 1
