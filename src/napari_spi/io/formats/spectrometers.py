"""The binary files of spectrometer software: Avantes AvaSoft and Thermo GRAMS."""

import re
from ctypes import sizeof
from pathlib import Path

import numpy as np

from napari_spi.data.raw import Readings
from napari_spi.errors import SpiError
from napari_spi.io.base import DAMAGED, Format, number, parsing, shared_axis, spectra, take

_STR8_HEADER = 10_000

_SPC_CURRENT, _OTHER_LAYOUTS = b"\x4b", (b"\x4c", b"\x4d")
_SHORT, _SEVERAL, _X_EACH, _X_LISTED = 0x01, 0x04, 0x40, 0x80  # flags
_FLOATS = -128  # as an exponent
_SPC_HEADER, _SUBHEADER = 512, 32
_SPC_UNITS = {1: "1/cm", 2: "um", 3: "nm", 13: "Raman shift"}


def _read_avasoft(path: Path) -> Readings:
    """AvaSoft 8: spectra (.raw8 and its kin) and Store-to-RAM series (.str8), in raw counts."""
    from avaread.reader import AvaReadException, AVSFile

    content = path.read_bytes()
    with parsing(AvaReadException):
        if content.startswith(b"STR"):
            return _avasoft_series(content)
        channels = AVSFile(path).channels
        if any(len(channel.data) != len(channel) for channel in channels):
            raise SpiError(DAMAGED)
        # Several channels are several spectrometers, each with its own part of the spectrum.
        counts = np.concatenate([channel.scope for channel in channels])
        return spectra(counts, np.concatenate([channel.wavelength for channel in channels]))


def _avasoft_series(content: bytes) -> Readings:
    """avaread takes a frame's time stamp for a C long, whose size depends on the system."""
    from avaread.AvaTypes import STRInfoBlock, STRPreamble

    frames = STRPreamble.from_buffer_copy(content).frames
    settings = STRInfoBlock.from_buffer_copy(content, sizeof(STRPreamble)).Measurement
    pixels = number(content, "<u2", _STR8_HEADER)
    calibration = take(content, "<f8", _STR8_HEADER + 6, 4 * pixels).reshape(4, pixels)
    stored = content[_STR8_HEADER + 6 + calibration.nbytes :]
    frame = np.dtype([("stamp", "<i4"), ("counts", "<f8", (pixels,))])
    if len(stored) != frames * frame.itemsize:
        raise SpiError(DAMAGED)
    active = slice(settings.StartPixel, settings.StopPixel + 1)
    return spectra(np.frombuffer(stored, frame)["counts"][:, active], calibration[1, active])


AVASOFT = Format(lambda path, head: bool(re.match(rb"(AVS|STR)8\d", head)), _read_avasoft)


def _claims_spc(path: Path, head: bytes) -> bool:
    # One byte is too weak a signature to go without the extension.
    return path.suffix.lower() == ".spc" and head[1:2] in (_SPC_CURRENT, *_OTHER_LAYOUTS)


def _read_spc(path: Path) -> Readings:
    """Galactic (Thermo GRAMS) .spc, in the current little-endian layout."""
    content = path.read_bytes()
    if content[1:2] != _SPC_CURRENT:
        raise SpiError("It has an old .spc layout; save it again as a new .spc or as text.")
    flags, points = content[0], number(content, "<u4", 4)
    count = number(content, "<u4", 24) if flags & _SEVERAL else 1
    if not 0 < count * _SUBHEADER < len(content):
        raise SpiError(DAMAGED)
    offset, axes, rows = _SPC_HEADER, [], []
    if flags & _X_LISTED and not flags & _X_EACH:
        axes.append(take(content, "<f4", offset, points))
        offset += 4 * points
    for _ in range(count):
        exponent = number(content, "i1", 3)
        if flags & _SEVERAL and exponent != _FLOATS:
            exponent = number(content, "i1", offset + 1)
        offset += _SUBHEADER
        if flags & _X_EACH:
            points = number(content, "<u4", offset - 16)
            axes.append(take(content, "<f4", offset, points))
            offset += 4 * points
        dtype = "<f4" if exponent == _FLOATS else "<i2" if flags & _SHORT else "<i4"
        stored = take(content, dtype, offset, points)
        scale = 1 if exponent == _FLOATS else 2.0 ** (exponent - 8 * stored.itemsize)
        rows.append(stored * scale)
        offset += stored.nbytes
    first, last = take(content, "<f8", 8, 2)
    axis = shared_axis(axes, "spectra") if axes else np.linspace(first, last, points)
    return spectra(np.stack(rows), axis, _SPC_UNITS.get(content[28], "unknown"))


SPC = Format(_claims_spc, _read_spc)
