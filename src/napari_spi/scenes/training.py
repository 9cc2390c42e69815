"""An endless supply of training scenes: crops of generated drawings and of a user's images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from napari_spi.errors import SpiError
from napari_spi.scenes.drawings import GENERATORS, clouds, silhouette

_REDUCTIONS_IN_ALL = 3000  # a large folder gets fewer of each image, which bounds the memory

SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
MAX_IMAGES = 5000
_OBJECT_SHARE = 0.09  # of the scenes are cut out, and set on a dark ground
_ZOOMS = (1, 1.4, 2, 2.8, 4, 6)
_FILTERS = (Image.Resampling.BILINEAR, Image.Resampling.BOX, Image.Resampling.BILINEAR)


class ScenePool:
    """Generated scenes and a user's image files, for `draw` to crop about `side` pixels from.

    `image_share` of the scenes come from `images`, if there are any. Each of the `generated` ones
    is made when first needed, and depends only on `seed`.
    """

    def __init__(
        self,
        side: int,
        images: Sequence[Path] = (),
        *,
        image_share: float = 0.5,
        generated: int = 2000,
        seed: int = 0,
    ) -> None:
        most = int(np.clip(_REDUCTIONS_IN_ALL // (len(images) or 1), 1, 6))
        self._images = [copy for path in images for copy in reductions(path, side, most)]
        self._sides = np.array([min(copy.shape[:2]) for copy in self._images])
        self._image_share = image_share if images else 0
        self._side, self._seed = max(96, side * 3 // 2), seed
        self._generated: list[np.ndarray | None] = [None] * generated

    def draw(
        self, rng: np.random.Generator, count: int, shape: tuple[int, int], *, colour: bool = False
    ) -> np.ndarray:
        """Return scenes (count, 3 if colour else 1, rows, cols), float32 from 0 to 1."""
        return np.stack([self._scene(rng, shape, colour) for _ in range(count)])

    def draw_signed(
        self, rng: np.random.Generator, count: int, shape: tuple[int, int]
    ) -> np.ndarray:
        """Return signed scenes (count, 1, rows, cols), like the spectral components of a cube."""
        bands = self.draw(rng, count, shape, colour=True)
        weights = rng.standard_normal((count, 3, 1, 1), np.float32)
        return (bands * weights).sum(axis=1, keepdims=True)

    def _scene(self, rng: np.random.Generator, shape: tuple[int, int], colour: bool) -> np.ndarray:
        if rng.random() >= self._image_share:
            scene = _crop(self._drawing(int(rng.integers(len(self._generated)))), rng, shape)
        else:
            scene = self._photograph(rng, shape)
            if rng.random() < 0.25:  # one picture in front of another
                front = clouds(rng, max(*shape, 2), 2.2)[: shape[0], : shape[1], None]
                cover = (0.5 + front * max(shape) / 8).clip(0, 1)
                scene += cover * (self._photograph(rng, shape) - scene)
        if rng.random() < _OBJECT_SHARE:
            scene *= silhouette(rng, max(*shape, 2))[: shape[0], : shape[1], None]
        if colour:
            scene = scene[..., rng.permutation(3)] if rng.random() < 0.3 else scene
        else:
            scene = scene @ rng.dirichlet((2, 4, 1)).astype(np.float32)[:, None]
        return np.moveaxis(scene, -1, 0).clip(0, 1)

    def _photograph(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        """Return the busier of two crops, since much of a photograph is sky or blur."""
        fitting = np.flatnonzero(self._sides >= min(max(shape), self._sides.max()))
        crops = (_crop(self._images[i], rng, shape) for i in rng.choice(fitting, size=2))
        return max(crops, key=lambda crop: float(np.abs(np.diff(crop[..., 1])).sum()))

    def _drawing(self, index: int) -> np.ndarray:
        scene = self._generated[index]
        if scene is None:
            rng = np.random.default_rng([self._seed, index])
            draw = list(GENERATORS)[rng.choice(len(GENERATORS), p=list(GENERATORS.values()))]
            scene = self._generated[index] = draw(rng, self._side).astype(np.float16)
        return scene


def _crop(scene: np.ndarray, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return a random part of `scene`, randomly mirrored."""
    transpose, flip_rows, flip_cols = rng.integers(2, size=3)
    scene = scene.swapaxes(0, 1) if transpose else scene
    if (missing := np.subtract(shape, scene.shape[:2]).clip(0)).any():
        scene = np.pad(scene, [(0, missing[0]), (0, missing[1]), (0, 0)], "reflect")
    top, left = (rng.integers(scene.shape[axis] - shape[axis] + 1) for axis in (0, 1))
    part = scene[top : top + shape[0], left : left + shape[1]]
    return part[:: 1 - 2 * flip_rows, :: 1 - 2 * flip_cols].astype(np.float32)


def image_paths(folder: str | Path) -> list[Path]:
    """Return the images in `folder` and below it, sorted."""
    if not Path(folder).is_dir():
        raise SpiError(f"There is no folder {folder}.")
    named = (path for path in Path(folder).rglob("*") if path.suffix.lower() in SUFFIXES)
    paths = sorted(path for path in named if not path.name.startswith(".") and path.is_file())
    if not paths:
        raise SpiError(f"The folder {folder} holds no images ({', '.join(SUFFIXES)}).")
    if len(paths) > MAX_IMAGES:
        raise SpiError(f"At most {MAX_IMAGES} images can be used, but {folder} has {len(paths)}.")
    return paths


def reductions(path: Path, side: int, most: int = len(_ZOOMS)) -> list[np.ndarray]:
    """Return up to `most` copies (rows, cols, 3) from 0 to 1; the smallest is `side` across."""
    planes = _planes(path, round(side * _ZOOMS[most - 1]))
    short = min(planes[0].size)
    copies, targets = [], sorted({max(side, min(short, side * z)) for z in _ZOOMS[:most]})
    for index, target in enumerate(targets):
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
