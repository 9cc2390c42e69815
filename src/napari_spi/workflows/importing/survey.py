"""What the Import widget shows before importing: the likeliest layouts, each with a thumbnail."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_spi.measurement.detection import guess_layouts
from napari_spi.measurement.layout import Layout
from napari_spi.measurement.measurement import Measurement
from napari_spi.measurement.raw import Readings
from napari_spi.workflows.importing.capture import Capture
from napari_spi.workflows.importing.settings import ImportSettings


@dataclass(frozen=True, eq=False)
class Suggestion:
    """The `values` of the import settings for one layout, and its `picture`."""

    values: dict[str, Any]
    picture: np.ndarray


def suggest(
    capture: Capture, settings: ImportSettings, most: int
) -> tuple[list[Suggestion], tuple[str, ...]]:
    """Return the likeliest layouts of the size and mosaic in `settings`, and any doubts."""
    data = capture.readings.data
    brightness = Readings(data.reshape(len(data), -1).sum(axis=1))
    guesses = guess_layouts(brightness, settings.shape, settings.mosaic)
    distinct: dict[tuple[object, ...], Layout] = {}
    for layout in guesses.layouts:  # most orders give the same picture at every size
        patterns = layout.patterns
        distinct.setdefault((layout.encoding, patterns.order, patterns.table[:8].tobytes()), layout)
    return [_suggestion(brightness, one) for one in [*distinct.values()][:most]], guesses.doubts


def thumbnail(measurement: Measurement) -> np.ndarray:
    """Return a quick picture from 0 to 1: grey of all bands together, or colour."""
    patterns = measurement.patterns
    signals = measurement.signals.reshape(len(patterns), -1).sum(axis=1)
    # A dense set's pseudo-inverse can take a minute.
    dense = patterns.family == "dense" and len(patterns) > 1024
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


def _suggestion(readings: Readings, layout: Layout) -> Suggestion:
    patterns, (rows, cols) = layout.patterns, layout.patterns.shape
    counts = {"runs": layout.runs, "repeats": layout.repeats}
    values = {
        "size": rows,
        "columns": None if cols == rows else cols,
        "order": patterns.order,
        "encoding": layout.encoding,
        "bayer": patterns.bayer and patterns.bayer.cell,
    }
    measurement = Measurement.from_readings(
        readings, patterns, layout.encoding, runs=layout.runs, repeats=layout.repeats
    )
    return Suggestion(values | counts, thumbnail(measurement))
