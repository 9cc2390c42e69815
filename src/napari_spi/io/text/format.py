"""The record of how a table is written."""

import re
from dataclasses import dataclass
from itertools import groupby
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np

from napari_spi.data import Readings, Trace
from napari_spi.io.settings import SEPARATORS
from napari_spi.io.text.cells import split, value_of

_PLAIN_BRACKETS = str.maketrans("（）［］【】", "()[][]")


@dataclass(frozen=True)
class Column:
    """A column of numbers. `place` counts cells from 0; `unit_in` says where the unit stands."""

    place: int
    name: str = ""
    unit: str = ""
    unit_in: Literal["header", "cell", "next cell"] = "header"
    role: str = "signal"  # one of `ROLES`


@dataclass(frozen=True)
class TableFormat:
    """How a table is written, and where in the text its `rows` lie."""

    separator: str  # " " stands for any run of white space
    columns: tuple[Column, ...]
    decimal: str = "."
    grouped: bool = False  # whether thousands may be marked
    header: tuple[str, ...] = ()  # every line above the rows
    rows: tuple[int, int] = (0, 0)

    def cells(self, line: str) -> list[str]:
        """Return the cells in the columns of numbers; fewer if the line is short."""
        cells = split(line, self.separator)
        return [cells[column.place] for column in self.columns if column.place < len(cells)]

    def value(self, cell: str, column: Column) -> float:
        unit = column.unit if column.unit_in == "cell" else ""
        return value_of(cell, unit, self.decimal, self.grouped)

    def numbers(self, line: str) -> np.ndarray:
        return np.array([*map(self.value, self.cells(line), self.columns)])

    def names(self, up: int = 1) -> list[str]:
        """Return the cells of the last header line with any text, or of one further `up`."""
        lines = [line for line in self.header[-9:] if re.search(r"\w", line)]
        line = lines[-up].lstrip("#% ").translate(_PLAIN_BRACKETS) if len(lines) >= up else ""
        joined = re.sub(r" (?=[(\[])(?<=\w )", "", line) if self.separator == " " else line
        return split(joined, self.separator)

    def __str__(self) -> str:
        marks = {mark: name for name, mark in SEPARATORS.items()}
        parts = [f"Separator: {marks[self.separator]}"] * (self.columns[-1].place > 0)
        parts += [f"Decimal {'point' if self.decimal == '.' else 'comma'}"]
        parts += [f"Header lines: {len(self.header)}"]
        for (role, unit), run in groupby(self.columns, lambda column: (column.role, column.unit)):
            first, *others = (column.place + 1 for column in run)
            which = f"Columns {first}–{others[-1]}" if others else f"Column {first}"
            parts.append(f"{which}: {role}" + f" ({unit})" * bool(unit))
        return ". ".join(parts[:12]) + "."


FOUND: WeakKeyDictionary[object, TableFormat] = WeakKeyDictionary()  # by what was read with it


def table_format(content: object) -> TableFormat | None:
    """Return the format in which `read` found a table; printed, it is in plain words.

    Parameters
    ----------
    content : what `read` returned

    Returns
    -------
    TableFormat, or None if the file was no text table or sheet

    Examples
    --------
    >>> np.savetxt("run.txt", [[0, 5], [1, 3], [2, 4]])
    >>> print(table_format(spi.read("run.txt")))
    Separator: space. Decimal point. Header lines: 0. Column 1: index. Column 2: signal.
    """
    return FOUND.get(content) if isinstance(content, Trace | Readings) else None
