"""What a file format is, and helpers for parsing files that may be cut off or damaged."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.data.measurement import Measurement
from napari_spi.data.pictures import Picture
from napari_spi.data.raw import Readings, Trace
from napari_spi.errors import SpiError
from napari_spi.patterns.patterns import Patterns

Content = Trace | Readings | Patterns | Measurement | Picture

DAMAGED = "The file is cut off or damaged."


@dataclass(frozen=True)
class Format:
    """One entry in `io.formats`. Its module imports slow libraries only inside its functions.

    `claims` gets a path and its first bytes, which are empty for a folder or a missing path.
    `write` saves under one of `suffixes`, all or nothing, or raises `SpiError`. `ours` tells, of a
    format that other programs use too, whether to take this file from a drop on napari.
    """

    claims: Callable[[Path, bytes], bool]
    read: Callable[[Path], Content]
    write: Callable[[Path, Any], None] | None = None
    suffixes: tuple[str, ...] = ()
    last_resort: bool = False  # for a loose format, asked only after all others have declined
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
