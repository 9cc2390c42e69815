"""Tells what each column stands for: by the user's word, else by its name, else by its look."""

import re
from dataclasses import replace

import numpy as np

from napari_spi.errors import SpiError, check_known
from napari_spi.io.base import factor
from napari_spi.io.references import spectrum_roles
from napari_spi.io.settings import ROLES, ReadSettings, Unclear, choose_column
from napari_spi.io.text import axes
from napari_spi.io.text.cells import BAND, to_number
from napari_spi.io.text.find import unit_in
from napari_spi.io.text.format import Column, TableFormat
from napari_spi.io.text.table import Table

_TIME = re.compile(
    r"t$|t[\W_]|time|zeit|temps|tiempo|tempo|tijd|czas|时间|時間|время|seconds?$|x_value"
)
_WAVELENGTH = re.compile(r"wave|wellenl|longueur|longitud|lambda|λ|wl\b|波长|波長|nm$|bands?$")
_INDEX = re.compile(r"index|pattern|exposure|sample|frame|pixel|n[or]?\b")
_LEAST_RISING = 12  # Fewer readings may rise by chance.
_OPTICAL = (180, 2600)  # nm


def with_roles(table: Table, settings: ReadSettings) -> Table:
    """Return the table with a role for each column. Those that have one already keep it."""
    form = table.format
    if settings.column_roles:
        columns = _as_given(form.columns, settings.column_roles)
    else:
        columns, roles = list(form.columns), _found(table)
        for n, role in roles.items():
            if columns[n].role == "signal":
                columns[n] = replace(columns[n], role=role)
    if any(column.role == "wavelength" for column in columns):
        free = [n for n, column in enumerate(columns) if column.role == "signal"]
        names = [columns[n].name * (not settings.column_roles) for n in free]
        for n, role in zip(free, spectrum_roles(names), strict=True):
            columns[n] = replace(columns[n], role=role)
        columns = [*map(_with_length_unit, columns, table.values)]
    if settings.column:
        signals = {one.place: one.name for one in columns if one.role == "signal"}
        others = signals.keys() - {choose_column(settings.column, signals)}
        columns = [replace(one, role="skip") if one.place in others else one for one in columns]
    return replace(table, format=replace(form, columns=tuple(columns)))


def header_bands(form: TableFormat) -> tuple[dict[int, float], str]:
    """Return the columns that are named by a wavelength, as under `,400,410`, and the unit."""
    found = {n: band for n, one in enumerate(form.columns) if (band := BAND.fullmatch(one.name))}
    bands = {n: value for n, band in found.items() if (value := to_number(band[1]))}  # no corner
    unit = found[max(bands)][2] if bands else ""
    if unit or (len(bands) > 1 and axes.in_nanometres(np.array([*bands.values()]))):
        return bands, unit or "nm"
    return {}, ""


def _as_given(columns: tuple[Column, ...], text: str) -> list[Column]:
    given = re.findall(r"([^\W\d]+) *(\([^)]*\)|\[[^\]]*\])?", text)
    if not 0 < len(given) <= len(columns):
        raise SpiError(
            f"There are {len(given)} column roles for {len(columns)} column(s) of numbers."
        )
    changed = [replace(column, role="signal") for column in columns]
    for n, (role, unit) in enumerate(given):
        check_known("column role", role.lower(), ROLES)
        own = columns[n].unit if columns[n].unit_in != "header" else unit_in(unit)
        changed[n] = replace(changed[n], role=role.lower(), unit=own or columns[n].unit)
    return changed


def _named_axis(column: Column) -> str | None:
    name = column.name.lower()
    if _WAVELENGTH.match(name) or (column.unit.lower() == "nm" and not BAND.fullmatch(name)):
        return "wavelength"
    return "time" if _TIME.match(name) or factor(column.unit, "s") else None


def _found(table: Table) -> dict[int, str]:
    """Return the roles of the columns that are no signal."""
    columns, values = table.format.columns, table.values
    first, named = values[0], [*map(_named_axis, columns)]
    indexed = [n for n, column in enumerate(columns) if _INDEX.match(column.name.lower())]
    if len(columns) == 1:
        if indexed and any(table.format.names()[1:]) and axes.numbers_rows(first):
            return {0: "index"}  # beside a column that has lost its values
        return {0: "time"} if named == ["time"] and len(first) > 2 and axes.rises(first) else {}
    if any(column.role in ("index", "wavelength") for column in columns):
        return {}
    if not _WAVELENGTH.match(columns[0].name.lower()) and (bands := header_bands(table.format)[0]):
        others = [n for n in range(len(columns)) if n not in bands]  # counters, times or settings
        for n in others:
            is_setting = len(bands) >= axes.LEAST_BANDS and re.search(r"\w", columns[n].name)
            if (np.diff(values[n]) < 0).any() and not is_setting:
                raise SpiError(f"Its header has only {len(bands)} wavelengths for its rows.")
        return {n: "index" if n == 0 and axes.numbers_rows(first) else "skip" for n in others}
    steady = (n for n, role in enumerate(named) if role and len(first) > 1)
    steady = (n for n in steady if axes.rises(values[n]) or axes.rises(-values[n]))
    axis = 0 if named[0] else next(steady, None)
    roles = {n: "index" for n in indexed if len(first) > 2 and (np.diff(values[n]) == 1).all()}
    if axis != 0 and (axes.numbers_rows(first) or (len(first) == 1 and indexed[:1] == [0])):
        roles[0] = "index"
    if axis is not None:
        same = [(column.name, column.unit) for column in columns]
        repeats = [n for n, one in enumerate(same) if one == same[axis]]
        return roles | dict.fromkeys(repeats, str(named[axis]))
    if len(roles) == len(columns):
        return {0: "index"}
    return roles or _by_look(values)


def _by_look(values: np.ndarray) -> dict[int, str]:
    first, last, count = values[0], values[-1], values.shape[1]
    if axes.is_wavelengths(first) and not axes.is_wavelengths(values[1]):
        return {0: "wavelength"}
    if len(values) == count > 3:  # coefficients, or a picture
        return {}
    if axes.rises(first) and (count >= _LEAST_RISING or axes.is_smooth(first)):
        for unit, scale in (("m", 1e9), ("µm", 1e3)):
            low, second, high = first[[0, 1, -1]] * scale
            if _OPTICAL[0] < low and high < _OPTICAL[1] and 5 * (second - low) < low:
                raise Unclear(
                    f"Its first column, from {first[0]:g}, may be times or wavelengths; "
                    f'set column_roles to "time" or "wavelength ({unit})".'
                )
        return {0: "time"}
    evenly = count >= _LEAST_RISING and axes.is_smooth(last) and axes.rises(last)
    return {len(values) - 1: "time"} if evenly and (last % 1).any() else {}


def _with_length_unit(column: Column, values: np.ndarray) -> Column:
    """Wavelengths without a unit are in the one that makes them optical; pixels have none."""
    if column.role != "wavelength" or (column.unit and "number" not in column.name.lower()):
        return column
    if "number" in column.name.lower():
        return replace(column, unit="1/cm")
    scales = {"nm": 1.0} | ({"µm": 1e3, "m": 1e9} if (values % 1).any() else {})
    units = (unit for unit, scale in scales.items() if axes.in_nanometres(values * scale, 100))
    return replace(column, unit=next(units, "unknown"))
