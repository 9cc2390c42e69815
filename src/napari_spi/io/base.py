"""What a file format is, and helpers for the units that files state and for damaged files."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.data import Measurement, Picture, Readings, Trace
from napari_spi.errors import SpiError
from napari_spi.io.settings import ReadSettings
from napari_spi.patterns.patterns import Patterns

Content = Trace | Readings | Patterns | Measurement | Picture

DAMAGED = "The file is cut off or damaged."
# U+FFFD is what a Latin-1 µ decodes to.
_PREFIXES = {"": 1, "k": 1e3, "m": 1e-3, "n": 1e-9, "p": 1e-12} | dict.fromkeys("uµμ\ufffd", 1e-6)
_WORDS = {"milli": "m", "micro": "u", "nano": "n", "pico": "p"}
_NAMES = {"s": "s|secs?|seconds?", "V": "v|volts?", "m": "m|meters?|metres?"}
_NAMES |= {"A": "a|amps?", "W": "w|watts?"}
_LENGTHS = {"micron": 1e-6, "microns": 1e-6, "nm_air": 1e-9, "nm_vac": 1e-9, "angstroms": 1e-10}


@dataclass(frozen=True)
class Format:
    """One entry in `io.formats`. Its module imports slow libraries only inside its functions.

    `claims` gets a path and its first bytes, which are empty for a folder or a missing path.
    `write` fills a new file, named with one of `suffixes`, or raises `SpiError`. `ours` tells, of a
    format that other programs use too, whether to take this file from a drop on napari.
    """

    claims: Callable[[Path, bytes], bool]
    read: Callable[[Path, ReadSettings], Content]
    write: Callable[[Path, Any], None] | None = None
    suffixes: tuple[str, ...] = ()
    last_resort: bool = False  # for a loose format, asked only after all others have declined
    wraps: bool = False  # whether it hands the settings on to `read`, for the files inside
    ours: Callable[[Path, bytes], bool] = lambda path, head: True


@contextmanager
def parsing(*also: type[BaseException]) -> Iterator[None]:
    """Report whatever another library's parser raises as damage to the file."""
    failures: tuple[type[BaseException], ...] = (Exception, *also)
    try:
        yield
    except (SpiError, PermissionError):
        raise
    except MemoryError as error:
        raise SpiError("It is damaged, or too large for the free memory.") from error
    except failures as error:
        raise SpiError(DAMAGED) from error


def take(content: bytes, dtype: str, offset: int, count: int) -> np.ndarray:
    """Return `count` numbers from the byte `offset` on, if the content holds them all."""
    if min(offset, count) < 0 or offset + count * np.dtype(dtype).itemsize > len(content):
        raise SpiError(DAMAGED)
    return np.frombuffer(content, dtype, count, offset)


def number(content: bytes, dtype: str, offset: int) -> Any:
    return take(content, dtype, offset, 1).item()


def optional_library(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise SpiError(f'This format needs an extra: pip install "napari-spi[{extra}]"') from error


@lru_cache(256)
def factor(unit: str, base: str) -> float | None:
    """Return how many of `base` (s, V, m, A or W) one `unit` is, or None if it is another kind."""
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
