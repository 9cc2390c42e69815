"""Recognises what arrays stand for: readings, pictures, or stacks of patterns.

Hadamard sets are told from other stacks, so that they take the fast path.
"""

import math
import re
from collections.abc import Iterable

import numpy as np

from napari_spi.calibration.calibrate import calibrate
from napari_spi.data import (
    Cube,
    Encoding,
    Layout,
    Measurement,
    Picture,
    Readings,
    Trace,
    is_binary,
    kind_of,
)
from napari_spi.errors import SpiError, check_memory, finite_array
from napari_spi.io.base import Content
from napari_spi.io.text.columns import as_readings
from napari_spi.patterns.orders import ORDERS, ordered_indices, walsh_matrix
from napari_spi.patterns.patterns import Patterns

_LARGEST_NATIVE_SIDE = 256  # Larger images are taken to be enlarged for a modulator.

_Packed = tuple[np.ndarray, np.ndarray, np.ndarray]  # see `_without_repeats`

Arrays = dict[str, np.ndarray]

_WAVELENGTHS = r"wave_?len.*|wl|wls|lambdas?|nm"
_TIME = r"t|times?"
_PATTERNS = r"a|h|p|phi|.*(pattern|mask|matrix|basis|speckle).*"
_READINGS = r"y|b|.*(data|reading|signal|meas|bucket|spectra|intensit).*"
_LEAST_VALUES = 5  # Smaller arrays are settings.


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


def interpret_arrays(variables: Arrays) -> Content:
    numeric = {name: array for name, array in variables.items() if array.dtype.kind in "biuf"}
    wavelengths = _pop_vector(numeric, _WAVELENGTHS)
    time = _pop_vector(numeric, _TIME)
    arrays = {name: a.squeeze() for name, a in numeric.items() if a.size >= _LEAST_VALUES}
    if not arrays:
        raise SpiError(f"It holds no array of {_LEAST_VALUES} or more real numbers.")
    if pairs := _pairs(arrays):
        readings, stack = pairs[_choose(pairs, arrays)]
        return measurement_from(Readings(readings, wavelengths), stack)
    if time is not None and all(array.shape == time.shape for array in arrays.values()):
        return Trace(np.stack([*arrays.values()]), time, tuple(arrays))
    array = arrays[_choose(arrays, arrays)]
    labels = [a.ravel().tolist() for a in variables.values() if a.dtype.kind == "U"]
    return _alone(array, wavelengths, labels)


def _named(name: str, pattern: str) -> bool:
    return re.fullmatch(pattern, name.rpartition(".")[2], re.IGNORECASE) is not None


def _pop_vector(arrays: Arrays, pattern: str) -> np.ndarray | None:
    for name, array in arrays.items():
        if _named(name, pattern) and array.squeeze().ndim == 1:
            return arrays.pop(name).ravel()
    return None


def _choose(candidates: dict, arrays: Arrays) -> str:
    """Return the only candidate, or the only one that is named like readings."""
    names = [name for name in candidates if len(candidates) == 1 or _named(name, _READINGS)]
    if len(names) != 1:
        listed = ", ".join(
            f"{name} ({'×'.join(map(str, array.shape))})" for name, array in [*arrays.items()][:8]
        )
        raise SpiError(
            f"It is unclear which of {listed} holds the readings; "
            "name them 'readings', and any pattern matrix 'patterns'."
        )
    return names[0]


def _pairs(arrays: Arrays) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return, by name, each array that fits a pattern matrix, with that matrix as a stack."""
    pairs = {}
    matrices = [name for name, array in arrays.items() if array.ndim in (2, 3)]
    named = [name for name in matrices if _named(name, _PATTERNS)]
    for matrix in named or [name for name in matrices if is_binary(arrays[name])]:
        for name, array in arrays.items():
            if name != matrix and array.ndim <= 2 and (pair := _fit(array, arrays[matrix])):
                if name in pairs:
                    raise SpiError(f"More than one pattern matrix fits '{name}'; keep only one.")
                pairs[name] = pair
    if named and len(arrays) > 1 and not pairs:
        others = ", ".join(f"{name} {array.shape}" for name, array in [*arrays.items()][:8])
        raise SpiError(f"No array has one reading per square pattern of '{named[0]}': {others}.")
    return pairs


def _fit(readings: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    for per_pattern in (1, 2):
        for stack in _as_stacks(matrix):
            for table in (readings, readings.T):
                if len(table) == per_pattern * len(stack):
                    return table, stack
    return None


def _as_stacks(matrix: np.ndarray) -> list[np.ndarray]:
    """Return each way to read an array as (count, rows, cols), the usual one first."""
    if matrix.ndim == 3:
        first, last = matrix, np.moveaxis(matrix, -1, 0)
        return [last, first] if len(matrix) == matrix.shape[1] != matrix.shape[2] else [first, last]
    sides = ((rows, math.isqrt(rows.shape[1])) for rows in (matrix, matrix.T))
    return [rows.reshape(-1, side, side) for rows, side in sides if side**2 == rows.shape[1]]


def _alone(array: np.ndarray, wavelengths: np.ndarray | None, labels: list[list[str]]) -> Content:
    if array.ndim > 3:
        raise SpiError(f"An array of shape {array.shape} is neither readings nor a picture.")
    if wavelengths is not None:
        if array.ndim == 3:
            bands_last = len(array) != len(wavelengths)
            return Cube(np.moveaxis(array, -1, 0) if bands_last else array, wavelengths)
        array = np.atleast_2d(array)
        return Readings(array if array.shape[1] == len(wavelengths) else array.T, wavelengths)
    if array.ndim == 1:
        return Readings(array)
    if min(array.shape) > 3 and is_binary(array) and (stacks := _as_stacks(array)):
        return recognise(stacks[0])[0]
    if array.ndim == 3:
        return (Picture if kind_of(array) == "colour" else Cube)(array)
    for names in labels:
        if len(names) == len(array) != array.shape[1]:  # one named run per row
            return Readings(array.T, metadata={"columns": names})
    return Picture(array) if len(array) == array.shape[1] else as_readings(array)
