"""Scans the remainder for peaks, over runs of neighbouring bands and at several resolutions."""

from dataclasses import dataclass, replace

import numpy as np

from napari_spi.patterns.patterns import Patterns

_WIDTHS = (1, 3, 6, 12)  # of a run of bands
_FEWEST_PATTERNS = 30
_NEARLY_ALL = 0.75
_RUNS_AT_ONCE, _VALUES_AT_ONCE = 128, 2**18


@dataclass(frozen=True, eq=False)
class Peak:
    """The image of these `rows` of signals, summed over these `bands`, peaks by `height` σ."""

    bands: slice
    rows: np.ndarray
    height: float


def find_peaks(
    patterns: Patterns, table: np.ndarray, weights: np.ndarray, threshold: float
) -> list[Peak]:
    """Return the peaks above `threshold` in `table` (M, bands) × `weights` (M,), highest first."""
    count, bands = table.shape
    widths = [width for width in _WIDTHS if 5 * width <= bands]
    runs = np.vstack([np.arange(0, bands - w + 1, (w + 1) // 2)[:, None] + [0, w] for w in widths])
    runs = runs[np.argsort(runs[:, 0], kind="stable")]
    grids = _grids(patterns)
    step = int(np.clip(_VALUES_AT_ONCE // grids[0][1].pixels, 1, _RUNS_AT_ONCE))
    heights = np.empty((len(grids), len(runs)))
    for first in range(0, len(runs), step):
        starts, stops = runs[first : first + step].T
        span = np.arange(starts[0], stops.max())
        members = (span[:, None] >= starts) & (span[:, None] < stops)
        sums = table[:, span[0] : span[-1] + 1] @ members.astype(np.float32)
        sums *= weights[:, None]
        if patterns.sequencies is None:  # or 0/1 patterns would lift the whole image
            sums -= sums.mean(axis=0)
        noise = np.sqrt(np.einsum("mr,mr->r", sums, sums) / count) + 1e-30
        for height, (rows, grid) in zip(heights, grids, strict=True):
            images = grid.operator.adjoint(sums[rows].T).reshape(len(starts), -1)
            peak = np.maximum(images.max(axis=1), -images.min(axis=1))
            height[first : first + step] = peak / noise / np.sqrt(grid.rate * grid.operator.gain)
    best, highest = heights.argmax(axis=0), heights.max(axis=0)
    found = np.argsort(-highest)[: np.sum(highest > threshold)]
    return [Peak(slice(*runs[n]), grids[best[n]][0], highest[n]) for n in found]


def _grids(patterns: Patterns) -> list[tuple[np.ndarray, Patterns]]:
    """Return ever coarser pixel grids, each as the rows of the patterns that fit it, and those.

    A large faint object stands out only on a coarse grid. The finest is skipped if few need it.
    """
    grids = [(np.arange(len(patterns)), patterns)]
    if patterns.sequencies is None:
        return grids
    while True:
        height, width = grids[-1][1].shape
        shape = (height + 1) // 2, (width + 1) // 2
        rows = np.flatnonzero((patterns.sequencies < shape).all(axis=1))
        if len(rows) < _FEWEST_PATTERNS or max(shape) < 4:
            return grids
        grid = rows, replace(patterns, shape=shape, table=patterns.table[rows])
        grids = [grid] if len(rows) >= _NEARLY_ALL * len(patterns) else [*grids, grid]
