"""The on/off frames that a modulator shows, and where they sit on it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.options import Settings, option
from napari_spi.patterns.patterns import Patterns

MAX_MODULATOR_SIDE = 16384
pixels_option = partial(option, low=1, high=MAX_MODULATOR_SIDE, main=True)
_shift = partial(pixels_option, 0, low=-MAX_MODULATOR_SIDE)


@dataclass(frozen=True)
class Area:
    """A pattern of `shape`, enlarged `scale` times, at (`top`, `left`) on a `canvas`."""

    canvas: tuple[int, int]
    shape: tuple[int, int]
    scale: int
    top: int
    left: int

    @property
    def rows(self) -> slice:
        return slice(self.top, self.top + self.shape[0] * self.scale)

    @property
    def cols(self) -> slice:
        return slice(self.left, self.left + self.shape[1] * self.scale)

    @property
    def bounds(self) -> list[int]:
        """The first row and column that it covers, and the first that it no longer does."""
        return [self.top, self.left, self.rows.stop, self.cols.stop]

    def render(self, frame: np.ndarray) -> np.ndarray:
        """Return a boolean frame at the modulator's resolution, as 0 and 255 on black."""
        image = np.zeros((*self.canvas, *frame.shape[2:]), np.uint8)
        wide = (frame * np.uint8(255)).repeat(self.scale, axis=1)
        image[self.rows, self.cols] = wide.repeat(self.scale, axis=0)
        return image

    def pack(self, frames: np.ndarray) -> np.ndarray:
        """Return grey frames at one bit per mirror: (count, rows, bytes), bit 7 leftmost."""
        count, (rows, _), width = len(frames), self.shape, -(-self.canvas[1] // 8)
        # Eight pixels widen to `scale` bytes, which a table gives at once.
        bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
        table = np.packbits(bits.repeat(self.scale, axis=1), axis=1)
        wide = table.take(np.packbits(frames, axis=-1), axis=0).reshape(count, rows, -1)
        first, shift = divmod(self.left, 8)
        stop = first + wide.shape[-1]
        lines = np.zeros((count, rows + 1, max(width, stop + 1)), np.uint8)  # the last stays black
        lines[:, :rows, first:stop] = wide >> shift
        if shift:
            lines[:, :rows, first + 1 : stop + 1] |= wide << (8 - shift)
        line_of_row = np.full(self.canvas[0], rows)
        line_of_row[self.rows] = np.arange(rows).repeat(self.scale)
        return lines[..., :width].take(line_of_row, axis=1)


@dataclass(frozen=True, kw_only=True)
class Placement(Settings):
    scale: int | None = pixels_option(
        None, "Modulator pixels per pattern pixel, along a side.", unset="largest"
    )
    shift_x: int = _shift(
        "Distance of the pattern to the right of the centre, in modulator pixels."
    )
    shift_y: int = _shift("Distance of the pattern below the centre, in modulator pixels.")

    def area(self, shape: tuple[int, int], canvas: tuple[int, int]) -> Area:
        """Place a pattern of `shape` on a modulator of `canvas`, or say why it does not fit."""
        free = np.array(canvas) - 2 * np.abs([self.shift_y, self.shift_x])
        scale = self.scale or max(1, int((free // shape).min()))
        size = scale * np.array(shape)
        if (size > free).any():
            shifted = " with that shift" if self.shift_x or self.shift_y else ""
            raise SpiError(
                f"The pattern covers {size[0]} rows and {size[1]} columns, which do not fit on the "
                f"modulator's {canvas[0]} and {canvas[1]}{shifted}."
            )
        top, left = ((canvas - size) // 2 + (self.shift_y, self.shift_x)).tolist()
        return Area(canvas, shape, scale, top, left)


def pair_frames(patterns: Patterns) -> np.ndarray:
    """Return each ±1 pattern followed by its complement, as booleans (2·M, rows, cols[, 3])."""
    stack = patterns.to_array()
    frames = np.empty((2 * len(stack), *stack.shape[1:]), bool)
    np.greater(stack, 0, out=frames[0::2])
    np.less(stack, 0, out=frames[1::2])
    return frames


def _cross(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    near_y, near_x = np.abs(y - 0.5), np.abs(x - 0.5)
    lines = (near_y == near_y.min()) | (near_x == near_x.min())
    return lines | (near_y == near_y.max()) | (near_x == near_x.max())


def _letter_f(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    row, col = (y * 8).astype(int), (x * 8).astype(int)
    stem = (col == 2) & (row >= 1) & (row <= 6)
    return stem | ((col >= 2) & (((row == 1) & (col <= 5)) | ((row == 3) & (col <= 4))))


# Each takes the pixel centres, from 0 to 1.
_TEST_PATTERNS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "black": lambda y, x: x < 0,
    "white": lambda y, x: x > 0,
    "cross and border": _cross,
    "checkerboard": lambda y, x: (y * 8 // 1 + x * 8 // 1) % 2 == 0,
    "letter F": _letter_f,
    "left half": lambda y, x: x < 0.5,
    "top half": lambda y, x: y < 0.5,
}
TEST_PATTERNS = tuple(_TEST_PATTERNS)


def alignment_frame(name: str, shape: tuple[int, int]) -> np.ndarray:
    """Return one of `TEST_PATTERNS` as booleans of `shape`."""
    y, x = (np.indices(shape) + 0.5) / np.reshape(shape, (2, 1, 1))
    return _TEST_PATTERNS[name](y, x)
