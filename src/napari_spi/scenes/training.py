"""An endless supply of training scenes: crops of generated drawings and of a user's images."""

import string
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from napari_spi.errors import SpiError

_REDUCTIONS_IN_ALL = 3000  # a large folder gets fewer of each image, which bounds the memory

SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
MAX_IMAGES = 5000
_ZOOMS = (1, 1.4, 2, 2.8, 4, 6)
_FILTERS = (Image.Resampling.BILINEAR, Image.Resampling.BOX, Image.Resampling.BILINEAR)
_FINE = 3  # shapes are drawn this many times larger, so that edges fall between pixels
_LETTERS = list(string.ascii_letters + string.digits + "aeinorst" * 4 + " " * 16)
_font = cache(ImageFont.load_default)

Colour = tuple[int, ...]


class ScenePool:
    """Generated scenes and a user's image files, from which `draw` crops up to `side` pixels.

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
        if colour:
            scene = scene[..., rng.permutation(3)] if rng.random() < 0.3 else scene
        else:
            scene = scene @ rng.dirichlet((2, 4, 1)).astype(np.float32)[:, None]
        return np.moveaxis(scene, -1, 0).clip(0, 1)

    def _photograph(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        """Return the busier of two crops, since much of a photograph is sky or blur."""
        crops = (
            _crop(self._images[i], rng, shape) for i in rng.integers(len(self._images), size=2)
        )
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


def dead_leaves(rng: np.random.Generator, side: int) -> np.ndarray:
    """Shaded shapes of all sizes that hide each other, which is how photographs are built."""
    canvas, draw = _canvas(side, _colour(rng))
    count = int(side**2 * log_uniform(rng, 0.002, 0.04)) + 3
    radii = log_uniform(rng, 1, 5) * rng.uniform(1e-3, 1, count) ** -rng.uniform(0.5, 0.8)
    roundness, tilt, aligned = rng.random(), rng.choice([0, rng.uniform(0, np.pi)]), rng.random()
    palette = np.array([_colour(rng) for _ in range(rng.integers(3, 12))])
    # Most large shapes lie behind the small ones.
    for radius in radii[np.argsort(-radii * rng.lognormal(0, 1, count))].clip(max=side / 2):
        corners = 24 if rng.random() < roundness else rng.choice([3, 4, 4, 5])
        angle = tilt + rng.integers(2) * np.pi / 2 if rng.random() < aligned else rng.uniform(0, 7)
        outline = _outline(rng, side, radius, corners, log_uniform(rng, 1, 3) ** 2, angle)
        colour = palette[rng.integers(len(palette))] * rng.uniform(0.5, 1.2)
        draw.polygon(outline, tuple(colour.clip(0, 255).astype(int)))
    scene = _reduce(canvas, rng)
    shading = np.exp(rng.uniform(0, 0.4) * clouds(rng, side, rng.uniform(1.2, 2.2)))
    scene = _warp(scene * shading[..., None], rng, rng.choice([0, rng.uniform(0, 3)]))
    return scene / max(1, scene.max())


def text(rng: np.random.Generator, side: int) -> np.ndarray:
    """Lines of random letters, from barely legible to as tall as a stencil."""
    paper, ink = _contrasting(rng)
    canvas, draw = _canvas(side, paper)
    top = 0.0
    while top < side * _FINE:
        height = round(log_uniform(rng, 7, 56))
        line = "".join(rng.choice(_LETTERS, 2 * side // height + 1))
        left, bold = rng.uniform(-0.1, 0.2) * side * _FINE, int(rng.integers(height // 8 + 1))
        draw.text((left, top), line, ink, _font(height * _FINE), stroke_width=bold)
        top += height * _FINE * rng.uniform(1, 1.6)
    if rng.random() < 0.3:
        canvas = canvas.rotate(rng.uniform(-30, 30), Image.Resampling.BILINEAR, fillcolor=paper)
    return _reduce(canvas, rng)


def chart(rng: np.random.Generator, side: int) -> np.ndarray:
    """Groups of bars, patches, rings and spokes on a plain ground."""
    paper, ink = _contrasting(rng)
    canvas, draw = _canvas(side, paper)
    grid = rng.choice([1, _FINE])  # a simulated chart often has its edges between whole pixels
    for _ in range(int(side**2 * log_uniform(rng, 0.0006, 0.003)) + 1):
        colour = ink if rng.random() < 0.7 else _colour(rng)
        x, y = rng.integers(-8 * _FINE, side * _FINE, 2) // grid * grid
        width = int(log_uniform(rng, 1, 10) * _FINE) // grid * grid
        length = width * int(rng.integers(3, 9))
        box, shape = (x, y, x + length - 1, y + length - 1), rng.random()
        if shape < 0.6:
            upright = rng.random() < 0.5
            draw.rectangle(box, paper)
            for near in range(0, length, 2 * width):
                far, end = near + width - 1, length - 1
                bar = (near, 0, far, end) if upright else (0, near, end, far)
                draw.rectangle(tuple(np.add(bar, (x, y, x, y))), colour)
        elif shape < 0.75:
            draw.rectangle(box, colour)
        elif shape < 0.9:
            draw.ellipse(box, outline=colour, width=width * int(rng.integers(1, 4)))
        else:
            spokes = rng.integers(3, 14)
            for spoke in range(spokes):
                draw.pieslice(box, 360 * spoke / spokes, 360 * (spoke + 0.5) / spokes, colour)
    if grid == 1 and rng.random() < 0.4:
        canvas = canvas.rotate(rng.normal(0, 15), Image.Resampling.BILINEAR, fillcolor=paper)
    return _reduce(canvas, rng, sharp=grid > 1)


def cells(rng: np.random.Generator, side: int) -> np.ndarray:
    """Mottled cells with a membrane and a nucleus, in fluorescence or bright field."""
    canvas, draw = _canvas(side, (0, 0, 0))
    body, membrane, nucleus = (np.array(_colour(rng)) for _ in range(3))
    radius = log_uniform(rng, 3, 20)
    for _ in range(int(rng.uniform(0.05, 0.4) * (side / radius) ** 2) + 1):
        shape = (24, rng.uniform(1, 2), rng.uniform(0, 7))
        outline = np.reshape(_outline(rng, side, radius * rng.uniform(0.6, 1.2), *shape), (-1, 2))
        centre, level = outline.mean(axis=0), rng.uniform(0.4, 1)
        for size, colour in ((1, membrane), (0.88, body), (rng.uniform(0.2, 0.5), nucleus)):
            part = (centre + size * (outline - centre)).ravel().tolist()
            draw.polygon(part, tuple((colour * level).astype(int)))
    mottling = np.exp(rng.uniform(0, 0.3) * clouds(rng, side, 1))[..., None]
    scene = _warp(_reduce(canvas, rng) * mottling, rng, rng.uniform(0, 2)).clip(0, 1)
    return 1 - scene if rng.random() < 0.3 else scene


def beads(rng: np.random.Generator, side: int) -> np.ndarray:
    """Sparse points and small discs in the dark."""
    canvas, draw = _canvas(side, (0, 0, 0))
    radius, colour = log_uniform(rng, 0.5, 4), np.array(_colour(rng)) + 30.0
    for _ in range(int(side**2 * log_uniform(rng, 0.001, 0.02) / max(1, radius)) + 1):
        level = 255 * rng.uniform(0.3, 1) * colour / colour.max()
        draw.polygon(_outline(rng, side, radius, 16, 1, 0), tuple(level.astype(int)))
    return _reduce(canvas, rng)


# With each one's share of the training scenes. Each returns (side, side, 3) from 0 to 1.
GENERATORS = {dead_leaves: 0.56, text: 0.11, chart: 0.14, cells: 0.1, beads: 0.09}


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def clouds(rng: np.random.Generator, side: int, slope: float) -> np.ndarray:
    """Return a field of unit variance whose amplitudes fall as frequency^−slope."""
    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    frequency[0, 0] = np.inf
    spectrum = np.fft.rfft2(rng.standard_normal((side, side), np.float32)) * frequency**-slope
    field = np.fft.irfft2(spectrum, (side, side))
    return (field / field.std()).astype(np.float32)


def _canvas(side: int, colour: Colour) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    canvas = Image.new("RGB", (side * _FINE, side * _FINE), colour)
    return canvas, ImageDraw.Draw(canvas)


def _reduce(canvas: Image.Image, rng: np.random.Generator, *, sharp: bool = False) -> np.ndarray:
    """Return the canvas at its final size, through optics of random sharpness."""
    scene = np.asarray(canvas.reduce(_FINE), np.float32) / 255
    if sharp or rng.random() < 0.3:
        return scene
    return ndimage.gaussian_filter(scene, log_uniform(rng, 0.35, 1.1), axes=(0, 1))


def _warp(scene: np.ndarray, rng: np.random.Generator, pixels: float) -> np.ndarray:
    if not pixels:
        return scene
    side = len(scene)
    where = np.indices((side, side)) + pixels * np.stack([clouds(rng, side, 1.8) for _ in "yx"])
    planes = np.moveaxis(scene, -1, 0)
    return np.dstack([ndimage.map_coordinates(p, where, order=1, mode="mirror") for p in planes])


def _outline(
    rng: np.random.Generator, side: int, radius: float, corners: int, stretch: float, angle: float
) -> list[float]:
    """Return x, y, x, y, … of a stretched regular polygon somewhere on the canvas."""
    turn = (np.arange(corners) + 0.5) * 2 * np.pi / corners
    points = radius * (np.cos(turn) * stretch**0.5 + 1j * np.sin(turn) / stretch**0.5)
    points = points * np.exp(1j * angle) + complex(*rng.uniform(0, side, 2))
    return (_FINE * points).view(np.float64).tolist()


def _colour(rng: np.random.Generator) -> Colour:
    tinted = rng.random() * np.exp(rng.normal(0, 0.4 * rng.random() + 0.05, 3))
    return tuple((255 * tinted.clip(0, 1)).astype(int))


def _contrasting(rng: np.random.Generator) -> tuple[Colour, Colour]:
    dark, light = (tuple(level // 3 for level in _colour(rng)) for _ in range(2))
    light = tuple(255 - level for level in light)
    return (dark, light) if rng.random() < 0.5 else (light, dark)
