"""PNG to look at, TIFF for float32 pictures, and those, JPEG and BMP as scenes and patterns."""

from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.data import Cube, Picture, is_binary
from napari_spi.errors import SpiError, check_memory
from napari_spi.io.atomic import atomic_path
from napari_spi.io.base import DAMAGED, Format, parsing
from napari_spi.io.provenance import checked_picture, describe, restore
from napari_spi.io.settings import ReadSettings
from napari_spi.io.stacks import patterns_from_images
from napari_spi.patterns.patterns import Patterns

_STRETCH = (0.5, 99.5)  # percentiles that become black and white
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DESCRIPTION_START = '{"napari-spi": '


def _claims_plain(path: Path, head: bytes) -> bool:
    is_bitmap = head.startswith(b"BM") and head[6:10] == bytes(4)
    return is_bitmap or head.startswith((b"\x89PNG", b"\xff\xd8\xff"))


def _read_plain(path: Path, settings: ReadSettings) -> Picture:
    from PIL import Image, ImageOps

    with parsing(), Image.open(path, formats=("PNG", "JPEG", "BMP")) as stored:
        image = ImageOps.exif_transpose(stored)
        grey = image.mode == "L" or image.mode.startswith("I")
        data = np.asarray(image if grey else image.convert("L" if image.mode == "1" else "RGB"))
    is_grey = data.ndim == 3 and (data[..., 1:] == data[..., :2]).all()
    return Picture(data[..., 0] if is_grey else data)


def _write_plain(path: Path, content: Any) -> None:
    """Write 8 bits, stretched; bands and frames that are not masked are averaged."""
    from PIL import Image, PngImagePlugin

    picture = checked_picture(content, "PNG")
    stacked = picture.data.shape[-2 - (picture.kind == "colour") :]
    cube = picture.data.reshape(-1, *stacked)
    counts = (usable := np.isfinite(cube)).sum(axis=0)
    data = cube.sum(axis=0, dtype=np.float64, where=usable) / np.where(counts, counts, np.nan)
    if not (shown := data[np.isfinite(data)]).size:
        raise SpiError("Every pixel is masked, so there is nothing to show.")
    low, high = np.percentile(shown, _STRETCH)
    if low == high:
        low, high = shown.min(), shown.max()
    if picture.kind == "colour":
        low = min(0, high)  # Any other black level would change the hues.
    levels = np.nan_to_num((data - low) / (high - low or 1)).clip(0, 1)
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Description", describe(picture))
    with atomic_path(path) as partial:
        Image.fromarray(np.rint(255 * levels).astype(np.uint8)).save(partial, "PNG", pnginfo=notes)


PLAIN = Format(_claims_plain, _read_plain, _write_plain, (".png",), ours=lambda path, head: False)


def _ours(path: Path, head: bytes) -> bool:
    return _DESCRIPTION_START.encode() in head


def _read_tiff(path: Path, settings: ReadSettings) -> Picture | Patterns:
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


def _write_tiff(path: Path, content: Any) -> None:
    import tifffile

    picture = checked_picture(content, "TIFF")
    data = np.asarray(picture.data, np.float32)
    colours = "rgb" if picture.kind == "colour" else "minisblack"
    with atomic_path(path) as partial:
        tifffile.imwrite(partial, data, photometric=colours, description=describe(picture))


TIFF = Format(
    lambda path, head: head.startswith(_TIFF),
    _read_tiff,
    _write_tiff,
    (".tif", ".tiff"),
    ours=_ours,
)
