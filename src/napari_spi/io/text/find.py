"""Finds how a table is written, from the lines at its two ends."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, dropwhile, filterfalse, islice, zip_longest
from operator import not_
from statistics import median, mode

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.io.base import factor
from napari_spi.io.settings import DECIMALS, SEPARATORS, ReadSettings, Unclear
from napari_spi.io.text import axes
from napari_spi.io.text.cells import (
    BAND,
    common_unit,
    is_grouped,
    is_number,
    is_value,
    parts_of,
    split,
    to_number,
)
from napari_spi.io.text.edges import find_rows, may_be_reading
from napari_spi.io.text.format import Column, TableFormat
from napari_spi.io.text.lines import Line, backwards, forwards

_SAMPLE_LINES, _SAMPLE_CHARACTERS, _SCORED_CHARACTERS = 40, 2**16, 1000
_ALL_ONES = str.maketrans("0123456789", "1" * 10)
_UNIT_WORD = re.compile(r"\W.*|\w{0,2}|volts?|seconds?|counts", re.IGNORECASE)
_UNITS_BESIDE = [{unit} for unit in ("V", "A", "W", "s", "nm")]
_COMMA_PAIR = re.compile(r"([-+]?\d+(?:\.\d+)?)(?:,(\d+)(\.\d+)?([eE][-+]?\d+)?)? ?[^\W\d]*")
_BAND_END = re.compile(r"\d ?\w?m\W*$")
_UNIT = re.compile(r"[(\[] ?([^()\[\]]*?) ?[)\]]$|(?:[/_]| in | )(\w+)$")
_UNIT_ROW = re.compile(r"[(\[].*[)\]]|sequence|seconds?|[mu]?s|nm", re.IGNORECASE)


def unit_in(name: str) -> str:
    """Return the unit at the end of a column's name, as in `Time (ms)` or `time_ms`."""
    if not (match := _UNIT.search(name)):
        return ""
    bare = match[2] or ""
    return match[1] or (bare if any(factor(bare, base) for base in "sVm") else "")


def find_format(
    text: str,
    settings: ReadSettings,
    start: int = 0,
    known: tuple[str, Iterable[int]] | None = None,
) -> TableFormat:
    """Return the reading that makes numbers of the most digits, within what `settings` fix.

    All before `start` is header. An instrument's separator and places of numbers may be `known`.
    """
    if fixed := settings.header_lines is not None:
        start = sum(len(line) + 1 for line in text.split("\n", settings.header_lines or 0)[:-1])
    lines = _sample(text, start)
    separator, places = known or _separator_and_places(lines, settings)
    form = TableFormat(separator, tuple(map(Column, places)))
    counts = {line: sum(map(is_value, form.cells(line))) for line in set(lines)}
    if not (most := max(counts.values())):
        raise SpiError("It holds no rows of numbers.")
    rows = [line for line in lines if counts[line] == most]
    form = _with_notation(form, [split(line, separator) for line in rows], settings)
    if not known and not fixed:
        _refuse_settings(form, rows, len(lines))
    first, end = find_rows(text, start, form, rows, fixed)
    return _with_names(replace(form, header=tuple(text[:first].splitlines()), rows=(first, end)))


def _sample(text: str, start: int) -> list[str]:
    """Return the first and last lines, and between them the first with a point or a comma."""

    def some(lines: Iterable[Line]) -> list[Line]:
        taken = [*islice(lines, _SAMPLE_LINES)]
        return taken[: 3 + _SAMPLE_CHARACTERS // max((len(line) for _, line in taken), default=1)]

    if not (head := some(forwards(text, start))):
        raise SpiError("It holds no rows of numbers.")
    after = head[-1][0] + len(head[-1][1])
    tail = some(backwards(text, after, len(text)))[::-1]
    # A long file may have a long header too, which must not outvote its rows.
    if len(tail) == _SAMPLE_LINES and sum(line[0].isalpha() for _, line in head) > len(head) / 2:
        head = []
    if tail and not re.search(r"\d[.,]\d", "".join(line for _, line in tail)):
        marks = {text.find(mark, after, tail[0][0]) for mark in ".,"} - {-1}
        head += sorted({next(forwards(text, text.rfind("\n", 0, at) + 1)) for at in marks})
    lines = [line for _, line in head + tail]
    # One that ends in a wavelength names the columns, unless the last does too.
    others = [line for line in lines if not _BAND_END.search(line[-9:])]
    return others if others[-1:] == lines[-1:] else lines


def _separator_and_places(lines: list[str], settings: ReadSettings) -> tuple[str, Iterable[int]]:
    """A tab, which need not occur, also stands for a single column."""
    starts = [line[:_SCORED_CHARACTERS] for line in lines]
    marks = [mark for mark in SEPARATORS.values() if mark == "\t" or mark in "".join(starts)]
    if settings.separator:
        marks = [SEPARATORS[settings.separator]]
    found = {mark: _commonest_places(starts, mark) for mark in marks}
    best = max(found, key=lambda mark: found[mark][1])
    if found[best][0] == (0,) and not settings.separator:
        # Splitting a few lines at spaces would make a reading of a title such as `32 patterns`.
        best = "\t" if best == " " and 2 * found["\t"][1] > found[best][1] else best
        if best == "\t" and settings.decimal != "comma" and _comma_separates(lines, settings):
            best = ","
    if not (places := _commonest_places(lines, best)[0]):
        raise SpiError("It holds no rows of numbers.")
    rows = [split(line, best) for line in lines]
    rows = [row for row in rows if any(map(is_value, row[places[0] :][:1]))]
    if len(rows) != 1:
        return best, places
    # Nothing marks a cell in a lone row as a label, so those among or like its numbers are flaws.
    places += tuple(n for n, cell in enumerate(rows[0]) if may_be_reading(cell, np.zeros(1)))
    return best, range(min(places), max(places) + 1)


def _commonest_places(lines: list[str], separator: str) -> tuple[tuple[int, ...], int]:
    """Return the set of numeric columns that holds the most values, and the count of digits."""
    # The last line may be cut off and the first may be a header, so those between win a tie.
    # With every digit made a 1, most lines and cells are alike and need only one look.
    shapes = Counter(line.translate(_ALL_ONES) for line in lines[-2::-1] + lines[-1:])
    found: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for line, count in shapes.items():
        cells = split(line, separator)
        values = set(filter(is_value, set(cells)))
        places = tuple([index for index, cell in enumerate(cells) if cell in values])
        in_a_cell = separator == " " and re.search(r"[\t;]|\D,|:\d+,", line)  # such as a date
        if "1" in "".join(values) and not (in_a_cell and len(places) < len(cells)):
            found[places] += [cells[index] for index in places] * count
    digits = {places: "".join(cells).count("1") for places, cells in found.items()}
    # Lines that start with a word are likelier to be settings, of which a header may have many.
    votes = {places: len(cells) * (1 if places[0] else 4) for places, cells in found.items()}
    places = max(found, key=lambda one: (votes[one], digits[one]), default=())
    return places, digits.get(places, 0)


def _comma_separates(lines: list[str], settings: ReadSettings) -> bool:
    """Tell lines such as `3,14` with two numbers from those with one."""
    matches = [_COMMA_PAIR.fullmatch(line.strip()) for line in lines]
    if any(re.fullmatch(r"[-+\d]+(,\d{3}){2,}\S*\s*", line) for line in lines):
        return True  # Without quotes, these are no millions.
    if not (pairs := [match for match in matches if match and match[2]]):
        return False
    if any(match[1] == "-0" or re.match(r"0\d", match[2]) for match in pairs):
        return False
    first = next(index for index, match in enumerate(matches) if match)
    if first and lines[first - 1].count(",") == 1 and re.search(r",\S", lines[first - 1]):
        return True  # The header names two columns.
    if any(match and not match[2] for match in matches[:-1]) or any(pair[4] for pair in pairs):
        return False
    left, right = (np.array([float(match[part]) for match in pairs]) for part in (1, 2))
    lists_indices = pairs[0][0] == "0,0" and right.max() < 1024
    if settings.decimal or lists_indices or (len(left) > 2 and axes.rises(left)):
        return True
    if first or len(set(left)) <= 3:
        return False
    raise Unclear(
        f"Lines such as '{pairs[0][0]}' may hold one decimal number or two whole ones; "
        "set decimal to comma, or separator to comma."
    )


def _with_notation(form: TableFormat, rows: list[list[str]], settings: ReadSettings) -> TableFormat:
    """Add the units that stand in or beside the cells, and the decimal mark."""
    columns, numbers = [], []
    by_place = [*zip_longest(*rows, fillvalue="")] + [("",)] * (form.columns[-1].place + 2)
    ends = [common_unit(parts["unit"])[0] for parts in map(parts_of, rows[0][-9:]) if parts]
    shared = {*chain(*_UNITS_BESIDE), mode(ends or [""])}
    for column in form.columns:
        found = [parts for parts in map(parts_of, by_place[column.place]) if parts]
        numbers.append([parts["number"] for parts in found])
        unit = mode([common_unit(parts["unit"])[0] for parts in found] or [""])
        unit = unit if len(rows) > 1 or unit in shared else ""  # or it is a slip, as in `1.5x`
        beside = by_place[column.place + 1]
        if unit:
            column = replace(column, unit=unit, unit_in="cell")
        elif beside[0].isalpha() and {common_unit(cell)[0] for cell in beside} in _UNITS_BESIDE:
            column = replace(column, unit=common_unit(beside[0])[0], unit_in="next cell")
        columns.append(column)
    form = replace(form, columns=tuple(columns))
    if settings.decimal:
        return replace(form, decimal=DECIMALS[settings.decimal], grouped=True)
    marked = [number for number in chain(*numbers) if "." in number or "," in number]
    if sure := next(filterfalse(is_number, chain(*numbers)), None):  # such as 1,234.5
        comma = re.search(r"[^,\d]\d+,\d+$|\.\d+\.", sure.lstrip("+-"))
        return replace(form, decimal="," if comma else ".", grouped=True)
    for series in numbers[:_SAMPLE_LINES] if len(rows) > 1 else [[*chain(*numbers)]]:
        whole = [float(number) for number in series if number.isdecimal()]
        unsure = [number for number in series if "." in number or "," in number]
        both = whole and unsure and all(map(is_grouped, unsure))
        if both and 3 * median(map(to_number, unsure)) < median(whole) < 1000:
            raise Unclear(f"'{unsure[0]}' may be a decimal or thousands; set decimal.")
    return replace(form, decimal=mode(["," if "," in one else "." for one in marked] or "."))


def _refuse_settings(form: TableFormat, rows: list[str], lines: int) -> None:
    """Refuse a few values after words, if the words all differ or most lines have no value."""
    labels = [split(row, form.separator)[: form.columns[0].place] for row in rows]
    keys = [" ".join(re.findall(r"[^\W\d]{2,}", " ".join(label))) for label in labels]
    few = all(keys) and len(form.columns) < 3 and 1 < len(rows) <= lines < 2 * _SAMPLE_LINES
    if few and (len(set(keys)) == len(rows) > 2 or 2 * len(rows) < lines):
        raise Unclear("It seems to hold settings, not readings; if not, set header_lines.")


def _with_names(form: TableFormat) -> TableFormat:
    """Add the names and units in the last one or two header lines, if they fit the columns."""
    last = form.columns[-1].place
    # Between spaces, any title would have enough words to name the columns.
    most = last + 1 if form.separator == " " else math.inf
    upper, lower = (cells if last < len(cells) <= most else [] for cells in map(form.names, (2, 1)))
    if (bands := [*dropwhile(not_, form.names()[::-1])]) and all(map(BAND.fullmatch, bands[:2])):
        # Wavelengths stand above the last columns, with or without cells above the first.
        lower = lower if lower[last:][:1] not in ([], [""]) else (bands + [""] * last)[last::-1]
    units = blank = [""] * (last + 1)
    if lower and _UNIT_ROW.fullmatch(lower[form.columns[0].place]):
        own = [name * (not _UNIT_WORD.fullmatch(name)) for name in lower]  # as in `nm,Dark`
        lower, units = [a or b for a, b in zip(upper or blank, own, strict=False)], lower
    elif not lower and re.search(r"[(\[]nm", " ".join(form.names())):
        units = ["nm", *blank]
    names, columns = lower or blank, []
    for column in form.columns:
        name = names[column.place]
        unit = column.unit or units[column.place].strip("()[]- ") or unit_in(name)
        columns.append(Column(column.place, name, unit, column.unit_in))
    return replace(form, columns=tuple(columns))
