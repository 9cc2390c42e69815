"""Tells from a table's column labels and numbers whether it is a trace, spectra or readings."""

import math
import re
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from napari_spi.data import Readings, Trace
from napari_spi.errors import SpiError
from napari_spi.io.base import factor, shared_axis, spectra
from napari_spi.io.text.dialect import NUMBER, split, to_number
from napari_spi.io.text.table import Table

_TIME = re.compile(r"t$|t[\W_]|time|zeit|temps|tiempo|tempo|tijd|czas|时间|時間|время|seconds?$")
_WAVELENGTH = re.compile(r"wave|wellenl|longueur|longitud|lambda|λ|wl\b|波长|波長|nm$|bands?$")
_INDEX = re.compile(r"index|pattern|exposure|sample|frame|n[or]?\b")
_PLAIN_BRACKETS = str.maketrans("（）［］【】", "()[][]")
_UNIT = re.compile(r"[(\[] ?([^()\[\]]*?) ?[)\]]$|(?:[/_]| in | )(\w+)$")
_UNIT_ROW = re.compile(r"[(\[].*[)\]]|sequence|seconds?|[mu]?s|nm", re.IGNORECASE)
_BAND = re.compile(rf"(?:wl|band|λ)?[ _]?({NUMBER}) ?\(?(\D{{0,2}}m)?\)?", re.IGNORECASE)

_WAVELENGTH_RANGE = (150, 30_000)  # nm
_LEAST_BANDS = 4  # that can be told from readings by their look


@dataclass(frozen=True)
class Label:
    name: str = ""
    unit: str = ""

    @property
    def is_time(self) -> bool:
        return bool(_TIME.match(self.name.lower()) or factor(self.unit, "s"))

    @property
    def is_index(self) -> bool:
        return bool(_INDEX.match(self.name.lower()))

    @property
    def is_wavelength(self) -> bool:
        in_nm = self.unit.lower() == "nm" and not _BAND.fullmatch(self.name)
        return in_nm or bool(_WAVELENGTH.match(self.name.lower()))


def header_cells(line: str, delimiter: str) -> list[str]:
    line = line.lstrip("#% ").translate(_PLAIN_BRACKETS)
    if delimiter == " ":
        line = re.sub(r" (?=[(\[])(?<=\w )", "", line)
    return split(line, delimiter)


def labels_of(table: Table) -> list[Label]:
    """Return one label per column of `table.values`; empty ones where the header has none."""
    columns, delimiter = table.dialect.columns, table.dialect.delimiter
    lines = [header_cells(line, delimiter) for line in table.header[-2:]]
    # Between spaces, any title would have enough words to name the columns.
    most = columns[-1] + 1 if delimiter == " " else math.inf
    fits = [columns[-1] < len(cells) <= most for cells in lines]
    if not fits or not fits[-1]:
        first = Label(unit="nm") if fits and re.search(r"[(\[]nm", table.header[-1]) else Label()
        return [first] + [Label()] * (len(columns) - 1)
    rows = [[cells[column] for column in columns] for cells in compress(lines, fits)]
    if _UNIT_ROW.fullmatch(rows[-1][0]):
        names = rows[0] if len(rows) == 2 else [""] * len(columns)
        return [
            Label(name, unit.strip("()[]- ") or _unit_in(name))
            for name, unit in zip(names, rows[-1], strict=True)
        ]
    return [Label(name, _unit_in(name)) for name in rows[-1]]


def name_in_volts(name: str) -> str:
    """Return a channel's name for values in volts: `CH1 (mV)` becomes `CH1 (V)`."""
    unit = _unit_in(name)
    return "V".join(name.rsplit(unit, 1)) if factor(unit, "V") not in (None, 1) else name


def _unit_in(name: str) -> str:
    if not (match := _UNIT.search(name)):
        return ""
    bare = match[2] or ""
    return match[1] or (bare if any(factor(bare, base) for base in "sVm") else "")


def header_bands(table: Table) -> tuple[np.ndarray, str] | None:
    """Return the numbers and their unit that end the header's last line, as in `,400,410`."""
    cells = header_cells(table.header[-1], table.dialect.delimiter) if table.header else []
    while cells and not cells[-1]:
        cells.pop()
    matches = []
    while cells and (match := _BAND.fullmatch(cells.pop())):
        matches.append(match)
    if not matches or not 0 <= table.values.shape[1] - len(matches) <= 2:
        return None
    return np.array([to_number(match[1]) for match in reversed(matches)]), matches[0][2] or ""


def interpret(table: Table) -> Trace | Readings:
    """Go by the labels where there are any, and else by the look of the first column."""
    table, labels = _axis_first(table, labels_of(table))
    values, several = table.values, len(labels) > 1
    if several and labels[0].is_wavelength:
        return as_spectra(table, labels)
    bands = header_bands(table)
    if bands and (bands[1] or _in_wavelength_range(bands[0])):
        return _spectra_in_rows(table, bands[0], bands[1] or "nm")
    if labels[0].is_time and (several or _is_time(values[:, 0])):
        return as_trace(table, labels)
    lone_index = len(values) == 1 and labels[0].name == "Index"
    counted = several and (lone_index or _is_counter(values[:, 0]))
    _check_neighbours(table, counted)
    if several and _starts_with_wavelengths(values.T):
        return as_spectra(table, labels)
    if several and _is_time(values[:, 0]):
        return as_trace(table, labels)
    _check_complete(table, counted)
    return as_readings(values[:, counted:], [label.name for label in labels[counted:]])


def _axis_first(table: Table, labels: list[Label]) -> tuple[Table, list[Label]]:
    """Move a column named as time, wavelength or index to the front, and drop a spare index."""
    columns, order = table.values.T, [n for n, label in enumerate(labels) if label.name or n == 0]
    if labels[0].is_time or labels[0].is_wavelength:
        return table, labels
    axes = [n for n in order if labels[n].is_time or labels[n].is_wavelength]
    axes = [n for n in axes if abs(np.sign(np.diff(columns[n])).sum()) == len(columns[n]) - 1]
    named = [n for n in order if labels[n].is_index or (axes and n == 0)]
    counters = [n for n in named if _is_counter(columns[n])]
    if not (front := [*axes, *counters][:1]) or front == [0]:
        return table, labels
    kept = front + [n for n in range(len(labels)) if n not in front + counters]
    return replace(table, values=table.values[:, kept]), [labels[n] for n in kept]


def _spectra_in_rows(table: Table, axis: np.ndarray, unit: str) -> Readings:
    """Columns to the left of the spectra may count or time them."""
    leading, data = np.hsplit(table.values, [-len(axis)])
    if (np.diff(leading, axis=0) < 0).any():
        raise SpiError(f"Its header has only {len(axis)} wavelengths for its rows' values.")
    columns = table.dialect.columns[-len(axis) :]
    if skipped := set(range(columns[0], columns[-1])).difference(columns):
        raise SpiError(f"Column {min(skipped) + 1} lies among the spectra, but holds no numbers.")
    counted = leading.size > 0 and _is_counter(leading[:, 0])
    if len(axis) < _LEAST_BANDS and not counted and re.match(r"[,;\t] *\d", table.header[-1]):
        _check_neighbours(table, counted)  # These may be the values of a row with a hole.
    _check_complete(table, counted)
    return spectra(data, axis, unit)


def as_readings(values: np.ndarray, names: list[str] | None = None) -> Readings:
    """Return a row or a column as a series, and anything wider as one spectrum per row."""
    if 1 in values.shape:
        return Readings(values.reshape(-1))
    if names == [f"Value {n + 1}" for n in range(values.shape[1])]:  # as we save them
        return Readings(values)
    if _starts_with_wavelengths(values):
        return spectra(values[1:], values[0])
    if values[0, 0] == 0 and _starts_with_wavelengths(values[:, 1:]) and _is_counter(values[1:, 0]):
        return spectra(values[1:, 1:], values[0, 1:])
    if len(values) == 2 and _is_counter(values[0]) and values.shape[1] > 3:
        return Readings(values[1])
    return Readings(values, metadata={"columns": names} if names and all(names) else {})


def as_trace(table: Table, labels: list[Label], time: np.ndarray | None = None) -> Trace:
    """Return the channels in volts, against `time` or else the table's first column."""
    columns, first = table.values.T, labels[0]
    clocks = [0] if time is None else []
    clocks += [n for n in range(1, len(labels)) if first.name and labels[n] == first]
    channels = [n for n in range(len(labels)) if n not in clocks]
    if not channels:
        raise SpiError("It holds times, but no channel.")
    if time is None:
        time = shared_axis([columns[n] for n in clocks], "channels")
        time = _scaled(time, factor(first.unit, "s"))
    # A slice, where it will do, saves copying a long record.
    data = columns[1:] if clocks == [0] else columns[channels]
    data = _scaled(data, np.array([[factor(labels[n].unit, "V") or 1] for n in channels]))
    names = [name_in_volts(labels[n].name) or str(count) for count, n in enumerate(channels, 1)]
    return Trace(data, time, tuple(f"CH{name}" if name.isdigit() else name for name in names))


def _scaled(values: np.ndarray, scale: np.ndarray | float | None) -> np.ndarray:
    return values if scale is None or np.all(scale == 1) else values * scale


def as_spectra(table: Table, labels: list[Label], unit: str | None = None) -> Readings:
    """Return one spectrum per column, after a column of wavelengths."""
    _check_complete(table, True)
    columns, names = table.values.T, [label.name.lower() for label in labels]
    axes = [n for n, one in enumerate(labels) if n == 0 or (one == labels[0] and one.is_wavelength)]
    axis = shared_axis([columns[n] for n in axes], "spectra")
    kept = [n for n in range(len(labels)) if n not in axes]
    if any(name.startswith("dark") for name in names):
        kept = [n for n in kept if not names[n].startswith(("dark", "ref"))]
        kept = [n for n in kept if names[n] in ("sample", "scope")][:1] or kept
    if not kept:
        raise SpiError("It holds wavelengths, but no spectrum of a sample.")
    if "number" in names[0]:
        unit = "1/cm"
    unit = unit or labels[0].unit or ("nm" if _in_wavelength_range(axis) else "unknown")
    return spectra(columns[kept], axis, unit)


def _check_complete(table: Table, numbered: bool) -> None:
    """A lost row would shift every later reading against its pattern."""
    if table.trimmed:
        raise SpiError(f"Line {table.trimmed} lacks a value.")
    labelled = table.dialect.columns[0] > 0  # A lost reading would have left its label behind.
    if table.gap and not (numbered or labelled):
        raise SpiError(
            f"Line {table.gap} is empty, so a reading may be missing; fill it in or delete it."
        )


def _check_neighbours(table: Table, counted: bool) -> None:
    """Refuse a line beside the rows that is written like them, but for a hole or a word."""
    starts_at_zero = counted and table.values[0, 0] == 0
    above = table.header[-1] if table.header and not starts_at_zero else ""
    for which, line in (("first", above), ("last", table.footer)):
        if not line or line.startswith("#"):
            continue
        shapes = (re.sub(r"[-+]?\d+", "0", each) for each in (line, table.first_row))
        cells, row = (split(shape, table.dialect.delimiter) for shape in shapes)
        alike = {a for a, b in zip(cells, row, strict=False) if a == b and "0" in a}
        # Whole numbers alone may name the columns.
        if len(cells) == len(row) and alike and (alike != {"0"} or ("" in cells and not counted)):
            raise SpiError(f"Its {which} row, {line[:40]!r}, lacks a number.")


def _in_wavelength_range(axis: np.ndarray) -> bool:
    return bool(_WAVELENGTH_RANGE[0] <= axis.min() and axis.max() <= _WAVELENGTH_RANGE[1])


def _starts_with_wavelengths(rows: np.ndarray) -> bool:
    return len(rows) > 1 and _is_wavelength_axis(rows[0]) and not _is_wavelength_axis(rows[1])


def _is_wavelength_axis(series: np.ndarray) -> bool:
    """Whether numbers of the right size advance in steps that change only slowly."""
    if len(series) < _LEAST_BANDS or not _in_wavelength_range(series):
        return False
    steps = np.diff(series)
    return bool(np.mean(abs(np.diff(steps)) < 0.15 * abs(steps[1:])) >= 0.9)


def _is_time(series: np.ndarray) -> bool:
    steps = np.diff(series)
    return len(series) > 2 and bool((steps > 0).all()) and not _is_counter(series)


def _is_counter(series: np.ndarray) -> bool:
    """Whether a column numbers the rows, or pairs of them, from 0 or 1."""
    if len(series) < 2 or series[0] not in (0, 1):
        return False
    counted = np.arange(len(series))
    if len(series) > 3 and np.array_equal(series, series[0] + counted // 2):
        return True
    steps = np.diff(series)
    if (steps == 1).all():
        return True
    if (steps == 1).mean() > 0.8 and (steps >= 0).all() and not (steps % 1).any():
        at = int((steps != 1).argmax())
        raise SpiError(
            f"Its row numbers go from {series[at]:.0f} to {series[at + 1]:.0f}, "
            "so a reading is missing or repeated."
        )
    return False
