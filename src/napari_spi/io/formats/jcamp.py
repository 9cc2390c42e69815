"""JCAMP-DX spectra, plain or compressed, alone or linked."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from napari_spi.data.raw import Readings
from napari_spi.errors import SpiError
from napari_spi.io.base import Format, parsing, shared_axis, spectra
from napari_spi.io.text.dialect import to_number
from napari_spi.io.text.lines import decode, forwards, load_text

MAX_POINTS = 2**20  # in one spectrum
_PLAIN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]\d+)?"
_TOKEN = re.compile(rf"{_PLAIN}|[@%A-Za-s]\d*\.?\d*|[^\s,;]")
# A letter is a leading digit and its sign: of a value, a difference or a repeat count.
_VALUES = dict(zip("ihgfedcba@ABCDEFGHI", range(-9, 10), strict=True))
_DIFFERENCES = dict(zip("rqponmlkj%JKLMNOPQR", range(-9, 10), strict=True))
_REPEATS = dict(zip("STUVWXYZs", range(1, 10), strict=True))

Block = dict[str, str]


def _read(path: Path) -> Readings:
    blocks = [block for block in _blocks(path) if block.keys() & {"XYDATA", "XYPOINTS"}]
    if not blocks:
        raise SpiError("It holds no spectrum as XYDATA or XYPOINTS.")
    with parsing():
        axes, rows = zip(*map(_spectrum, blocks), strict=True)
    axis = shared_axis(list(axes), "spectra")
    return spectra(np.stack(rows), axis, blocks[0].get("XUNITS", "unknown"))


def _blocks(path: Path) -> Iterator[Block]:
    unfinished: list[dict[str, list[str]]] = []
    lines: list[str] = []  # of the current label
    for _, raw in forwards(load_text(path)):
        line = decode(raw).partition("$$")[0].strip()
        if not line.startswith("##"):
            lines.append(line)
            continue
        label, _, value = line[2:].partition("=")
        label, lines = re.sub(r"[\s\-_/]", "", label).upper(), [value]
        if label == "TITLE":
            unfinished.append({})
        elif label == "END" and unfinished:
            yield {key: "\n".join(parts).strip() for key, parts in unfinished.pop().items()}
        elif unfinished:
            unfinished[-1][label] = lines
    if unfinished:
        raise SpiError("The file is cut off before its ##END= line.")


def _spectrum(block: Block) -> tuple[np.ndarray, np.ndarray]:
    def setting(label: str, default: str = "") -> float:
        return to_number(block.get(label, default))

    form, _, table = (block.get("XYDATA") or block["XYPOINTS"]).partition("\n")
    if "++" in form:
        y = _ordinates(table)
        x = np.linspace(setting("FIRSTX"), setting("LASTX"), len(y))
    else:
        x, y = _pairs(table)
        x = x * setting("XFACTOR", "1")
    if setting("NPOINTS", str(len(y))) != len(y):
        raise SpiError(f"A spectrum has {len(y)} points, but NPOINTS is {block['NPOINTS'][:20]}.")
    return x, y * setting("YFACTOR", "1")


def _with_points(table: str) -> str:
    """Commas between digits are decimal if nothing else is, and something else parts numbers."""
    return table if "." in table else re.sub(r",(?<=\d,)(?=\d)", ".", table)


def _pairs(table: str) -> np.ndarray:
    if re.search(r",[ \t]", table):
        table = _with_points(table)
    return np.array(re.findall(r"[^\s,;]+", table), float).reshape(-1, 2).T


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


def _claims(path: Path, head: bytes) -> bool:
    return bool(re.match(rb"\W*?##\s*TITLE\s*=", head[:256], re.IGNORECASE))


FORMAT = Format(_claims, _read)
