"""An acquisition of SPAS: NAME_spectraldata.npz beside NAME_metadata.json."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.data.measurement import Measurement
from napari_spi.data.raw import Readings
from napari_spi.errors import SpiError
from napari_spi.io.base import Format
from napari_spi.io.damage import parsing
from napari_spi.io.formats.arrays import load_npz
from napari_spi.patterns.patterns import Patterns

_DATA, _METADATA = "_spectraldata.npz", "_metadata.json"


def _stem(path: Path) -> str | None:
    """Return what both files' paths start with, given either, or a folder with one such pair."""
    files = list(path.glob(f"*{_DATA}")) if path.is_dir() else [path]
    if len(files) != 1 or not files[0].name.endswith((_DATA, _METADATA)):
        return None
    stem = str(files[0]).rpartition("_")[0]
    return stem if Path(stem + _DATA).is_file() and Path(stem + _METADATA).is_file() else None


def _numbers(listed: Any) -> np.ndarray:
    """Lists are stored as their Python spelling."""
    return np.array(re.sub(r"np\.\w+|None|[][(),]", " ", str(listed)).split(), float)


def _read(path: Path) -> Measurement:
    stem = _stem(path)
    with parsing():
        entries = json.loads(Path(f"{stem}{_METADATA}").read_bytes())
        groups = {entry["class_description"]: entry for entry in entries}
        settings = groups["Acquisition parameters"]
        shape = (int(settings["pattern_dimension_y"]), int(settings["pattern_dimension_x"]))
        shown, wavelengths = _numbers(settings["patterns"]), _numbers(settings["wavelengths"])
        masked = _numbers(settings.get("mask_index")).size
        family = str(groups.get("Metadata", {}).get("pattern_prefix", "Walsh"))
        spectra = load_npz(Path(f"{stem}{_DATA}"))["spectral_data"]
    if masked:
        raise SpiError("It measures a free-form region, and only whole rectangles can be read.")
    paired = not (shown[::2] % 2).any() and np.array_equal(shown[::2] + 1, shown[1::2])
    if not paired or "walsh" not in family.lower():
        raise SpiError(f"Its patterns ({family[:40]}) are not Walsh patterns shown in pairs.")
    patterns = Patterns.hadamard(
        shape, indices=np.column_stack(np.divmod(shown[::2] // 2, shape[1]))
    )
    return Measurement.from_readings(Readings(spectra, wavelengths), patterns, "pairs")


FORMAT = Format(lambda path, head: _stem(path) is not None, _read)
