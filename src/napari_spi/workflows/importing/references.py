"""Dark readings, white references and white balance, from files, numbers or a region."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from napari_spi.analysis.reflectance import white_from_region
from napari_spi.calibration.cutting import channel_index
from napari_spi.data.measurement import Measurement
from napari_spi.data.raw import Readings, Trace, same_wavelengths
from napari_spi.errors import SpiError
from napari_spi.io.base import Content
from napari_spi.io.dispatch import read
from napari_spi.methods.run import Run
from napari_spi.options import typed_number, typed_path
from napari_spi.workflows.importing.capture import to_capture
from napari_spi.workflows.importing.settings import ImportSettings


def dark_reading(source: str, like: Readings, settings: ImportSettings) -> np.ndarray:
    """Return the dark frames (count, bands) in the file `source`, or the number that it spells."""
    with suppress(ValueError):
        return np.array([[typed_number(source, "dark reading") * like.polarity]])
    frames = exposures_in(content := read(typed_path(source)), like, settings, "dark")
    return frames.mean(axis=0, keepdims=True) if isinstance(content, Trace) else frames


def exposures_in(
    content: Content, like: Readings, settings: ImportSettings, role: str
) -> np.ndarray:
    """Return the values (count, bands) of a dark or white file from the detector of `like`."""
    if isinstance(content, Trace):
        channel = channel_index(content.channels, settings.channel or like.channel)
        return content.data[channel, :, None].astype(np.float64) * like.polarity
    if not isinstance(content, Readings):
        raise SpiError(f"The {role} file holds a {type(content).__name__.lower()}, not readings.")
    bands = like.data[0].size
    if content.data[0].size not in (1, bands):
        columns = ImportSettings(
            channel=settings.channel, reference_channel=settings.reference_channel, inverted=False
        )
        content = to_capture(content, columns).readings
    table = content.data.reshape(len(content), -1)
    if table.shape == (bands, 1):  # one spectrum, written down a column
        table = table.T
    if table.shape[1] != bands:
        raise SpiError(
            f"The {role} file has {table.shape[1]} band(s), but the capture has {bands}."
        )
    check_wavelengths(content.wavelengths, like.wavelengths, role)
    return table.astype(np.float64) * like.polarity


def check_wavelengths(theirs: np.ndarray | None, ours: np.ndarray | None, role: str) -> None:
    if not same_wavelengths(ours, theirs):
        raise SpiError(f"The {role} file has other wavelengths than the capture.")


def white_level(target: Measurement) -> np.ndarray:
    """Return the uniform level, per band or per colour, that explains a white target's signals."""
    operator = target.patterns.operator
    channels = operator.image_shape[0]
    uniform = np.eye(channels)[:, :, None, None] * np.ones(operator.image_shape)
    design, trusted = operator.forward(uniform).T, target.trusted
    levels, _, rank, _ = np.linalg.lstsq(design[trusted], target.signals[trusted], rcond=1e-9)
    if not target.offset_known:
        raise SpiError("The white target has no usable all-on reading; measure it with less light.")
    if rank < channels:
        raise SpiError("The white target's patterns are too few to tell the three colours apart.")
    return levels.ravel()


def typed_gains(text: str) -> np.ndarray:
    """Return the three numbers in "1:0.6:0.3", "1 0,6 0,3" or "1,0.6,0.3"."""
    parts = [part.strip(",") for part in re.split(r"[:;\s]+", text.strip())]
    with suppress(ValueError):
        parts = text.split(",") if len(parts) == 1 else parts
        if len(parts) == 3:
            return np.array([float(part.replace(",", ".")) for part in parts])
    raise SpiError(f"The colour gains must be three numbers, such as 1:0.6:0.3, not {text!r}.")


def gains_from_region(measurement: Measurement, region: np.ndarray) -> np.ndarray:
    """Return the gains of red, green and blue that turn `region`, booleans (rows, cols), white."""
    if not measurement.patterns.bayer:
        raise SpiError("White balance needs Bayer-coded patterns; set the Bayer cell size first.")
    if not measurement.offset_known:
        raise SpiError("White balance needs the mean level, but the all-on reading is unusable.")
    return white_from_region(Run(replace(measurement, white=None), "tv").finish(), region)
