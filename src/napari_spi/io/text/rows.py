"""Turns a table's rows into numbers, or says what is wrong with one."""

import math
import re
from array import array

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.io.text.dialect import NUMBER, THOUSANDS, Dialect, is_value, split, thousands_error
from napari_spi.io.text.lines import decode, lines_forwards

_PANDAS_BYTES = 2**13  # Smaller tables are read before pandas would have loaded.
_PANDAS_COLUMNS = 2**9  # Wider ones are quicker without it.
_PLAIN_VALUES = 20


class _Stream:
    """Hands pandas a part of a file's content without copying all of it."""

    def __init__(self, content: memoryview) -> None:
        self._rest = content

    def read(self, size: int) -> bytes:
        chunk, self._rest = self._rest[:size].tobytes(), self._rest[size:]
        if b"\0" in chunk:
            raise ValueError("pandas would skip the rest of this cell")
        return chunk


def parse_quickly(body: memoryview, dialect: Dialect) -> np.ndarray | None:
    """Return a large and flawless table, or None to leave it to `parse_lines`."""
    columns, delimiter = dialect.columns, dialect.delimiter
    if len(body) < _PANDAS_BYTES or len(columns) > _PANDAS_COLUMNS:
        return None
    import pandas as pd

    try:
        frame = pd.read_csv(
            _Stream(body),
            sep=r"\s+" if delimiter == " " else delimiter,
            decimal="," if delimiter != "," and b"," in bytes(body[:256]) else ".",
            header=None,
            usecols=None if columns[-1] == len(columns) - 1 else list(columns),
            dtype=np.float64,
            skip_blank_lines=False,
            encoding_errors="replace",
        )
    except ValueError:
        return None
    values, beyond = np.hsplit(frame.to_numpy(), [len(columns)])
    flawless = values.shape[1] == len(columns) and np.isfinite(values).all()
    return values if flawless and np.isnan(beyond).all() else None


def parse_lines(body: memoryview, dialect: Dialect, first_line: int) -> tuple[np.ndarray, int]:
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
        if line.startswith("#") and not is_value(cells[0]):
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
