"""Turns a table's rows into numbers, or says what is wrong with one.

A library reads them, piece by piece. Only what it refuses is read line by line.
"""

import io
import math
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.io.text.dialect import Dialect, has_value, is_number, is_value, split, to_number
from napari_spi.io.text.lines import Text, count_lines, decode, forwards, with_line_feeds

_PANDAS_BYTES = 2**20  # NumPy reads a smaller table before pandas would have loaded,
_PANDAS_COLUMNS = 2**12  # and a wider one more quickly.
_PIECE_BYTES = 2**24
_SEARCH_BYTES = 2**17
_MOST_THREADS = 8
_LINE_ENDS = re.compile(rb"[\r\n]+")
_EMPTY_ROW = re.compile(rb'\n[ \t,;|"]+(?=\n)')
_COMMENT = re.compile(rb"\n[ \t]*[#%].*")

_SWAP_MARKS = bytes.maketrans(b",.", b".,")


@dataclass
class _Piece:
    """Whole lines. `values` is None, and `text` is kept, if the library refused them."""

    lines: int
    values: np.ndarray | None
    empty_rows: int = 0
    first_empty: int = 0  # counted from the piece's first line
    text: bytes = b""


def parse_rows(
    text: Text, start: int, end: int, dialect: Dialect, line: int
) -> tuple[np.ndarray, int, int]:
    """Read the rows between the bytes `start` and `end`, of which the first is number `line`.

    Return the values, the number of the first empty line (0 if there is none, or the rows are
    double-spaced), and the number of the line below the rows.
    """
    large = end - start > _PANDAS_BYTES and len(dialect.columns) <= _PANDAS_COLUMNS
    reader = _Reader(dialect, dialect.decimal_mark(text, start, end), use_pandas=large)

    def read(span: slice) -> _Piece:
        return reader.read_quickly(text[span])

    spans = list(_spans(text, start, end, _PIECE_BYTES))
    parts: list[np.ndarray] = []
    empty_rows = gap = 0
    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
        for piece in pool.map(read, spans) if len(spans) > 1 else map(read, spans):
            parts += reader.search(piece.text, line) if piece.values is None else [piece.values]
            if piece.empty_rows and not gap:
                gap = line + piece.first_empty
            empty_rows, line = empty_rows + piece.empty_rows, line + piece.lines
    values = np.concatenate(parts)
    double_spaced = empty_rows == len(values) - 1 > 1
    return values, 0 if double_spaced else gap, line


def _spans(text: Text, start: int, end: int, size: int) -> Iterator[slice]:
    while start < end:
        line_end = _LINE_ENDS.search(text, start + size, end)
        stop = line_end.end() if line_end else end
        yield slice(start, stop)
        start = stop


@dataclass(frozen=True)
class _Reader:
    dialect: Dialect
    decimal: str
    use_pandas: bool

    def read_quickly(self, text: bytes) -> _Piece:
        """Try the lines as they are, then with empty rows and comments cleared."""
        lines = count_lines(text)
        if b"#" not in text and (values := self._load(text, lines)) is not None:
            return _Piece(lines, values)
        text = b"\n" + with_line_feeds(text).replace("−".encode(), b"-")
        text = _EMPTY_ROW.sub(b"\n", text)
        empty = _empty_lines(text)
        first_empty = text.count(b"\n", 0, empty[0]) if len(empty) else 0
        text = _COMMENT.sub(self._cleared, text)
        values = self._load(text, lines - len(_empty_lines(text)))
        return _Piece(lines, values, len(empty), first_empty, text[1:] if values is None else b"")

    def _cleared(self, comment: re.Match[bytes]) -> bytes:
        """Lines such as `#N/A` and `#1,0.5` are rows."""
        cells = split(decode(comment[0][1:]), self.dialect.delimiter)
        return comment[0] if has_value(cells, self.dialect.columns[0]) else b"\n"

    def _load(self, text: bytes, rows: int) -> np.ndarray | None:
        load = _load_with_pandas if self.use_pandas else _load_with_numpy
        with suppress(ValueError):
            values = load(text, self.dialect, self.decimal)
            if len(values) == rows and np.isfinite(values).all():
                return values
        return None

    def search(self, text: bytes, line: int) -> Iterator[np.ndarray]:
        """Yield the values of a refused piece, of which only the part at fault is read slowly."""
        for span in _spans(text, 0, len(text), _SEARCH_BYTES):
            part = replace(self, use_pandas=False).read_quickly(text[span])
            yield self._read_slowly(part.text, line) if part.values is None else part.values
            line += part.lines

    def _read_slowly(self, text: bytes, first_line: int) -> np.ndarray:
        columns, other_mark = self.dialect.columns, "," if self.decimal == "." else "."
        rows = []
        for number, line in enumerate(text.splitlines(keepends=True), first_line):
            if line == b"\n":
                continue
            cells = split(decode(line), self.dialect.delimiter)
            check_row(cells, columns, number, finished=line.endswith(b"\n"))
            if any(other_mark in cells[column] for column in columns):
                raise SpiError(f"Its numbers mix points and commas, by line {number}; use one.")
            rows.append([to_number(cells[column]) for column in columns])
        return np.reshape(rows, (-1, len(columns)))


def _empty_lines(text: bytes) -> np.ndarray:
    """Return the position of each line feed that another follows."""
    feeds = np.frombuffer(text, np.uint8) == ord("\n")
    return np.flatnonzero(feeds[:-1] & feeds[1:])


def check_row(cells: list[str], columns: tuple[int, ...], line: int, finished: bool) -> None:
    """Refuse a row unless it has a finite number in each of `columns`, and none after them."""
    for column in columns:
        cell = cells[column] if column < len(cells) else ""
        if is_number(cell) and math.isfinite(to_number(cell)):
            continue
        place = f"line {line}, column {column + 1}"
        if not finished and column >= len(cells) - 1 and not is_value(cell):
            raise SpiError(f"The file is cut off inside line {line}.")
        if not cell:
            raise SpiError(f"There is no value at {place}.")
        if is_number(cell) or (is_value(cell) and re.search("inf|∞", cell, re.IGNORECASE)):
            raise SpiError(f"The value at {place} is infinite; the input was probably over range.")
        advice = "; remove thousands separators" if is_value(cell) and cell[0].isdigit() else ""
        raise SpiError(f"The value at {place} is {cell[:30]!r}, not a number{advice}.")
    if any(map(is_value, cells[columns[-1] + 1 :])):
        raise SpiError(f"Line {line} has more values than the {len(columns)} of the other rows.")


def _load_with_numpy(piece: bytes, dialect: Dialect, decimal: str) -> np.ndarray:
    """Return flawless rows quickly; any flaw is a ValueError, as in `_load_with_pandas`."""
    delimiter, columns = dialect.delimiter, dialect.columns
    if decimal == "," != delimiter:
        piece = piece.translate(_SWAP_MARKS)
    width = _width(piece, dialect)
    lines = decode(with_line_feeds(piece)).split("\n")
    table = np.loadtxt(
        (line for line in lines),  # A generator lets other threads run between the lines.
        delimiter=None if delimiter == " " else delimiter,
        converters=dict.fromkeys(set(range(width)).difference(columns), is_value),
        comments=None,
        quotechar='"',
        ndmin=2,
    )
    if table.shape[1] != width or table[:, columns[-1] + 1 :].any():
        raise ValueError("a long row")
    return table[:, columns]


def _load_with_pandas(piece: bytes, dialect: Dialect, decimal: str) -> np.ndarray:
    import pandas as pd

    if b"\0" in piece:
        raise ValueError("pandas would skip the rest of the cell")
    delimiter, columns = dialect.delimiter, dialect.columns
    width = _width(piece, dialect)
    read = partial(
        pd.read_csv,
        sep=r"\s+" if delimiter == " " else delimiter,
        decimal=decimal,
        header=None,
        skipinitialspace=b'"' in piece,
        dtype=dict.fromkeys(range(width + 1), object) | dict.fromkeys(columns, np.float64),
        encoding_errors="replace",
    )
    try:
        frame = read(io.BytesIO(piece))
    except pd.errors.ParserError:  # Some rows may end in a remark that the first one lacks.
        frame = read(io.BytesIO(piece), names=range(width + 1))
    if frame.shape[1] < width or not isinstance(frame.index, pd.RangeIndex):
        raise ValueError("pandas split the first row in another way")
    for beyond in frame.columns[columns[-1] + 1 :]:
        if any(is_value(str(cell).strip()) for cell in frame[beyond].dropna().unique()):
            raise ValueError("a long row")
    return (frame if frame.shape[1] == len(columns) else frame[list(columns)]).to_numpy(np.float64)


def _width(piece: bytes, dialect: Dialect) -> int:
    """Return how many cells the first row has."""
    first_row = next((line for _, line in forwards(piece) if line.strip()), b"")
    width = len(split(decode(first_row), dialect.delimiter))
    if not first_row or width <= dialect.columns[-1]:
        raise ValueError("a short row")
    return width
