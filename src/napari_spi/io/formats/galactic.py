"""Galactic (Thermo GRAMS) .spc, in the current little-endian layout."""

from pathlib import Path

import numpy as np

from napari_spi.data.raw import Readings
from napari_spi.errors import SpiError
from napari_spi.io.base import Format
from napari_spi.io.damage import DAMAGED, number, take
from napari_spi.io.units import shared_axis, spectra

_CURRENT, _OTHER_LAYOUTS = b"\x4b", (b"\x4c", b"\x4d")
_SHORT, _SEVERAL, _X_EACH, _X_LISTED = 0x01, 0x04, 0x40, 0x80  # flags
_FLOATS = -128  # as an exponent
_HEADER, _SUBHEADER = 512, 32
_UNITS = {1: "1/cm", 2: "um", 3: "nm", 13: "Raman shift"}


def _claims(path: Path, head: bytes) -> bool:
    # One byte is too weak a signature to go without the extension.
    return path.suffix.lower() == ".spc" and head[1:2] in (_CURRENT, *_OTHER_LAYOUTS)


def _read(path: Path) -> Readings:
    content = path.read_bytes()
    if content[1:2] != _CURRENT:
        raise SpiError("It has an old .spc layout; save it again as a new .spc or as text.")
    flags, points = content[0], number(content, "<u4", 4)
    count = number(content, "<u4", 24) if flags & _SEVERAL else 1
    if not 0 < count * _SUBHEADER < len(content):
        raise SpiError(DAMAGED)
    offset, axes, rows = _HEADER, [], []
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
    return spectra(np.stack(rows), axis, _UNITS.get(content[28], "unknown"))


FORMAT = Format(_claims, _read)
