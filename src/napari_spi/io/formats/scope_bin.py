"""The .bin files of Keysight and Rigol oscilloscopes."""

from pathlib import Path

import numpy as np

from napari_spi.data.raw import Trace
from napari_spi.errors import SpiError
from napari_spi.io.base import Format
from napari_spi.io.damage import DAMAGED, number, take
from napari_spi.io.units import shared_axis

_SIGNATURES = (b"AG01", b"AG03", b"AG10", b"RG01", b"RG03")
_VOLTS, _PEAK_MAXIMA, _PEAK_MINIMA = 1, 2, 3  # buffer types
_LABEL, _SEGMENT_TIME = slice(112, 128), 128  # in a waveform header
_SHORTEST_HEADER = 128


def _read(path: Path) -> Trace:
    content = path.read_bytes()
    wide = content[2:4] == b"03"  # Sizes have 64 bits.
    offset = 16 if wide else 12
    segments: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
    for index in range(number(content, "<u4", offset - 4)):
        length, _, buffers, points = take(content, "<i4", offset, 4).tolist()
        if length < _SHORTEST_HEADER:
            raise SpiError(DAMAGED)
        header = take(content, "u1", offset, length).tobytes()
        offset += length
        for _ in range(buffers):
            kind, volts, offset = _buffer(content, offset, points, wide)
            if kind == _VOLTS:
                name = header[_LABEL].split(b"\0")[0].decode("latin-1").strip() or str(index + 1)
                time = _time(header, points, rigol=content.startswith(b"RG"))
                segments.setdefault(f"CH{name}" if name.isdigit() else name, []).append(
                    (time, volts)
                )
    if not segments:
        raise SpiError("It holds no analogue channel.")
    joined = [np.hstack(parts) for parts in segments.values()]
    time = shared_axis([channel[0] for channel in joined], "channels")
    count = max(map(len, segments.values()))
    metadata = {"segments": count} if count > 1 else {}
    return Trace(np.stack([channel[1] for channel in joined]), time, tuple(segments), metadata)


def _buffer(content: bytes, offset: int, points: int, wide: bool) -> tuple[int, np.ndarray, int]:
    """Return a buffer's type, its volts if it holds any, and where it ends."""
    length = number(content, "<i4", offset)
    kind, width = take(content, "<i2", offset + 4, 2).tolist()
    size = number(content, "<u8" if wide else "<u4", offset + 8)
    if kind in (_PEAK_MAXIMA, _PEAK_MINIMA):
        raise SpiError("It holds a peak-detect envelope, not samples; record in normal mode.")
    if length < 12 or size != points * width or (kind == _VOLTS and width != 4):
        raise SpiError("Its headers contradict its contents; export it as CSV instead.")
    stored = take(content, "u1", offset + length, size)
    return kind, stored.view("<f4") if kind == _VOLTS else stored, offset + length + size


def _time(header: bytes, points: int, rigol: bool) -> np.ndarray:
    step, origin = take(header, "<f8", 32, 2)
    if rigol:
        origin = -origin
    elif len(header) >= _SEGMENT_TIME + 8:
        origin += number(header, "<f8", _SEGMENT_TIME)
    return origin + np.arange(points) * step


FORMAT = Format(lambda path, head: head.startswith(_SIGNATURES), _read)
