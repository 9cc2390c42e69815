"""Saves in the format that the extension names."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from napari_spi.data import Picture
from napari_spi.errors import SpiError
from napari_spi.io.atomic import saving
from napari_spi.io.base import Content, parsing
from napari_spi.io.dispatch import all_formats, read
from napari_spi.io.formats import arrays, envi, image, movie, onepix, spas
from napari_spi.io.formats.folder import numbered_series
from napari_spi.io.formats.journal import journal_path


def save(path: str | PathLike[str], content: Content, *, overwrite: bool = False) -> None:
    """Write `content` in the format that the extension names, all or nothing.

    Parameters
    ----------
    path : a .spi file, which holds anything, or .tif, .hdr, .npy, .png or .csv; for a time
        series also .mp4 or .gif
    content : anything that `read` returns
    overwrite : whether to replace a file that exists

    Examples
    --------
    >>> spi.save("patterns.spi", spi.Patterns.hadamard(8, rate=0.5))
    >>> len(spi.read("patterns.spi"))
    32
    """
    path = Path(path)
    writers = {end: one.write for one in all_formats() if one.write for end in one.suffixes}
    with saving(path, sorted(writers), overwrite=overwrite) as partial:
        writers[path.suffix.lower()](partial, content)


def saved_provenance(path: Path) -> dict[str, Any]:
    """Return the provenance of the picture that was saved as `path`, or nothing."""
    notes = {".npy": arrays.npy_description, ".png": image.png_description}
    notes |= dict.fromkeys(movie.MOVIE.suffixes, movie.description)
    with suppress(SpiError, OSError), parsing():
        if description_of := notes.get(path.suffix.lower()):
            return dict(json.loads(description_of(path))["napari-spi"]["provenance"])
        if isinstance(content := read(path), Picture):
            return content.provenance
    return {}


def protect_inputs(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Refuse to save over any file that an input is read from, under whatever name."""
    replaced = {_identity(file) for path in outputs if path.is_file() for file in envi.files(path)}
    for file in (file for path in inputs if replaced for file in _files(path)):
        if file.exists() and _identity(file) in replaced:
            raise SpiError(f"The result would replace the input {file}; save it elsewhere.")


def _files(path: Path) -> list[Path]:
    found = [journal_path(path.absolute())]
    with suppress(SpiError, OSError):  # reading it will name the fault
        found += [*envi.files(path), *onepix.files(path), *spas.files(path)]
        if path.is_dir():
            found += [file for series in numbered_series(path) for file in series.values()]
    return [path, *found]


def _identity(path: Path) -> object:
    """Some network shares number no files."""
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(path.resolve())
