"""Hadamard orders of other tools and papers, which captures may have been made with."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from napari_spi.patterns.bayer import Bayer
from napari_spi.patterns.orders import ORDERS
from napari_spi.patterns.patterns import Patterns, Size

# Each sorts the patterns of another order by a key of (u, v), so that order breaks the ties.
# Ties by v instead of u need no entry, since they only transpose the picture.
_OTHERS: dict[str, tuple[str, Callable[[np.ndarray, np.ndarray], np.ndarray]]] = {
    "cake-cutting-natural": ("natural", lambda u, v: (u + 1) * (v + 1)),
    "diagonal": ("raster", np.add),
    "diagonal-natural": ("natural", np.add),
    "raster": ("circular", lambda u, v: u),
    "square": ("circular", np.maximum),
    "xy": ("raster", lambda u, v: 4 * u * v + u**2 + v**2),
}
KNOWN_ORDERS = (*ORDERS, *_OTHERS)


def patterns_in_order(
    size: Size, order: str, *, bayer: Bayer | None = None, seed: int = 0
) -> Patterns:
    """Return a whole set of Hadamard patterns in one of `KNOWN_ORDERS`."""
    if order not in _OTHERS:
        return Patterns.hadamard(size, 1, order, bayer=bayer, seed=seed)
    ties, key = _OTHERS[order]
    patterns = patterns_in_order(size, ties, bayer=bayer)
    table = patterns.table[np.argsort(key(*patterns.table.T), kind="stable")]
    return replace(patterns, table=table, order=order)
