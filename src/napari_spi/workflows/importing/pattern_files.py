"""The patterns that a file stands for: a stack, a matrix, an index list, a map or a first row."""

import math
from dataclasses import replace

import numpy as np

from napari_spi.calibration.plausibility import coherence
from napari_spi.calibration.rivals import named_patterns
from napari_spi.data import Measurement, Picture, Readings, Trace, over_bands
from napari_spi.errors import SpiError
from napari_spi.io.dispatch import read
from napari_spi.io.stacks import patterns_from_images, recognise
from napari_spi.options import typed_path
from napari_spi.patterns.families import FAMILIES
from napari_spi.patterns.patterns import Patterns
from napari_spi.workflows.importing.settings import ImportSettings
from napari_spi.workflows.importing.tables import untimed


def read_patterns(settings: ImportSettings, readings: Readings) -> Patterns:
    """Return the patterns in the file that `settings` name, which gave these `readings`."""
    content = read(typed_path(settings.patterns or ""))
    if isinstance(content, Trace):
        content = Readings(untimed(content))
    if isinstance(content, Measurement):
        content = (content.layout or content).patterns
    elif isinstance(content, Patterns) and (len(content), content.pixels) == settings.shape:
        content = Picture(content.to_array().reshape(len(content), -1).clip(0))  # a map after all
    if isinstance(content, Readings) or (isinstance(content, Picture) and content.data.ndim == 2):
        content = _from_table(content.data.reshape(len(content.data), -1), settings, readings)
    elif isinstance(content, Picture):
        content = patterns_from_images(content.data)
    return replace(content, bayer=settings.mosaic or content.bayer)


def _from_table(table: np.ndarray, settings: ImportSettings, readings: Readings) -> Patterns:
    kind, shape = FAMILIES[settings.family_name], settings.shape or _square(table, readings)
    pixels, marks = shape[0] * shape[1], bool(np.isin(table, (0, 1, 255)).all())
    if kind.width == 1 and table.size == pixels and len(np.unique(table)) == 2:
        return _shifted(Patterns.s_matrix(shape, sequence=table > 0), over_bands(readings.data))
    if marks and table.shape == kind.grid(shape) and table.shape[1] != pixels:
        return Patterns.of(settings.family_name, shape, indices=_marked(table > 0, kind.has_phases))
    for matrix in table, table.T:
        if matrix.shape[1] == pixels and (len(matrix) > 2 or not _whole(matrix) or marks):
            return recognise(matrix.reshape(-1, *shape))[0]
    table = table.T if len(table) <= kind.width < table.shape[1] else table  # along the lines
    if table.shape[1] > max(kind.width, 2) or not _whole(table):
        raise SpiError(
            "The pattern file must hold one or two whole numbers for each pattern, a row of "
            f"{pixels} values for each, or a {shape[0]}×{shape[1]} map of 0 and 1."
        )
    table = table - _first_number(table, kind.has_scales)
    if table.shape[1] > 1 or kind.width == 1:
        return Patterns.of(settings.family_name, shape, indices=table)
    if settings.order is None:
        raise SpiError("A list of single numbers needs the size, and the order that they count in.")
    if kind.has_phases:
        raise SpiError("A list of Fourier waves needs two numbers for each, (u, v).")
    count, seed = math.prod(kind.grid(shape)), settings.order_seed
    if table.min() < 0 or table.max() >= count:
        raise SpiError(f"The index list goes beyond the {count} patterns of {shape[0]}×{shape[1]}.")
    whole = named_patterns(settings.family_name, shape, settings.order, "signed", count, None, seed)
    return replace(whole[table[:, 0].astype(np.intp)], order="custom")


def _whole(table: np.ndarray) -> bool:
    return not (table % 1).any()


def _square(table: np.ndarray, readings: Readings) -> tuple[int, int]:
    """Return the shape of a matrix's patterns, if they are square and as many as the readings."""
    for count, pixels in table.shape, table.shape[::-1]:
        if count > 3 < pixels == math.isqrt(pixels) ** 2 and count in readings.data.shape:
            return math.isqrt(pixels), math.isqrt(pixels)
    raise SpiError("An index list or a pattern matrix does not say the size; give it.")


def _first_number(table: np.ndarray, has_all_on: bool) -> int:
    """Return whether a list counts from 0 or from 1."""
    if table.min() <= 0:
        return 0
    if not (table == 1).all(axis=1).any():
        raise SpiError(
            f"The index list lacks the {'all-on' if has_all_on else 'first'} pattern, so it does "
            "not show whether it counts from 0 or from 1; load the patterns themselves."
        )
    return 1


def _marked(marks: np.ndarray, waves: bool) -> np.ndarray:
    """Return the indices of a map, row by row. One of waves may have frequency 0 at its centre."""
    centre = np.array(marks.shape) // 2
    return np.argwhere(marks) - centre * (waves and not marks[0, 0] and marks[*centre])


def _shifted(leftwards: Patterns, levels: np.ndarray) -> Patterns:
    """Return the shifts of a first row to the left, or to the right if the readings show that."""
    rightwards = replace(leftwards, table=-leftwards.table % leftwards.pixels)
    if len(levels) == 2 * len(leftwards):
        levels = levels[::2]
    count = min(len(levels), len(leftwards))
    return max(leftwards, rightwards, key=lambda one: coherence(one[:count], levels[:count]))
