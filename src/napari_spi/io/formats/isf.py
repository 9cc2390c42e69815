"""Tektronix ISF: a preamble of settings, then one block of samples."""

import re
from pathlib import Path

import numpy as np

from napari_spi.data.raw import Trace
from napari_spi.errors import SpiError
from napari_spi.io.base import Format
from napari_spi.io.damage import DAMAGED, parsing, take

_CURVE = re.compile(rb":CURVE? #([1-9])", re.IGNORECASE)
_PREAMBLE_BYTES = 4096
_KINDS = {"RI": "i", "RP": "u", "FP": "f"}


def _claims(path: Path, head: bytes) -> bool:
    return bool(re.match(rb"\s*:WFM", head, re.IGNORECASE))


def _read(path: Path) -> Trace:
    content = path.read_bytes()
    if not (curve := _CURVE.search(content, 0, _PREAMBLE_BYTES)):
        raise SpiError("It holds no binary curve, so it is cut off or was saved as ASCII.")
    preamble = content[: curve.start()].decode("latin-1").upper()

    def setting(key: str, default: str = "") -> str:
        """Keys are spelled out, or cut short to `key`."""
        values = re.findall(rf'[;:]{key}\w* "?([^;",]*)', preamble)
        return values[-1].strip() if values else default

    if setting("PT_F") == "ENV":
        raise SpiError("It holds a peak-detect envelope, not samples; record in sample mode.")
    with parsing():
        start = curve.end() + int(curve[1])
        size, width = int(content[curve.end() : start]), int(setting("BYT_N"))
        order = "<" if setting("BYT_O") == "LSB" else ">"
        codes = take(content, f"{order}{_KINDS[setting('BN_F')]}{width}", start, size // width)
        if size % width:
            raise SpiError(DAMAGED)
        volts = (codes - float(setting("YOF"))) * float(setting("YMU")) + float(setting("YZE"))
        steps = np.arange(len(codes)) - float(setting("PT_O", "0"))
        time = float(setting("XZE")) + steps * float(setting("XIN"))
    return Trace(volts, time, (setting("WFI") or "CH1",))


FORMAT = Format(_claims, _read)
