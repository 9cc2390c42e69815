"""A project: any tree of plain values, arrays and our own types, in one HDF5 file.

The tree is JSON, in which each array or object is a reference to a member of the file.
docs/spi-file.md has the layout.
"""

import json
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.errors import SpiError, file_errors
from napari_spi.io.atomic import saving
from napari_spi.io.base import parsing
from napari_spi.io.formats import spi

SUFFIX, VERSION = ".spip", 1
_FORMAT, _REFERENCE = "napari-spi project", "$member"


def can_store(value: Any) -> bool:
    try:
        _encoded(value, [])
    except (TypeError, ValueError, RecursionError):
        return False
    return True


def write_project(path: Path, tree: Any) -> None:
    """Replace `path`, all or nothing."""
    members: list[Any] = []
    text = _encoded(tree, members)
    with saving(path) as partial, spi.new_file(partial) as file:
        file.attrs.update(format=_FORMAT, version=VERSION, spi_version=spi.VERSION)
        spi.write_array(file, "tree", np.frombuffer(text.encode(), np.uint8))
        written: dict[int, Any] = {}
        for number, member in enumerate(members):
            if isinstance(member, np.ndarray):
                spi.write_array(file, str(number), member)
            else:
                spi.write_group(file.create_group(str(number)), member, written)


def read_project(path: Path) -> Any:
    import h5py

    def member(values: dict[str, Any]) -> Any:
        if values.keys() != {_REFERENCE}:
            return values
        if (name := str(values[_REFERENCE])) not in found:
            if isinstance(stored := file[name], h5py.Dataset):
                found[name] = spi.read_array(stored, size)
            else:
                found[name] = spi.read_group(stored, size, file.attrs["spi_version"])
        return found[name]

    if not path.is_file():
        raise SpiError(f"Cannot open {path.name}: there is no such file in {path.parent}.")
    found, size = dict[str, Any](), path.stat().st_size
    with file_errors(f"open {path.name}", SpiError), parsing(), h5py.File(path, "r") as file:
        if file.attrs.get("format") != _FORMAT:
            raise SpiError("It is no project of napari-spi.")
        if file.attrs["version"] > VERSION or file.attrs["spi_version"] > spi.VERSION:
            raise SpiError("It has a newer format; upgrade napari-spi.")
        return json.loads(spi.read_array(file["tree"], size).tobytes(), object_hook=member)


def _encoded(tree: Any, members: list[Any]) -> str:
    """Return the JSON, and add what it refers to to `members`, each once."""
    places: dict[int, int] = {}

    def plain(value: Any) -> Any:
        if spi.is_stored(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "biufc"):
            if places.setdefault(id(value), len(members)) == len(members):
                members.append(value)
            return {_REFERENCE: places[id(value)]}
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        if isinstance(value, Enum | Path):
            return value.value if isinstance(value, Enum) else str(value)
        raise TypeError(f"A project cannot hold a {type(value).__name__}.")

    return json.dumps(tree, default=plain)
