"""Acquisitions of the open platform ONE-PIX: its JSON file, or its earlier folder of arrays."""

import base64
import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.calibration.calibrate import calibrate
from napari_spi.data import Cube, Layout, Measurement, Readings, over_bands
from napari_spi.errors import SpiError, check_memory
from napari_spi.io.base import Format, parsing
from napari_spi.io.formats.arrays import load_npy
from napari_spi.io.settings import ReadSettings
from napari_spi.patterns.orders import sequencies
from napari_spi.patterns.patterns import MAX_SIDE, Patterns

JSON_START = "acquisition_results_"
_PARTS = ("spectra_", "wavelengths_", "patterns_order_", "raw_acquisition_parameters_")
# What each imaging method calls the exposures of one index (j, k), in turn.
_CYCLES = {
    "HadamardSplit": ["Hpos", "Hneg"],
    "HadamardWalshSplit": ["Hpos", "Hneg"],
    "FourierSplit": ["posr", "negr", "posim", "negim"],
    "FourierShift": ["preal", "pim"],
    "DCT": ["posr", "negr"],
}
_REFERENCES = ("open", "closed")  # all-on and all-off exposures among those of FourierShift
_JSON_GROWTH = 4  # from text to Python's numbers
_CLIPPED_MEAN = 1 / np.pi  # of a sine without its negative half


def files(path: Path) -> list[Path]:
    """Return the files of the folder of arrays that `path` is, or is a part of."""
    starts = _PARTS if path.is_dir() or path.name.startswith(_PARTS) else ()
    return [file for start in starts for file in _folder(path).glob(f"{start}*")]


def _folder(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def _claims_folder(path: Path, head: bytes) -> bool:
    possible = path.name.startswith(_PARTS) if head else path.is_dir()
    return possible and any(_folder(path).glob("patterns_order_*.npy"))


def _part(path: Path, start: str) -> Path:
    if len(found := list(_folder(path).glob(f"{start}*"))) != 1:
        raise SpiError(f"A ONE-PIX folder needs one file named {start}…, not {len(found)}.")
    return found[0]


def _read_folder(path: Path, settings: ReadSettings) -> Measurement:
    *arrays, parameters = (_part(path, start) for start in _PARTS)
    stated = re.search(r"Imaging.method\W+(\w+)", parameters.read_text("latin-1"), re.IGNORECASE)
    with parsing():
        spectra, wavelengths, names = map(load_npy, arrays)
    return _measurement(stated[1] if stated else "", Readings(spectra, wavelengths), names)


FOLDER = Format(_claims_folder, _read_folder)


def _claims_json(path: Path, head: bytes) -> bool:
    marked = path.name.startswith(JSON_START) or b'"imaging_method_name"' in head
    return marked and head.lstrip().startswith(b"{")


def _read_json(path: Path, settings: ReadSettings) -> Measurement | Cube:
    check_memory(_JSON_GROWTH * path.stat().st_size)
    with parsing():
        entries = json.loads(path.read_bytes())
        if not entries.keys() & {"spectra", "reconstructed_data"}:
            raise SpiError("It is from ONE-PIX, but holds neither spectra nor a cube.")
        wavelengths = _array(entries["wavelengths"]).ravel()
        if "spectra" not in entries:
            return Cube(np.moveaxis(_array(entries["reconstructed_data"]), -1, 0), wavelengths)
        method = (entries.get("metadata", {}) | entries).get("imaging_method_name", "")
        spectra, names = _array(entries["spectra"]), _array(entries["patterns_order"])
    return _measurement(str(method), Readings(spectra, wavelengths), names)


def _array(stored: Any) -> np.ndarray:
    """An array is a plain list, or its type and shape with a list or with its bytes in base64."""
    if not isinstance(stored, dict):
        return np.array(stored)
    if stored.get("encoding") != "base64":
        return np.array(stored["data"]).reshape(stored["shape"])
    return np.frombuffer(base64.b64decode(stored["data"]), stored["dtype"]).reshape(stored["shape"])


JSON = Format(_claims_json, _read_json)


def _measurement(stated: str, readings: Readings, names: np.ndarray) -> Measurement:
    if not (method := next((one for one in _CYCLES if one.lower() == stated.lower()), None)):
        raise SpiError(
            f"Its imaging method is {stated[:40] or 'not stated'}; "
            f"only {', '.join(_CYCLES)} can be read."
        )
    names, cycle = names.astype(str).ravel(), _CYCLES[method]
    shown = ~np.isin(names, _REFERENCES if method == "FourierShift" else ())
    with parsing():
        fields = np.array([re.findall(r"\w+", name) for name in names[shown]])
        parts, places = fields[:, 0].tolist(), fields[:, 1:].astype(int).reshape(len(fields), 2)
    if parts != cycle * (len(parts) // len(cycle)) or len(names) != len(readings):
        raise SpiError(f"Its {len(readings)} spectra do not match its list of patterns.")
    if (largest := int(places.max())) >= MAX_SIDE:
        raise SpiError(f"Patterns go up to {MAX_SIDE} pixels a side.")
    if method == "FourierShift":
        patterns = _waves(places)
        signals = _about_the_middle(readings.data, names, patterns)
        return Measurement(patterns, signals, readings.wavelengths, readings)
    places = places[::2]
    if method.startswith("Hadamard"):
        side = 1 << largest.bit_length()
        indices = sequencies(side)[places] if method == "HadamardSplit" else places
        return calibrate(readings, Layout(Patterns.hadamard(side, indices=indices), "pairs"))
    # A positive and a negative half add up to no constant, so they are no complementary pair.
    signals = readings.data[::2] - readings.data[1::2]
    if method == "FourierSplit":
        return Measurement(_waves(places), signals, readings.wavelengths, readings)
    norms = (largest + 1) / np.sqrt(2.0 ** np.count_nonzero(places, axis=1))  # it shows them at 1
    patterns = Patterns.dct(largest + 1, indices=places)
    return Measurement(patterns, (signals.T * norms).T, readings.wavelengths, readings)


def _waves(places: np.ndarray) -> Patterns:
    """Return cosines and sines in turn, whose rows ONE-PIX counts from the lowest frequency."""
    reach = int(places[:, 1].max())
    indices = np.column_stack([places[:, 0] - reach, places[:, 1], np.arange(len(places)) % 2])
    return Patterns.fourier(2 * reach + 1, indices=indices)


def _about_the_middle(data: np.ndarray, names: np.ndarray, patterns: Patterns) -> np.ndarray:
    """Return the signals of waves that were each shown once, around mid-grey."""
    at = np.flatnonzero(~np.isin(names, _REFERENCES))
    if all(name in names for name in _REFERENCES):
        on, off = (_between(data, np.flatnonzero(names == name), at) for name in _REFERENCES)
        if not ((lamp := over_bands(on - off)) > 0).all():
            raise SpiError("Its open exposures are no brighter than its closed ones.")
        return ((2 * data[at] - on - off).T * (lamp.mean() / lamp)).T
    # With no references, the sine of frequency 0 shows what a value of 0 reads.
    levels, sines = over_bands(data := data[at]), patterns.table[:, 2] == 1
    if not (flat := np.flatnonzero(patterns.all_on)).size:
        raise SpiError("It lacks the wave of frequency 0.")
    full, middle = levels[flat[0] : flat[0] + 2]
    if np.median(levels[sines]) - middle > _CLIPPED_MEAN / 2 * (full - middle):
        raise SpiError(
            "The projector cut off the negative half of each wave, so the picture would be wrong; "
            "record with FourierSplit, or with the single-sided FourierShift."
        )
    return (data - data[flat[0] + 1]) * (2 if middle > full / 4 else 1)


def _between(data: np.ndarray, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the rows `known` of `data`, interpolated to the rows `wanted`."""
    return np.apply_along_axis(lambda band: np.interp(wanted, known, band), 0, data[known])
