"""From the units that files state to seconds, volts and nanometres."""

import re
from typing import Any

import numpy as np

from napari_spi.data.raw import Readings
from napari_spi.errors import SpiError

# U+FFFD is what a Latin-1 µ decodes to.
_PREFIXES = {"": 1, "k": 1e3, "m": 1e-3, "n": 1e-9, "p": 1e-12} | dict.fromkeys("uµμ\ufffd", 1e-6)
_WORDS = {"milli": "m", "micro": "u", "nano": "n", "pico": "p"}
_NAMES = {"s": "s|secs?|seconds?", "V": "v|volts?", "m": "m|meters?|metres?"}
_LENGTHS = {"micron": 1e-6, "microns": 1e-6, "nm_air": 1e-9, "nm_vac": 1e-9, "angstroms": 1e-10}


def factor(unit: str, base: str) -> float | None:
    """Return how many of `base` ("s", "V" or "m") one `unit` is, or None if it is another kind."""
    unit = "".join(unit.lower().split())
    if base == "m" and unit in _LENGTHS:
        return _LENGTHS[unit]
    if base == "s" and unit in ("min", "minutes"):
        return 60
    match = re.fullmatch(f"({'|'.join(_WORDS)}|.?)(?:{_NAMES[base]})", unit)
    return _PREFIXES.get(_WORDS.get(match[1], match[1])) if match else None


def spectral_axis(axis: np.ndarray, unit: str) -> tuple[np.ndarray | None, dict[str, Any]]:
    """Return wavelengths in nm and no metadata, or None and metadata that keeps any other axis."""
    if metres := factor(unit, "m"):
        return np.asarray(axis, np.float64) * round(metres * 1e9, 9), {}
    return None, {"axis": np.asarray(axis, np.float64).tolist(), "axis_unit": unit}


def spectra(values: np.ndarray, axis: np.ndarray, unit: str = "nm") -> Readings:
    """Return one spectrum, or one per row, as readings."""
    return Readings(np.atleast_2d(values), *spectral_axis(axis, unit))


def shared_axis(axes: list[np.ndarray], what: str) -> np.ndarray:
    """Return the time or wavelength axis that all of `what` have, to a tenth of a step."""
    first, *others = axes
    step = np.ptp(first) / len(first) if others and len(first) else 0
    if any(axis.shape != first.shape or (abs(axis - first) > step / 10).any() for axis in others):
        raise SpiError(f"Its {what} are not sampled at the same points; save them one by one.")
    return first
