"""WAV files, from a photodiode on a sound card."""

from pathlib import Path

import numpy as np

from napari_spi.data import Trace
from napari_spi.errors import SpiError, check_memory
from napari_spi.io.base import DAMAGED, Format, number, parsing
from napari_spi.io.settings import ReadSettings


def _claims(path: Path, head: bytes) -> bool:
    return head[:4] in (b"RIFF", b"RIFX", b"RF64") and head[8:12] == b"WAVE"


def _read(path: Path, settings: ReadSettings) -> Trace:
    """Values are fractions of full scale, since a sound card knows no volts."""
    from scipy.io import wavfile

    with path.open("rb") as file:
        head, size = file.read(28), path.stat().st_size
    place = {b"RIFF": ("<u4", 4), b"RIFX": (">u4", 4), b"RF64": ("<u8", 20)}[head[:4]]
    if number(head, *place) + 8 > size + 1:  # SciPy would read a part; a last byte is padding
        raise SpiError(DAMAGED)
    check_memory(8 * size)
    with parsing():
        rate, codes = wavfile.read(path)
    values = codes.T.astype(np.result_type(codes.dtype, np.float32))
    if codes.dtype.kind != "f":
        values = values / 2.0 ** (8 * codes.itemsize - 1) - (codes.dtype.kind == "u")
    return Trace(values, np.arange(len(codes)) / rate)


FORMAT = Format(_claims, _read)
