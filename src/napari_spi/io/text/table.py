"""The one reader of text tables: finds the block of numbers between a header and a footer."""

import re
from dataclasses import dataclass

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.io.base import factor
from napari_spi.io.text.dialect import BEGUN_NUMBER, Dialect, is_value, sniff, split
from napari_spi.io.text.lines import BLANK, Text, backwards, count_lines, decode, forwards, sampled
from napari_spi.io.text.rows import check_row, parse_rows

_SUMMARY = re.compile(r"\W*(total|sum|mean|average|median|min|max|std)\b", re.IGNORECASE)
_LEAST_FIXED_NUMBERS = 16  # that show a fixed count of decimals

_NUMBER_IN_TEXT = re.compile(
    r"""
    (\D*?)
    (?: (?<![^\W\d]) | (?=[.,]) )  # The digits of a name, such as CH1, are no number.
    ( [.,．]*\d (?: [.,．]*\d | [ ']\d{3}\b )* )
    (.*)
    """,
    re.VERBOSE,
)
_DATE = re.compile(r"\d\d?\.\d\d?\.\d\d|\d{4}\.\d\d?\.\d")
_WORD = re.compile(r"[^\W\d]+|#")
_ABOUT_A_READING = re.compile(
    r"\W*(about|approx\w*|around|ca|circa|roughly|err|error|failed|missing|timeout"
    r"|clipped|saturated|over ?(flow|load|range)|ovld|\?)\W*",
    re.IGNORECASE,
)
_LONGEST_CELL = 80
_LEAST_COUNT = 100  # A smaller whole number after a word is likelier a name, as in `Run 12`.


@dataclass(frozen=True)
class Table:
    """A block of finite numbers and the text around it.

    Whether a `gap` or a `trimmed` line matters depends on what the table holds.
    """

    values: np.ndarray  # (rows, columns), from the columns of numbers only
    header: list[str]  # the lines above them, without blank ones
    dialect: Dialect
    first_row: str  # as it is written
    footer: str  # the first line below the rows that is no summary
    gap: int  # the number of the first empty line among the rows, or 0
    trimmed: int  # the number of a line just outside them that lacks values, or 0

    def setting(self, key: str) -> str | None:
        """Return what follows `key`, a regular expression, at the start of a header line."""
        pattern = rf"^\W*(?:{key})\"?[ \t]*[,;:=\t][ \t\"]*([^,;\t\"\n]*)"
        match = re.search(pattern, "\n".join(self.header), re.IGNORECASE | re.MULTILINE)
        return match[1].strip() if match else None


def parse_table(text: Text, start: int = 0, dialect: Dialect | None = None) -> Table:
    """Return the table in `text`. Whatever lies before the byte `start` is header."""
    guessed = dialect is None
    dialect = dialect or sniff(text, start)
    first, leading = _first_row(text, start, dialect)
    end, trailing = _last_row(text, first, dialect)
    if end == len(text):
        _check_last_number(text, first, dialect)
    above = text[:first].splitlines()
    values, gap, next_line = parse_rows(text, first, end, dialect, len(above) + 1)
    header = _filled(above[: len(above) - leading], 1)
    below = _filled(text[end:].splitlines(), next_line)
    footer = [(line, number) for line, number in below[:1] if not _SUMMARY.match(line)]
    first_row = decode(next(forwards(text, first))[1])
    for line, number in header[-1:] + footer:
        _check_neighbour(line, number, dialect, values)
    if guessed and len(values) == 1:
        _check_row_ends(first_row, dialect, values)
    lines, after = [line for line, _ in header], footer[0][0] if footer and not trailing else ""
    trimmed = len(above) if leading else next_line if trailing else 0
    return Table(values, lines, dialect, first_row, after, gap, trimmed)


def _filled(lines: list[bytes], first_number: int) -> list[tuple[str, int]]:
    """Return each line that is not blank, with its number."""
    return [(decode(line), n) for n, line in enumerate(lines, first_number) if line.strip(BLANK)]


def _starts_row(cells: list[str]) -> bool:
    """A rule of dashes is no row."""
    return bool(cells) and is_value(cells[0]) and set(cells[0]) != {"-"}


def _lacks_values(cells: list[str], dialect: Dialect) -> bool:
    whole = len(cells) == len(dialect.columns)
    return whole and "" in cells and all(is_value(cell) for cell in cells if cell)


def _first_row(text: Text, start: int, dialect: Dialect) -> tuple[int, int]:
    """Return where the rows begin, and how many lines just above them lack some values."""
    lacking, first_hole = 0, None
    for offset, line in forwards(text, start):
        cells = dialect.cells(decode(line))
        if line.strip() == b'""':  # how pandas writes a lone missing value
            lacking += 1
        elif not _starts_row(cells):
            lacking = 0
        elif _lacks_values(cells, dialect):
            lacking += 1
            first_hole = first_hole or (offset, split(decode(line), dialect.delimiter))
        elif 2 * sum(map(is_value, cells)) >= len(dialect.columns):
            return offset, lacking
    if first_hole:
        offset, cells = first_hole
        check_row(cells, dialect.columns, count_lines(text[: offset + 1]), finished=True)
    raise SpiError("It holds no rows of numbers.")


def _last_row(text: Text, first: int, dialect: Dialect) -> tuple[int, bool]:
    """Return where the rows end, and whether a line below them lacks some values."""
    lacking = False
    for offset, line in backwards(text, first):
        cells, finished = dialect.cells(decode(line)), line.endswith((b"\n", b"\r"))
        if not cells or _SUMMARY.match(decode(line)):
            continue
        if line.strip() == b'""' or (finished and any(cells) and _lacks_values(cells, dialect)):
            lacking = True
        elif _starts_row(cells) or BEGUN_NUMBER.fullmatch(cells[0]):
            return offset + len(line), lacking
    raise SpiError("It holds no rows of numbers.")


def _check_last_number(text: Text, first: int, dialect: Dialect) -> None:
    """Refuse an unfinished last line whose last number is shorter than a fixed format allows."""
    if text[-1] in b"\r\n":
        return
    rows = [dialect.cells(decode(line)) for _, line in sampled(backwards(text, first))]
    last, *others = [cells[-1] for cells in rows if cells] if len(rows) > 1 else rows[0][:-100:-1]
    lengths = {_decimals(cell) for cell in others}
    fixed = len(others) >= _LEAST_FIXED_NUMBERS and len(lengths) == 1
    if fixed and _decimals(last) < min(lengths):
        raise SpiError(f"The file is cut off inside its last number, '{last}'.")


def _decimals(cell: str) -> int:
    return len(re.sub(r"^[^.,]*", "", cell))


def _check_neighbour(line: str, number: int, dialect: Dialect, values: np.ndarray) -> None:
    """Refuse the line just above or below the rows if it looks like one more of them.

    Skipping a mistyped reading, such as `about 0.5`, would shift all later ones by a pattern.
    """
    cells = dialect.cells(line)
    if line.lstrip().startswith(("#", "%", "//")) or len(cells) < len(dialect.columns):
        return
    texts = [(cell, values[:, n]) for n, cell in enumerate(cells) if cell and not is_value(cell)]
    if texts and all(_may_be_reading(*text) for text in texts):
        raise SpiError(
            f"Line {number} has {texts[0][0][:30]!r}, which is not a number but may be a reading; "
            "correct it, or start the line with # if it is a note."
        )


def _check_row_ends(row: str, dialect: Dialect, values: np.ndarray) -> None:
    """Refuse a lone row whose label, at either end, looks like one more of its values."""
    cells, first, last = split(row, dialect.delimiter), dialect.columns[0], dialect.columns[-1]
    for cell in cells[:first] + cells[last + 1 :]:
        if _may_be_reading(cell, values):
            raise SpiError(
                f"Its row has {cell[:30]!r}, which is not a number but may be a reading; "
                "correct it or delete it."
            )


def _may_be_reading(cell: str, readings: np.ndarray) -> bool:
    cell = cell[:_LONGEST_CELL]
    if not (match := _NUMBER_IN_TEXT.fullmatch(cell)):
        return bool(_ABOUT_A_READING.fullmatch(cell))
    before, number, after = match.groups()
    words_before, words_after = _WORD.findall(before), _WORD.findall(after)
    is_setting = ":" in before or "=" in before.strip("<>=~ ") or len(words_before) > 1
    is_time_or_length = words_after and any(factor(words_after[0], base) for base in "sm")
    if is_setting or is_time_or_length or _DATE.match(number):
        return False
    if not number.isdecimal() or any(map(_ABOUT_A_READING.fullmatch, (before, after))):
        return True
    if re.search(r"\d", after):  # a size, date or time, such as 64x64
        return False
    if not words_before and len("".join(words_after)) <= 2:
        return True
    return max(_LEAST_COUNT, readings.min() / 2) <= int(number) <= 4 * readings.max()
