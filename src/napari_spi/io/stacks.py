"""Recognises stacks of patterns, and the encoding that they spell out.

Hadamard sets are told from other stacks, so that they take the fast path.
"""

from collections.abc import Iterable

import numpy as np

from napari_spi.calibration.calibrate import calibrate
from napari_spi.data import (
    Encoding,
    Layout,
    Measurement,
    Readings,
    is_binary,
)
from napari_spi.errors import SpiError, check_memory, finite_array
from napari_spi.patterns.orders import ORDERS, ordered_indices, walsh_matrix
from napari_spi.patterns.patterns import Patterns

_LARGEST_NATIVE_SIDE = 256  # Larger images are taken to be enlarged for a modulator.

_Packed = tuple[np.ndarray, np.ndarray, np.ndarray]  # see `_without_repeats`


def walsh_indices(lit: np.ndarray) -> np.ndarray | None:
    """Return (u, v) for each boolean pattern, if all of them are Hadamard patterns."""
    _, rows, cols = lit.shape
    if (rows.bit_count(), cols.bit_count()) != (1, 1):
        return None
    u, v = np.diff(lit[:, :, 0]).sum(axis=1), np.diff(lit[:, 0, :]).sum(axis=1)
    down, across = walsh_matrix(rows)[u], walsh_matrix(cols)[v]
    triples = zip(lit, down, across, strict=True)
    same = (np.array_equal(one, a[:, None] == b) for one, a, b in triples)
    return np.column_stack([u, v]) if all(same) else None


def recognise(stack: np.ndarray) -> tuple[Patterns, Encoding]:
    """Return the patterns in (count, rows, cols), and the encoding that the stack spells out."""
    stack = finite_array(stack, "patterns")
    signed = stack.min() < 0
    if not is_binary(stack):
        return Patterns.from_array(stack), "signed" if signed else "single"
    lit, half = stack > 0, len(stack) // 2
    encoding: Encoding = "signed" if signed else "single"
    if _are_complements(lit[::2], lit[1::2]):
        reverse = not lit[::2, 0, 0].any() and walsh_indices(lit[1::2]) is not None
        lit, encoding = lit[int(reverse) :: 2], "pairs-reversed" if reverse else "pairs"
    elif _are_complements(lit[:half], lit[half:]):
        lit, encoding = lit[:half], "blocks"
    indices = walsh_indices(lit)
    if indices is not None and (encoding != "single" or not indices.any(axis=1).all()):
        shape, count = (lit.shape[1], lit.shape[2]), len(indices)
        named = (o for o in ORDERS if np.array_equal(ordered_indices(o, shape)[:count], indices))
        return Patterns("hadamard", shape, indices, order=next(named, "custom")), encoding
    return Patterns.from_array(np.where(lit, np.int8(1), np.int8(-1)) if signed else lit), encoding


def _are_complements(lit: np.ndarray, others: np.ndarray) -> bool:
    return len(lit) == len(others) and all((a != b).all() for a, b in zip(lit, others, strict=True))


def measurement_from(readings: Readings, stack: np.ndarray) -> Measurement:
    """Return the measurement of one reading, or one pair of readings, per entry of `stack`."""
    patterns, encoding = recognise(stack)
    level = readings.data.reshape(len(readings), -1).mean(axis=1)
    if len(readings) == 2 * len(stack) == 2 * len(patterns):
        encoding = _pairing(level, patterns)
    elif encoding == "signed" and is_binary(stack) and len(level) >= 32 and level.min() > 0:
        encoding = "single"  # Sums over ±1 patterns would have both signs.
    elif encoding == "single" and 0.2 < np.mean(level < 0) < 0.8 and is_binary(stack):
        encoding = "signed"  # Light has one sign, so the complements are already subtracted.
    return calibrate(readings, Layout(patterns, encoding))


def _pairing(level: np.ndarray, patterns: Patterns) -> Encoding:
    """A pattern and its complement add up to the same light every time."""
    (even, odd), (early, late) = level.reshape(-1, 2).T, level.reshape(2, -1)
    in_pairs, in_blocks = (np.median(abs(np.diff(total))) for total in (even + odd, early + late))
    if in_blocks < in_pairs / 2:
        return "blocks"
    if in_pairs < in_blocks / 2:
        return "pairs-reversed" if (even - odd)[patterns.all_on].sum() < 0 else "pairs"
    raise SpiError(
        "It holds two readings per pattern, but their sums do not show how they pair up; "
        "save the readings and the patterns in separate files, and choose the encoding."
    )


def patterns_from_images(images: Iterable[np.ndarray]) -> Patterns:
    """Return the patterns in images, which may be enlarged and framed in black for a modulator."""
    packed: list[_Packed] = []
    shapes = set()
    for image in images:
        shapes.add(image.shape)
        if len(shapes) > 1 or image.ndim != 2:
            raise SpiError(f"Pattern image {len(packed) + 1} is in colour or of another size.")
        packed.append(_without_repeats(image))
    rows, cols = (_grid(packed, axis, side) for axis, side in enumerate(image.shape))
    if max(image.shape) <= _LARGEST_NATIVE_SIDE:
        rows, cols = map(np.arange, image.shape)
    dtypes = {cells.dtype for *_, cells in packed}
    check_memory(2 * len(packed) * len(rows) * len(cols) * image.itemsize)
    stack = np.empty((len(packed), len(rows), len(cols)), np.result_type(*dtypes))
    for pattern, (tops, lefts, cells) in zip(stack, packed, strict=True):
        down, across = np.searchsorted(tops, rows, "right"), np.searchsorted(lefts, cols, "right")
        pattern[:] = cells.take(across - 1, axis=1)[down - 1]
    return recognise(stack)[0]


def _without_repeats(image: np.ndarray) -> _Packed:
    """Return where each run of equal rows and of equal columns starts, and one pixel of each."""
    tops = np.flatnonzero(np.r_[True, (image[1:] != image[:-1]).any(axis=1)])
    image = image[tops]
    lefts = np.flatnonzero(np.r_[True, (image[:, 1:] != image[:, :-1]).any(axis=0)])
    return tops, lefts, image[:, lefts]


def _grid(packed: list[_Packed], axis: int, side: int) -> np.ndarray:
    """Return where each of the pattern's own pixels starts along an axis, without a black frame."""
    edges = np.unique(np.concatenate([[side], *(entry[axis] for entry in packed)]))
    lit_first, lit_last = (
        any(cells.take(end, axis).any() for *_, cells in packed) for end in (0, -1)
    )
    if len(edges) > 3:
        edges = edges[int(not lit_first) : len(edges) - (not lit_last)]
    return np.arange(edges[0], edges[-1], np.gcd.reduce(np.diff(edges)))
