"""PNG for looking at; PNG, JPEG and BMP as scenes and patterns."""

from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.data.pictures import Picture
from napari_spi.errors import SpiError
from napari_spi.io.atomic import atomic_path
from napari_spi.io.base import Format, parsing
from napari_spi.io.provenance import checked_picture, describe

_STRETCH = (0.5, 99.5)  # percentiles that become black and white


def _claims(path: Path, head: bytes) -> bool:
    is_bitmap = head.startswith(b"BM") and head[6:10] == bytes(4)
    return is_bitmap or head.startswith((b"\x89PNG", b"\xff\xd8\xff"))


def _read(path: Path) -> Picture:
    from PIL import Image, ImageOps

    with parsing(), Image.open(path, formats=("PNG", "JPEG", "BMP")) as stored:
        image = ImageOps.exif_transpose(stored)
        grey = image.mode == "L" or image.mode.startswith("I")
        data = np.asarray(image if grey else image.convert("L" if image.mode == "1" else "RGB"))
    is_grey = data.ndim == 3 and (data[..., 1:] == data[..., :2]).all()
    return Picture(data[..., 0] if is_grey else data)


def _write(path: Path, content: Any) -> None:
    """Write 8 bits, stretched; bands and frames that are not masked are averaged."""
    from PIL import Image, PngImagePlugin

    picture = checked_picture(content, "PNG")
    stacked = picture.data.shape[-2 - (picture.kind == "colour") :]
    data = _band_mean(picture.data.reshape(-1, *stacked))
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


def _band_mean(cube: np.ndarray) -> np.ndarray:
    usable = np.isfinite(cube)
    counts = usable.sum(axis=0)
    return cube.sum(axis=0, dtype=np.float64, where=usable) / np.where(counts, counts, np.nan)


FORMAT = Format(_claims, _read, _write, (".png",), ours=lambda path, head: False)
