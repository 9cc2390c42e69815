"""Tells what the named arrays in a file stand for: readings, pictures or patterns."""

import math
import re

import numpy as np

from napari_spi.data import (
    Cube,
    Picture,
    Readings,
    Trace,
    is_binary,
    kind_of,
)
from napari_spi.errors import SpiError
from napari_spi.io.base import Content
from napari_spi.io.stacks import measurement_from, recognise
from napari_spi.io.text.columns import as_readings

Arrays = dict[str, np.ndarray]

_WAVELENGTHS = r"wave_?len.*|wl|wls|lambdas?|nm"
_TIME = r"t|times?"
_PATTERNS = r"a|h|p|phi|.*(pattern|mask|matrix|basis|speckle).*"
_READINGS = r"y|b|.*(data|reading|signal|meas|bucket|spectra|intensit).*"
_LEAST_VALUES = 5  # Smaller arrays are settings.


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
