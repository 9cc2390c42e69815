"""The one reader of text tables: finds the block of numbers between a header and a footer."""

import codecs
import io
import math
import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.io.text.dialect import NUMBER, Dialect, is_value, sniff, split

MAX_BYTES = 2**31
_SAMPLE_LINES = 100
_SAMPLE_BYTES = 2**16
_PANDAS_BYTES = 2**20  # Smaller tables are read before pandas would have loaded.
_PANDAS_COLUMNS = 2**14  # Wider ones are quicker without it.
_LINE = re.compile(rb"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_SUMMARY = re.compile(r"\W*(total|sum|mean|average)\b", re.IGNORECASE)
_BEGUN_NUMBER = re.compile(r"[-+]|[-+]?[\d.,]+[eE][-+]?")
_MISTYPED = re.compile(r"[-+]?\d*[.,]\d+\S{1,3}")


@dataclass(frozen=True)
class Table:
    """A block of finite numbers and the text above it.

    Attributes
    ----------
    values
        (rows, columns), from the columns of numbers only.
    header
        The lines above them, without blank ones.
    gap, trimmed
        The number of the first empty line among the rows, and of a line that lacks values just
        outside them; 0 if there is none. Whether that matters depends on what the table holds.
    """

    values: np.ndarray
    header: list[str]
    dialect: Dialect
    gap: int
    trimmed: int

    def setting(self, key: str) -> str | None:
        """Return what follows `key`, a regular expression, at the start of a header line."""
        pattern = rf"^\W*(?:{key})\"?[ \t]*[,;:=\t][ \t\"]*([^,;\t\"\n]*)"
        match = re.search(pattern, "\n".join(self.header), re.IGNORECASE | re.MULTILINE)
        return match[1].strip() if match else None


def is_text(head: bytes) -> bool:
    head = head.rstrip(b"\0\x1a")
    return bool(head) and not re.search(rb"[\0-\x08\x0e-\x19]", head)


def load_text(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise SpiError(f"Text files go up to {MAX_BYTES >> 30} GiB; save it in a binary format.")
    return path.read_bytes().rstrip(b"\0\x1a").removeprefix(codecs.BOM_UTF8)


def decode(text: bytes) -> str:
    return text.decode(errors="replace").rstrip("\r\n")


def sniff_text(text: bytes, start: int = 0) -> Dialect:
    """Judge the dialect from the first and the last lines."""
    head = _sample(_lines(text, start))
    after = head[-1][0] + len(head[-1][1]) if head else start
    tail = _sample(_lines_backwards(text, after))[::-1]
    # A long file may have a long header too, which must not outvote its rows.
    if len(tail) == _SAMPLE_LINES and sum(line[:1].isalpha() for _, line in head) > len(head) / 2:
        head = []
    return sniff([decode(line) for _, line in head + tail if line.strip()])


def parse_table(text: bytes, start: int = 0, dialect: Dialect | None = None) -> Table:
    """Return the table in `text`. Whatever lies before the byte `start` is header."""
    dialect = dialect or sniff_text(text, start)
    first, leading = _first_row(text, start, dialect)
    end, trailing = _last_row(text, first, dialect)
    above, body = text[:first].splitlines(), text[first:end]
    _check_last_number(body, dialect)
    values, gap = _parse_quickly(body, dialect), 0
    if values is None:
        values, gap = _parse_lines(body, dialect, len(above) + 1)
    header = [decode(line) for line in above[: len(above) - leading] if line.strip(b" \t,;")]
    trimmed = len(above) if leading else len(above) + len(values) + 1 if trailing else 0
    return Table(values, header, dialect, gap, trimmed)


def _lines(text: bytes, start: int = 0) -> Iterator[tuple[int, bytes]]:
    return ((match.start(), match[0]) for match in _LINE.finditer(text, start))


def _lines_backwards(text: bytes, start: int = 0) -> Iterator[tuple[int, bytes]]:
    end, size = len(text), _SAMPLE_BYTES // 16
    while end > start:
        size *= 2
        begin = max(start, end - size)
        lines = text[begin:end].splitlines(keepends=True)
        for line in reversed(lines[begin > start :]):
            end -= len(line)
            yield end, line


def _sample(lines: Iterator[tuple[int, bytes]]) -> list[tuple[int, bytes]]:
    sample, size = [], 0
    for entry in islice((entry for entry in lines if entry[1].strip(b" \t,;\r\n")), _SAMPLE_LINES):
        sample.append(entry)
        size += len(entry[1])
        if size > _SAMPLE_BYTES and len(sample) > 2:
            break
    return sample


def _cells(line: bytes, dialect: Dialect) -> list[str]:
    """Return the cells in the columns of numbers; fewer if the line is short."""
    cells = split(decode(line), dialect.delimiter)
    return [cells[column] for column in dialect.columns if column < len(cells)]


def _starts_row(cells: list[str]) -> bool:
    """A rule of dashes is no row."""
    return bool(cells) and is_value(cells[0]) and set(cells[0]) != {"-"}


def _lacks_values(cells: list[str], dialect: Dialect) -> bool:
    whole = len(cells) == len(dialect.columns)
    return whole and "" in cells and all(is_value(cell) for cell in cells if cell)


def _first_row(text: bytes, start: int, dialect: Dialect) -> tuple[int, int]:
    """Return where the rows begin, and how many lines just above them lack some values."""
    lacking, previous = 0, ""
    for offset, line in _lines(text, start):
        cells = _cells(line, dialect)
        if not _starts_row(cells):
            lacking, previous = 0, "".join(cells)
        elif _lacks_values(cells, dialect):
            lacking += 1
        elif 2 * sum(map(is_value, cells)) >= len(dialect.columns):
            if len(cells) == 1 and _MISTYPED.fullmatch(previous):
                raise SpiError(f"The first value, '{previous}', is not a number.")
            return offset, lacking
    raise SpiError("It holds no rows of numbers.")


def _last_row(text: bytes, first: int, dialect: Dialect) -> tuple[int, bool]:
    """Return where the rows end, and whether a line below them lacks some values."""
    lacking = False
    for offset, line in _lines_backwards(text, first):
        cells, finished = _cells(line, dialect), line.endswith((b"\n", b"\r"))
        if not cells or _SUMMARY.match(decode(line)):
            continue
        if finished and _starts_row(cells) and _lacks_values(cells, dialect):
            lacking = True
        elif _starts_row(cells) or _BEGUN_NUMBER.fullmatch(cells[0]):
            return offset + len(line), lacking
    raise SpiError("It holds no rows of numbers.")


def _check_last_number(body: bytes, dialect: Dialect) -> None:
    """Refuse an unfinished last line whose last number is shorter than a fixed format allows."""
    if body.endswith((b"\n", b"\r")):
        return
    rows = [_cells(line, dialect) for _, line in _sample(_lines_backwards(body))]
    last, *others = [cells[-1] for cells in rows if cells] if len(rows) > 1 else rows[0][:-100:-1]
    lengths = {_decimals(cell) for cell in others}
    if len(others) >= 16 and len(lengths) == 1 and _decimals(last) < min(lengths):
        raise SpiError(f"The file is cut off inside its last number, '{last}'.")


def _decimals(cell: str) -> int:
    return len(re.sub(r"^[^.,]*", "", cell))


def _parse_quickly(body: bytes, dialect: Dialect) -> np.ndarray | None:
    """Return a large and flawless table, or None to leave it to `_parse_lines`."""
    columns, delimiter = dialect.columns, dialect.delimiter
    if len(body) < _PANDAS_BYTES or len(columns) > _PANDAS_COLUMNS:
        return None
    import pandas as pd

    try:
        frame = pd.read_csv(
            io.BytesIO(body),
            sep=r"\s+" if delimiter == " " else delimiter,
            decimal="," if delimiter != "," and b"," in body[:_SAMPLE_BYTES] else ".",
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


def _parse_lines(body: bytes, dialect: Dialect, first_line: int) -> tuple[np.ndarray, int]:
    """Return the values, and the number of the first empty line unless all are double-spaced."""
    columns, values = dialect.columns, array("d")
    gaps: dict[int, int] = {}
    marks: set[str] = set()
    for number, (_, raw) in enumerate(_lines(body), first_line):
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
            raise SpiError(_flaw(cells, columns, number, raw.endswith((b"\n", b"\r"))))
        marks.update(mark for mark in ".," if mark in chosen)
        if len(marks) > 1:
            raise SpiError(f"Its numbers mix points and commas, by line {number}; use one of them.")
        values.extend(row)
    table = np.frombuffer(values).reshape(-1, len(columns))
    double_spaced = len(gaps) == len(table) - 1 > 1
    return table, 0 if double_spaced else min(gaps.values(), default=0)


def _flaw(cells: list[str], columns: tuple[int, ...], line: int, finished: bool) -> str:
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
            return f"The value at {place} is '{cell[:30]}', not a number{advice}."
    if any(map(is_value, cells[columns[-1] + 1 :])):
        return f"Line {line} has more values than the {len(columns)} of the other rows."
    return f"Line {line} holds a number that is too large."
