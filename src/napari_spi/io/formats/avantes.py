"""AvaSoft 8: single spectra (.raw8 and its kin) and Store-to-RAM series (.str8), in raw counts."""

import re
from ctypes import sizeof
from pathlib import Path

import numpy as np

from napari_spi.data.raw import Readings
from napari_spi.errors import SpiError
from napari_spi.io.base import Format
from napari_spi.io.damage import DAMAGED, number, parsing, take
from napari_spi.io.units import spectra

_SERIES_HEADER = 10_000


def _read(path: Path) -> Readings:
    from avaread.reader import AvaReadException, AVSFile

    content = path.read_bytes()
    with parsing(AvaReadException):
        if content.startswith(b"STR"):
            return _series(content)
        channels = AVSFile(path).channels
        if any(len(channel.data) != len(channel) for channel in channels):
            raise SpiError(DAMAGED)
        # Several channels are several spectrometers, each with its own part of the spectrum.
        counts = np.concatenate([channel.scope for channel in channels])
        return spectra(counts, np.concatenate([channel.wavelength for channel in channels]))


def _series(content: bytes) -> Readings:
    """avaread takes a frame's time stamp for a C long, whose size depends on the system."""
    from avaread.AvaTypes import STRInfoBlock, STRPreamble

    frames = STRPreamble.from_buffer_copy(content).frames
    settings = STRInfoBlock.from_buffer_copy(content, sizeof(STRPreamble)).Measurement
    pixels = number(content, "<u2", _SERIES_HEADER)
    calibration = take(content, "<f8", _SERIES_HEADER + 6, 4 * pixels).reshape(4, pixels)
    stored = content[_SERIES_HEADER + 6 + calibration.nbytes :]
    frame = np.dtype([("stamp", "<i4"), ("counts", "<f8", (pixels,))])
    if len(stored) != frames * frame.itemsize:
        raise SpiError(DAMAGED)
    active = slice(settings.StartPixel, settings.StopPixel + 1)
    return spectra(np.frombuffer(stored, frame)["counts"][:, active], calibration[1, active])


FORMAT = Format(lambda path, head: bool(re.match(rb"(AVS|STR)8\d", head)), _read)
