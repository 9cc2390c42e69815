"""The files of spectrometer software: Avantes AvaSoft, Thermo GRAMS and JCAMP-DX."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from ctypes import sizeof
from pathlib import Path

import numpy as np

from napari_spi.data import Readings
from napari_spi.errors import SpiError
from napari_spi.io.base import DAMAGED, Format, factor, number, parsing, shared_axis, spectra, take
from napari_spi.io.references import spectrum_roles, with_references
from napari_spi.io.settings import ReadSettings
from napari_spi.io.text.cells import to_number
from napari_spi.io.text.find import unit_in
from napari_spi.io.text.lines import decode, load_text

_STR8_HEADER = 10_000

_SPC_CURRENT, _OTHER_LAYOUTS = b"\x4b", (b"\x4c", b"\x4d")
_SHORT, _SEVERAL, _X_EACH, _X_LISTED = 0x01, 0x04, 0x40, 0x80  # flags
_FLOATS = -128  # as an exponent
_SPC_HEADER, _SUBHEADER = 512, 32
_SPC_UNITS = {1: "1/cm", 2: "um", 3: "nm", 13: "Raman shift"}
MAX_POINTS = 2**20  # in one spectrum
_PLAIN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]\d+)?"
_TOKEN = re.compile(rf"{_PLAIN}|[@%A-Za-s]\d*\.?\d*|[^\s,;]")
# A letter is a leading digit and its sign: of a value, a difference or a repeat count.
_VALUES = dict(zip("ihgfedcba@ABCDEFGHI", range(-9, 10), strict=True))
_DIFFERENCES = dict(zip("rqponmlkj%JKLMNOPQR", range(-9, 10), strict=True))
_REPEATS = dict(zip("STUVWXYZs", range(1, 10), strict=True))

Block = dict[str, str]


def _read_avasoft(path: Path, settings: ReadSettings) -> Readings:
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
        rows = np.hstack([(one.wavelength, one.scope, one.dark, one.ref) for one in channels])
        return with_references(spectra(rows[1:], rows[0]), ("signal", "dark", "white"))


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
    rows = np.vstack([calibration[2:], np.frombuffer(stored, frame)["counts"]])[:, active]
    roles = ["dark", "white"] + ["signal"] * frames
    return with_references(spectra(rows, calibration[1, active]), roles)


AVASOFT = Format(lambda path, head: bool(re.match(rb"(AVS|STR)8\d", head)), _read_avasoft)


def _claims_spc(path: Path, head: bytes) -> bool:
    # One byte is too weak a signature to go without the extension.
    return path.suffix.lower() == ".spc" and head[1:2] in (_SPC_CURRENT, *_OTHER_LAYOUTS)


def _read_spc(path: Path, settings: ReadSettings) -> Readings:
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


def _read_jcamp(path: Path, settings: ReadSettings) -> Readings:
    """JCAMP-DX spectra, plain or compressed, alone or linked."""
    if not (blocks := jcamp_blocks(path)):
        raise SpiError("It holds no spectrum as XYDATA or XYPOINTS.")
    axes, rows, units = zip(*map(jcamp_spectrum, blocks), strict=True)
    axis = shared_axis(list(axes), "spectra")
    return with_references(spectra(np.stack(rows), axis, units[0]), jcamp_roles(blocks))


def jcamp_blocks(path: Path) -> list[Block]:
    """Return the blocks that hold a spectrum."""
    return [block for block in _blocks(path) if block.keys() & {"XYDATA", "XYPOINTS"}]


def jcamp_roles(blocks: list[Block]) -> list[str]:
    return spectrum_roles([f"{one['TITLE']} ({one.get('YUNITS', 'counts')})" for one in blocks])


def _blocks(path: Path) -> Iterator[Block]:
    unfinished: list[dict[str, list[str]]] = []
    lines: list[str] = []  # of the current label
    for raw in load_text(path).split("\n"):
        line = raw.partition("$$")[0].strip()
        if not line.startswith("##"):
            lines.append(line)
            continue
        label, _, value = line[2:].partition("=")
        label, lines = re.sub(r"[\s\-_/]", "", label).upper(), [value]
        if label == "TITLE":
            unfinished.append({label: lines})
        elif label == "END" and unfinished:
            yield {key: "\n".join(parts).strip() for key, parts in unfinished.pop().items()}
        elif unfinished:
            unfinished[-1][label] = lines
    if unfinished:
        raise SpiError("The file is cut off before its ##END= line.")


@parsing()
def jcamp_spectrum(block: Block) -> tuple[np.ndarray, np.ndarray, str]:
    """Return a block's axis, its values, and the axis's unit."""

    def setting(label: str, default: str = "") -> float:
        return to_number(block.get(label, default))

    form, _, table = (block.get("XYDATA") or block["XYPOINTS"]).partition("\n")
    if "++" in form:
        y = _ordinates(table)
        x = np.linspace(setting("FIRSTX"), setting("LASTX"), len(y))
    else:
        table = _with_points(table) if re.search(r",[ \t]", table) else table
        x, y = np.array(re.findall(r"[^\s,;]+", table), float).reshape(-1, 2).T
        x = x * setting("XFACTOR", "1")
    if setting("NPOINTS", str(len(y))) != len(y):
        raise SpiError(f"A spectrum has {len(y)} points, but NPOINTS is {block['NPOINTS'][:20]}.")
    inner = unit_in(unit := block.get("XUNITS", "unknown"))  # as in "Wavelength (nm)"
    return x, y * setting("YFACTOR", "1"), inner if factor(inner, "m") else unit


def _with_points(table: str) -> str:
    """Commas between digits are decimal if nothing else is, and something else parts numbers."""
    return table if "." in table else re.sub(r",(?<=\d,)(?=\d)", ".", table)


def _ordinates(table: str) -> np.ndarray:
    """Return the Y values of lines that each start with an X."""
    values: list[float] = []
    checked = False  # A line that ends in a difference has its last value repeated on the next.
    if re.search(r"\d[ \t]+[-+]?\d", table):
        table = _with_points(table)
    for line in table.splitlines():
        if not (tokens := _TOKEN.findall(line)[1:]):
            continue
        row, ends_in_difference = _expand(tokens, MAX_POINTS - len(values))
        if checked and not math.isclose(row.pop(0), values[-1], rel_tol=1e-5, abs_tol=1e-8):
            raise SpiError(f"The check value fails in the line '{line.strip()[:20]}'.")
        values += row
        checked = ends_in_difference
    return np.array(values)


def _expand(tokens: list[str], room: int) -> tuple[list[float], bool]:
    """Return a line's values, and whether it ends in a difference."""
    with suppress(ValueError):  # Most files are not compressed.
        return list(map(float, tokens)), False
    row: list[float] = []
    difference = None
    for token in tokens:
        letter, rest = token[0], token[1:]
        if letter in _REPEATS:
            if (count := int(f"{_REPEATS[letter]}{rest}")) > room - len(row):
                raise SpiError(f"A spectrum may have up to {MAX_POINTS} points.")
            row += [row[-1] + n * (difference or 0) for n in range(1, count)]
        elif letter in _DIFFERENCES:
            difference = float(f"{_DIFFERENCES[letter]}{rest}")
            row.append(row[-1] + difference)
        elif letter == "?":
            raise SpiError("A spectrum has a missing value, marked '?'.")
        else:
            difference = None
            row.append(float(f"{_VALUES[letter]}{rest}" if letter in _VALUES else token))
    return row, difference is not None


def _claims_jcamp(path: Path, head: bytes) -> bool:
    return bool(re.match(r"\W*?##\s*TITLE\s*=", decode(head[:256]), re.IGNORECASE))


JCAMP = Format(_claims_jcamp, _read_jcamp)
