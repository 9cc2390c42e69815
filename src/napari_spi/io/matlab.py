"""Loads a MATLAB file in a process of its own, because a damaged one can crash SciPy."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from napari_spi.errors import SpiError, check_memory

_START_SECONDS = 60
_SLOWEST_BYTES_PER_SECOND = 1e6

Variables = Iterator[tuple[str, np.ndarray]]


def load_matlab(path: Path) -> dict[str, np.ndarray]:
    """Return the arrays by name, with a struct's as `struct.field`. Objects are skipped."""
    with TemporaryFile() as arrays:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__, str(path.resolve())],
            stdin=subprocess.DEVNULL,
            stdout=arrays,
            stderr=subprocess.DEVNULL,
            timeout=_START_SECONDS + path.stat().st_size / _SLOWEST_BYTES_PER_SECOND,
        )
        if child.returncode:
            raise SpiError("It is cut off or damaged, or too large for the free memory or disk.")
        arrays.seek(0)
        return {name: np.load(arrays) for name in np.load(arrays).tolist()}


def _flatten(struct: dict[str, Any], prefix: str = "") -> Variables:
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and not (name.startswith("__") or value.dtype.hasobject):
            yield prefix + name, value


def _hdf5(path: str) -> Variables:
    import h5py

    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        for name, item in ((name, file[name]) for name in names if name[0] != "#"):
            if not isinstance(item, h5py.Dataset) or item.external or item.is_virtual:
                continue
            if item.dtype.kind in "iuf" and item.attrs.get("MATLAB_class") != b"char":
                check_memory(3 * item.nbytes)
                yield name.replace("/", "."), np.asarray(item).T  # MATLAB stores columns first.


def _send(path: str) -> None:
    """Write the names, then each array, to standard output."""
    with Path(path).open("rb") as file:
        if file.read(10) == b"MATLAB 7.3":
            arrays = dict(_hdf5(path))
        else:
            from scipy.io import loadmat

            arrays = dict(_flatten(loadmat(path, appendmat=False, simplify_cells=True)))
    for array in (np.array(list(arrays), str), *arrays.values()):
        np.save(sys.stdout.buffer, array, allow_pickle=False)


if __name__ == "__main__":
    _send(sys.argv[1])
