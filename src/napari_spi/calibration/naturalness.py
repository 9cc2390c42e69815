"""How much a set of signals looks like that of a real scene, if it came from these patterns."""

from functools import cache

import numpy as np

from napari_spi.calibration.trends import running_median
from napari_spi.patterns.patterns import Patterns
from napari_spi.patterns.walsh import walsh_matrix


def naturalness(patterns: Patterns, signals: np.ndarray) -> float:
    """Return the log-likelihood of `signals` for a real scene, against that of shuffled ones."""
    others = patterns[1:]
    return _from_sizes(others, np.abs(signals[1:])) + _from_signs(others, signals[1:])


def _from_signs(patterns: Patterns, signals: np.ndarray) -> float:
    """In a real scene, the edges of different patterns cancel more often than they add up."""
    scale = running_median(np.abs(signals)) + 1e-6 * np.abs(signals).max() + 1e-100
    u, v = patterns.table.T
    grid = np.zeros((u.max() + 1, v.max() + 1))
    grid[u, v] = np.tanh(signals / (3 * scale)) / np.sqrt(u + v)
    overlap, variance = 0.0, 1e-100
    for side, rows in zip(patterns.shape, (grid, grid.T), strict=True):
        used = rows.any(axis=1)
        shared, rows = _shared_edges(side)[: len(rows), : len(rows)][np.ix_(used, used)], rows[used]
        overlap += np.sum(rows * (shared @ rows))
        variance += 2 * np.sum(rows**2 * (shared**2 @ rows**2))  # if the signs were random
    return max(0.0, -overlap) ** 2 / variance / 2


@cache
def _shared_edges(side: int) -> np.ndarray:
    """Return how many edges each two Walsh functions share, less those that they oppose."""
    edges = np.diff(walsh_matrix(side).astype(np.float32)) / 2
    return edges @ edges.T * (1 - np.eye(side))


def _from_sizes(patterns: Patterns, sizes: np.ndarray) -> float:
    """Coarse patterns and plain stripes give large signals, and related patterns similar ones."""
    table = patterns.table
    sizes = np.log(sizes + 0.3 * np.median(sizes) + 1e-6 * sizes.max() + 1e-100)
    sizes -= sizes.mean()
    if sizes @ sizes < 1e-12:
        return 0.0
    u, v = table.T
    features = [np.ones(len(u)), *_coarseness(u, v)]
    if patterns.bayer:  # the mosaic copies the picture's transform to its carriers
        reach = np.array(patterns.shape) // patterns.bayer.cell
        folded = table % reach
        features += _coarseness(*np.minimum(folded, reach - 1 - folded).T)
    rest = _residual(np.column_stack(features), sizes)
    features += [_earlier_alike(rest, u), _earlier_alike(rest, v), _neighbours(rest, u, v)]
    rest = _residual(np.column_stack(features), sizes)
    gain = np.log(sizes @ sizes / (rest @ rest + 1e-3 * sizes @ sizes))
    return float(len(sizes) * gain - len(features) * np.log(len(sizes))) / 2


def _coarseness(u: np.ndarray, v: np.ndarray) -> list[np.ndarray]:
    features = [np.log1p(u + v)]
    for index in (u, v):
        # Smooth slopes show in the Walsh functions whose Gray code has few bits.
        features += [np.log1p(index), index == 0, np.bitwise_count(index ^ (index >> 1))]
    return features


def _residual(features: np.ndarray, values: np.ndarray) -> np.ndarray:
    weights = np.linalg.lstsq(features.T @ features, features.T @ values, rcond=1e-10)[0]
    return values - features @ weights


def _earlier_alike(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Return the mean of the earlier values in each one's group, drawn towards 0."""
    order = np.argsort(group, kind="stable")
    before = np.cumsum(values[order]) - values[order]
    first = np.searchsorted(group[order], group[order])
    means = np.empty(len(values))
    means[order] = (before - before[first]) / (np.arange(len(values)) - first + 5)
    return means


def _neighbours(values: np.ndarray, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Return the sum of the values at (u − 1, v) and (u, v − 1)."""
    grid = np.zeros((u.max() + 2, v.max() + 2))
    grid[u + 1, v + 1] = values
    return grid[u, v + 1] + grid[u + 1, v]
