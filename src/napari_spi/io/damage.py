"""Reading binary files that may be cut off or damaged."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from napari_spi.errors import SpiError

DAMAGED = "The file is cut off or damaged."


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
