"""Named spectra in other programs' files: tables, JCAMP-DX and ENVI spectral libraries.

Unlike a run's readings, they keep their names, and each may have its own axis and gaps.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.analysis.angles import FEWEST_BANDS
from napari_spi.analysis.library import Reference
from napari_spi.analysis.resampling import BAND, Grid, grid_of
from napari_spi.data import Readings
from napari_spi.errors import SpiError
from napari_spi.io import dispatch
from napari_spi.io.base import spectral_axis
from napari_spi.io.formats import envi, spectrometers, table
from napari_spi.io.settings import ReadSettings
from napari_spi.io.text import axes
from napari_spi.io.text.cells import is_number, split
from napari_spi.io.text.find import find_format, unit_in
from napari_spi.io.text.format import Column, TableFormat
from napari_spi.io.text.lines import forwards, load_text
from napari_spi.io.text.roles import header_bands, with_roles
from napari_spi.io.text.table import Table, is_row, read_table

_QUANTITIES = {
    "absorbance": r"absorbance|abs\b|log\W*1\W*[rt]\b",
    "reflectance": r"reflectance|transmittance|transmission|% ?[rt]\b",
    "intensity": r"counts",
}
_NO_NAME = re.compile(rf"(?:{'|'.join(_QUANTITIES.values())}|intensity|values?|y|\W)*", re.I)
_OWN_UNIT = re.compile(r"raman shift|cm\W*[1¹]\W*$|1 ?/ ?cm", re.IGNORECASE)
_AXIS = re.compile(
    r"^(wave ?(length|number)|wellen[lz]|(lambda|λ|wl)\b|(band|[nuµμ]m)$)|\(([nuµμ]m|eV)\)$|"
    + _OWN_UNIT.pattern,
    re.IGNORECASE,
)
_AXIS_UNIT = re.compile(r"[(\[]?([nuµμ]m|eV|cm\W*[1¹]|1 ?/ ?cm)[)\]]?", re.IGNORECASE)
_STATED = re.compile(r"^\W*([xy]) ?units?\s*[:=]\s*(.*\S)", re.IGNORECASE | re.MULTILINE)
_LARGEST_SPECTRUM = 2**22  # bytes of a table
_STATISTICS = (" standard deviation", " error (1 sd)")  # which the inspector writes beside a mean
_GAP = re.compile(r"|nan|n/?a|#n/[av]|-+", re.IGNORECASE)
_DELETED = -1e30  # The USGS marks a deleted value as −1.23e34.


def read_spectra(path: Path) -> list[Reference]:
    """Return the spectra in a file. Those without a name are called after it."""
    if not (found := dispatch.find_format(path)):
        raise SpiError("It holds no spectra." if path.exists() else "There is no such file.")
    text = load_text(path) if found is table.FORMAT else ""
    if text and table._vendor_reader(text) is None:
        spectra = [*_table(text)]
    elif found is spectrometers.JCAMP:
        spectra = [*_jcamp(path)]
    else:
        spectra = [*_rows(*(envi.library_spectra(path) if found is envi.FORMAT else _other(path)))]
    if not spectra:
        raise SpiError("It holds no spectra.")
    references = []
    for number, (name, grid, values, unit) in enumerate(spectra, 1):
        stated = (kind for kind, sign in _QUANTITIES.items() if re.search(sign, unit.strip(), re.I))
        name = name or path.stem + f" {number}" * (len(spectra) > 1)
        values = np.where(values > _DELETED, values, np.nan)
        references.append(Reference.on(grid, name, values, next(stated, None)))
    return references


def headed_spectrum(path: Path) -> Reference | None:
    """Return the only spectrum of a table whose header names the spectral axis, or else None."""
    with suppress(SpiError, OSError):  # It is something else, and `read` will name any fault.
        if dispatch.find_format(path) is table.FORMAT and path.stat().st_size < _LARGEST_SPECTRUM:
            first, *others = _with_headings(_layout(load_text(path))[0]).columns
            if _is_axis(first) and sum(not one.name.endswith(_STATISTICS) for one in others) == 1:
                spectrum, *more = read_spectra(path)
                return None if more else spectrum
    return None


Found = tuple[str, Grid, np.ndarray, str]  # the name, the axis, the values and their unit


def _grid(axis: np.ndarray, unit: str) -> Grid:
    return grid_of(*spectral_axis(axis, unit), len(axis))


def _other(path: Path) -> tuple[np.ndarray, np.ndarray | None, dict[str, Any]]:
    if not isinstance(content := dispatch.read(path), Readings):
        raise SpiError(f"It holds a {type(content).__name__}, not a library of spectra.")
    return np.atleast_2d(content.data), content.wavelengths, content.metadata


def _rows(rows: np.ndarray, nm: np.ndarray | None, metadata: dict[str, Any]) -> Iterator[Found]:
    names, grid = metadata.get("names", [""] * len(rows)), grid_of(nm, metadata, rows.shape[1])
    if len(names) != len(rows):
        raise SpiError(
            f"It has {len(names)} names for {len(rows)} spectra; a name may hold no comma."
        )
    for name, values in zip(names, rows, strict=True):
        yield name, grid, values, metadata.get("unit", "")


def _jcamp(path: Path) -> Iterator[Found]:
    blocks = spectrometers.jcamp_blocks(path)
    if "dark" in spectrometers.jcamp_roles(blocks):  # one measurement, with its dark and reference
        yield from _rows(*_other(path))
        return
    for block in blocks:
        axis, values, unit = spectrometers.jcamp_spectrum(block)
        unit = "Raman shift" if "raman" in block.get("DATATYPE", "").lower() else unit
        quantity = re.sub("^A$", "absorbance", block.get("YUNITS", ""))
        yield " ".join(block["TITLE"].split()), _grid(axis, unit), values, quantity


def _layout(text: str) -> tuple[TableFormat, list[list[str]]]:
    """Return a table's format, and the cells of its rows."""
    form = find_format(text, ReadSettings())
    lines = (line for at, line in forwards(text, form.rows[0]) if at < form.rows[1])
    rows = [split(line, form.separator) for line in lines if is_row(line, form)]
    return _with_short_columns(form, rows), rows


def _table(text: str) -> Iterator[Found]:
    form, rows = _layout(text)
    read = read_table(text, form)
    for number, (_, line) in read.flawed.items():
        if filled := [n for n, cell in enumerate(form.cells(line)) if not _GAP.fullmatch(cell)]:
            read.sound(filled, range(number, number + 1))
    bands, unit = header_bands(form)
    axis, spectra, corner = np.array([*bands.values()]), read.values.T, "".join(form.names()[:1])
    if len(bands) >= FEWEST_BANDS and (0 in bands or not _is_axis(form.columns[0])):
        if odd := [c.name for n, c in enumerate(form.columns) if n > min(bands) and n not in bands]:
            raise SpiError(f"Its header has {odd[0][:30]!r} where a plain wavelength should be.")
        labels, spectra = form.columns[min(bands)].place, spectra[:, [*bands]]
    elif _has_named_rows(form, spectra):
        labels, corner, unit = form.columns[0].place, "", ""
        axis = np.arange(spectra.shape[1], dtype=float)
        if _is_steady(spectra[0]):  # a header, which passed for values
            corner, axis, spectra = rows.pop(0)[0], spectra[0], spectra[1:]
    else:
        yield from _columns(replace(read, format=_with_headings(form)))
        return
    grid = _axis(read, Column(0, corner * bool(_AXIS.search(corner)), unit), axis)
    for row, values in zip(rows, spectra, strict=True):
        name = [*filterfalse(is_number, row[:labels]), *row[:labels], ""][0]  # not a serial number
        yield _as_typed(name), grid, values, ""


def _has_named_rows(form: TableFormat, rows: np.ndarray) -> bool:
    """Whether the rows have names and the columns none, and no axis runs down the first."""
    labelled = form.columns[0].place > 0 and not any(one.name for one in form.columns)
    return labelled and rows.shape[1] >= FEWEST_BANDS and not axes.is_wavelengths(rows[:, 0])


def _is_steady(values: np.ndarray) -> bool:
    return axes.rises(values) or axes.rises(-values)


def _with_headings(form: TableFormat) -> TableFormat:
    """Add to each name its unit from a row of units, or from a line such as `X Units: nm`."""
    stated = {axis.lower(): text for axis, text in _STATED.findall("\n".join(form.header))}
    upper, lower = (dict(enumerate(form.names(up))) for up in (2, 1))
    first, columns = form.columns[0].place, []
    two_rows = len(upper) == len(lower) and _AXIS_UNIT.fullmatch(lower.get(first, ""))
    for column in form.columns:
        name, unit = column.name, lower.get(column.place, "").strip("()[]- ")
        if two_rows and (column.place == first or _NO_NAME.fullmatch(unit)):
            name = upper.get(column.place, "") + f" ({unit})" * (column.place == first)
            column = replace(column, name=name, unit=unit)
        elif not name and (name := stated.get("x" if column.place == first else "y", "")):
            column = replace(column, name=name * (column.place == first), unit=unit_in(name))
            column = column if column.place == first else replace(column, unit=name)
        columns.append(column)
    return replace(form, columns=tuple(columns))


def _with_short_columns(form: TableFormat, rows: list[list[str]]) -> TableFormat:
    """Add the columns that hold numbers in only a few rows, and names that passed for units."""
    found, names = {one.place: one for one in form.columns}, dict(enumerate(form.names()))
    for place in range(form.columns[0].place, max(map(len, rows))):
        name = names.get(place, "")
        if place in found:
            if not found[place].name and found[place].unit == name:
                found[place] = replace(found[place], name=name)
        elif any(is_number(row[place]) for row in rows if place < len(row)):
            found[place] = Column(place, name, unit_in(name))
    return replace(form, columns=tuple(found[place] for place in sorted(found)))


def _columns(read: Table) -> Iterator[Found]:
    """Each column of wavelengths serves those after it. With none, the rows are a cube's bands."""
    columns, (start, *_) = read.format.columns, read.values
    first = next((n for n, column in enumerate(columns) if _is_axis(column)), None)
    start = start[~np.isnan(start)]
    steady = len(columns) > 1 and _is_steady(start)
    if first is None and steady and (len(columns[0].name) < 2 or axes.is_wavelengths(start)):
        first = 0
    axis_name = None if first is None else columns[first].name or None
    named = any(not (_is_axis(one) or _NO_NAME.fullmatch(one.name)) for one in columns[1:])
    given = np.ones(read.values.shape[1], bool)
    grid = _grid(np.arange(len(given)), BAND)
    for number in sorted(range(len(columns)), key=lambda n: n != first):
        column, values = columns[number], read.values[number]
        if number == first or _is_axis(column) or column.name == axis_name:
            grid = _axis(read, column, values[given := ~np.isnan(values)])
        elif not (column.name.endswith(_STATISTICS) or axes.counts(values)):
            plastic = column.name == "ABS" and named  # and not an absorbance
            name = "" if _NO_NAME.fullmatch(column.name) and not plastic else column.name
            words = re.findall(r"\w+ance\b", name) if name else [column.name]
            unit = column.unit * (column.unit != name)
            yield _as_typed(name), grid, values[given], " ".join([*words, unit])


def _is_axis(column: Column) -> bool:
    return bool(_AXIS.search(column.name))


def _axis(read: Table, column: Column, values: np.ndarray) -> Grid:
    if _OWN_UNIT.search(column.name):
        return _grid(values, column.name)
    alone = Table(replace(read.format, columns=(column,)), values[None])
    unit = with_roles(alone, ReadSettings(column_roles="wavelength")).format.columns[0].unit
    return _grid(values, BAND if axes.counts(values) else unit)


def _as_typed(name: str) -> str:
    """Undo the apostrophe that keeps a spreadsheet from taking a name for a formula."""
    return re.sub(r"^'(?=\s*[-=+@])", "", name)
