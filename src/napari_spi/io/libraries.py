"""The files of spectral libraries and classifiers. Our own are JSON, which runs no code."""

import json
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.analysis.classifier import Classifier
from napari_spi.analysis.library import Library, Reference, as_library
from napari_spi.errors import SpiError, check_known, file_errors
from napari_spi.io.atomic import saving
from napari_spi.io.base import parsing
from napari_spi.io.foreign_spectra import read_spectra
from napari_spi.io.text.lines import load_text

SUFFIX = ".json"

_LIBRARY, _CLASSIFIER, _VERSION = "napari-spi library", "napari-spi classifier", 1
_ARRAYS = ("basis", "examples", "classes", "scatter")


def read_library(path: str | PathLike[str]) -> Library:
    """Read a spectral library.

    Parameters
    ----------
    path
        Our own .json; a table with a column or a row per material; JCAMP-DX; an ENVI spectral
        library; any spectrum that `read` opens; or a folder of such files.

    Returns
    -------
    Library, a tuple of `Reference`s, with wavelengths in nm

    Examples
    --------
    >>> np.savetxt("talc.csv", [[900, 0.6], [950, 0.5], [1000, 0.7]], header="nm talc")
    >>> spi.read_library("talc.csv").names
    ('talc',)
    """
    path = Path(path)
    with file_errors(f"read {path.name}", SpiError):
        if path.is_dir():
            files = sorted(one for one in path.iterdir() if one.is_file() and one.name[0] != ".")
            headers = {one.stem for one in files if one.suffix.lower() == ".hdr"}
            files = [
                one for one in files if one.suffix.lower() == ".hdr" or one.stem not in headers
            ]
            return Library(one for file in files for one in read_library(file))
        if path.suffix.lower() == SUFFIX:
            return as_library(_load(path, _LIBRARY).get("spectra", ()))
        return Library(read_spectra(path))


def add_to_library(
    path: str | PathLike[str], spectra: Reference | Iterable[Reference] | Mapping[str, Any]
) -> Library:
    """Append spectra to a library file, which is made if need be. Nothing in it is replaced.

    Parameters
    ----------
    path : a .json file
    spectra : from `take_reference` or `read_library`, or a dict; a known name gains a variant

    Returns
    -------
    Library, all that the file now holds

    Examples
    --------
    >>> spi.add_to_library("minerals.json", {"talc": [0.6, 0.5, 0.7]}).names
    ('talc',)
    """
    added = as_library([spectra] if isinstance(spectra, Reference) else spectra)

    def extended(library: Library) -> Iterable[Reference]:
        return {json.dumps(one.to_values()): one for one in (*library, *added)}.values()

    return _change(Path(path), extended)


def remove_from_library(path: str | PathLike[str], name: str) -> Library:
    """Take the latest spectrum of this name out of a library file, and return what is left."""

    def shortened(library: Library) -> Iterable[Reference]:
        check_known("material", name, library.names)
        last = [one for one in library if one.name == name][-1]
        return (one for one in library if one is not last)

    return _change(Path(path), shortened)


def save_classifier(
    path: str | PathLike[str], classifier: Classifier, *, overwrite: bool = False
) -> None:
    """Save a classifier, for `classify` to apply later.

    Parameters
    ----------
    path : a .json file
    classifier : from `train_classifier`
    overwrite : whether to replace another classifier

    Examples
    --------
    >>> spi.save_classifier("two.json", spi.train_classifier(np.eye(3)[:, None] + 1, [[1, 2, 0]]))
    """
    path = Path(path)
    values = {name: np.asarray(getattr(classifier, name)).tolist() for name in _ARRAYS}
    values["prototypes"] = [one.to_values() for one in classifier.prototypes]
    with saving(path, [SUFFIX], overwrite=overwrite) as new:
        if path.exists():
            _load(path, _CLASSIFIER)  # A library has the same extension, and may be irreplaceable.
        _dump(new, _CLASSIFIER, values)


def read_classifier(path: str | PathLike[str]) -> Classifier:
    path = Path(path)
    with file_errors(f"read {path.name}", SpiError), parsing():
        values = _load(path, _CLASSIFIER)
        return Classifier(as_library(values["prototypes"]), *(values[name] for name in _ARRAYS))


def _change(path: Path, change: Callable[[Library], Iterable[Reference]]) -> Library:
    """The file is read while its name is held, so two programs lose none of each other's work."""
    with saving(path, [SUFFIX]) as new:
        stored = _load(path, _LIBRARY) if path.exists() else {}
        library = Library(change(as_library(stored.get("spectra", ()))))
        _dump(new, _LIBRARY, stored | {"spectra": [one.to_values() for one in library]})
    return library


def _dump(path: Path, kind: str, values: dict[str, Any]) -> None:
    path.write_text(json.dumps({"format": kind, "version": _VERSION} | values), "ascii")


def _load(path: Path, kind: str) -> dict[str, Any]:
    text = load_text(path)
    with parsing():
        values = json.loads(text)
    if not isinstance(values, dict) or values.get("format") != kind:
        raise SpiError(f"It is no {kind}.")
    if values.get("version") != _VERSION:
        raise SpiError("A later napari-spi wrote it; upgrade to read it.")
    return values
