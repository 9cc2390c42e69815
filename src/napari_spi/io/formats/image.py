"""PNG to look at, TIFF for float32 pictures, and those, JPEG and BMP as scenes and patterns."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.data import Cube, Picture, is_binary
from napari_spi.errors import SpiError
from napari_spi.io.base import DAMAGED, Format, parsing, spectral_axis
from napari_spi.io.declared import OVERSTATED, check_declared
from napari_spi.io.provenance import checked_picture, describe, pack_errors, restore, with_errors
from napari_spi.io.settings import ReadSettings
from napari_spi.io.stacks import patterns_from_images
from napari_spi.patterns.patterns import Patterns

_STRETCH = (0.5, 99.5)  # percentiles that become black and white
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ERRORS_TAG = 65431  # private, so that other programs see the picture alone
_MOST_CLASSIC_BYTES = 2**32 - 2**25
_DESCRIPTION_START = '{"napari-spi": '
_LABEL = re.compile(r"\s*([0-9]+(?:\.[0-9]*)?)\s*(nm|[uµμ]m)\s*")


def _claims_plain(path: Path, head: bytes) -> bool:
    is_bitmap = head.startswith(b"BM") and head[6:10] == bytes(4)
    return is_bitmap or head.startswith((b"\x89PNG", b"\xff\xd8\xff"))


def _read_plain(path: Path, settings: ReadSettings) -> Picture:
    from PIL import Image, ImageOps

    with parsing(), Image.open(path, formats=("PNG", "JPEG", "BMP")) as stored:
        check_declared(math.prod(stored.size) * len(stored.getbands()), path)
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
    Image.fromarray(np.rint(255 * levels).astype(np.uint8)).save(path, "PNG", pnginfo=notes)


def png_description(path: Path) -> str:
    from PIL import Image

    with Image.open(path, formats=("PNG",)) as image:
        return image.info.get("Description", "")


PLAIN = Format(_claims_plain, _read_plain, _write_plain, (".png",), ours=lambda path, head: False)


def _ours(path: Path, head: bytes) -> bool:
    return _DESCRIPTION_START.encode() in head


def _read_tiff(path: Path, settings: ReadSettings) -> Picture | Patterns:
    import tifffile

    with parsing(), tifffile.TiffFile(path) as file:
        first = file.pages.first
        # Before `series`, which lists a strip for each row that is declared.
        check_declared(first.nbytes, path)
        series = file.series[0]
        check_declared(series.nbytes * len(file.series), path)
        _check_whole(file, path.stat().st_size)
        data, axes = series.asarray(), series.axes
        if first.description.startswith(_DESCRIPTION_START):
            picture, packed = restore(data, first.description), first.tags.valueof(_ERRORS_TAG)
            return with_errors(picture, packed) if packed else picture
        if len(file.series) > 1 and all(other.shape == series.shape for other in file.series):
            data, axes = np.stack([other.asarray() for other in file.series]), f"I{axes}"
        imagej = file.imagej_metadata or {}
        if imagej.get("images", 1) * first.imagelength * first.imagewidth > data.size:
            raise SpiError(OVERSTATED)
        labels = imagej.get("Labels", [])
        if "S" in axes:
            data, colour = _samples(np.moveaxis(data, axes.index("S"), -3), first)
            if colour and data.ndim == 3:
                return Picture(np.moveaxis(data, 0, -1))
    if data.ndim == 2:
        return Picture(data)
    stated = [found for label in labels if (found := _LABEL.fullmatch(label))]
    if len(stated) == len(data) and len({found[2] for found in stated}) == 1:
        axis = np.array([found[1] for found in stated], float)
        return Cube(data, *spectral_axis(axis, stated[0][2]))
    stack = data.ndim == 3 and axes != "YXS"
    return patterns_from_images(data) if stack and is_binary(data) else Cube(data)


def _samples(data: np.ndarray, page: Any) -> tuple[np.ndarray, bool]:
    """Return (…, samples, rows, cols) without its opacity, and whether the rest is colour.

    Libraries label any three or four bands as RGB or RGBA, so beyond 8 bits a fourth that varies
    is kept, and so are separate planes.
    """
    for_display, last = data.dtype == np.uint8, data[..., -1, :, :]
    is_alpha = len(page.extrasamples) == 1 and page.extrasamples[0] != 0
    if is_alpha and (for_display or last.min() == last.max()):
        data = data[..., :-1, :, :]
    if data.shape[-3] == 1:
        return data[..., 0, :, :], False
    is_rgb = page.photometric.name in ("RGB", "YCBCR") and data.shape[-3] == 3
    return data, is_rgb and (for_display or page.axes == "YXS")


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
    packed = pack_errors(picture)
    tags = [(_ERRORS_TAG, "B", len(packed), packed, True)] * bool(packed)
    large = data.nbytes + len(packed) > _MOST_CLASSIC_BYTES
    about = describe(picture)
    tifffile.imwrite(
        path, data, bigtiff=large, photometric=colours, description=about, extratags=tags
    )


TIFF = Format(
    lambda path, head: head.startswith(_TIFF),
    _read_tiff,
    _write_tiff,
    (".tif", ".tiff"),
    ours=_ours,
)
