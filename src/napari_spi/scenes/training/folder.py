"""Reads a folder of images at several reductions, ready to be cropped."""

from pathlib import Path

import numpy as np
from PIL import Image

from napari_spi.errors import SpiError

SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
MAX_IMAGES = 5000
_ZOOMS = (1, 1.4, 2, 2.8, 4, 6)
_FILTERS = (Image.Resampling.BILINEAR, Image.Resampling.BOX, Image.Resampling.BILINEAR)


def image_paths(folder: str | Path) -> list[Path]:
    """Return the images in `folder` and below it, sorted."""
    if not Path(folder).is_dir():
        raise SpiError(f"There is no folder {folder}.")
    paths = sorted(
        path
        for path in Path(folder).rglob("*")
        if path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and path.is_file()
    )
    if not paths:
        raise SpiError(f"The folder {folder} holds no images ({', '.join(SUFFIXES)}).")
    if len(paths) > MAX_IMAGES:
        raise SpiError(f"At most {MAX_IMAGES} images can be used, but {folder} has {len(paths)}.")
    return paths


def reductions(path: Path, side: int, most: int = len(_ZOOMS)) -> list[np.ndarray]:
    """Return up to `most` copies (rows, cols, 3) from 0 to 1; the smallest is `side` across."""
    planes = _planes(path, round(side * _ZOOMS[most - 1]))
    short = min(planes[0].size)
    copies = []
    for index, target in enumerate(
        sorted({max(side, min(short, side * z)) for z in _ZOOMS[:most]})
    ):
        width, height = (round(length * target / short) for length in planes[0].size)
        resized = [plane.resize((width, height), _FILTERS[index % 3]) for plane in planes]
        copy = np.dstack([np.asarray(plane) for plane in resized]).astype(np.float16)
        copies.append(np.broadcast_to(copy, (height, width, 3)))
    return copies


def _planes(path: Path, side: int) -> list[Image.Image]:
    """Return the grey plane or the three colour planes, decoded no finer than `side` needs."""
    try:
        with Image.open(path) as image:
            image.draft(None, (2 * side, 2 * side))
            deep = image.mode.startswith(("I", "F"))
            data = np.atleast_3d(np.array(image if deep else image.convert("RGB"), np.float32))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise SpiError(f"The image {path} cannot be read: {error}") from error
    if not np.isfinite(data).all():
        raise SpiError(f"The image {path} holds values that are not finite.")
    if deep:
        data -= min(0, data.min())
    data /= (data.max() or 1) if deep else 255
    return [Image.fromarray(np.ascontiguousarray(plane)) for plane in np.moveaxis(data, -1, 0)]
