"""What the leading spectra leave over: mostly noise, but it may hold the one line that matters."""

import numpy as np

from napari_spi.methods.spectral.subspace import Subspace
from napari_spi.patterns.patterns import Patterns

_GROUPS = 10
_VALUES_AT_ONCE = 2**18


def fineness(patterns: Patterns) -> np.ndarray:
    """Return each pattern's place from coarse, 0, to fine, below 1. Dense ones are all fine."""
    if patterns.family == "dense":
        return np.where(patterns.all_on, 0, 0.99)
    u, v = np.abs(patterns.table[:, :2].T)
    return np.argsort(np.argsort((u + 1) * (v + 1) + u**2 + v**2, kind="stable")) / len(u)


def split_remainder(patterns: Patterns, subspace: Subspace) -> tuple[float, np.ndarray]:
    """Return the remainder's noise variance, and the share of each signal (M,) that is not noise.

    Noise is the same for every pattern, while any scene favours the coarse ones. So the
    remainder's power, from coarse to fine, is fitted as a constant plus the components' own curve.
    """
    count, bands = subspace.remainder.shape
    rows = np.linalg.qr(subspace.scores).Q
    leverage = np.sum(rows**2, axis=1)
    power = np.einsum("mb,mb->m", subspace.remainder, subspace.remainder) / (bands - rows.shape[1])
    freedom = np.maximum(1 - leverage, 1e-3) * ~patterns.all_on
    if patterns.family == "dense" or count < 8 * _GROUPS:
        return float(power.sum() / freedom.sum()), np.zeros(count, np.float32)

    group = (_GROUPS * np.sqrt(fineness(patterns))).astype(int).clip(1) - 1
    sizes = np.bincount(group, freedom)
    curve = np.bincount(group, power) / sizes + 1e-20
    strength = np.sum(subspace.scores**2, axis=0)
    scene = np.bincount(group, subspace.scores**2 @ (1 / (strength + 100 * count))) / sizes
    # Relative errors count, more so in the large groups of fine patterns.
    weights = np.sqrt(sizes) / curve
    design = np.column_stack([np.ones(len(curve)), scene]) * weights[:, None]
    floor = float(np.linalg.lstsq(design, curve * weights)[0][0])
    floor = min(max(floor, 0), float(np.average(curve[-3:], weights=sizes[-3:])))
    share = 1 - floor * (1 + 3 * np.sqrt(2 / (sizes * bands))) / curve
    return floor, np.maximum(share, 0)[group].astype(np.float32)


def find_features(patterns: Patterns, subspace: Subspace) -> np.ndarray:
    """Return the bands whose remainder is no noise, the strongest first.

    A small object stands out among the pixels, and a large one among the signals or by the power
    of the coarse ones.
    """
    remainder = subspace.remainder
    count, bands = remainder.shape
    step = max(1, _VALUES_AT_ONCE // patterns.pixels)
    peaks = np.empty(bands)
    for first in range(0, bands, step):
        signals = remainder[:, first : first + step].T
        pixels = patterns.operator.adjoint(signals).reshape(len(signals), -1)
        peaks[first : first + step] = _peak(pixels)
    peaks = np.maximum(peaks, _peak(remainder.T))
    # Gaussian noise passes this in about one cube of a hundred.
    threshold = np.sqrt(2 * np.log(100 * count * bands)) - 0.2
    found = np.flatnonzero((peaks > threshold) | (_coarse_excess(patterns, remainder) > 4.5))
    strength = np.einsum("mb,mb->b", remainder, remainder) * subspace.noise**2
    return found[np.argsort(-strength[found])]


def _peak(rows: np.ndarray) -> np.ndarray:
    """Return each row's largest magnitude over its rms."""
    rms = np.sqrt(np.einsum("bn,bn->b", rows, rows) / rows.shape[1])
    return np.maximum(rows.max(axis=1), -rows.min(axis=1)) / (rms + 1e-30)


def _coarse_excess(patterns: Patterns, remainder: np.ndarray) -> np.ndarray:
    """Return by how many standard errors each band's coarse signals are stronger than the rest."""
    coarse = fineness(patterns) < 0.15
    groups = np.array([coarse, ~coarse], np.float32)
    sizes = np.maximum(groups.sum(axis=1), 1)
    power = np.einsum("mb,mb,gm->gb", remainder, remainder, groups) / sizes[:, None] + 1e-30
    return np.log(power[0] / power[1]) / np.sqrt(np.sum(2 / sizes))


def feature_noise(subspace: Subspace, bands: np.ndarray) -> np.ndarray:
    """Return the noise in these bands' remainder. A feature inflates its own, so ask neighbours."""
    nearby = [np.median(subspace.noise[max(0, band - 16) : band + 17]) for band in bands]
    return np.minimum(np.divide(nearby, subspace.noise[bands]), 1)
