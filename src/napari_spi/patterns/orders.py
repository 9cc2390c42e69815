"""Walsh functions, and the named orders. Labs load those into rigs, so none may ever change.

Walsh functions are the rows of the Hadamard matrix, sorted by their number of sign changes.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Literal, get_args

import numpy as np

from napari_spi.errors import frozen_copy

Order = Literal[
    "star", "circular", "cake-cutting", "zigzag", "haar", "walsh", "natural", "colour", "random"
]
ORDERS: tuple[Order, ...] = get_args(Order)

# How many times over the squared distance to each carrier of the mosaic counts. The two edge
# carriers hold the same colour difference, so the second adds little.
_RIGHT_CARRIER, _BOTTOM_CARRIER, _CORNER_CARRIER = 7, 200, 24


def sylvester_row(sequency: np.ndarray, size: int) -> np.ndarray:
    """Return which row of the Sylvester matrix of order `size` has `sequency` sign changes."""
    gray = sequency ^ (sequency >> 1)
    row = np.zeros_like(gray)
    for bit in range(size.bit_length() - 1):
        row = (row << 1) | ((gray >> bit) & 1)
    return row


def natural_number(u: np.ndarray, v: np.ndarray, rows: int, cols: int) -> np.ndarray:
    """Return which row of the Sylvester matrix of order rows·cols is the pattern (u, v)."""
    return sylvester_row(u, rows) * cols + sylvester_row(v, cols)


def sequencies(size: int) -> np.ndarray:
    """Return the number of sign changes in each row of the Sylvester matrix of order `size`."""
    return np.argsort(sylvester_row(np.arange(size), size))


def sylvester_matrix(size: int) -> np.ndarray:
    """Return the Hadamard matrix in its natural order, (size, size) of ±1 as int8."""
    numbers = np.arange(size)
    return 1 - 2 * (np.bitwise_count(numbers[:, None] & numbers) & 1).astype(np.int8)


@cache
def walsh_matrix(size: int) -> np.ndarray:
    """Return W, (size, size) of ±1 as int8, whose row u changes sign u times."""
    return frozen_copy(sylvester_matrix(size)[sylvester_row(np.arange(size), size)])


def star_key(u: np.ndarray, v: np.ndarray, rows: int = 0, cols: int = 0) -> np.ndarray:
    # A rounded diamond with arms along the axes, since scenes are full of upright edges.
    # One division of whole numbers, so that equal keys stay equal on every machine.
    least = np.minimum(u, v)
    return (u**2 + u * v + v**2) * (3 * least + 2) ** 2 / (least + 1) ** 2


def _haar(u: np.ndarray, v: np.ndarray, rows: int, cols: int) -> np.ndarray:
    shell = np.log2(np.maximum(np.maximum(u, v), 1)).astype(np.int64)
    return shell * (rows**2 + cols**2) + u**2 + v**2


def _colour(u: np.ndarray, v: np.ndarray, rows: int, cols: int) -> np.ndarray:
    far_u, far_v = rows - 1 - u, cols - 1 - v
    right, bottom = _RIGHT_CARRIER * (u**2 + far_v**2), _BOTTOM_CARRIER * (far_u**2 + v**2)
    return np.min([u**2 + v**2, right, bottom, _CORNER_CARRIER * (far_u**2 + far_v**2)], axis=0)


_KEYS: dict[str, Callable[[np.ndarray, np.ndarray, int, int], np.ndarray]] = {
    "star": star_key,
    "circular": lambda u, v, rows, cols: u**2 + v**2,
    "cake-cutting": lambda u, v, rows, cols: (u + 1) * (v + 1),
    "zigzag": lambda u, v, rows, cols: (u + v) * (rows + cols) + np.where((u + v) % 2, u, v),
    "haar": _haar,
    "walsh": lambda u, v, rows, cols: sequencies(rows * cols)[natural_number(u, v, rows, cols)],
    "natural": natural_number,
    "colour": _colour,
    "serpentine": lambda u, v, rows, cols: u * cols + np.where(u % 2, cols - 1 - v, v),
}

# The orders of other tools and papers. Each sorts another order, which thus breaks its ties.
# Ties by v instead of u need no entry, since they only transpose the picture.
_FOREIGN: dict[str, tuple[str, Callable[[np.ndarray, np.ndarray], np.ndarray]]] = {
    "cake-cutting-natural": ("natural", lambda u, v: (u + 1) * (v + 1)),
    "diagonal": ("raster", np.add),
    "diagonal-natural": ("natural", np.add),
    "raster": ("circular", lambda u, v: u),
    "square": ("circular", np.maximum),
    "xy": ("raster", lambda u, v: 4 * u * v + u**2 + v**2),
}
KNOWN_ORDERS = (*ORDERS, *_FOREIGN, "triangle")
# Those that need no Sylvester matrix, and so suit cosines too.
GRID_ORDERS = (
    "circular",
    *(o for o in KNOWN_ORDERS if o not in ("circular", "walsh") and "natural" not in o),
)
WAVE_ORDERS = ("circular", "square", "raster")


def first_indices(order: str, shape: tuple[int, int], count: int, seed: int = 0) -> np.ndarray:
    """Return the indices (u, v) of a run of `count` patterns.

    The "triangle" is the smallest u + v ≤ n that holds them, taken column by column.
    """
    if order != "triangle":
        return ordered_indices(order, shape, seed * (order == "random"))[:count]
    v, u = np.divmod(np.arange(shape[0] * shape[1]), shape[0])
    reach = np.searchsorted(np.bincount(u + v).cumsum(), count)
    return np.column_stack([u, v])[u + v <= reach][:count]


@lru_cache(maxsize=32)
def ordered_indices(order: str, shape: tuple[int, int], seed: int = 0) -> np.ndarray:
    """Return every index (u, v) of an image of `shape`, as (rows·cols, 2), in `order`.

    Each order starts with (0, 0), and ties go by ascending u, then v. Only "random" uses `seed`.
    """
    if order in _FOREIGN:
        ties, rank = _FOREIGN[order]
        table = ordered_indices(ties, shape, 0)
        return frozen_copy(table[np.argsort(rank(*table.T), kind="stable")])
    rows, cols = shape
    u, v = np.divmod(np.arange(rows * cols), cols)
    if order == "random":
        # Unlike the Generator's methods, a bit generator's raw stream is the same in every NumPy.
        key = np.random.PCG64(seed).random_raw(rows * cols)
        key[0] = 0
    else:
        key = _KEYS[order](u, v, rows, cols)
    return frozen_copy(np.column_stack([u, v])[np.argsort(key, kind="stable")])


@lru_cache(maxsize=8)
def wave_indices(order: str, shape: tuple[int, int], conjugates: bool = False) -> np.ndarray:
    """Return the Fourier patterns (u, v, 0 for cosine or 1 for sine) of `shape`, in `order`.

    Ties go row by row through the table of the FFT. A wave whose opposite came earlier in that
    table tells nothing new, and is left out unless `conjugates` are wanted.
    """
    rows, cols = shape
    u, v, sine = np.indices((rows, cols, 2)).reshape(3, -1)
    frequency, mirrored = u * cols + v, -u % rows * cols + -v % cols
    u, v = np.where(2 * u > rows, u - rows, u), np.where(2 * v > cols, v - cols, v)
    wanted = (frequency + sine <= mirrored) | (conjugates & (frequency > mirrored))
    table = np.column_stack([u, v, sine])[wanted]
    u, v = np.abs(table[:, :2].T)
    keys = {"circular": [u**2 + v**2], "square": [u**2 + v**2, np.maximum(u, v)], "raster": [0 * u]}
    return frozen_copy(table[np.lexsort(keys[order])])
