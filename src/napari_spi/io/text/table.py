"""Turns a table's rows into numbers with pandas, and says what is wrong with any of them."""

import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.io.text.cells import OPEN_QUOTE, OVERLOAD, is_value, parts_of, split, value_of
from napari_spi.io.text.format import Column, TableFormat
from napari_spi.io.text.lines import BLANK, backwards, forwards

_PIECE_CHARACTERS, _BLOCK_CHARACTERS = 2**24, 2**16
_MOST_THREADS = 8
_MANY_COLUMNS = 2**10  # from which pandas is slow in chunks
_LEAST_FIXED_NUMBERS = 16  # that show a fixed count of decimals
_COMMENT = re.compile(r"\n[ \t]*[#%].*")


@dataclass(frozen=True)
class Table:
    """The numbers in a text. Whether a flaw or a gap matters depends on the columns' roles."""

    format: TableFormat
    values: np.ndarray  # (columns, rows); NaN where there is a flaw
    flawed: dict[int, tuple[int, str]] = field(default_factory=dict)  # row: line number, line
    gaps: Sequence[int] = ()  # the numbers of the empty lines among the rows

    def sound(self, columns: Sequence[int], rows: range) -> np.ndarray:
        """Return these values, or name the first flaw among them."""
        whole = columns[-1] - columns[0] + 1 == len(columns)  # A slice saves copying.
        values = self.values[slice(columns[0], columns[-1] + 1) if whole else list(columns)]
        for row, (number, line) in self.flawed.items():
            if row in rows and len(bad := np.flatnonzero(np.isnan(values[:, row]))):
                raise self._flaw(number, line, self.format.columns[columns[bad[0]]].place)
        return values[:, rows.start : rows.stop]

    def _flaw(self, number: int, line: str, place: int) -> SpiError:
        cells, where = split(line, self.format.separator), f"line {number}, column {place + 1}"
        cell = cells[place] if place < len(cells) else ""
        at_the_end = not line.endswith(("\n", "\r")) and place >= len(cells) - 1
        if at_the_end and not re.search(r"\d$|\w\w", cell[-2:]):
            return SpiError(f"The file is cut off inside line {number}.")
        if not cell:
            return SpiError(f"There is no value at {where}.")
        if re.search(r"inf|∞|\de\+?(3[78]|\d{3})", cell, re.IGNORECASE) and is_value(cell):
            return SpiError(f"The value at {where} is {cell[:30]!r}; the input was over range.")
        fault = "written like the others" if parts_of(cell) else "a number"
        note = "; if the line is a note, start it with #" * (number == len(self.format.header) + 1)
        return SpiError(f"The value at {where} is {cell[:30]!r}, not {fault}{note}.")


def read_table(text: str, form: TableFormat) -> Table:
    """Return the rows of `text`. A long one is read in pieces, on several cores."""
    _check_last_number(text, form)
    spans, read = [*_spans(text, *form.rows, _PIECE_CHARACTERS)], partial(_read_piece, text, form)
    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
        pieces = list(pool.map(read, spans) if len(spans) > 1 else map(read, spans))
    flawed, gaps, row, first = {}, [], 0, len(form.header) + 1
    for piece, count in pieces:
        for index, (number, line) in piece.flawed.items():
            if any(map(is_value, split(line, form.separator)[form.columns[-1].place + 1 :])):
                raise SpiError(f"Line {first + number} has more values than the other rows.")
            flawed[row + index] = first + number, line
        gaps += [first + number for number in piece.gaps]
        row, first = row + piece.values.shape[1], first + count
    values = np.hstack([piece.values for piece, _ in pieces])
    double_spaced = len(gaps) == row - 1 > 1
    return Table(form, values, flawed, () if double_spaced else gaps)


def _spans(text: str, start: int, end: int, size: int) -> Iterator[slice]:
    while start < end:
        stop = text.find("\n", start + size, end) + 1 or end
        yield slice(start, stop)
        start = stop


def is_row(line: str, form: TableFormat) -> bool:
    """Whether a line is neither empty nor a comment. `#N/A` and `#1,0.5` are rows."""
    if line.lstrip(" \t").startswith(("#", "%")):
        return any(map(is_value, form.cells(line)[:1]))
    return bool(line.strip(BLANK + '"')) or line.strip() == '""'


def _read_piece(text: str, form: TableFormat, span: slice) -> tuple[Table, int]:
    """Return its table, with the lines numbered from 0, and their count."""
    try:
        values, odd = _numbers(text, form, span)
    except ValueError as error:
        raise SpiError(OPEN_QUOTE) from error
    if not odd.any() and text.find('"', span.start, span.stop) < 0:
        return Table(form, values), len(odd)
    if len(edges := _line_edges(content := text[span].encode())) != len(odd) + 1:
        raise SpiError(OPEN_QUOTE)
    flawed, gaps, kept = dict[int, tuple[int, str]](), [], ~odd
    for count, number in enumerate(np.flatnonzero(odd).tolist()):
        if is_row(line := content[edges[number] : edges[number + 1]].decode(), form):
            flawed[number - count + len(flawed)], kept[number] = (number, line), True
        elif not line.strip(BLANK + '"'):
            gaps.append(number)
    return Table(form, values.compress(kept, axis=1), flawed, gaps), len(odd)


def _line_edges(content: bytes) -> np.ndarray:
    """Return where each line starts and the last one ends, far quicker than `splitlines`."""
    codes = np.frombuffer(content, np.uint8)
    ends = codes[:-1] == ord("\n")
    if b"\r" in content:
        ends |= (codes[:-1] == ord("\r")) & (codes[1:] != ord("\n"))
    return np.r_[0, np.flatnonzero(ends) + 1, len(codes)]


def _numbers(text: str, form: TableFormat, span: slice) -> tuple[np.ndarray, np.ndarray]:
    """Return the values (columns, lines), and which lines have too few or too many."""
    places, frame = [column.place for column in form.columns], None
    width = max(places[-1] + 1, len(split(next(forwards(text, span.start))[1], form.separator)))
    if all(column.unit_in == "header" for column in form.columns):
        types = dict.fromkeys(range(width), object) | dict.fromkeys(places, float)
        with suppress(ValueError):  # if some cells are text, or some rows longer
            frame = _frame(text, form, span, width, dtype=types, low_memory=width < _MANY_COLUMNS)
            values = (frame if width == len(places) else frame[places]).to_numpy().T
    if frame is None:
        width += 2
        frame = _frame(text, form, span, width, usecols=range(width), low_memory=False)
        values = np.array([_in_unit(frame, column, form) for column in form.columns])
    odd = np.zeros(len(frame), bool)
    for place in range(places[-1] + 1, width):
        odd |= ~np.isnan(_floats(frame[place], "", form))
    if not -OVERLOAD < values.min() <= values.max() < OVERLOAD:
        values = np.where(abs(values) < OVERLOAD, values, np.nan)
        odd |= np.isnan(values).any(axis=0)
    return values, odd


def _frame(text: str, form: TableFormat, span: slice, width: int, **how: Any) -> Any:
    """Return a row of cells for each line."""
    import pandas as pd

    def cleared(part: slice) -> str:
        lines = text[part].replace("\0", "\ufffd")  # pandas would end the cell there
        if "#" not in lines and "%" not in lines:
            return lines
        return _COMMENT.sub(lambda m: m[0] * is_row(m[0][1:], form) or "\n", "\n" + lines)[1:]

    # A first row of `width` cells sets the width, and keeps pandas from inventing an index.
    first = form.separator.join(["0"] * width) + "\n"
    blocks = chain([first], map(cleared, _spans(text, span.start, span.stop, _BLOCK_CHARACTERS)))
    return pd.read_csv(
        SimpleNamespace(read=lambda size: next(blocks, "")),  # A copy of it all would be slow.
        sep=r"\s+" if form.separator == " " else form.separator,
        decimal=form.decimal,
        header=None,
        skip_blank_lines=False,
        skipinitialspace=text.find(" ", span.start, span.stop) >= 0,
        **how,
    )[1:]


def _in_unit(frame: Any, column: Column, form: TableFormat) -> np.ndarray:
    if column.unit_in != "next cell":
        return _floats(frame[column.place], column.unit * (column.unit_in == "cell"), form)
    units = "1" + frame[column.place + 1].astype(str).str.strip()
    return _floats(frame[column.place], "", form) * _floats(units, column.unit, form)


def _floats(cells: Any, unit: str, form: TableFormat) -> np.ndarray:
    """Return a column in `unit`. Cells that pandas left as text are looked at one by one."""
    if cells.dtype.kind in "iuf":
        return np.full(len(cells), np.nan) if unit else cells.to_numpy(np.float64)
    codes, texts = cells.factorize()  # A missing cell has the code -1.
    numbers = [value_of(str(text), unit, form.decimal, form.grouped) for text in texts.tolist()]
    return np.array([*numbers, np.nan])[codes]


def _check_last_number(text: str, form: TableFormat) -> None:
    """Refuse an unfinished last line whose last number is shorter than a fixed format allows."""
    if form.rows[1] < len(text) or text[-1] in "\r\n":
        return
    rows = [form.cells(line) for _, line in islice(backwards(text, *form.rows), 40)]
    last, *others = [cells[-1] for cells in rows if cells] if len(rows) > 1 else rows[0][:-100:-1]
    short, *lengths = (len(re.sub(r"^[^.,]*", "", cell)) for cell in (last, *others))
    if len(others) >= _LEAST_FIXED_NUMBERS and short < min(lengths) == max(lengths):
        raise SpiError(f"The file is cut off inside its last number, '{last}'.")
