"""LeCroy .trc, template LECROY_2_3."""

from pathlib import Path

import numpy as np

from napari_spi.data.raw import Trace
from napari_spi.errors import SpiError
from napari_spi.io.base import Format
from napari_spi.io.damage import DAMAGED, number, take

_MARK = b"WAVEDESC"
_SOURCE = 344


def _read(path: Path) -> Trace:
    content = path.read_bytes()
    content = content[content.index(_MARK) :]
    order = "<" if number(content, "<i2", 34) else ">"
    if not content.startswith(b"LECROY_2_3", 16):
        raise SpiError("Only the template LECROY_2_3 is known; export it as CSV instead.")
    descriptor, text, _, triggers, interleaved = take(content, f"{order}u4", 36, 5).tolist()
    count, segments = (number(content, f"{order}i4", offset) for offset in (116, 144))
    gain, offset = take(content, f"{order}f4", 156, 2).tolist()
    step, first = number(content, f"{order}f4", 176), number(content, f"{order}f8", 180)
    sample_type = f"{order}i2" if number(content, f"{order}i2", 32) else "i1"
    codes = take(content, sample_type, descriptor + text + triggers + interleaved, count)
    source = number(content, f"{order}i2", _SOURCE)
    name = (f"C{source + 1}",) if 0 <= source < 8 else ()
    if segments <= 1:
        return Trace(codes * gain - offset, first + np.arange(count) * step, name)
    if count % segments or triggers != 16 * segments:
        raise SpiError(DAMAGED)
    # Each segment has its trigger's time since the first, and its own start after that trigger.
    starts = take(content, f"{order}f8", descriptor + text, 2 * segments).reshape(-1, 2).sum(axis=1)
    time = starts[:, None] + np.arange(count // segments) * step
    return Trace(codes * gain - offset, time.ravel(), name, {"segments": segments})


FORMAT = Format(lambda path, head: _MARK in head[:64], _read)
