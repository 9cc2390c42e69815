"""The on/off frames that a modulator shows, at the resolution of the patterns."""

from collections.abc import Callable

import numpy as np

from napari_spi.patterns.patterns import Patterns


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
