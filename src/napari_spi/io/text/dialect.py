"""How a text table is written: its delimiter, and which of its columns hold numbers."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, pairwise
from statistics import median

from napari_spi.errors import SpiError

NUMBER = r"[-+−]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+−]?\d+)?"
BEGUN_NUMBER = re.compile(r"[-+]|[-+]?[\d.,]+[eE][-+]?")
# What programs write where a number should be. A row with one of these is data, never a header.
_FAILED = r"[-+]?(?:nan|inf|infinity|∞|1\.#\w+)|n/?a|null|none|#n/[av]|#[a-z/0]+[!?]|-+"
_GROUPED = r"[-+]?\d{1,3}(?:[.,'’\u00a0\u202f]\d{3})+(?:[.,]\d+)?"
_VALUE = re.compile(f"{NUMBER}|{_FAILED}|{_GROUPED}", re.IGNORECASE)
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_COMMA_PAIR = re.compile(r"([-+]?\d+)(?:,(\d+)([eE][-+]?\d+)?)?")
_SIGNAL_UNIT = re.compile(r"[kmuµμnp]?[VAW]")
_DELIMITERS = ("\t", ";", "|", ",", " ")
_SCORED_CHARACTERS = 1000
_CHECKED_COLUMNS = 100


@dataclass(frozen=True)
class Dialect:
    """A delimiter, where " " stands for any run of white space, and the columns of numbers."""

    delimiter: str
    columns: tuple[int, ...]


def is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell) is not None


def split(line: str, delimiter: str) -> list[str]:
    """Return the cells of one line, without padding or quotes."""
    if '"' in line:
        try:
            return [
                cell.strip()
                for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            ]
        except csv.Error as error:
            raise SpiError("A quotation mark in it is never closed.") from error
    return line.split() if delimiter == " " else [cell.strip() for cell in line.split(delimiter)]


def sniff(lines: list[str]) -> Dialect:
    """Return the reading of `lines`, a sample of a file, that makes numbers of the most digits."""
    starts = [line[:_SCORED_CHARACTERS] for line in lines]
    sample = "".join(starts)
    present = [mark for mark in _DELIMITERS if mark == "\t" or mark in sample]
    delimiter = max(present, key=lambda mark: _commonest_columns(starts, mark)[1])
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


def has_value(cells: list[str], column: int) -> bool:
    return column < len(cells) and is_value(cells[column])


def _commonest_columns(lines: list[str], delimiter: str) -> tuple[tuple[int, ...], int]:
    """Return the set of numeric columns that accounts for the most digits, and their count."""
    digits: Counter[tuple[int, ...]] = Counter()
    # The last line may be cut off and the first may be a header, so those between win a tie.
    for line in lines[-2::-1] + lines[-1:]:
        cells = split(line, delimiter)
        columns = tuple(index for index, cell in enumerate(cells) if is_value(cell))
        if delimiter == " " and len(columns) < len(cells) and re.search(r"[\t;]|\D,|:\d+,", line):
            continue  # These spaces lie inside a cell, such as a date.
        digits[columns] += sum(map(str.isdigit, "".join(cells[index] for index in columns)))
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
    """Refuse numbers that would read as numbers, but as the wrong ones."""
    series = rows if len(rows) == 1 else zip(*rows, strict=False)
    for cells in (cells[:_SCORED_CHARACTERS] for cells in islice(series, _CHECKED_COLUMNS)):
        if len({cell for cell in cells if _SIGNAL_UNIT.fullmatch(cell)}) > 1:
            raise SpiError("The unit changes from row to row; save every value in one unit.")
        marked = [cell for cell in cells if is_value(cell) and re.search("[.,]", cell)]
        whole = [float(cell) for cell in cells if re.fullmatch("[0-9]+", cell)]
        if marked and whole and all(map(THOUSANDS.fullmatch, marked)):
            typical = median(abs(float(cell.replace(",", "."))) for cell in marked)
            if 3 * typical < median(whole) < 1000:
                raise thousands_error(marked[0])


def thousands_error(cell: str) -> SpiError:
    return SpiError(
        f"'{cell}' may be a decimal or thousands; save it without thousands separators."
    )
