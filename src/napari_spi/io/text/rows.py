"""Turns a table's rows into numbers, or says what is wrong with one."""

import io
import math
import os
import re
from array import array
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.io.text.dialect import (
    NUMBER,
    THOUSANDS,
    Dialect,
    has_value,
    is_value,
    split,
    thousands_error,
)
from napari_spi.io.text.lines import Text, decode, lines_forwards

_PANDAS_BYTES = 2**13  # Smaller tables are read before pandas would have loaded.
_PANDAS_COLUMNS = 2**9  # Wider ones are quicker without it.
_PIECE_BYTES = 2**24
_MOST_THREADS = 8
_LINE_END = re.compile(rb"\r\n?|\n")
_PLAIN_VALUES = 20


def parse_quickly(text: Text, start: int, end: int, dialect: Dialect) -> np.ndarray | None:
    """Return a large and flawless table, or None to leave it to `parse_lines`."""
    if end - start < _PANDAS_BYTES or len(dialect.columns) > _PANDAS_COLUMNS:
        return None
    decimal = "," if dialect.delimiter != "," and b"," in text[start : start + 256] else "."

    def parse(piece: slice) -> np.ndarray:
        return _columns(text[piece], dialect, decimal)

    try:
        with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
            parts = list(pool.map(parse, _pieces(text, start, end)))
    except ValueError:
        return None
    return np.hstack(parts).T


def _pieces(text: Text, start: int, end: int) -> Iterator[slice]:
    """Yield runs of whole lines."""
    while start < end:
        line_end = _LINE_END.search(text, start + _PIECE_BYTES, end)
        stop = line_end.end() if line_end else end
        yield slice(start, stop)
        start = stop


def _columns(text: bytes, dialect: Dialect, decimal: str) -> np.ndarray:
    """Return (columns, rows), or raise ValueError at any flaw."""
    import pandas as pd

    count = len(dialect.columns)
    frame = pd.read_csv(
        io.BytesIO(text),
        sep=r"\s+" if dialect.delimiter == " " else dialect.delimiter,
        decimal=decimal,
        header=None,
        usecols=None if dialect.columns[-1] == count - 1 else list(dialect.columns),
        dtype=np.float64,
        skip_blank_lines=False,
        encoding_errors="replace",
    )
    values, beyond = np.vsplit(frame.to_numpy().T, [count])
    # At a NUL, pandas skips the rest of the cell.
    if (
        len(values) < count
        or b"\0" in text
        or not (np.isfinite(values).all() and np.isnan(beyond).all())
    ):
        raise ValueError("a flawed row")
    return values


def parse_lines(body: bytes, dialect: Dialect, first_line: int) -> tuple[np.ndarray, int]:
    """Return the values, and the number of the first empty line unless all are double-spaced."""
    columns, values = dialect.columns, array("d")
    gaps: dict[int, int] = {}
    marks: set[str] = set()
    for number, (_, raw) in enumerate(lines_forwards(body), first_line):
        line = decode(raw).replace("−", "-")
        cells = split(line, dialect.delimiter)
        if not any(cells):
            gaps.setdefault(len(values), number)
            continue
        if line.startswith("#") and not has_value(cells, columns[0]):
            continue
        try:
            chosen = "\t".join([cells[column] for column in columns])
            row = [*map(float, chosen.replace(",", ".").split("\t"))]
        except (IndexError, ValueError):
            row = []
        if (
            len(row) != len(columns)
            or not math.isfinite(sum(row))
            or any(map(is_value, cells[columns[-1] + 1 :]))
        ):
            raise SpiError(flaw(cells, columns, number, raw.endswith((b"\n", b"\r"))))
        if not marks and len(values) > _PLAIN_VALUES:
            _check_first_mark(chosen)
        marks.update(mark for mark in ".," if mark in chosen)
        if len(marks) > 1:
            raise SpiError(f"Its numbers mix points and commas, by line {number}; use one of them.")
        values.extend(row)
    table = np.frombuffer(values).reshape(-1, len(columns))
    double_spaced = len(gaps) == len(table) - 1 > 1
    return table, 0 if double_spaced else min(gaps.values(), default=0)


def _check_first_mark(row: str) -> None:
    """After a long run of whole numbers, `1,234` is likelier to be one more."""
    for cell in filter(THOUSANDS.fullmatch, row.split("\t")):
        if "," in cell:
            raise thousands_error(cell)


def flaw(cells: list[str], columns: tuple[int, ...], line: int, finished: bool) -> str:
    """Return a sentence about what is wrong with a row."""
    for column in columns:
        cell = cells[column] if column < len(cells) else ""
        place = f"line {line}, column {column + 1}"
        if not finished and column >= len(cells) - 1 and not is_value(cell):
            return f"The file is cut off inside line {line}."
        if not cell:
            return f"There is no value at {place}."
        if re.search("inf|∞", cell, re.IGNORECASE) and is_value(cell):
            return f"The value at {place} is infinite, so the input was probably over range."
        if not re.fullmatch(NUMBER, cell):
            advice = "; remove thousands separators" if is_value(cell) and cell[0].isdigit() else ""
            return f"The value at {place} is {cell[:30]!r}, not a number{advice}."
    if any(map(is_value, cells[columns[-1] + 1 :])):
        return f"Line {line} has more values than the {len(columns)} of the other rows."
    return f"Line {line} holds a number that is too large."
