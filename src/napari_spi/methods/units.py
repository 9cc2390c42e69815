"""Maps signals in any unit to first images in about 0–1 for the methods, and estimates back.

Some patterns hardly see some images: speckle, or a full set of random ones. Their least-norm image
amplifies noise without bound. But those weak modes hold little else, so they show its strength.
"""

from typing import NamedTuple

import numpy as np

from napari_spi.patterns.bayer import malvar
from napari_spi.patterns.patterns import Patterns

_MOST_GROWTH = 3  # of the noise power; random patterns reach it at a rate of two thirds
_KNEES = np.geomspace(1e-11, 3, 70)
_SLOPES = np.array([1, 1.5, 2, 3])
_EVIDENCE = 10  # twice the log-likelihood that noise must add
_HARMFUL = 0.05  # of the image's energy
_WEAKEST = 12


class Units(NamedTuple):
    """scene = offset + scale·image, with one offset and scale per image of a batch."""

    offset: np.ndarray
    scale: np.ndarray

    def restore(self, images: np.ndarray) -> np.ndarray:
        offset, scale = (part.astype(np.float32).reshape(-1, 1, 1, 1) for part in self)
        return offset + scale * images

    def mapped(self, patterns: Patterns, signals: np.ndarray) -> np.ndarray:
        """Return the signals (batch, M) of the images, given those of the scenes."""
        return patterns.without_level(signals, self.offset) / self.scale[:, None]


def normalise(patterns: Patterns, signals: np.ndarray) -> tuple[Units, np.ndarray, np.ndarray]:
    """Return the units, the signals (batch, M) in them, and a first image that fits the signals."""
    level = patterns.mean_level(signals)
    # The level comes off in double precision, so that faint detail on a bright scene survives.
    varying = patterns.without_level(signals, level)
    size = np.abs(varying).max(axis=1) / patterns.operator.gain
    size = np.where(size > 0, size, 1)
    start = _first_image(patterns, (varying / size[:, None]).astype(np.float32))
    low, high = start.min(axis=(1, 2, 3)), start.max(axis=(1, 2, 3))
    # A flat scene has no range to map; a tiny scale keeps any method's output flat too.
    scale = np.maximum(size * (high - low), 1e-7 * np.abs(level)) + 1e-30
    centre = np.where(high > low, -low * size / scale, 0.5)
    start *= (size / scale).astype(np.float32).reshape(-1, 1, 1, 1)
    start += centre.astype(np.float32).reshape(-1, 1, 1, 1)
    scaled = varying / scale[:, None] + centre[:, None] * patterns.sums
    return Units(level - centre * scale, scale), scaled.astype(np.float32), start


def _first_image(patterns: Patterns, signals: np.ndarray) -> np.ndarray:
    ridge = weak_modes(patterns, signals).ridge
    image = patterns.operator.pinv(signals, ridge)
    if patterns.bayer:  # the least-norm image is a mosaic, with two channels empty at each pixel
        return patterns.operator.project(malvar(image.sum(axis=1), patterns.bayer), signals, ridge)
    return image


def refit(patterns: Patterns, images: np.ndarray, signals: np.ndarray) -> np.ndarray:
    """Return `images` with the scale and offset that best fit `signals`."""
    predicted = patterns.operator.forward(images).astype(np.float64)
    predicted_level, level = patterns.mean_level(predicted), patterns.mean_level(signals)
    predicted = patterns.without_level(predicted, predicted_level)
    energy = np.sum(predicted**2, axis=1)
    varying = patterns.without_level(signals, level)
    scale = np.sum(predicted * varying, axis=1) / np.where(energy > 0, energy, 1)
    return Units(level - scale * predicted_level, scale).restore(images)


class WeakModes(NamedTuple):
    """What the weak modes of a batch of signals show."""

    least_noise: np.ndarray  # (batch,): bounds on the noise per pixel
    most_noise: np.ndarray
    ridge: np.ndarray  # (batch, 1): for a pseudo-inverse without the modes that are only noise


def ill_conditioned(patterns: Patterns) -> bool:
    """Whether `pinv` lets in far more noise than it does for orthogonal patterns."""
    modes = patterns.operator.modes
    return modes is not None and bool(np.mean(patterns.operator.gain / modes[0]) > _MOST_GROWTH)


def weak_modes(patterns: Patterns, signals: np.ndarray) -> WeakModes:
    """Fit each mode's energy as noise·(1 + (strength / knee)^slope), by maximum likelihood."""
    operator, none = patterns.operator, np.zeros(len(signals))
    if operator.modes is None or not ill_conditioned(patterns):
        return WeakModes(none, none + np.inf, none.astype(np.float32)[:, None])
    strength, vectors = operator.modes[0] / operator.gain, operator.modes[1]
    energy = (patterns.without_level(signals) @ vectors) ** 2 / operator.gain + 1e-60

    shapes = 1 + (strength / _KNEES[:, None]) ** _SLOPES[:, None, None]
    power = shapes**-1 @ energy.T / len(strength)  # (slopes, knees, batch)
    cost = len(strength) * np.log(power) + np.log(shapes).sum(axis=2, keepdims=True)
    best = np.unravel_index(cost.reshape(-1, len(signals)).argmin(axis=0), cost.shape[:2])
    knee, variance = _KNEES[best[1]], power[*best, np.arange(len(signals))]

    in_image = energy / strength
    swamped = np.sum(in_image, axis=1, where=strength < knee[:, None])
    found = swamped > _HARMFUL * in_image.sum(axis=1)
    found &= cost[:, 0].min(axis=0) - cost.min(axis=(0, 1)) > _EVIDENCE
    least = found * np.sqrt(variance)
    most = np.maximum(least, np.sqrt(energy[:, :_WEAKEST].mean(axis=1)))
    return WeakModes(least, most, (found * knee).astype(np.float32)[:, None])
