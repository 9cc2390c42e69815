"""Hadamard orders of other tools and papers, which captures may have been made with."""

import numpy as np

from napari_spi.patterns.bayer import Bayer
from napari_spi.patterns.orders import ORDERS
from napari_spi.patterns.patterns import Patterns, Size

# Each sorts the patterns of another order by a key of (u, v), so that order breaks the ties.
# Ties by v instead of u need no entry, since they only transpose the picture.
_OTHERS = {
    "cake-cutting-natural": ("natural", lambda u, v: (u + 1) * (v + 1)),
    "diagonal": ("walsh", lambda u, v: u + v),
    "diagonal-natural": ("natural", lambda u, v: u + v),
    "raster": ("circular", lambda u, v: u),
    "square": ("circular", np.maximum),
    "xy": ("walsh", lambda u, v: 4 * u * v + u**2 + v**2),
}
KNOWN_ORDERS = (*ORDERS, *_OTHERS)


def patterns_in_order(
    size: Size, order: str, *, bayer: Bayer | None = None, seed: int = 0
) -> Patterns:
    """Return a whole set of Hadamard patterns in one of `KNOWN_ORDERS`."""
    ties, key = _OTHERS.get(order, (order, None))
    patterns = Patterns.hadamard(size, 1, ties, bayer=bayer, seed=seed)
    if key is None:
        return patterns
    table = patterns.table[np.argsort(key(*patterns.table.T), kind="stable")]
    return Patterns("hadamard", patterns.shape, table, bayer, order)
