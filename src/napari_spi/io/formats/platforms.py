"""The acquisitions of two open single-pixel platforms: ONE-PIX and SPAS."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.calibration.calibrate import calibrate
from napari_spi.data import Layout, Measurement, Readings
from napari_spi.errors import SpiError
from napari_spi.io.base import Format, parsing
from napari_spi.io.formats.arrays import load_npy, load_npz
from napari_spi.io.settings import ReadSettings
from napari_spi.io.text.lines import decode, load_text
from napari_spi.patterns.orders import sequencies
from napari_spi.patterns.patterns import MAX_SIDE, Patterns

_ONEPIX_PARTS = ("spectra_", "wavelengths_", "patterns_order_", "raw_acquisition_parameters_")
_ONEPIX_CYCLES = {
    "HadamardSplit": ["Hpos", "Hneg"],
    "FourierSplit": ["posr", "negr", "posim", "negim"],
}

_SPAS_DATA, _SPAS_METADATA = "_spectraldata.npz", "_metadata.json"


def files(path: Path) -> list[Path]:
    """Return the files of the acquisition that `path` is, or is a part of."""
    if stem := _spas_stem(path):
        return [Path(stem + ending) for ending in (_SPAS_DATA, _SPAS_METADATA)]
    starts = _ONEPIX_PARTS if path.is_dir() or path.name.startswith(_ONEPIX_PARTS) else ()
    return [file for start in starts for file in _folder(path).glob(f"{start}*")]


def _claims_onepix(path: Path, head: bytes) -> bool:
    possible = path.name.startswith(_ONEPIX_PARTS) if head else path.is_dir()
    return possible and any(_folder(path).glob("patterns_order_*.npy"))


def _folder(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def _onepix_part(path: Path, start: str) -> Path:
    if len(found := list(_folder(path).glob(f"{start}*"))) != 1:
        raise SpiError(f"A ONE-PIX folder needs one file named {start}…, not {len(found)}.")
    return found[0]


def _read_onepix(path: Path, settings: ReadSettings) -> Measurement:
    """A raw acquisition folder of ONE-PIX, with split Hadamard or split Fourier patterns."""
    *arrays, parameters = (_onepix_part(path, start) for start in _ONEPIX_PARTS)
    stated = re.search(r"Imaging.method\W+(\w+)", decode(load_text(parameters)), re.IGNORECASE)
    if (method := stated[1] if stated else "not stated") not in _ONEPIX_CYCLES:
        raise SpiError(
            f"Its imaging method is {method}; only {' and '.join(_ONEPIX_CYCLES)} can be read."
        )
    with parsing():
        spectra, wavelengths, names = map(load_npy, arrays)
        fields = np.array([re.findall(r"\w+", name) for name in names.astype(str)])
        parts, places = fields[:, 0].tolist(), fields[::2, 1:].astype(int).reshape(-1, 2)
    cycle, readings = _ONEPIX_CYCLES[method], Readings(spectra, wavelengths)
    if parts != cycle * (len(readings) // len(cycle)) or len(parts) != len(readings):
        raise SpiError(f"Its {len(readings)} spectra do not match its list of patterns.")
    if places.max() >= MAX_SIDE:
        raise SpiError(f"Patterns go up to {MAX_SIDE} pixels a side.")
    if method == "HadamardSplit":
        side = 1 << int(places.max()).bit_length()
        patterns = Patterns.hadamard(side, indices=sequencies(side)[places])
        return calibrate(readings, Layout(patterns, "pairs"))
    return _onepix_fourier(readings, places)


def _onepix_fourier(readings: Readings, places: np.ndarray) -> Measurement:
    """A wave's two halves add up to no constant, so they are not a pattern and its complement."""
    reach = int(places[:, 1].max())
    indices = np.column_stack([places[:, 0] - reach, places[:, 1], np.arange(len(places)) % 2])
    patterns = Patterns.fourier(2 * reach + 1, indices=indices)
    signals = readings.data[::2] - readings.data[1::2]
    return Measurement(patterns, signals, readings.wavelengths, readings)


ONEPIX = Format(_claims_onepix, _read_onepix)


def _spas_stem(path: Path) -> str | None:
    """Return what both files' paths start with, given either, or a folder with one such pair."""
    files = list(path.glob(f"*{_SPAS_DATA}")) if path.is_dir() else [path]
    if len(files) != 1 or not files[0].name.endswith((_SPAS_DATA, _SPAS_METADATA)):
        return None
    stem = str(files[0]).rpartition("_")[0]
    both = all(Path(stem + ending).is_file() for ending in (_SPAS_DATA, _SPAS_METADATA))
    return stem if both else None


def _spas_numbers(listed: Any) -> np.ndarray:
    """Lists are stored as their Python spelling."""
    return np.array(re.sub(r"np\.\w+|None|[][(),]", " ", str(listed)).split(), float)


def _read_spas(path: Path, settings: ReadSettings) -> Measurement:
    """An acquisition of SPAS: NAME_spectraldata.npz beside NAME_metadata.json."""
    stem = _spas_stem(path)
    with parsing():
        entries = json.loads(Path(f"{stem}{_SPAS_METADATA}").read_bytes())
        groups = {entry["class_description"]: entry for entry in entries}
        settings = groups["Acquisition parameters"]
        shape = (int(settings["pattern_dimension_y"]), int(settings["pattern_dimension_x"]))
        indices, wavelengths = (_spas_numbers(settings[key]) for key in ("patterns", "wavelengths"))
        masked = _spas_numbers(settings.get("mask_index")).size
        family = str(groups.get("Metadata", {}).get("pattern_prefix", "Walsh"))
        spectra = load_npz(Path(f"{stem}{_SPAS_DATA}"))["spectral_data"]
    if masked:
        raise SpiError("It measures a free-form region, and only whole rectangles can be read.")
    paired = not (indices[::2] % 2).any() and np.array_equal(indices[::2] + 1, indices[1::2])
    if not paired or "walsh" not in family.lower():
        raise SpiError(f"Its patterns ({family[:40]}) are not Walsh patterns shown in pairs.")
    places = np.column_stack(np.divmod(indices[::2] // 2, shape[1]))
    patterns = Patterns.hadamard(shape, indices=places)
    return calibrate(Readings(spectra, wavelengths), Layout(patterns, "pairs"))


SPAS = Format(lambda path, head: _spas_stem(path) is not None, _read_spas)
