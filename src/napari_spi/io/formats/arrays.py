"""NumPy's .npy and .npz, and MATLAB files old and new. Pickled objects are never loaded."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.data import Measurement, Picture
from napari_spi.errors import SpiError, check_memory
from napari_spi.io.atomic import atomic_path
from napari_spi.io.base import Content, Format, parsing
from napari_spi.io.matlab import load_matlab
from napari_spi.io.settings import ReadSettings
from napari_spi.io.variables import Arrays, interpret_arrays
from napari_spi.patterns.patterns import Patterns

_NPY, _ZIP, _MATLAB = b"\x93NUMPY", b"PK\3\4", (b"MATLAB 5.0", b"MATLAB 7.3")


def _claims(path: Path, head: bytes) -> bool:
    headerless_matlab = path.suffix.lower() == ".mat" and b"\0" in head[:4]
    is_npz = head.startswith(_ZIP) and b".npy" in head[:300]
    return is_npz or headerless_matlab or head.startswith((_NPY, *_MATLAB))


def _ours(path: Path, head: bytes) -> bool:
    """napari opens an .npy of a picture itself."""
    if not head.startswith(_NPY):
        return True
    with parsing():
        shape = np.load(path, mmap_mode="r").squeeze().shape
    return len(shape) == 1 or (len(shape) == 2 and max(shape) >= 4 * min(shape))


def _read(path: Path, settings: ReadSettings) -> Content:
    with path.open("rb") as file:
        head = file.read(len(_NPY))
    with parsing():
        if head.startswith(_NPY):
            variables = {"array": load_npy(path)}
        elif head.startswith(_ZIP):
            variables = load_npz(path)
        else:
            variables = load_matlab(path)
    return interpret_arrays(variables)


def load_npy(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        if _holds_objects(file):
            raise SpiError("It holds pickled objects, which could run code; save plain numbers.")
    np.load(path, mmap_mode="r")  # fails, before any memory is taken, if the file is cut off
    return np.load(path)


def _holds_objects(file: Any) -> bool:
    return b"'|O'" in file.readline(1024)


def load_npz(path: Path) -> Arrays:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        check_memory(sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            with archive.open(name) as file:
                if name.endswith(".npy") and not _holds_objects(file):
                    file.seek(0)
                    arrays[name.removesuffix(".npy")] = np.lib.format.read_array(file)
    return arrays


def _write(path: Path, content: Any) -> None:
    if isinstance(content, Patterns):
        array = content.to_array()
    elif isinstance(content, Picture):
        array = np.asarray(content.data, np.float32)
    else:
        array = content.signals if isinstance(content, Measurement) else content.data
    with atomic_path(path) as partial, partial.open("wb") as file:
        np.save(file, array, allow_pickle=False)


FORMAT = Format(_claims, _read, _write, (".npy",), last_resort=True, ours=_ours)
