"""Text tables: plain readings, and the exports of oscilloscopes and spectrometers."""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.data import Measurement, Readings, Trace, band_count
from napari_spi.errors import SpiError
from napari_spi.io.base import Format
from napari_spi.io.settings import ReadSettings
from napari_spi.io.tables import write_columns
from napari_spi.io.text import columns, lines
from napari_spi.io.text.columns import Label, as_spectra, as_trace, interpret, labels_of
from napari_spi.io.text.dialect import Dialect, is_number, is_value, sniff, split, to_number
from napari_spi.io.text.lines import Text, decode
from napari_spi.io.text.table import Table, parse_table

_LONG_ROW_BYTES = 2**15
_HEADER_BYTES = 2**12
_TEKTRONIX_ROW = rb"record length[ \"]*([,;\t])[^\r\n]*?\1[a-z \"]*(\1[ \"]*[-+\d][-+\d.,e\"]*){2}"
_LABVIEW_SEGMENT = re.compile(rb"Channels(?<=[\r\n]Channels)[\t,]")  # quickest with the word first


def _ours(path: Path, head: bytes) -> bool:
    """Whether the rows hold only numbers and time stamps, and are not napari's own points."""
    if _vendor_reader(head):
        return True
    delimiter = sniff(head).delimiter
    rows = [split(decode(line), delimiter) for line in head.splitlines()[-20:]]
    wordy = sum(any(re.fullmatch(r"\D{4,}", cell) for cell in row) for row in rows)
    return b"axis-0" not in head and 2 * wordy <= len(rows)


def _read(path: Path, settings: ReadSettings) -> Trace | Readings:
    with lines.mapped_text(path) as text:
        if reader := _vendor_reader(text):
            return reader(text)
        return _long_row(text) or interpret(_counted_table(text))


def _long_row(text: Text) -> Readings | None:
    """Read a file of one long row as a column, which is far quicker; None at any doubt."""
    if len(text) < _LONG_ROW_BYTES or any(text.find(end, 0, -2) >= 0 for end in (b"\n", b"\r")):
        return None
    with suppress(SpiError):
        delimiter = sniff(text[: _LONG_ROW_BYTES // 8]).delimiter
        column = text[:].replace(delimiter.encode(), b"\n")
        values = parse_table(column).values
        if values.shape == (lines.count_lines(column.rstrip()), 1):
            return Readings(values[:, 0])
    return None


def _write(path: Path, content: Any) -> None:
    if isinstance(content, Trace):
        header = ("Time (s)", *map(columns.name_in_volts, content.channels))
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


def _vendor_reader(text: Text) -> Callable[[Text], Trace | Readings] | None:
    """Return None for an instrument that adds nothing to a plain table."""
    head = text[:_HEADER_BYTES].lower()
    return next((reader for sign, reader in _READERS if re.search(sign, head)), None)


def _counted_table(text: Text, start: int = 0) -> Table:
    """Return the table, with a warning if its header announces another length."""
    table = parse_table(text, start)
    declared = table.setting("Record Length|Number of Pixels in (?:Processed )?Spectrum")
    _check_count(declared, *table.values.shape)
    return table


def _check_count(declared: str | None, *counts: int) -> None:
    if declared and is_value(declared) and _number(declared) not in counts:
        message = f"The header announces {declared} points, but the file holds {counts[0]}."
        warnings.warn(message, stacklevel=1)


def _number(cell: str | None) -> float:
    if not cell or not is_number(cell):
        raise SpiError(f"Its header has '{(cell or '')[:30]}' where a number should be.")
    return to_number(cell)


def _row(table: Table, first_cell: str) -> list[str]:
    """Return the last header line that starts with a cell of this text."""
    for line in reversed(table.header):
        cells = columns.header_cells(line, table.dialect.delimiter)
        if cells and cells[0].lower() == first_cell.lower():
            return [cell for cell in cells if cell] + [""] * 2
    raise SpiError(f"Its header lacks the '{first_cell}' line.")


def _rigol_indexed(text: Text) -> Trace:
    table = _counted_table(text)
    numbers = [cell for cell in _row(table, "Sequence") if is_value(cell)]
    start, step = map(_number, [*numbers, "", ""][:2])
    time = start + table.values[:, 0] * step
    return as_trace(replace(table, values=table.values[:, 1:]), labels_of(table)[1:], time)


def _rigol_untimed(text: Text) -> Trace:
    table = _counted_table(text)
    header = " ".join(table.header)
    found = (re.search(rf"{key} *= *([-+.\de]*)", header, re.I) for key in ("t0", "tInc"))
    start, step = (_number(match and match[1]) for match in found)
    return as_trace(table, labels_of(table), start + np.arange(len(table.values)) * step)


def _tektronix_beside(text: Text) -> Trace:
    """Each channel has six columns: three of settings, time, volts and an empty one."""
    start = len(re.split(rb'"? *record length', text[:_HEADER_BYTES].lower())[0])
    head = [decode(line) for _, line in lines.sampled(lines.forwards(text, start))]
    delimiter = re.findall("[,;\t]", head[0])[0]
    rows = [split(line, delimiter) for line in head]
    blocks = range(0, max(1, len(rows[0]) - 4), 6)
    used = tuple(block + column for block in blocks for column in (3, 4))
    table = parse_table(text, start, Dialect(delimiter, used))
    _check_count(rows[0][1], len(table.values))
    sources = next((row[1::6] for row in rows if row[:1] == ["Source"]), [])
    names = (sources + [""] * len(blocks))[: len(blocks)]
    return as_trace(table, [label for name in names for label in (Label("Time"), Label(name))])


def _lecroy(text: Text) -> Trace:
    names = re.search(rb"^\W?Time\W+Ampl", text, re.M | re.I)
    table = _counted_table(text, names.start() if names else 0)
    trace = as_trace(table, labels_of(table))
    segments, size = (_number(cell) for cell in [*_row(table, "Segments"), ""][1:4:2])
    if segments == 1:
        _check_count(f"{size:.0f}", len(trace.time))
        return trace
    rows = [split(line, table.dialect.delimiter) for line in table.header if line[0] == "#"]
    if len(trace.time) != segments * size or len(rows) != segments:
        raise SpiError(f"It is cut off: {segments:.0f} segments of {size:.0f} samples are due.")
    since_first = [_number([cell for cell in row if cell][-1]) for row in rows]
    time = trace.time
    if (np.diff(time) < 0).any():
        time = time + np.repeat(since_first, int(size))
    return replace(trace, time=time, metadata={"segments": len(rows)})


def _labview(text: Text) -> Trace:
    """Segments, which may each repeat the header, are joined."""
    starts = [match.start() for match in _LABVIEW_SEGMENT.finditer(text)]
    untimed = re.search(rb"X_Columns[\t,]No", text[:_HEADER_BYTES])
    parts = [
        _labview_segment(text[start:end], bool(untimed))
        for start, end in zip([0, *starts[1:]], [*starts[1:], None], strict=True)
    ]
    if len({part.channels for part in parts}) > 1:
        raise SpiError("Its segments hold different channels; save them one by one.")
    data, time = np.hstack([part.data for part in parts]), np.hstack([part.time for part in parts])
    if (np.diff(time) < 0).any() and len(parts[0].time) > 1:  # Each segment counted from zero.
        time = time[0] + np.arange(len(time)) * (time[1] - time[0])
    return Trace(data, time, parts[0].channels)


def _labview_segment(text: Text, untimed: bool) -> Trace:
    if not (names := re.search(rb"(?<=[\r\n])X_Value([\t,])[^\r\n]*", text)):
        raise SpiError("It is cut off before its X_Value line.")
    delimiter = names[1].decode()
    cells = split(decode(names[0]), delimiter)
    used = tuple(n for n, cell in enumerate(cells) if cell not in ("", "Comment"))[untimed:]
    if not used:
        raise SpiError("It names no channel.")
    table = parse_table(text, names.end(), Dialect(delimiter, used))
    if len(table.values) < _number(declared := _row(table, "Samples")[1]):
        _check_count(declared, len(table.values))
    labels, time = [Label(cells[column]) for column in used], None
    if untimed:
        start, step = (_number(_row(table, key)[1]) for key in ("X0", "Delta_X"))
        time = start + np.arange(len(table.values)) * step
    return as_trace(table, labels, time)


def _ocean(text: Text) -> Trace | Readings:
    table = _counted_table(text, text.find(b">>>>>"))
    if table.values.shape[1] > 2 or columns.header_bands(table):
        return interpret(table)
    mode = table.setting("XAxis mode") or "Wavelengths"
    unit = "nm" if mode.lower().startswith("wavelength") else mode
    return as_spectra(table, [Label()] * table.values.shape[1], unit)


def _thorlabs(text: Text) -> Readings:
    if not (marker := re.search(rb"\[Data\]", text, re.I)):
        raise SpiError("It is cut off before its [Data] line.")
    table = parse_table(text, marker.end())
    return as_spectra(table, [Label()] * table.values.shape[1], table.setting("XAxisUnit"))


# What marks each instrument's header, in lower case.
_READERS: tuple[tuple[bytes, Callable[[Text], Trace | Readings]], ...] = (
    (rb"\Alabview measurement", _labview),
    (_TEKTRONIX_ROW, _tektronix_beside),
    (rb"start(?<=\Wstart)[ \"]*[,;\t]\W*increment", _rigol_indexed),
    (rb"tinc(?<!\wtinc) *=", _rigol_untimed),
    (rb"segments\W+\d+\W+segmentsize", _lecroy),
    (rb">>>>>(?<![^\r\n]>>>>>)", _ocean),
    (rb"\A#thorlabs", _thorlabs),
)

FORMAT = Format(
    lambda path, head: lines.is_text(head), _read, _write, (".csv",), last_resort=True, ours=_ours
)
