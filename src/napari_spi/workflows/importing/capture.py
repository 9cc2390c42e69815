"""The first half of an import: from a trace or a table to the detector's readings."""

from dataclasses import dataclass, replace

import numpy as np

from napari_spi.calibration.alignment import is_inverted
from napari_spi.calibration.cutting import Cut, channel_index, find_cut
from napari_spi.data.raw import Readings, Trace, over_bands
from napari_spi.data.records import Correction
from napari_spi.errors import SpiError
from napari_spi.io.base import Content
from napari_spi.workflows.importing.settings import ImportSettings

CHANNELS = ("channel", "sync_channel", "reference_channel")
CAPTURE_SETTINGS = (*CHANNELS, "exposures", "markers", "inverted")  # which `to_capture` looks at


@dataclass(frozen=True, eq=False)
class Capture:
    """The detector's `readings`, a `reference` photodiode's, and the `cut` if it was a trace."""

    readings: Readings
    reference: np.ndarray | None = None
    cut: Cut | None = None


def to_capture(content: Content, settings: ImportSettings) -> Capture:
    """Pick the detector's channel or column, and cut it into exposures if it is a trace."""
    if not isinstance(content, Trace | Readings):
        kind = type(content).__name__.lower()
        raise SpiError(f"This holds a {kind} rather than the readings of a detector.")
    if isinstance(content, Readings):
        if not settings.sync_channel and settings.exposures in (None, len(content)):
            return _from_table(content, settings)
        if content.wavelengths is not None or len(content) < 3 * (settings.exposures or 0):
            raise SpiError(
                f"There are {len(content)} readings, not {settings.exposures} exposures."
            )
        samples = content.data.reshape(len(content), -1).T  # a trace saved without its times
        times = np.arange(float(len(content)))
        content = Trace(samples, times, column_names(content), content.metadata)
    channels = settings.channel, settings.sync_channel
    cut = find_cut(content, settings.exposures, *channels, settings.markers, settings.inverted)
    reference = cut.levels_of(settings.reference_channel) if settings.reference_channel else None
    return Capture(cut.readings, reference, cut)


def column_names(readings: Readings) -> tuple[str, ...]:
    count, names = readings.data[0].size, readings.metadata.get("columns", ())
    return tuple(map(str, names if len(names) == count else range(1, count + 1)))


def _from_table(readings: Readings, settings: ImportSettings) -> Capture:
    table, names = readings.data.reshape(len(readings), -1), column_names(readings)
    kept, reference = np.arange(len(names)), None
    if settings.reference_channel:
        column = channel_index(names, settings.reference_channel)
        kept, reference = np.delete(kept, column), table[:, column]
    if settings.channel:
        kept = np.array([channel_index(names, settings.channel)])
    if len(kept) < len(names):
        wavelengths = None if readings.wavelengths is None else readings.wavelengths[kept]
        data = table[:, kept[0]] if len(kept) == 1 else table[:, kept]
        readings = replace(readings, data=data, wavelengths=wavelengths)
    inverted = settings.inverted
    if inverted is None:
        levels = over_bands(readings.data)
        inverted = is_inverted(levels, slice(0, len(levels)))
    if inverted:
        calibration = (*readings.calibration, Correction("negated"))
        readings = replace(readings, data=-readings.data, calibration=calibration)
    return Capture(readings, reference)
