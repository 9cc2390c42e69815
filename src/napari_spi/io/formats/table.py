"""Text tables: plain readings, and the exports of oscilloscopes and spectrometers."""

import re
from pathlib import Path
from typing import Any

from napari_spi.errors import SpiError
from napari_spi.io.base import Thing
from napari_spi.io.sharing import SharedFormat
from napari_spi.io.tables import write_csv
from napari_spi.io.text.dialect import split
from napari_spi.io.text.lines import decode, is_text, mapped_text
from napari_spi.io.text.table import sniff_text
from napari_spi.io.text.vendors import read_text, vendor_reader
from napari_spi.measurement.measurement import Measurement
from napari_spi.measurement.raw import Readings, Trace


def _ours(path: Path, head: bytes) -> bool:
    """Whether the rows hold only numbers and time stamps, and are not napari's own points."""
    if vendor_reader(head):
        return True
    try:
        dialect = sniff_text(head)
        rows = [split(decode(line), dialect.delimiter) for line in head.splitlines()]
    except SpiError:
        return False
    wordy = sum(any(re.fullmatch(r"\D{4,}", cell) for cell in row) for row in rows[-20:])
    return b"axis-0" not in head and 2 * wordy <= len(rows[-20:])


def _write(path: Path, thing: Any) -> None:
    if isinstance(thing, Trace):
        rows = zip(thing.time, *thing.data, strict=True)
        write_csv(path, ("Time (s)", *thing.channels), (map(float, row) for row in rows))
        return
    if isinstance(thing, Measurement):
        thing = Readings(thing.signals, thing.wavelengths)
    if not isinstance(thing, Readings):
        raise SpiError("A CSV file holds a trace, readings or signals; use .tif or .spi.")
    table = thing.data.reshape(len(thing), -1)
    names = thing.metadata.get("columns") or [f"Value {n + 1}" for n in range(table.shape[1])]
    if thing.wavelengths is not None:
        names = [f"{wavelength} nm" for wavelength in thing.wavelengths]
    write_csv(path, ("Index", *names), ([n, *row.tolist()] for n, row in enumerate(table)))


def _read(path: Path) -> Thing:
    with mapped_text(path) as text:
        return read_text(text)


FORMAT = SharedFormat(
    "text table",
    lambda path, head: is_text(head),
    _read,
    _write,
    (".csv",),
    last_resort=True,
    ours=_ours,
)
