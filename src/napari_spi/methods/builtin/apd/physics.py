"""The physics step: x + C·Aᵀ(A·C·Aᵀ + σ²)⁻¹(y − A·x), where C is the covariance of x's error.

The paper's step is the case C = 1. It spreads each correction evenly, and so prints the patterns'
blocks and the Bayer mosaic onto the image. Here a correction goes where the error is likely to
be: smooth, alike in the three colours, and near edges.
"""

import numpy as np
from scipy import fft, ndimage

from napari_spi.methods.variation import OPPONENT, mixed
from napari_spi.patterns.operators import Operator

_TYPICAL_VARIANCE = 0.05  # of a photograph from 0 to 1
_TRIAL_SCENES = 2
_FIRST_ITERATIONS, _ITERATIONS, _TOLERANCE = 150, 30, 1e-4
_ERROR_PER_NOISE = 1.7  # the largest error that a denoised image has at any frequency
_EDGE_BLUR = 1.5  # in pixels of the grid
_EDGE_FLOOR, _EDGE_POWER = 0.3, 0.8  # the error grows as (floor + slope / mean slope)^power
_PASSED_NOISE = 0.2  # added noise fades where this share of the scene's power exceeds its own
_SCATTERED = 0.55  # with scattered patterns, the plain pseudo-inverse has less of the contrast
_NO_NOISE = 1e-4  # below this noise, the result fits the signals exactly

Shape = tuple[int, int]

_OPPONENTS = OPPONENT.astype(np.float32)
_OPPONENT_POWER = (3, 0.2, 0.03)  # of each in photographs
_DECAY, _KNEE = 2.5, 2  # power falls as frequency^−decay above this many half cycles


class Physics:
    """What one measurement says about its image (channels, rows, cols).

    `first` is the pseudo-inverse, weighted by the spectrum of natural scenes. `error` is its likely
    rms error, and `least_error` what that would be with as many ideal patterns. `contrast` is the
    scene's likely standard deviation. `scattered` patterns miss coarse shapes, as random ones and
    a random order do.
    """

    def __init__(
        self, operator: Operator, signals: np.ndarray, start: np.ndarray, noise: float
    ) -> None:
        self._operator, self.signals, self._noise = operator, signals, noise
        self._power = _TYPICAL_VARIANCE * natural_power(len(start), start.shape[1:])
        flat = np.full_like(start, start.mean())
        self.first = self._correct(flat, signals, self._power, iterations=_FIRST_ITERATIONS)
        # The error on trial scenes, scaled by how much more detail this image has than they do.
        scenes, found = self._trial()
        detail = float(np.sqrt(_slopes(self.first).mean() / (_slopes(found).mean() + 1e-12)))
        self._power *= max(detail, 1e-4) ** 2
        self.error = detail * float(np.std(found - scenes))
        self.contrast = float(np.hypot(self.first.std(), self.error))
        # Ideal patterns would measure the strongest frequencies, down to the noise.
        missed, count = np.sort(self._power, axis=None)[::-1], len(signals)
        missed[:count] *= noise**2 / (missed[:count] + noise**2)
        self.least_error = max(float(np.sqrt(missed.mean())), self.error / 4)
        self.scattered = float(start.std()) < _SCATTERED * self.contrast

    def step(self, denoised: np.ndarray, level: float, grid: Shape) -> np.ndarray:
        """Return `denoised`, which had noise of σ = `level` and lived on `grid`, made to fit."""
        power, ceiling = self._power.copy(), (_ERROR_PER_NOISE * level) ** 2
        resolved = power[:, : grid[0], : grid[1]]
        resolved *= ceiling / (resolved + ceiling)
        blur = _EDGE_BLUR * np.divide(denoised.shape[1:], grid)
        edges = np.sqrt(ndimage.gaussian_filter(_slopes(denoised), blur)) + 1e-6
        weight = (edges / edges.mean() + _EDGE_FLOOR) ** _EDGE_POWER
        return self._correct(denoised, self.signals, power, weight / np.sqrt(np.mean(weight**2)))

    def shape_noise(self, noise: np.ndarray, level: float) -> np.ndarray:
        """Return white noise, on any grid, without the parts that would only add error.

        Those are what the signals pin down already, and the lowest frequencies, which a denoiser
        takes for part of the scene.
        """
        (channels, rows, cols), grid = self.first.shape, noise.shape[1:]
        spectra = analyse(noise)
        power = self._power[0, : grid[0], : grid[1]] / channels
        spectra[:, :rows, :cols] *= np.sqrt(level**2 / (_PASSED_NOISE * power + level**2))
        noise = synthesise(spectra)
        image = regrid(noise if channels == 3 else noise.mean(axis=0, keepdims=True), (rows, cols))
        measured = self._operator.pinv(self._operator.forward(image), (self._noise / level) ** 2)
        return noise - regrid(measured, grid)

    def _trial(self) -> tuple[np.ndarray, np.ndarray]:
        """Return random scenes with a natural spectrum, and what these patterns find of them."""
        operator, rng = self._operator, np.random.default_rng(0)
        white = rng.standard_normal((_TRIAL_SCENES, *self._power.shape), np.float32)
        scenes = synthesise(np.sqrt(self._power) * white)
        scenes -= scenes.mean(axis=(1, 2, 3), keepdims=True)
        signals = operator.forward(scenes)
        signals += self._noise * operator.gain**0.5 * rng.standard_normal(signals.shape, np.float32)
        return scenes, self._correct(0 * scenes, signals, self._power, iterations=_FIRST_ITERATIONS)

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
        relative_ridge = self._noise**2 / float(power.mean())
        residual = signals - operator.forward(images)
        direction = operator.solve_gram(residual, relative_ridge * operator.gain)
        norm = first_norm = _dot(residual, direction)
        for _ in range(iterations):
            if (norm <= _TOLERANCE * first_norm).all():
                break
            change = weight * synthesise(power * analyse(weight * operator.adjoint(direction)))
            product = operator.forward(change) + ridge * direction
            step = norm / (_dot(direction, product) + 1e-30)
            images = images + step[..., None, None] * change
            residual = residual - step * product
            preconditioned = operator.solve_gram(residual, relative_ridge * operator.gain)
            norm, previous = _dot(residual, preconditioned), norm
            direction = preconditioned + norm / (previous + 1e-30) * direction
        # Without noise, the result fits exactly wherever the iterations stopped.
        return operator.project(images, signals, (self._noise / _NO_NOISE) ** 2)


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.sum(left * right, axis=-1, keepdims=True)


def _slopes(images: np.ndarray) -> np.ndarray:
    """Return the squared gradient at each pixel, summed over the channels."""
    down, across = np.gradient(images, axis=(-2, -1))
    return np.sum(down**2 + across**2, axis=-3)


def analyse(images: np.ndarray) -> np.ndarray:
    """Return the orthonormal spectra of images (..., channels, rows, cols)."""
    return fft.dctn(mixed(images, _OPPONENTS), axes=(-2, -1), norm="ortho")


def synthesise(spectra: np.ndarray) -> np.ndarray:
    return mixed(fft.idctn(spectra, axes=(-2, -1), norm="ortho"), _OPPONENTS.T)


def natural_power(channels: int, shape: Shape) -> np.ndarray:
    """Return the variance of each entry of a spectrum, for scenes of variance 1."""
    down, across = (np.arange(side) * (max(shape) / side) for side in shape)
    power = (down[:, None] ** 2 + across**2 + _KNEE**2) ** (-_DECAY / 2)
    shares = _OPPONENT_POWER if channels == 3 else (1,)
    return np.multiply.outer(shares, power / power.mean()).astype(np.float32)


def regrid(images: np.ndarray, shape: Shape) -> np.ndarray:
    """Resample by dropping or appending frequencies, which leaves white noise white."""
    rows, cols = images.shape[-2:]
    if (rows, cols) == shape:
        return images
    spectra = fft.dctn(images, axes=(-2, -1), norm="forward")
    return fft.idctn(spectra, s=shape, axes=(-2, -1), norm="forward")
