"""National Instruments TDMS, through the optional npTDMS library."""

from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.data.raw import Readings, Trace
from napari_spi.errors import SpiError, check_memory
from napari_spi.io.base import DAMAGED, Format, number, optional_library, parsing
from napari_spi.io.text.columns import as_readings
from napari_spi.io.units import shared_axis

_LEAD_IN = 28
_BIG_ENDIAN = 1 << 6


def _read(path: Path) -> Trace | Readings:
    nptdms = optional_library("nptdms", "tdms")
    _check_whole(path)
    # Given a name, the library would trust an index file beside it, which may be stale.
    with parsing(), path.open("rb") as raw, nptdms.TdmsFile.open(raw) as file:
        channels = [channel for group in file.groups() for channel in group.channels()]
        channels = [each for each in channels if len(each) and each.dtype.kind in "biuf"]
        if not channels:
            raise SpiError("It holds no channel of numbers.")
        if len({len(channel) for channel in channels}) > 1:
            lengths = ", ".join(f"{channel.name} has {len(channel)}" for channel in channels[:8])
            raise SpiError(f"Its channels differ in length ({lengths}); save them one by one.")
        check_memory(8 * sum(map(len, channels)))
        data = np.stack([channel[:] for channel in channels])
        times = [_time(channel) for channel in channels if "wf_increment" in channel.properties]
    names = [channel.name for channel in channels]
    if len(set(names)) < len(names):
        names = [f"{channel.group_name}/{channel.name}" for channel in channels]
    if not times:
        return as_readings(data.T, names)
    return Trace(data, shared_axis(times, "channels"), tuple(names))


def _time(channel: Any) -> np.ndarray:
    start, step = channel.properties.get("wf_start_offset", 0), channel.properties["wf_increment"]
    return start + np.arange(len(channel)) * float(step)


def _check_whole(path: Path) -> None:
    """Refuse a file whose last segment is unfinished, of which the library would read a part."""
    size, end = path.stat().st_size, 0
    with path.open("rb") as file:
        while end < size:
            file.seek(end)
            lead_in = file.read(_LEAD_IN)
            order = ">" if number(lead_in, "<u4", 4) & _BIG_ENDIAN else "<"
            end += _LEAD_IN + number(lead_in, f"{order}u8", 12)
    if end > size:
        raise SpiError(DAMAGED)


FORMAT = Format(lambda path, head: head.startswith(b"TDSm"), _read)
