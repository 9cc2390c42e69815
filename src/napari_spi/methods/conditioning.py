"""Patterns that hardly see some images, such as speckle, or a full set of random ones.

Their least-norm image amplifies noise without bound. But in those weak modes the signals hold
little else, so they also show how strong the noise is.
"""

from typing import NamedTuple

import numpy as np

from napari_spi.patterns.patterns import Patterns

_MOST_GROWTH = 3  # of the noise power; random patterns reach it at a rate of two thirds
_KNEES = np.geomspace(1e-11, 3, 70)
_SLOPES = np.array([1, 1.5, 2, 3])
_EVIDENCE = 10  # twice the log-likelihood that noise must add
_HARMFUL = 0.05  # of the image's energy
_WEAKEST = 12


class WeakModes(NamedTuple):
    """What the weak modes of a batch of signals show.

    Attributes
    ----------
    least_noise, most_noise
        (batch,): bounds on the noise per pixel.
    ridge
        (batch, 1): for a pseudo-inverse that leaves out the modes that are only noise.
    """

    least_noise: np.ndarray
    most_noise: np.ndarray
    ridge: np.ndarray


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
