"""The likeliest layouts of a capture: as thumbnails for the widget, and as flags to type."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_spi.calibration.calibrate import calibrate
from napari_spi.calibration.detection import guess_layouts
from napari_spi.data.layout import Layout
from napari_spi.data.measurement import Measurement
from napari_spi.data.raw import Readings, over_bands
from napari_spi.errors import SpiError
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
    brightness = Readings(over_bands(capture.readings.data))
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
