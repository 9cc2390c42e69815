"""Reads any known file by its content."""

from dataclasses import replace
from functools import cache
from importlib import import_module
from os import PathLike
from pathlib import Path
from pkgutil import iter_modules

import numpy as np

from napari_spi.data import Readings, Trace, band_count
from napari_spi.errors import SpiError, file_errors
from napari_spi.io import formats
from napari_spi.io.atomic import UNFINISHED
from napari_spi.io.base import Content, Format
from napari_spi.io.settings import ReadSettings, choose_column
from napari_spi.io.text.format import table_format

_HEAD_BYTES = 2**16


@cache
def all_formats() -> tuple[Format, ...]:
    modules = (f"{formats.__name__}.{module.name}" for module in iter_modules(formats.__path__))
    values = (value for module in modules for value in vars(import_module(module)).values())
    found = (value for value in values if isinstance(value, Format))
    return tuple(sorted(found, key=lambda entry: entry.last_resort))


def find_format(path: Path) -> Format | None:
    """Return the format that claims `path`, or None if it is not one of ours."""
    head = _head(path)
    return next((entry for entry in all_formats() if entry.claims(path, head)), None)


def is_ours(path: str | PathLike[str]) -> bool:
    """Whether to take `path` when it is dropped on napari.

    Ordinary images, tables and folders are left to other readers, although `read` opens them.
    """
    path = Path(path)
    try:
        entry = find_format(path)
        with np.errstate(all="ignore"):
            return entry is not None and entry.ours(path, _head(path))
    except (SpiError, OSError):
        return False


def read(path: str | PathLike[str], settings: ReadSettings | None = None) -> Content:
    """Read a file of any known format, which is told from its content.

    Parameters
    ----------
    path : a file, or a folder with one file per exposure
    settings : which part of it to read, and how, where the file leaves that open

    Returns
    -------
    Trace, Readings, Patterns, Measurement, Reconstruction or Cube, in s, V and nm

    Examples
    --------
    >>> np.savetxt("run.txt", [5.0, 3.0, 4.0])
    >>> spi.read("run.txt").data
    array([5., 3., 4.])
    """
    path = Path(path)
    with file_errors(f"read {path.name}", SpiError):
        if path.is_dir() and (path / UNFINISHED).exists():
            raise SpiError(
                "Saving it was cut short, so files are missing; empty it and save again."
            )
        if entry := find_format(path):
            # Damaged scale factors give infinities, which every type refuses by name.
            with np.errstate(all="ignore"):
                content = entry.read(path, settings := settings or ReadSettings())
            # Tables choose their column as they are read; folders and archives hand that on.
            if settings.column and not (entry.wraps or table_format(content)):
                return _one_column(content, settings.column)
            return content
        if not path.exists():
            raise SpiError("There is no such file.")
        if path.is_file() and path.stat().st_size == 0:
            raise SpiError("The file is empty.")
        raise SpiError("It holds no format that napari-spi knows, nor text.")


def _one_column(content: Content, wanted: str) -> Content:
    if isinstance(content, Trace):
        row = choose_column(wanted, dict(enumerate(content.channels)))
        return replace(content, data=content.data[row], channels=(content.channels[row],))
    if not isinstance(content, Readings):
        raise SpiError("It holds no table or trace from which to choose a column.")
    names = content.metadata.get("columns") or [""] * band_count(content.data)
    return content.with_bands(np.array([choose_column(wanted, dict(enumerate(names)))]))


def _head(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)
