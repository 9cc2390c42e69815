"""Maps images in any unit into about 0–1 for the methods, and their estimates back."""

from dataclasses import dataclass

import numpy as np

from napari_spi.methods.conditioning import weak_modes
from napari_spi.patterns.bayer import malvar
from napari_spi.patterns.patterns import Patterns


@dataclass(frozen=True, eq=False)
class Units:
    """scene = offset + scale·image, with one offset and scale per image of a batch."""

    offset: np.ndarray
    scale: np.ndarray

    def restore(self, images: np.ndarray) -> np.ndarray:
        offset, scale = (
            part.astype(np.float32).reshape(-1, 1, 1, 1) for part in vars(self).values()
        )
        return offset + scale * images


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
