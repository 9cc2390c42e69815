"""The one reader of text tables: finds the block of numbers between a header and a footer."""

import re
from dataclasses import dataclass

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.io.text.dialect import BEGUN_NUMBER, Dialect, is_value, sniff, split
from napari_spi.io.text.lines import (
    SAMPLE_LINES,
    Text,
    decode,
    lines_backwards,
    lines_forwards,
    sample_of,
)
from napari_spi.io.text.rows import flaw, parse_lines, parse_quickly

_SUMMARY = re.compile(r"\W*(total|sum|mean|average)\b", re.IGNORECASE)
_MISTYPED = re.compile(r"[-+(]?\d*[.,．]\d+\S{0,3}")


@dataclass(frozen=True)
class Table:
    """A block of finite numbers and the text above it.

    Attributes
    ----------
    values
        (rows, columns), from the columns of numbers only.
    header
        The lines above them, without blank ones.
    first_row
        The first row as it is written.
    gap, trimmed
        The number of the first empty line among the rows, and of a line that lacks values just
        outside them; 0 if there is none. Whether that matters depends on what the table holds.
    """

    values: np.ndarray
    header: list[str]
    dialect: Dialect
    first_row: str
    gap: int
    trimmed: int

    def setting(self, key: str) -> str | None:
        """Return what follows `key`, a regular expression, at the start of a header line."""
        pattern = rf"^\W*(?:{key})\"?[ \t]*[,;:=\t][ \t\"]*([^,;\t\"\n]*)"
        match = re.search(pattern, "\n".join(self.header), re.IGNORECASE | re.MULTILINE)
        return match[1].strip() if match else None


def sniff_text(text: Text, start: int = 0) -> Dialect:
    """Judge the dialect from the first and the last lines."""
    head = sample_of(lines_forwards(text, start))
    after = head[-1][0] + len(head[-1][1]) if head else start
    tail = sample_of(lines_backwards(text, after))[::-1]
    # A long file may have a long header too, which must not outvote its rows.
    if len(tail) == SAMPLE_LINES and sum(line[:1].isalpha() for _, line in head) > len(head) / 2:
        head = []
    return sniff([decode(line) for _, line in head + tail if line.strip()])


def parse_table(text: Text, start: int = 0, dialect: Dialect | None = None) -> Table:
    """Return the table in `text`. Whatever lies before the byte `start` is header."""
    dialect = dialect or sniff_text(text, start)
    first, leading = _first_row(text, start, dialect)
    end, trailing = _last_row(text, first, dialect)
    above = text[:first].splitlines()
    if end == len(text):
        _check_last_number(text, first, dialect)
    values, gap = parse_quickly(text, first, end, dialect), 0
    if values is None:
        values, gap = parse_lines(text[first:end], dialect, len(above) + 1)
    header = [decode(line) for line in above[: len(above) - leading] if line.strip(b" \t,;")]
    trimmed = len(above) if leading else len(above) + len(values) + 1 if trailing else 0
    first_row = decode(next(lines_forwards(text, first))[1])
    return Table(values, header, dialect, first_row, gap, trimmed)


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


def _first_row(text: Text, start: int, dialect: Dialect) -> tuple[int, int]:
    """Return where the rows begin, and how many lines just above them lack some values."""
    lacking, previous = 0, ""
    holed: tuple[int, list[str]] | None = None
    for offset, line in lines_forwards(text, start):
        cells = _cells(line, dialect)
        if line.strip() == b'""':  # how pandas writes a lone missing value
            lacking += 1
        elif not _starts_row(cells):
            lacking, previous = 0, "".join(cells)
        elif _lacks_values(cells, dialect):
            lacking += 1
            holed = holed or (offset, split(decode(line), dialect.delimiter))
        elif 2 * sum(map(is_value, cells)) >= len(dialect.columns):
            if len(cells) == 1 and _MISTYPED.fullmatch(previous):
                raise SpiError(f"The first value, '{previous}', is not a number.")
            return offset, lacking
    if holed:
        number = len(text[: holed[0]].splitlines()) + 1
        raise SpiError(flaw(holed[1], dialect.columns, number, finished=True))
    raise SpiError("It holds no rows of numbers.")


def _last_row(text: Text, first: int, dialect: Dialect) -> tuple[int, bool]:
    """Return where the rows end, and whether a line below them lacks some values."""
    lacking = False
    for offset, line in lines_backwards(text, first):
        cells, finished = _cells(line, dialect), line.endswith((b"\n", b"\r"))
        if not cells or _SUMMARY.match(decode(line)):
            continue
        if finished and any(cells) and _lacks_values(cells, dialect):
            lacking = True
        elif _starts_row(cells) or BEGUN_NUMBER.fullmatch(cells[0]):
            return offset + len(line), lacking
    raise SpiError("It holds no rows of numbers.")


def _check_last_number(text: Text, first: int, dialect: Dialect) -> None:
    """Refuse an unfinished last line whose last number is shorter than a fixed format allows."""
    if text[-1] in b"\r\n":
        return
    rows = [_cells(line, dialect) for _, line in sample_of(lines_backwards(text, first))]
    last, *others = [cells[-1] for cells in rows if cells] if len(rows) > 1 else rows[0][:-100:-1]
    lengths = {_decimals(cell) for cell in others}
    if len(others) >= 16 and len(lengths) == 1 and _decimals(last) < min(lengths):
        raise SpiError(f"The file is cut off inside its last number, '{last}'.")


def _decimals(cell: str) -> int:
    return len(re.sub(r"^[^.,]*", "", cell))
