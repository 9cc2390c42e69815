"""What a file format is: how to recognise, read and write it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_spi.data.measurement import Measurement
from napari_spi.data.pictures import Picture
from napari_spi.data.raw import Readings, Trace
from napari_spi.patterns.patterns import Patterns

Content = Trace | Readings | Patterns | Measurement | Picture


@dataclass(frozen=True)
class Format:
    """One entry in `io.formats`. Its module imports slow libraries only inside its functions.

    Attributes
    ----------
    claims
        Given a path and its first bytes, whether this format should read it. The bytes are empty
        for a folder and for a path that does not exist.
    write
        Saves content under one of `suffixes`, all or nothing, or raises `SpiError`.
    last_resort
        True for a loose format, which is asked only after all others have declined.
    ours
        For a format that other programs use too: whether to take this file from a drop on napari.
    """

    claims: Callable[[Path, bytes], bool]
    read: Callable[[Path], Content]
    write: Callable[[Path, Any], None] | None = None
    suffixes: tuple[str, ...] = ()
    last_resort: bool = False
    ours: Callable[[Path, bytes], bool] = lambda path, head: True
