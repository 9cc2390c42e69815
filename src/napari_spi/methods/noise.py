"""Estimates the noise of a single image's signals."""

import numpy as np

from napari_spi.methods.base import Problem


def estimate_noise(problem: Problem) -> np.ndarray:
    """Return the noise per pixel of each image, (batch,)."""
    return np.zeros(len(problem.signals))
