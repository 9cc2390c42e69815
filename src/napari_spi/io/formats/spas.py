"""Acquisitions of the open platform SPAS."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.calibration.calibrate import calibrate
from napari_spi.data import Encoding, Layout, Measurement, Readings, over_bands
from napari_spi.errors import SpiError
from napari_spi.io.base import Format, parsing
from napari_spi.io.formats.arrays import load_npz
from napari_spi.io.settings import ReadSettings
from napari_spi.patterns.patterns import Patterns

_DATA, _METADATA = "_spectraldata.npz", "_metadata.json"


def files(path: Path) -> list[Path]:
    """Return the files of the acquisition that `path` is, or is a part of."""
    stem = _stem(path)
    return [Path(stem + ending) for ending in (_DATA, _METADATA)] if stem else []


def _stem(path: Path) -> str | None:
    """Return what both files' paths start with, given either, or a folder with one such pair."""
    files = list(path.glob(f"*{_DATA}")) if path.is_dir() else [path]
    if len(files) != 1 or not files[0].name.endswith((_DATA, _METADATA)):
        return None
    stem = str(files[0]).rpartition("_")[0]
    both = all(Path(stem + ending).is_file() for ending in (_DATA, _METADATA))
    return stem if both else None


def _numbers(listed: Any) -> np.ndarray:
    """Lists are stored as their Python spelling."""
    return np.array(re.sub(r"np\.\w+|None|[][(),]", " ", str(listed)).split(), float)


def _read(path: Path, settings: ReadSettings) -> Measurement:
    """An acquisition of SPAS: NAME_spectraldata.npz beside NAME_metadata.json."""
    stem = _stem(path)
    with parsing():
        entries = json.loads(Path(f"{stem}{_METADATA}").read_bytes())
        groups = {entry["class_description"]: entry for entry in entries}
        settings = groups["Acquisition parameters"]
        shape = (int(settings["pattern_dimension_y"]), int(settings["pattern_dimension_x"]))
        indices, wavelengths = (_numbers(settings[key]) for key in ("patterns", "wavelengths"))
        masked = _numbers(settings.get("mask_index")).size
        family = str(groups.get("Metadata", {}).get("pattern_prefix", "Walsh"))
        spectra = load_npz(Path(f"{stem}{_DATA}"))["spectral_data"]
    if masked:
        raise SpiError("It measures a free-form region, and only whole rectangles can be read.")
    paired = not (indices[::2] % 2).any() and np.array_equal(indices[::2] + 1, indices[1::2])
    if not paired or "walsh" not in family.lower():
        raise SpiError(f"Its patterns ({family[:40]}) are not Walsh patterns shown in pairs.")
    places = np.column_stack(np.divmod(indices[::2] // 2, shape[1]))
    patterns = Patterns.hadamard(shape, indices=places)
    readings = Readings(spectra, wavelengths)
    encoding: Encoding = "pairs"
    if "_inv" in family.lower():
        # Inverted patterns look upright from the DMD's other beam, which the all-on pair tells.
        levels = over_bands(readings.data[: len(indices)])
        upright = len(levels) == len(indices) and (levels[::2] - levels[1::2]) @ patterns.all_on > 0
        encoding = "pairs" if upright else "pairs-reversed"
    repetitions = max(1, len(readings) // len(indices))  # of the whole sequence
    return calibrate(readings, Layout(patterns, encoding, runs=repetitions))


FORMAT = Format(lambda path, head: _stem(path) is not None, _read)
