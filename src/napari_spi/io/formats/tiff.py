"""TIFF: our own float32 pictures, ordinary images, and stacks of patterns."""

from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.data.layout import is_binary
from napari_spi.data.pictures import Cube, Picture
from napari_spi.errors import SpiError, check_memory
from napari_spi.io.atomic import atomic_path
from napari_spi.io.base import DAMAGED, Format, parsing
from napari_spi.io.provenance import checked_picture, describe, restore
from napari_spi.io.stacks import patterns_from_images
from napari_spi.patterns.patterns import Patterns

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DESCRIPTION_START = '{"napari-spi": '


def _ours(path: Path, head: bytes) -> bool:
    return _DESCRIPTION_START.encode() in head


def _read(path: Path) -> Picture | Patterns:
    import tifffile

    with parsing(), tifffile.TiffFile(path) as file:
        series, description = file.series[0], file.pages.first.description
        check_memory(series.nbytes * len(file.series))
        _check_whole(file, path.stat().st_size)
        data = series.asarray()
        if description.startswith(_DESCRIPTION_START):
            return restore(data, description)
        if len(file.series) > 1 and all(other.shape == series.shape for other in file.series):
            data = np.stack([other.asarray() for other in file.series])
    if series.axes.endswith("S"):
        data = data[..., :3] if data.shape[-1] > 2 else data[..., 0]
        if data.ndim == series.ndim == 3:
            return Picture(data)
    if data.ndim == 2:
        return Picture(data)
    return patterns_from_images(data) if is_binary(data) and data.ndim == 3 else Cube(data)


def _check_whole(file: Any, size: int) -> None:
    """Refuse a cut-off stack, of which tifffile would return the first pages."""
    last = file.pages[-1]
    file.filehandle.seek(file.pages.next_page_offset)
    if any(file.filehandle.read(4)) or last.dataoffsets[-1] + last.databytecounts[-1] > size:
        raise SpiError(DAMAGED)


def _write(path: Path, content: Any) -> None:
    import tifffile

    picture = checked_picture(content, "TIFF")
    data = np.asarray(picture.data, np.float32)
    colours = "rgb" if picture.kind == "colour" else "minisblack"
    with atomic_path(path) as partial:
        tifffile.imwrite(partial, data, photometric=colours, description=describe(picture))


FORMAT = Format(
    lambda path, head: head.startswith(_SIGNATURES), _read, _write, (".tif", ".tiff"), ours=_ours
)
