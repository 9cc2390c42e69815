"""ENVI: a text header, and a raw data file beside it."""

import math
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from napari_spi.data import Cube, Picture
from napari_spi.errors import SpiError, check_memory
from napari_spi.io.atomic import atomic_path, check_replaceable
from napari_spi.io.base import Format, parsing, spectral_axis
from napari_spi.io.provenance import checked_picture, describe, restore
from napari_spi.io.settings import ReadSettings
from napari_spi.io.text.lines import decode, load_text, with_line_feeds

_SIGNATURE = re.compile(rb"\W*ENVI\s")
_ENTRY = re.compile(r"^([^=\n]+)=[ \t]*(?:\{([^}]*)(\}?)|(.*))", re.MULTILINE)
_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
_SIDES = ("bands", "lines", "samples")
_AXES = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}  # of (bands, rows, cols), as stored
_DATA_SUFFIXES = ("", ".img", ".dat", ".raw", ".bin", ".bsq", ".bil", ".bip")
_KEPT = ("data ignore value", "reflectance scale factor")

Header = dict[str, str]


def _header_of(path: Path) -> Path | None:
    """Return the header that `path` is, or whose data it may hold."""
    names = [path.name]
    if path.suffix.lower() in _DATA_SUFFIXES:
        names += [stem + suffix for stem in (path.stem, path.name) for suffix in (".hdr", ".HDR")]
    for candidate in (path.parent / name for name in names):
        if candidate.is_file():
            with candidate.open("rb") as file:
                if _SIGNATURE.match(file.read(16)):
                    return candidate
    return None


def _claims(path: Path, head: bytes) -> bool:
    possible = _SIGNATURE.match(head[:16]) or (head and path.suffix.lower() in _DATA_SUFFIXES)
    if not possible or not (header := _header_of(path)):
        return False
    return header == path or len(_data_files(header)) == 1 or path == _described_file(header)


def _parse(path: Path) -> Header:
    text = decode(with_line_feeds(load_text(path)))
    header = {}
    for key, braced, closed, plain in _ENTRY.findall(re.sub(r"(?m)^[ \t]*;.*", "", text)):
        if braced and not closed:
            raise SpiError(f"The header is cut off inside '{key.strip()[:30]}'.")
        header[" ".join(key.lower().split())] = (braced or plain).strip()
    return header


def _whole(header: Header, key: str, default: str = "") -> int:
    if not re.fullmatch("[0-9]{1,18}", value := header.get(key, default)):
        raise SpiError(f"The header needs a whole number for '{key}'.")
    return int(value)


def _layout(header: Header) -> tuple[tuple[int, ...], np.dtype, int]:
    """Return (bands, rows, cols), the data type and the data file's size in bytes."""
    shape = tuple(_whole(header, key) for key in _SIDES)
    if (code := _whole(header, "data type")) not in _TYPES:
        raise SpiError(f"ENVI data type {code} is not one of real numbers.")
    dtype = np.dtype((">" if _whole(header, "byte order", "0") else "<") + _TYPES[code])
    return shape, dtype, _whole(header, "header offset", "0") + math.prod(shape) * dtype.itemsize


def _data_files(path: Path) -> list[Path]:
    """Return the files that may hold a header's data, in the order that other programs try."""
    found = []
    for suffix in _DATA_SUFFIXES:
        spellings = (path.with_suffix(suffix), path.with_suffix(suffix.upper()))
        found += [file for file in spellings if file != path and file.is_file()][:1]
    return found


def _described_file(path: Path) -> Path | None:
    """Return the data file that has exactly the size which the header at `path` describes."""
    try:
        size = _layout(_parse(path))[2]
    except (SpiError, FileNotFoundError):
        return None
    return next((file for file in _data_files(path) if file.stat().st_size == size), None)


def _read(path: Path, settings: ReadSettings) -> Picture:
    path = _header_of(path) or path
    header = _parse(path)
    data = _map(path, header)
    with parsing():
        if description := unquote(header.get("napari-spi", "")):
            return restore(data, description, planar=True)
        metadata: dict[str, Any] = {key: header[key] for key in _KEPT if key in header}
        if not (listed := header.get("wavelength", "").replace(",", " ").split()):
            return Cube(data, None, metadata)
        axis, unit = np.array(listed, float), header.get("wavelength units", "unknown")
    if unit.lower() == "unknown":
        return Cube(data, axis, metadata | {"wavelength_unit": "unknown"})
    wavelengths, other_axis = spectral_axis(axis, unit)
    return Cube(data, wavelengths, metadata | other_axis)


def _map(path: Path, header: Header) -> np.ndarray:
    shape, dtype, size = _layout(header)
    if not (axes := _AXES.get(header.get("interleave", "bsq" if shape[0] == 1 else "").lower())):
        raise SpiError("The header's 'interleave' must be bsq, bil or bip.")
    if not (files := _data_files(path)):
        raise SpiError(f"Its data file, such as {path.stem}.img or {path.stem}.raw, is missing.")
    file = _described_file(path) or files[0]
    # Some programs append a footer, but a whole band too many means a wrong header.
    spare = file.stat().st_size - size
    if 0 in shape or not 0 <= spare < shape[1] * shape[2] * dtype.itemsize:
        raise SpiError(
            f"{file.name} has {size + spare} bytes where the header describes {size}, "
            "so it is cut off or belongs to another header."
        )
    offset = _whole(header, "header offset", "0")
    data = np.memmap(file, dtype, "r", offset, tuple(shape[axis] for axis in axes))
    if not dtype.isnative:
        check_memory(size)
    return data.transpose(np.argsort(axes)).astype(dtype.newbyteorder("="), copy=False)


def _write(path: Path, content: Any) -> None:
    picture = checked_picture(content, "ENVI")
    data_file = _free_data_file(path)
    # The data is replaced first, so the header must prove beforehand that it can follow.
    check_replaceable(path)
    with atomic_path(path) as header, atomic_path(data_file) as raw:
        header.write_text(_header_text(picture), encoding="ascii")
        with raw.open("wb") as file:
            for band in picture.planes:
                file.write(np.asarray(band, "<f4").tobytes())


def _free_data_file(path: Path) -> Path:
    """Return where the data goes: the file of the header being replaced, or else a new one."""
    own = _described_file(path)
    for other in _data_files(path):
        if other == own:
            return own
        if other.suffix.lower() in ("", ".img"):
            raise SpiError(f"{other.name} would be replaced or taken for its data; rename either.")
    return path.with_suffix(".img")


def _header_text(picture: Picture) -> str:
    header: dict[str, Any] = dict(zip(_SIDES, picture.planes.shape, strict=True))
    header |= {"header offset": 0, "file type": "ENVI Standard", "data type": 4}
    header |= {"interleave": "bsq", "byte order": 0}
    if picture.kind == "colour":
        header["default bands"] = "{1, 2, 3}"
    if picture.wavelengths is not None and picture.times is None:
        known = picture.metadata.get("wavelength_unit") != "unknown"
        header["wavelength units"] = "Nanometers" if known else "Unknown"
        header["wavelength"] = "{" + ",\n".join(map(str, picture.wavelengths)) + "}"
    # Percent-encoded, so that no brace, equals sign or line break in a user's text is syntax.
    header["napari-spi"] = quote(describe(picture), safe=' "[]:,')
    return "ENVI\n" + "".join(f"{key} = {value}\n" for key, value in header.items())


FORMAT = Format(_claims, _read, _write, (".hdr",))
