"""Where a table's rows begin and end.

A line beside them that may be a damaged row is taken in, and so refused by its number. Skipped
as a title, it would shift every later reading against its pattern.
"""

import re
from statistics import mode

import numpy as np

from napari_spi.io.base import factor
from napari_spi.io.text import axes
from napari_spi.io.text.cells import is_value, parts_of, split
from napari_spi.io.text.format import Column, TableFormat
from napari_spi.io.text.lines import backwards, forwards

_SUMMARY = re.compile(r"\W*(total|sum|mean|average|median|min|max|std)\b", re.IGNORECASE)
_HEDGED = re.compile(
    r"""
    ( (?: [<>=~≈? ] | (?: about | approx\w* | around | ca | circa | roughly | err(?:or)? | failed
        | missing | timeout | clipped | saturated | over\ ?(?:flow|load|range) | ovld ) \b \.? )* )
    ( [^\W\d]+ (?: \  | (?=[.,]\d) ) )?
    ( [-+]? [.,]* \d [\d.,]* (?: \ \d{3}\b )* )?
    (.*)
    """,
    re.IGNORECASE | re.VERBOSE,
)


def find_rows(
    text: str, start: int, form: TableFormat, sample: list[str], fixed: bool
) -> tuple[int, int]:
    """Return the span of the rows, of which `sample` has some. A `fixed` start is the first."""

    def is_row(line: str) -> bool:
        held = [*map(_holds, [form] * len(form.columns), form.cells(line), form.columns)]
        return len(held) == len(form.columns) and all(held) and not is_setting(line)

    def is_setting(line: str) -> bool:
        """Whether it has a key such as `Gain:`, or any word where the rows have time stamps."""
        label = _label(line, form)
        if re.fullmatch(r"\W*0[\W0T]*", usual):
            return "0" not in label and label != ""
        return label.endswith((":", "=")) and not usual.endswith((":", "="))

    usual = mode(_label(line, form) for line in sample)
    sample = [*filter(is_row, sample)] or sample
    rows = ((at, line) for at, line in forwards(text, start) if line in sample or is_row(line))
    first, top = next(forwards(text, start) if fixed else rows)
    lines = backwards(text, first, len(text))
    ends = (at + len(line) for at, line in lines if is_row(line) and not _SUMMARY.match(line))
    end = next(ends, first + len(top))
    firsts = np.array([form.value(form.cells(line)[0], form.columns[0]) for line in sample])
    for at, line in forwards(text, end):
        if not is_setting(line) and _is_damaged(line, form, usual, firsts, above=False):
            end = at + len(line)
    above = next(backwards(text, start, first), (0, ""))[1]
    named = form.separator != " " and sum(map(bool, form.cells(above))) == len(form.columns)
    at, line = next(forwards(text, first + len(top)), (end, ""))
    if at < end and not (fixed or named or axes.is_wavelengths(firsts[:20])):
        spaced = at > first + len(top) and not text.startswith(("\n", "\r"), at + len(line))
        set_apart = spaced or top[0] == form.separator != line[0]
        if _heads(form.numbers(top), set_apart) and not _heads(form.numbers(line), False):
            return at, end
    for at, line in backwards(text, start, first):
        if is_setting(line) or not _is_damaged(line, form, usual, firsts, above=True):
            break
        first = at
    return first, end


def _label(line: str, form: TableFormat) -> str:
    """Return the text before a line's numbers, with 0 for each run of digits."""
    cells = split(line, form.separator)[: form.columns[0].place]
    return re.sub(r"\d+", "0", " ".join(cells).strip())


def _holds(form: TableFormat, cell: str, column: Column) -> bool:
    """Whether a cell has a number in its column's unit, or a word such as NaN. A rule has not."""
    if (parts := parts_of(cell)) and (parts["unit"] or column.unit_in == "cell"):
        return not np.isnan(form.value(cell, column))
    return is_value(cell) and not cell.startswith("--")


def _heads(numbers: np.ndarray, set_apart: bool) -> bool:
    """Whether numbers name the columns: as wavelengths, perhaps after a corner, or by counting."""
    bands = numbers[1:] if len(numbers) and not abs(numbers[0]) > 0 else numbers
    if len(numbers) < (2 if set_apart else axes.LEAST_BANDS):
        return False
    few = set_apart and len(bands) > 1 and axes.rises(bands) and axes.in_nanometres(bands)
    return few or axes.is_wavelengths(bands) or axes.counts(numbers)


def _is_damaged(line: str, form: TableFormat, label: str, firsts: np.ndarray, above: bool) -> bool:
    """The rows have this `label`, and `firsts` are some values of their first column."""
    if line.lstrip().startswith(("#", "%", "//")) or _SUMMARY.match(line):
        return False
    cells, count = form.cells(line), len(form.columns)
    if not any(cells):  # a label without its value, or pandas' lone missing value
        return line.strip() == '""' or _label(line, form) == label != ""
    held = [*map(_holds, [form] * count, cells, form.columns)]
    words = [cell for cell, sound in zip(cells, held, strict=True) if cell and not sound]
    if words and len(cells) == count and all(may_be_reading(cell, firsts) for cell in words):
        return True
    if held[0] and not (above and words):
        return not above or (2 * sum(held) >= count and not _heads(form.numbers(line), False))
    # Nothing shifts if the rows have times or wavelengths, or are numbered from 0.
    on_axis = count > 1 and len(firsts) > 1 and axes.rises(firsts) and not axes.counts(firsts[:9])
    if (words and on_axis) or (above and count > 1 and firsts[0] == 0):
        return False
    if len(cells) < count or not any(held):
        return False
    numbers = form.numbers(line)[held]
    if above and (axes.counts(numbers) or _heads(numbers, True)) and not held[0]:
        return False
    return held[0] or not words or bool((numbers % 1).any() and not re.search("[:=]$", words[0]))


def may_be_reading(cell: str, readings: np.ndarray) -> bool:
    """Tell a hedged or mistyped number from a date, a size, a setting or a name such as Run 12."""
    hedge, word, number, rest = _HEDGED.match(cell[:80]).groups("")  # type: ignore[union-attr]
    if not number:
        return cell == "+" or bool(hedge.strip("= ") and not re.search(r"\w", word + rest))
    if re.match(r"\d+\.\d+\.\d", number) or any(factor(rest.strip(), base) for base in "sm"):
        return False
    if hedge.strip("= ") or not number.isdecimal():
        return True
    if re.search(r"\d", rest):
        return False
    if not word and len(re.findall(r"\w", rest)) <= 2:
        return True
    return bool(max(100, readings.min() / 2) <= int(number) <= 4 * readings.max())
