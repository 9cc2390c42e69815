"""Formats that other programs use for other purposes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from napari_spi.io.base import Format


@dataclass(frozen=True, kw_only=True)
class SharedFormat(Format):
    """A format that we read on request, but take from a drop on napari only if `ours` agrees."""

    ours: Callable[[Path, bytes], bool]
