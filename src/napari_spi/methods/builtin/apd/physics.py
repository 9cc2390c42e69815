"""The physics step: x + C·Aᵀ(A·C·Aᵀ + σ²)⁻¹(y − A·x), where C is the covariance of x's error.

The paper's step is the case C = 1. It spreads each correction evenly, and so prints the patterns'
blocks and the Bayer mosaic onto the image. Here a correction goes where the error is likely to
be: smooth, alike in the three colours, and near edges.
"""

import numpy as np
from scipy import ndimage

from napari_spi.methods.builtin.apd.cosines import Shape, analyse, natural_power, synthesise
from napari_spi.patterns.operators import Operator

_TYPICAL_VARIANCE = 0.05  # of a photograph from 0 to 1
_TRIAL_SCENES = 2
_FIRST_ITERATIONS, _ITERATIONS, _TOLERANCE = 150, 30, 1e-4
_EDGE_BLUR, _EDGE_FLOOR = 1.5, 0.3  # in pixels of the grid, and relative to the mean gradient
_NO_NOISE = 1e-4
AD = 1.0


class Physics:
    """What one measurement says about its image (channels, rows, cols).

    Attributes
    ----------
    first
        The pseudo-inverse, weighted by the spectrum of natural scenes.
    error, contrast
        The likely rms error of `first`, and the likely standard deviation of the scene.
    """

    def __init__(
        self, operator: Operator, signals: np.ndarray, start: np.ndarray, noise: float
    ) -> None:
        self._operator, self._signals, self._noise = operator, signals, noise
        self._power = _TYPICAL_VARIANCE * natural_power(len(start), start.shape[1:])
        flat = np.full_like(start, start.mean())
        self.first = self._correct(flat, signals, self._power, iterations=_FIRST_ITERATIONS)
        # Random scenes with that spectrum show how much of a scene these patterns miss.
        rng = np.random.default_rng(0)
        white = rng.standard_normal((_TRIAL_SCENES, *start.shape), np.float32)
        scenes = synthesise(np.sqrt(self._power) * white)
        scenes -= scenes.mean(axis=(1, 2, 3), keepdims=True)
        measured = operator.forward(scenes)
        measured += noise * operator.gain**0.5 * rng.standard_normal(measured.shape, np.float32)
        found = self._correct(0 * scenes, measured, self._power, iterations=_FIRST_ITERATIONS)
        detail = float(np.sqrt(_slopes(self.first).mean() / (_slopes(found).mean() + 1e-12)))
        self._power *= max(detail, 1e-3) ** 2
        self.error = detail * float(np.std(found - scenes))
        self.contrast = float(np.hypot(self.first.std(), self.error))

    def step(self, denoised: np.ndarray, level: float, grid: Shape) -> np.ndarray:
        """Return `denoised`, which had noise of σ = `level` and lived on `grid`, made to fit."""
        power = self._power.copy()
        seen = power[:, : grid[0], : grid[1]]
        seen *= level**2 / (seen + level**2)
        blur = _EDGE_BLUR * np.divide(denoised.shape[1:], grid)
        edges = np.sqrt(ndimage.gaussian_filter(_slopes(denoised), blur)) + 1e-6
        weight = (edges / edges.mean() + _EDGE_FLOOR) ** AD
        return self._correct(denoised, self._signals, power, weight / np.sqrt(np.mean(weight**2)))

    def measured_part(self, image: np.ndarray, level: float) -> np.ndarray:
        """Return the part of `image` that the signals pin down to better than `level`."""
        return self._operator.pinv(self._operator.forward(image), (self._noise / level) ** 2)

    def _correct(
        self,
        images: np.ndarray,
        signals: np.ndarray,
        power: np.ndarray,
        weight: np.ndarray | float = 1.0,
        iterations: int = _ITERATIONS,
    ) -> np.ndarray:
        """Solve by conjugate gradients, with C = weight·(a filter of this power)·weight."""
        operator, ridge = self._operator, self._noise**2 * self._operator.gain
        softness = self._noise**2 / float(power.mean())
        residual = signals - operator.forward(images)
        direction = operator._solve_gram(residual, softness * operator.gain)
        size = first_size = _dot(residual, direction)
        for _ in range(iterations):
            if (size <= _TOLERANCE * first_size).all():
                break
            change = weight * synthesise(power * analyse(weight * operator.adjoint(direction)))
            effect = operator.forward(change) + ridge * direction
            length = size / (_dot(direction, effect) + 1e-30)
            images = images + length[..., None, None] * change
            residual = residual - length * effect
            eased = operator._solve_gram(residual, softness * operator.gain)
            size, previous = _dot(residual, eased), size
            direction = eased + size / (previous + 1e-30) * direction
        # Without noise, the result fits exactly wherever the iterations stopped.
        return operator.project(images, signals, (self._noise / _NO_NOISE) ** 2)


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.sum(left * right, axis=-1, keepdims=True)


def _slopes(images: np.ndarray) -> np.ndarray:
    """Return the squared gradient at each pixel, summed over the channels."""
    down, across = np.gradient(images, axis=(-2, -1))
    return np.sum(down**2 + across**2, axis=-3)
