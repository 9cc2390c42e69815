"""A capture's layout, from a named order, an index list or a pattern file; or the likeliest."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_spi.calibration.alignment import lead_in
from napari_spi.calibration.calibrate import calibrate
from napari_spi.calibration.detection import guess_layouts
from napari_spi.calibration.robust import without_overload
from napari_spi.data import (
    Layout,
    Measurement,
    Picture,
    Readings,
    Trace,
    exposures_per_pattern,
    over_bands,
)
from napari_spi.errors import SpiError
from napari_spi.io.dispatch import read
from napari_spi.io.stacks import recognise
from napari_spi.options import typed_path
from napari_spi.patterns.patterns import Patterns
from napari_spi.workflows.importing.settings import ImportSettings


def layout_for(readings: Readings, settings: ImportSettings) -> Layout:
    """Return the layout of `readings`. A short run is the first patterns of its order."""
    needed = ["encoding"] if settings.patterns else ["size", "order", "encoding"]
    missing = [name for name in needed if getattr(settings, name) is None]
    if missing or settings.encoding is None:
        listed = ", ".join(missing[:-1]) + " and " * (len(missing) > 1) + missing[-1]
        guess = "" if settings.patterns else likeliest_flags(readings, settings)
        raise SpiError(
            f"Raw readings do not say how they were made; give the {listed}. {guess}".strip()
        )
    patterns = _from_file(settings.patterns, settings) if settings.patterns else _named(settings)
    each = exposures_per_pattern(settings.encoding) * settings.runs * settings.repeats
    count = _run_length(readings, settings, each * len(patterns))
    if count % each:
        raise SpiError(
            f"There are {count} readings, which is no multiple of the {each} that each pattern "
            f"takes with these settings; one may be missing, or the encoding is not "
            f"{settings.encoding!r}."
        )
    if count > each * len(patterns):
        rows, cols = patterns.shape
        runs, rest = divmod(count * settings.runs, each * len(patterns))
        raise SpiError(
            f"There are {count} readings, but {len(patterns)} patterns of {rows}×{cols} in the "
            f"{settings.encoding!r} encoding give at most {each * len(patterns)}; check the size "
            f"and the encoding{'' if rest else f', or set runs to {runs}'}."
        )
    return Layout(patterns[: count // each], settings.encoding, settings.runs, settings.repeats)


def _run_length(readings: Readings, settings: ImportSettings, whole: int) -> int:
    """Return the number of readings without a lead-in, or a rest after a `whole` run."""
    levels = over_bands(readings.data)
    if len(levels) == whole or len(levels) < 64:
        return len(levels)
    levels = without_overload(levels)
    paired = settings.encoding in ("pairs", "pairs-reversed") and settings.repeats == 1
    if len(levels) > whole:
        return len(levels) if lead_in(levels, whole, paired) is None else whole
    # A short run that begins with its all-on pattern has no lead-in.
    first = levels[settings.repeats * (settings.encoding == "pairs-reversed")]
    if first >= np.quantile(levels, 0.98) or settings.patterns:
        return len(levels)
    all_on = levels.max() - np.median(levels) > 0.8 * (np.median(levels) - levels.min())
    return len(levels) - (lead_in(levels, None, paired) or 0) * bool(all_on)


def _named(settings: ImportSettings) -> Patterns:
    if settings.shape is None or settings.order is None:
        raise SpiError("A list of single numbers needs the size, and the order that they count in.")
    shape, seed = settings.shape, settings.order_seed
    return Patterns.hadamard(shape, 1, settings.order, bayer=settings.mosaic, seed=seed)


def _from_file(path: str, settings: ImportSettings) -> Patterns:
    content = read(typed_path(path))
    if isinstance(content, Trace):  # a first column that rises passes for time
        content = Readings(np.column_stack([content.time, *content.data]))
    if isinstance(content, Readings):
        return _from_table(content.data.reshape(len(content), -1), settings)
    if isinstance(content, Measurement):
        content = (content.layout or content).patterns
    elif isinstance(content, Picture):
        if content.data.ndim == 2:
            return _from_table(content.data, settings)
        content = recognise(content.data)[0]
    return replace(content, bayer=settings.mosaic or content.bayer)


def _from_table(table: np.ndarray, settings: ImportSettings) -> Patterns:
    if settings.shape is None:
        raise SpiError("An index list or a pattern matrix does not say the size; give it.")
    (rows, cols), width = settings.shape, table.shape[1]
    if width == rows * cols:
        return replace(recognise(table.reshape(-1, rows, cols))[0], bayer=settings.mosaic)
    if len(table) <= 2 < width:  # written along the lines
        table, width = table.T, len(table)
    if width > 2 or (table % 1).any():
        raise SpiError(
            "The pattern file must hold one or two whole numbers for each pattern, or "
            f"a row of {rows * cols} values."
        )
    lowest = table.max(axis=1).min()  # the all-on pattern's number
    if lowest > 1 or (lowest == 1 and table.min() < 1):
        if table.min() > 0:
            raise SpiError(
                "The index list lacks the all-on pattern, so it does not show whether it counts "
                "from 0 or from 1; load the patterns themselves."
            )
        lowest = 0
    table = table - max(lowest, 0)
    if width == 2:
        return Patterns.hadamard(settings.shape, indices=table, bayer=settings.mosaic)
    if table.min() < 0 or table.max() >= rows * cols:
        raise SpiError(f"The index list goes beyond the {rows * cols} patterns of {rows}×{cols}.")
    return replace(_named(settings)[table[:, 0].astype(np.intp)], order="custom")


@dataclass(frozen=True, eq=False)
class Suggestion:
    """The `values` of the import settings for one layout, and its `picture`."""

    values: dict[str, Any]
    picture: np.ndarray


def suggest(
    readings: Readings, settings: ImportSettings, most: int
) -> tuple[list[Suggestion], tuple[str, ...]]:
    """Return the likeliest layouts of the size and mosaic in `settings`, and any doubts."""
    brightness = Readings(over_bands(readings.data))
    guesses = guess_layouts(brightness, settings.shape, settings.mosaic)
    distinct: dict[tuple[object, ...], Layout] = {}
    for layout in guesses.layouts:  # most orders give the same picture at every size
        patterns = layout.patterns
        distinct.setdefault((layout.encoding, patterns.order, patterns.table[:8].tobytes()), layout)
    return [
        Suggestion(_values(layout), thumbnail(calibrate(brightness, layout, verdict=False)))
        for layout in [*distinct.values()][:most]
    ], guesses.doubts


def likeliest_flags(readings: Readings, settings: ImportSettings) -> str:
    """Return sentences that name the likeliest layout and any doubt; "" if there is no guess."""
    try:
        guesses = guess_layouts(readings, settings.shape, settings.mosaic)
    except SpiError:
        return ""
    values, usual = _values(guesses.layouts[0]).items(), ImportSettings()
    flags = " ".join(f"--{name} {value}" for name, value in values if value != getattr(usual, name))
    return " ".join([f"The likeliest are {flags}.", *guesses.doubts])


def thumbnail(measurement: Measurement) -> np.ndarray:
    """Return a quick picture from 0 to 1: grey of all bands together, or colour."""
    patterns = measurement.patterns
    signals = over_bands(measurement.columns())
    # A dense set's pseudo-inverse can take a minute.
    dense = not patterns.has_fast_inverse
    solve = patterns.operator.adjoint if dense else patterns.operator.pinv
    picture = solve((signals - dense * signals.mean()).astype(np.float32))
    if patterns.bayer:
        (rows, cols), tile = patterns.shape, 2 * patterns.bayer.cell
        tiles = picture.reshape(3, rows // tile, tile, cols // tile, tile).sum(axis=(2, 4))
        gains = np.multiply((1, 2, 1), 1 if measurement.white is None else measurement.white)
        picture = np.moveaxis(tiles, 0, -1) / gains
    else:
        picture = picture[0]
    low, high = np.percentile(picture, (0.5, 99.5))
    return np.clip((picture - low) / (high - low or 1), 0, 1)


def _values(layout: Layout) -> dict[str, Any]:
    """Return the values of the import settings that describe `layout`."""
    patterns, (rows, cols) = layout.patterns, layout.patterns.shape
    return {
        "size": rows,
        "columns": None if cols == rows else cols,
        "order": patterns.order,
        "encoding": layout.encoding,
        "bayer": patterns.bayer and patterns.bayer.cell,
        "runs": layout.runs,
        "repeats": layout.repeats,
    }
