"""What the leading spectra leave over: mostly noise, but it may hold the one line that matters."""

from dataclasses import dataclass

import numpy as np

from napari_spi.methods.spectral.subspace import Subspace
from napari_spi.patterns.patterns import Patterns

_GROUPS = 10
_NEIGHBOURS = 33


@dataclass(frozen=True, eq=False)
class Floor:
    """The noise in the remainder, and what stands above it.

    Attributes
    ----------
    scene
        (M,): the share of each row that is not noise.
    weights
        (M,): the factors that give every row unit variance.
    left_over
        The energy of all that is not noise.
    """

    variance: float
    scene: np.ndarray
    weights: np.ndarray
    left_over: float


def find_floor(patterns: Patterns, subspace: Subspace) -> Floor:
    """Tell noise, which is the same for every pattern, from scene, which favours the coarse ones.

    The remainder's power, from coarse to fine, is fitted as a constant plus the components' curve.
    """
    (count, bands), squares = subspace.remainder.shape, subspace.scores**2
    strength = squares.sum(axis=0) + 1e-30
    energy = np.einsum("mb,mb->m", subspace.remainder, subspace.remainder)
    power = energy / (bands - len(strength))
    freedom = np.maximum(1 - squares @ (1 / strength), 1e-3) * ~patterns.all_on
    if patterns.sequencies is None or count < 8 * _GROUPS:
        floor = float(power.sum() / freedom.sum())
        weights = np.maximum(power, floor + 1e-20) ** -0.5
        return Floor(floor, np.zeros(count, np.float32), weights.astype(np.float32), 0)

    group = (_GROUPS * np.sqrt(subspace.fineness)).astype(int).clip(1) - 1
    sizes = np.bincount(group, freedom)
    curve = np.bincount(group, power) / sizes + 1e-20
    scene = np.bincount(group, squares @ (1 / (strength + 100 * count))) / sizes
    # Relative errors count, more so in the large groups of fine patterns.
    trust = np.sqrt(sizes) / curve
    design = np.column_stack([np.ones(len(curve)), scene]) * trust[:, None]
    floor = float(np.linalg.lstsq(design, curve * trust)[0][0])
    floor = min(max(floor, 0), float(np.average(curve[-3:], weights=sizes[-3:])))
    share = np.maximum(1 - floor * (1 + 3 * np.sqrt(2 / (sizes * bands))) / curve, 0)
    share, weights = share[group].astype(np.float32), np.maximum(power, curve[group]) ** -0.5
    return Floor(floor, share, weights.astype(np.float32), float(energy @ share))


def find_features(subspace: Subspace, known: np.ndarray) -> np.ndarray:
    """Return the bands whose remainder is no noise, strongest first, with those marked `known`.

    A large object stands out among a band's signals, or by the power of the coarse ones.
    """
    remainder, coarse = subspace.remainder, subspace.fineness < 0.15
    total = np.einsum("mb,mb->b", remainder, remainder) + 1e-30
    peak = np.maximum(remainder.max(axis=0), -remainder.min(axis=0)) / np.sqrt(total / len(coarse))
    sizes = np.maximum([coarse.sum(), (~coarse).sum()], 1)
    rough = np.sum(remainder[coarse] ** 2, axis=0)
    ratio = (rough + 1e-30) / np.maximum(total - rough, 1e-30) * sizes[1] / sizes[0]
    excess = np.log(ratio) / np.sqrt(np.sum(2 / sizes))  # in standard errors
    # Gaussian noise passes either test in about one cube of a hundred.
    stands_out = (peak > np.sqrt(2 * np.log(100 * remainder.size)) - 0.2) | (excess > 4.5)
    found = np.flatnonzero(known | stands_out)
    return found[np.argsort(-(total * subspace.noise**2)[found])]


def noise_share(spread: np.ndarray) -> np.ndarray:
    """Return how much of each band's `spread` is noise, judging by that of its neighbours."""
    width = min(_NEIGHBOURS, len(spread))
    medians = np.sort(np.lib.stride_tricks.sliding_window_view(spread, width))[:, width // 2]
    return np.minimum(medians.take(np.arange(len(spread)) - width // 2, mode="clip") / spread, 1)
