"""The conventions in which labs save a table of coefficients, each turned into our signals."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from napari_spi.patterns import haar, orders
from napari_spi.patterns.patterns import Patterns

# By what power of its pattern's squared norm a signal was divided.
SCALINGS = {"sums": 0.0, "orthonormal": 0.5, "means": 1.0}


class Reading(NamedTuple):
    """One way to read a table."""

    words: str  # what sets it apart, besides its scaling
    signals: np.ndarray  # by index (u, v)
    measured: np.ndarray
    stretch: float  # the mean logarithm of the factor from a measured entry to an orthonormal one


def readings_of(table: np.ndarray, whole: Patterns, scaling: str) -> Iterator[Reading]:
    """Yield each way to read `table`, whose patterns, row by row, are `whole`."""
    norms = np.broadcast_to(whole.operator.norms, len(whole)).reshape(table.shape)
    power, measured = SCALINGS[scaling], table != 0
    if whole.family == "haar":
        yield from _pyramids(table, whole, norms, power)
        return
    signals, stretch = table * norms**power, _stretch(norms[measured], power)
    yield Reading("", signals, measured, stretch)
    if whole.family == "hadamard":
        rows = np.ix_(*(orders.sylvester_row(np.arange(side), side) for side in table.shape))
        yield Reading("in natural order", signals[rows], measured[rows], stretch)


def _stretch(norms: np.ndarray, power: float) -> float:
    return float((power - 0.5) * np.log(norms).mean())


def _pyramids(
    table: np.ndarray, whole: Patterns, norms: np.ndarray, power: float
) -> Iterator[Reading]:
    shapes, places = haar.pyramid_shapes(whole.shape), np.indices(table.shape)
    level = haar.levels_of(whole.shape, whole.table).reshape(table.shape)
    halves = np.moveaxis(np.array([*shapes[1:], (1, 1)])[level], -1, 0)
    below, right = places >= halves
    # Some programs put the differences down the picture on the right.
    regular = table.shape[0] == table.shape[1] and table.shape[0].bit_count() == 1
    crossed = places + halves * np.array([1, -1])[:, None, None] * (1 * right - below)
    arrangements = {"": table} | ({", swapped": table[*crossed]} if regular else {})
    for depth, (rows, cols) in enumerate(shapes[1:], 1):
        block = places[0] >> depth, places[1] >> depth
        areas = np.bincount(np.ravel(block[0] * cols + block[1])).reshape(rows, cols)
        means = table[:rows, :cols] * areas ** (power - 1)
        coarse = whole.operator.forward(means[block][None]).reshape(table.shape)[:rows, :cols]
        sizes = norms.copy()
        sizes[:rows, :cols] = areas
        for swapped, values in arrangements.items():
            stretch, measured = _stretch(sizes[values != 0], power), values != 0
            measured[:rows, :cols] = True
            for sign, words in (1, "first half minus second"), (-1, "second half minus first"):
                signals = values * norms**power * np.where(below != right, sign, 1)
                signals[:rows, :cols] = coarse
                words = f"in a pyramid of {depth} level{'s' * (depth > 1)}, {words}{swapped}"
                yield Reading(words, signals, measured, stretch)
    yield from _row_and_column(table, whole, power)


def _row_and_column(table: np.ndarray, whole: Patterns, power: float) -> Iterator[Reading]:
    """Yield H·x·Hᵀ, in which every row and then every column has been transformed in full."""
    down, across = (Patterns.haar((1, side), order="raster").operator for side in table.shape)
    norms = np.multiply.outer(down.norms, across.norms)
    picture = down.pinv(across.pinv(table * norms**power)[:, 0, 0].T)[:, 0, 0].T
    signals = whole.operator.forward(picture[None]).reshape(table.shape)
    measured = np.abs(signals) > 1e-12 * np.abs(signals).max()
    yield Reading("of rows and then columns", signals, measured, _stretch(norms[table != 0], power))
