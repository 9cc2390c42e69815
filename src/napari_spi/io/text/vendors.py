"""What instruments add to a plain table. Those not named here need nothing of their own."""

import re
import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from napari_spi.data.raw import Readings, Trace
from napari_spi.errors import SpiError
from napari_spi.io.text.columns import (
    Label,
    as_spectra,
    as_trace,
    header_bands,
    header_cells,
    interpret,
    labels_of,
)
from napari_spi.io.text.dialect import Dialect, is_number, is_value, split, to_number
from napari_spi.io.text.lines import Text, decode, forwards, sampled
from napari_spi.io.text.table import Table, parse_table

_HEADER_BYTES = 2**12
_TEKTRONIX_ROW = rb"record length[ \"]*([,;\t])[^\r\n]*?\1[a-z \"]*(\1[ \"]*[-+\d][-+\d.,e\"]*){2}"
_LABVIEW_SEGMENT = re.compile(rb"Channels(?<=[\r\n]Channels)[\t,]")  # quickest with the word first


def vendor_reader(text: Text) -> Callable[[Text], Trace | Readings] | None:
    head = text[:_HEADER_BYTES].lower()
    return next((reader for sign, reader in _READERS if re.search(sign, head)), None)


def counted_table(text: Text, start: int = 0) -> Table:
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
        cells = header_cells(line, table.dialect.delimiter)
        if cells and cells[0].lower() == first_cell.lower():
            return [cell for cell in cells if cell] + [""] * 2
    raise SpiError(f"Its header lacks the '{first_cell}' line.")


def _rigol_indexed(text: Text) -> Trace:
    table = counted_table(text)
    numbers = [cell for cell in _row(table, "Sequence") if is_value(cell)]
    start, step = map(_number, [*numbers, "", ""][:2])
    time = start + table.values[:, 0] * step
    return as_trace(replace(table, values=table.values[:, 1:]), labels_of(table)[1:], time)


def _rigol_untimed(text: Text) -> Trace:
    table = counted_table(text)
    header = " ".join(table.header)
    found = (re.search(rf"{key} *= *([-+.\de]*)", header, re.I) for key in ("t0", "tInc"))
    start, step = (_number(match and match[1]) for match in found)
    return as_trace(table, labels_of(table), start + np.arange(len(table.values)) * step)


def _tektronix_beside(text: Text) -> Trace:
    """Each channel has six columns: three of settings, time, volts and an empty one."""
    start = len(re.split(rb'"? *record length', text[:_HEADER_BYTES].lower())[0])
    lines = [decode(line) for _, line in sampled(forwards(text, start))]
    delimiter = re.findall("[,;\t]", lines[0])[0]
    rows = [split(line, delimiter) for line in lines]
    blocks = range(0, max(1, len(rows[0]) - 4), 6)
    columns = tuple(block + column for block in blocks for column in (3, 4))
    table = parse_table(text, start, Dialect(delimiter, columns))
    _check_count(rows[0][1], len(table.values))
    sources = next((row[1::6] for row in rows if row[:1] == ["Source"]), [])
    names = (sources + [""] * len(blocks))[: len(blocks)]
    return as_trace(table, [label for name in names for label in (Label("Time"), Label(name))])


def _lecroy(text: Text) -> Trace:
    names = re.search(rb"^\W?Time\W+Ampl", text, re.M | re.I)
    table = counted_table(text, names.start() if names else 0)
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
    columns = tuple(n for n, cell in enumerate(cells) if cell not in ("", "Comment"))[untimed:]
    if not columns:
        raise SpiError("It names no channel.")
    table = parse_table(text, names.end(), Dialect(delimiter, columns))
    if len(table.values) < _number(declared := _row(table, "Samples")[1]):
        _check_count(declared, len(table.values))
    labels, time = [Label(cells[column]) for column in columns], None
    if untimed:
        start, step = (_number(_row(table, key)[1]) for key in ("X0", "Delta_X"))
        time = start + np.arange(len(table.values)) * step
    return as_trace(table, labels, time)


def _ocean(text: Text) -> Trace | Readings:
    table = counted_table(text, text.find(b">>>>>"))
    if table.values.shape[1] > 2 or header_bands(table):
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
