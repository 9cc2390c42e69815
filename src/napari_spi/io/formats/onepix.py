"""A raw acquisition folder of ONE-PIX, with split Hadamard or split Fourier patterns."""

import re
from pathlib import Path

import numpy as np

from napari_spi.data.measurement import Measurement
from napari_spi.data.raw import Readings
from napari_spi.errors import SpiError
from napari_spi.io.base import Format
from napari_spi.io.damage import parsing
from napari_spi.io.formats.arrays import load_npy
from napari_spi.io.text.lines import decode, load_text
from napari_spi.patterns.patterns import MAX_SIDE, Patterns
from napari_spi.patterns.walsh import sequencies

_PARTS = ("spectra_", "wavelengths_", "patterns_order_", "raw_acquisition_parameters_")
_CYCLES = {"HadamardSplit": ["Hpos", "Hneg"], "FourierSplit": ["posr", "negr", "posim", "negim"]}


def _claims(path: Path, head: bytes) -> bool:
    possible = path.name.startswith(_PARTS) if head else path.is_dir()
    return possible and any(_folder(path).glob("patterns_order_*.npy"))


def _folder(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def _part(path: Path, start: str) -> Path:
    if len(found := list(_folder(path).glob(f"{start}*"))) != 1:
        raise SpiError(f"A ONE-PIX folder needs one file named {start}…, not {len(found)}.")
    return found[0]


def _read(path: Path) -> Measurement:
    *arrays, parameters = (_part(path, start) for start in _PARTS)
    stated = re.search(r"Imaging.method\W+(\w+)", decode(load_text(parameters)), re.IGNORECASE)
    if (method := stated[1] if stated else "not stated") not in _CYCLES:
        raise SpiError(f"Its imaging method is {method}; only {' and '.join(_CYCLES)} can be read.")
    with parsing():
        spectra, wavelengths, names = map(load_npy, arrays)
        fields = np.array([re.findall(r"\w+", name) for name in names.astype(str)])
        parts, places = fields[:, 0].tolist(), fields[::2, 1:].astype(int).reshape(-1, 2)
    cycle, readings = _CYCLES[method], Readings(spectra, wavelengths)
    if parts != cycle * (len(readings) // len(cycle)) or len(parts) != len(readings):
        raise SpiError(f"Its {len(readings)} spectra do not match its list of patterns.")
    if places.max() >= MAX_SIDE:
        raise SpiError(f"Patterns go up to {MAX_SIDE} pixels a side.")
    if method == "HadamardSplit":
        side = 1 << int(places.max()).bit_length()
        patterns = Patterns.hadamard(side, indices=sequencies(side)[places])
        return Measurement.from_readings(readings, patterns, "pairs")
    return _fourier(readings, places)


def _fourier(readings: Readings, places: np.ndarray) -> Measurement:
    """A wave's two halves add up to no constant, so they are not a pattern and its complement."""
    reach = int(places[:, 1].max())
    indices = np.column_stack([places[:, 0] - reach, places[:, 1], np.arange(len(places)) % 2])
    patterns = Patterns.fourier(2 * reach + 1, indices=indices)
    signals = readings.data[::2] - readings.data[1::2]
    return Measurement(patterns, signals, readings.wavelengths, readings)


FORMAT = Format(_claims, _read)
