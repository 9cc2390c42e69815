"""Rigol .wfm, through the optional RigolWFM library."""

from pathlib import Path

import numpy as np

from napari_spi.data.raw import Trace
from napari_spi.errors import SpiError
from napari_spi.io.base import Format
from napari_spi.io.damage import optional_library, parsing
from napari_spi.io.units import shared_axis

_DS1000Z = b"\x01\xff\xff\xff"
_SIGNATURES = (b"\xa5\xa5\xa4\x01", b"\xa1\xa5\0\0", b"\xa5\xa5\0\0", b"\xa5\xa58\0", _DS1000Z)


def _claims(path: Path, head: bytes) -> bool:
    is_dho = head.startswith(b"\2\0\0\0") and path.suffix.lower() == ".wfm"
    return is_dho or head.startswith(_SIGNATURES)


def _read(path: Path) -> Trace:
    with path.open("rb") as file:
        if file.read(4) == _DS1000Z:
            raise SpiError("The volts in a DS1000Z .wfm cannot be trusted; export it as CSV.")
    wfm = optional_library("RigolWFM.wfm", "rigol")
    with parsing():
        record = wfm.Wfm.from_file(str(path), wfm.detect_model(str(path)))
        channels = [channel for channel in record.channels if channel.enabled_and_selected]
        if not channels:
            raise SpiError("It holds no analogue channel.")
        # The library stretches some families' times by one sample.
        times = [c.times[0] + np.arange(len(c.volts)) * c.seconds_per_point for c in channels]
        time = shared_axis(times, "channels")
        names = tuple(f"CH{channel.channel_number}" for channel in channels)
        return Trace(np.stack([channel.volts for channel in channels]), time, names)


FORMAT = Format(_claims, _read)
