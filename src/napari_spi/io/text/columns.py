"""Makes a trace, spectra or readings of columns whose roles are known."""

from itertools import pairwise

import numpy as np

from napari_spi.data import Readings, Trace
from napari_spi.errors import SpiError
from napari_spi.io.base import factor, shared_axis, spectra
from napari_spi.io.references import spectrum_roles, with_references
from napari_spi.io.settings import Unclear
from napari_spi.io.text import axes
from napari_spi.io.text.cells import split
from napari_spi.io.text.find import unit_in
from napari_spi.io.text.lines import forwards
from napari_spi.io.text.roles import header_bands
from napari_spi.io.text.table import Table, is_row


def to_content(table: Table, text: str = "") -> Trace | Readings:
    """`text` is the table's own, where rows of spectra may be labelled as dark or reference."""
    columns, rows = table.format.columns, range(table.values.shape[1])
    if not _having(table, "signal"):
        raise SpiError("It holds an axis, but no channel or spectrum.")
    if _having(table, "time"):
        return to_trace(table)
    kept, axis = _having(table, "signal", "dark", "white"), _having(table, "wavelength")
    table.sound(_having(table, "signal", "dark", "white", "index", "wavelength"), rows)
    values, roles = _in_volts(table, kept, rows), [columns[n].role for n in kept]
    if axis:
        _check_adjacent(table, sorted(axis + kept + _having(table, "skip")))
        wavelengths = shared_axis([table.values[n] for n in axis], "spectra")
        return with_references(spectra(values, wavelengths, columns[axis[0]].unit), roles)
    if table.gaps and not (_having(table, "index") or columns[0].place):  # no label was left behind
        gap = f"Line {table.gaps[0]} is empty, so a reading may be missing; fill it in or delete it"
        if table.gaps[0] == len(table.format.header) + 2:
            raise Unclear(f"{gap}, or set header_lines if the line above is a header.")
        raise SpiError(f"{gap}.")
    bands, unit = header_bands(table.format)
    if [*bands] == kept:
        _check_adjacent(table, kept)
        readings = spectra(values.T, np.array([*bands.values()]), unit)
        return with_references(readings, spectrum_roles(_labels(table, text)))
    signals = [role == "signal" for role in roles]
    names = [name_in_volts(columns[n].name) for n in _having(table, "signal")]
    levels = {role: values[roles.index(role)].mean() for role in {*roles} - {"signal"}}
    values = values if all(signals) else values[signals]
    named = all(names) and names != [f"Value {n + 1}" for n in range(len(names))]  # as we save them
    if 1 in values.shape:
        return Readings(values.reshape(-1), **levels)
    return Readings(values.T, metadata={"columns": names} if named else {}, **levels)


def to_trace(table: Table, clock: tuple[float, float] | None = None) -> Trace:
    """Return the channels against the time column, or a `clock`'s start and step in seconds."""
    columns, channels = table.format.columns, _having(table, "signal")
    if not channels:
        raise SpiError("It holds times, but no channel.")
    # Oscilloscopes leave the values empty at either end of a record.
    ended = ((row, line) for row, (_, line) in table.flawed.items() if line[-1] in "\r\n")
    cells = {row: table.format.cells(line) for row, line in ended}
    empty = {row for row, one in cells.items() if len(one) == len(columns) and one[0] and "" in one}
    every = range(table.values.shape[1])
    start, stop = (next((n for n in way if n not in empty), 0) for way in (every, every[::-1]))
    rows, clocks = range(start, stop + 1), _having(table, "index" if clock else "time")
    times = table.sound(clocks, rows) if clocks else np.array([np.arange(len(rows))])
    data, time = _in_volts(table, channels, rows), shared_axis(list(times), "channels")
    offset, step = clock or (0, factor(columns[clocks[0]].unit, "s") or 1)
    time = time if (offset, step) == (0, 1) else offset + time * step
    if (back := time[1:] < time[:-1]).any():
        before, after = time[back.argmax() :][:2]
        raise Unclear(
            f"Its time runs backwards, from {before:g} to {after:g} s; sort the rows, or to take "
            "them as they stand give that column the role skip in column_roles."
        )
    names = [name_in_volts(columns[n].name) or str(count) for count, n in enumerate(channels, 1)]
    return Trace(data, time, tuple(f"CH{name}" if name.isdigit() else name for name in names))


def _having(table: Table, *roles: str) -> list[int]:
    return [n for n, column in enumerate(table.format.columns) if column.role in roles]


def _in_volts(table: Table, kept: list[int], rows: range) -> np.ndarray:
    units = [table.format.columns[n].unit for n in kept]
    scales = np.array([[(unit and factor(unit, "V")) or 1] for unit in units])
    return table.sound(kept, rows) if (scales == 1).all() else table.sound(kept, rows) * scales


def name_in_volts(name: str) -> str:
    """Return a channel's name for values in volts: `CH1 (mV)` becomes `CH1 (V)`."""
    unit = unit_in(name)
    return "V".join(name.rsplit(unit, 1)) if factor(unit, "V") not in (None, 1) else name


def _labels(table: Table, text: str) -> list[str]:
    """Return the text before the numbers of each row."""
    form, (start, end) = table.format, table.format.rows
    if not (place := form.columns[0].place):
        return []
    lines = (line for at, line in forwards(text, start) if at < end and is_row(line, form))
    return [split(line[:80].replace('"', ""), form.separator)[:place][0] for line in lines]


def _check_adjacent(table: Table, kept: list[int]) -> None:
    """A column without numbers would shift every later spectrum or band. An axis may follow one."""
    columns = [table.format.columns[n] for n in kept]
    for before, column in pairwise(columns):
        place = before.place + 1 + (before.unit_in == "next cell")
        if column.place > place and column.role in ("signal", "skip"):
            name = "".join(table.format.names()[place : place + 1])
            if spectrum_roles([name, "raw"])[0] == "signal" or not name:
                raise SpiError(f"Column {place + 1} lies among the spectra, but holds no numbers.")


def as_readings(values: np.ndarray, names: list[str] | None = None) -> Readings:
    """Return an array's row or column as a series, and anything wider as one spectrum per row."""
    if 1 in values.shape:
        return Readings(values.reshape(-1))
    corner = int(values[0, 0] == 0 and axes.counts(values[1:, 0]))
    top, below = values[0, corner:], values[1:, corner:]
    if axes.is_wavelengths(top) and not axes.is_wavelengths(below[0]):
        return spectra(below, top)
    if len(values) == 2 and values.shape[1] > 3 and axes.numbers_rows(values[0]):
        return Readings(values[1])
    return Readings(values, metadata={"columns": names} if names and all(names) else {})
