"""Text tables: plain readings, and the exports of oscilloscopes and spectrometers."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.data.measurement import Measurement
from napari_spi.data.raw import Readings, Trace, band_count
from napari_spi.errors import SpiError
from napari_spi.io.base import Format
from napari_spi.io.tables import write_columns
from napari_spi.io.text.columns import interpret, name_in_volts
from napari_spi.io.text.dialect import sniff, split
from napari_spi.io.text.lines import Text, count_lines, decode, is_text, mapped_text
from napari_spi.io.text.table import parse_table
from napari_spi.io.text.vendors import counted_table, vendor_reader

_LONG_ROW_BYTES = 2**15


def _ours(path: Path, head: bytes) -> bool:
    """Whether the rows hold only numbers and time stamps, and are not napari's own points."""
    if vendor_reader(head):
        return True
    delimiter = sniff(head).delimiter
    rows = [split(decode(line), delimiter) for line in head.splitlines()[-20:]]
    wordy = sum(any(re.fullmatch(r"\D{4,}", cell) for cell in row) for row in rows)
    return b"axis-0" not in head and 2 * wordy <= len(rows)


def _read(path: Path) -> Trace | Readings:
    with mapped_text(path) as text:
        if reader := vendor_reader(text):
            return reader(text)
        return _long_row(text) or interpret(counted_table(text))


def _long_row(text: Text) -> Readings | None:
    """Read a file of one long row as a column, which is far quicker; None at any doubt."""
    if len(text) < _LONG_ROW_BYTES or any(text.find(end, 0, -2) >= 0 for end in (b"\n", b"\r")):
        return None
    with suppress(SpiError):
        delimiter = sniff(text[: _LONG_ROW_BYTES // 8]).delimiter
        column = text[:].replace(delimiter.encode(), b"\n")
        values = parse_table(column).values
        if values.shape == (count_lines(column.rstrip()), 1):
            return Readings(values[:, 0])
    return None


def _write(path: Path, content: Any) -> None:
    if isinstance(content, Trace):
        header = ("Time (s)", *map(name_in_volts, content.channels))
        write_columns(path, header, content.time, content.data.T)
        return
    if isinstance(content, Measurement):
        content = Readings(content.columns(), content.wavelengths if content.frames == 1 else None)
    if not isinstance(content, Readings):
        raise SpiError("A CSV file holds a trace, readings or signals; use .tif or .spi.")
    table = content.data.reshape(len(content), -1)
    write_columns(path, ("Index", *_column_names(content)), np.arange(len(table)), table)


def _column_names(readings: Readings) -> list[str]:
    if readings.wavelengths is not None:
        return [f"{wavelength} nm" for wavelength in readings.wavelengths]
    known, count = readings.metadata, band_count(readings.data)
    names = known.get("columns") or [f"{known['axis_unit']}: {x}" for x in known.get("axis", ())]
    return names if len(names) == count else [f"Value {n + 1}" for n in range(count)]


FORMAT = Format(
    lambda path, head: is_text(head), _read, _write, (".csv",), last_resort=True, ours=_ours
)
