"""How a text table is written: its delimiter, its numbers, and which columns hold them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.io.text.lines import SAMPLE_LINES, Text, backwards, decode, forwards, sampled

NUMBER = r"[-+−]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+−]?\d+)?"
BEGUN_NUMBER = re.compile(r"[-+]|[-+]?[\d.,]+[eE][-+]?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# What programs write where a number should be. A row with one of these is data, never a header.
_FAILED = r"[-+]?(?:nan|inf|infinity|∞|1\.#\w+)|n/?a|null|none|#n/[av]|#[a-z/\d]+[!?]|-+"
_GROUPED = r"[-+]?\d{1,3}(?:[.,'’\u00a0\u202f]\d{3})+(?:[.,]\d+)?"

is_number = re.compile(NUMBER).fullmatch
_VALUE = re.compile(f"{NUMBER}|{_FAILED}|{_GROUPED}", re.IGNORECASE)

_DELIMITERS = ("\t", ";", "|", ",", " ")
_COMMA_PAIR = re.compile(r"([-+]?\d+)(?:,(\d+)([eE][-+]?\d+)?)?")
_WITH_UNIT = re.compile(r"([-+]?\d+[.,]\d+ ?)?[kmuµμnp]?[VAW]")
_ACCOUNTING_NEGATIVE = re.compile(r"\(\d*[.,]\d+\)|\d*[.,]\d+-")
_ALL_ONES = str.maketrans("0123456789", "1" * 10)
_SCORED_CHARACTERS = 1000
_CHECKED_COLUMNS = 100
_PLAIN_VALUES = 20  # After this many whole numbers, `1,234` is likelier to be one more.


def is_value(cell: str) -> bool:
    """Whether a cell is a number, or stands where one should be."""
    return _VALUE.fullmatch(cell) is not None


def has_value(cells: list[str], column: int) -> bool:
    return column < len(cells) and is_value(cells[column])


def to_number(cell: str) -> float:
    return float(cell.replace(",", ".").replace("−", "-"))


def split(line: str, delimiter: str) -> list[str]:
    """Return the cells of one line, without padding or quotes."""
    if '"' not in line:
        cells = line.split(None if delimiter == " " else delimiter)
    else:
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise SpiError("A quotation mark in it is never closed.") from error
    return list(map(str.strip, cells))


def _thousands_error(cell: str) -> SpiError:
    return SpiError(
        f"'{cell}' may be a decimal or thousands; save it without thousands separators."
    )


@dataclass(frozen=True)
class Dialect:
    """A delimiter, where " " stands for any run of white space, and the columns of numbers."""

    delimiter: str
    columns: tuple[int, ...]

    def cells(self, line: str) -> list[str]:
        """Return the cells in the columns of numbers; fewer if the line is short."""
        cells = split(line, self.delimiter)
        return [cells[column] for column in self.columns if column < len(cells)]

    def decimal_mark(self, text: Text, start: int, end: int) -> str:
        """Return the mark of the first number that has one."""
        for count, cell in enumerate(self._early_cells(text, start, end)):
            if "." in cell and is_number(cell):
                break
            if "," in cell and is_number(cell):
                if count > _PLAIN_VALUES and _THOUSANDS.fullmatch(cell):
                    raise _thousands_error(cell)
                return ","
        return "."

    def _early_cells(self, text: Text, start: int, end: int) -> Iterator[str]:
        """Yield the values of the first rows, then of the rows around the first comma."""
        for _, line in sampled(forwards(text, start)):
            yield from self.cells(decode(line))
        if (comma := text.find(b",", start, end)) >= 0:
            begin = max(start, *(text.rfind(mark, start, comma) + 1 for mark in (b"\r", b"\n")))
            for _, line in sampled(forwards(text, begin)):
                yield from self.cells(decode(line))


def sniff(text: Text, start: int = 0) -> Dialect:
    """Return the reading of the first and last lines that makes numbers of the most digits."""
    lines = _sample(text, start)
    delimiter = _best_delimiter([line[:_SCORED_CHARACTERS] for line in lines])
    columns, digits = _commonest_columns(lines, delimiter)
    if not digits:
        raise SpiError("It holds no rows of numbers.")
    if delimiter == "\t" and columns == (0,) and _comma_separates(lines):
        delimiter, columns = ",", (0, 1)
    rows = [cells for line in lines if has_value(cells := split(line, delimiter), columns[0])]
    if len(rows) == 1:  # Nothing marks a cell in a lone row as a label, so it is a flaw.
        begun = bool(BEGUN_NUMBER.fullmatch(rows[0][-1]))
        columns = tuple(range(columns[0], len(rows[0]) if begun else columns[-1] + 1))
    _check_notation(rows)
    return Dialect(delimiter, columns)


def _sample(text: Text, start: int) -> list[str]:
    head = sampled(forwards(text, start))
    after = head[-1][0] + len(head[-1][1]) if head else start
    tail = sampled(backwards(text, after))[::-1]
    # A long file may have a long header too, which must not outvote its rows.
    if len(tail) == SAMPLE_LINES and sum(line[:1].isalpha() for _, line in head) > len(head) / 2:
        head = []
    return [decode(line) for _, line in head + tail]


def _best_delimiter(lines: list[str]) -> str:
    """A tab, which need not occur, also stands for a single column."""
    present = [mark for mark in _DELIMITERS if mark == "\t" or mark in "".join(lines)]
    found = {mark: _commonest_columns(lines, mark) for mark in present}
    best = max(found, key=lambda mark: found[mark][1])
    columns, digits = found[best]
    # Splitting only a few lines at spaces would make a reading of a title such as `32 patterns`.
    few_are_split = best == " " and columns == (0,) and 2 * found["\t"][1] > digits
    return "\t" if few_are_split else best


def _commonest_columns(lines: list[str], delimiter: str) -> tuple[tuple[int, ...], int]:
    """Return the set of numeric columns that accounts for the most digits, and their count."""
    # The last line may be cut off and the first may be a header, so those between win a tie.
    # With every digit made a 1, most lines and cells are alike and need only one look.
    shapes = Counter(line.translate(_ALL_ONES) for line in lines[-2::-1] + lines[-1:])
    digits: Counter[tuple[int, ...]] = Counter()
    for line, count in shapes.items():
        cells = split(line, delimiter)
        values = set(filter(is_value, set(cells)))
        columns = tuple([index for index, cell in enumerate(cells) if cell in values])
        if delimiter == " " and len(columns) < len(cells) and re.search(r"[\t;]|\D,|:\d+,", line):
            continue  # These spaces lie inside a cell, such as a date.
        digits[columns] += count * "".join([cells[index] for index in columns]).count("1")
    return digits.most_common(1)[0] if digits else ((), 0)


def _comma_separates(lines: list[str]) -> bool:
    """Tell lines such as `3,14` with two whole numbers from those with one decimal number."""
    matches = [_COMMA_PAIR.fullmatch(line.strip()) for line in lines]
    pairs = [match for match in matches if match and match[2]]
    if not pairs:
        return False
    if any(match[3] or match[1] == "-0" or re.match(r"0\d", match[2]) for match in pairs):
        return False
    first = next(index for index, match in enumerate(matches) if match)
    if first and lines[first - 1].count(",") == 1 and re.search(r",\S", lines[first - 1]):
        return True  # The header names two columns.
    if any(match and not match[2] for match in matches[:-1]):
        return False
    left, right = ([int(match[part][:18]) for match in pairs] for part in (1, 2))
    counts_up = len(left) > 2 and all(a < b for a, b in pairwise(left))
    lists_indices = pairs[0][0] == "0,0" and max(right) < 1024
    if counts_up or lists_indices:
        return True
    if first or len(set(left)) <= 3:
        return False
    raise SpiError(
        f"Lines such as '{pairs[0][0]}' may hold one decimal number or two whole ones; "
        "add a first line that names the column or columns."
    )


def _check_notation(rows: list[list[str]]) -> None:
    """Refuse numbers that would read as the wrong ones, or be skipped as a column of text."""
    series = rows if len(rows) == 1 else zip(*rows, strict=False)
    for cells in (cells[:_SCORED_CHARACTERS] for cells in islice(series, _CHECKED_COLUMNS)):
        if texts := [cell for cell in cells if not cell[-1:].isdigit()]:
            _check_texts(texts, len(cells))
        if not (whole := [float(cell) for cell in cells if cell.isdecimal()]):
            continue
        marked = [cell for cell in cells if ("." in cell or "," in cell) and is_value(cell)]
        if marked and all(map(_THOUSANDS.fullmatch, marked)):
            typical = np.median([abs(to_number(cell)) for cell in marked])
            if 3 * typical < np.median(whole) < 1000:
                raise _thousands_error(marked[0])


def _check_texts(texts: list[str], count: int) -> None:
    """Refuse units and accountants' minus signs among the `texts` in a series of `count` cells."""
    found = [match for cell in texts if (match := _WITH_UNIT.fullmatch(cell))]
    bare = [match[0] for match in found if not match[1]]
    if len(set(bare)) > 1:
        raise SpiError("The unit changes from row to row; save every value in one unit.")
    if 2 * (len(found) - len(bare)) > count > 1:
        raise SpiError(f"Values such as '{found[0][0]}' carry a unit; move it to the header.")
    if negative := next(filter(_ACCOUNTING_NEGATIVE.fullmatch, texts), None):
        raise SpiError(f"'{negative}' is not a number; put a minus sign before a negative one.")
