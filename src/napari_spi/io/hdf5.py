"""The arrays in an HDF5 file of any layout. Data that it keeps in other files is left alone."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.io.base import factor
from napari_spi.io.declared import check_declared
from napari_spi.io.variables import TIME, WAVELENGTHS, Arrays

SIGNATURE = b"\x89HDF\r\n\x1a\n"


def names(path: Path) -> list[str]:
    import h5py

    with h5py.File(path, "r") as file:
        return list(datasets(file))


def datasets(file: Any) -> dict[str, Any]:
    """Return the data sets that an open file holds itself, by their paths."""
    import h5py

    found: dict[str, Any] = {}
    file.visititems(found.__setitem__)
    return {
        name: item
        for name, item in found.items()
        if isinstance(item, h5py.Dataset) and item.size and not (item.external or item.is_virtual)
    }


def load_hdf5(path: Path) -> Arrays:
    """Return the numbers by path, with a table's columns as `table.column`, in nm and s."""
    import h5py

    arrays: Arrays = {}
    with h5py.File(path, "r") as file:
        found = {name: item for name, item in datasets(file).items() if not item.dtype.hasobject}
        check_declared(sum(item.nbytes for item in found.values()), path)
        for name, item in found.items():
            array = np.asarray(item)
            if array.dtype.names:
                arrays |= {f"{name}.{column}": array[column] for column in array.dtype.names}
            elif array.dtype.kind in "biuf" and not _counts_an_axis(item, array):
                arrays[name] = _in_our_units(name.rpartition("/")[2], array, item.attrs)
        for item in (file, *found.values()):
            for key in (key for key in item.attrs if re.fullmatch(WAVELENGTHS, key, re.I)):
                arrays.setdefault(f"{item.name}.{key}".lstrip("/."), np.asarray(item.attrs[key]))
    return arrays


def _counts_an_axis(item: Any, array: np.ndarray) -> bool:
    return item.is_scale and np.array_equal(array, np.arange(array.size))


def _in_our_units(name: str, array: np.ndarray, attributes: Any) -> np.ndarray:
    stated = attributes.get("units", attributes.get("unit", ""))
    unit = stated.decode(errors="replace") if isinstance(stated, bytes) else str(stated)
    if re.fullmatch(WAVELENGTHS, name, re.I) and (metres := factor(unit, "m")):
        return array * round(metres * 1e9, 9)
    if re.fullmatch(TIME, name, re.I) and (seconds := factor(unit, "s")):
        return array * float(seconds)
    return array
