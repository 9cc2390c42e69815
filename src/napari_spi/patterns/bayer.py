"""Bayer coding: a colour mosaic laid over every pattern, so that each pixel reports one colour."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from napari_spi.errors import SpiError

Cell = Literal[1, 2, 4, 8]
Phase = Literal["RGGB", "GRBG", "GBRG", "BGGR"]
CELLS: tuple[int, ...] = get_args(Cell)
PHASES: tuple[str, ...] = get_args(Phase)


@dataclass(frozen=True)
class Bayer:
    """A mosaic of red, green and blue cells.

    Parameters
    ----------
    cell, phase
        The side of a cell, 1, 2, 4 or 8 pixels, and the colours of the top-left four, row by row.

    Examples
    --------
    >>> spi.Patterns.hadamard(8, bayer=Bayer(2, "GRBG")).to_array().shape
    (64, 8, 8, 3)
    """

    cell: int = 1
    phase: str = "RGGB"

    def __post_init__(self) -> None:
        if self.cell not in CELLS:
            raise SpiError(f"The Bayer cell size must be 1, 2, 4 or 8, not {self.cell}.")
        if self.phase not in PHASES:
            raise SpiError(f"The Bayer phase must be one of {', '.join(PHASES)}, not {self.phase}.")
        object.__setattr__(self, "cell", int(self.cell))

    def mask(self, shape: tuple[int, int]) -> np.ndarray:
        """Return which of red, green and blue each pixel passes, as booleans (3, rows, cols)."""
        tile = np.array(["RGB".index(letter) for letter in self.phase]).reshape(2, 2)
        rows, cols = (np.arange(side) // self.cell % 2 for side in shape)
        return tile[np.ix_(rows, cols)] == np.arange(3)[:, None, None]


def malvar(mosaic: np.ndarray, bayer: Bayer) -> np.ndarray:
    """Average each cell of `mosaic` (batch, rows, cols), demosaic, and enlarge again.

    The filters are those of Malvar, He and Cutler (ICASSP 2004). Returns (batch, 3, rows, cols).
    """
    (batch, rows, cols), cell = mosaic.shape, bayer.cell
    if cell == 1:
        return _demosaiced(mosaic, bayer.phase)
    small = mosaic.reshape(batch, rows // cell, cell, cols // cell, cell).mean(axis=(2, 4))
    return _enlarged(_enlarged(_demosaiced(small, bayer.phase), cell, -1), cell, -2)


def _demosaiced(mosaic: np.ndarray, phase: str) -> np.ndarray:
    padded = np.pad(mosaic, ((0, 0), (2, 2), (2, 2)), mode="reflect")
    own, middle, beside = mosaic, padded[..., 2:-2], padded[..., 1:-3] + padded[..., 3:-1]
    # Sums of the two neighbours one and two pixels away, across and down; then the four corners.
    across, far_across = beside[:, 2:-2], padded[:, 2:-2, :-4] + padded[:, 2:-2, 4:]
    down, far_down = middle[:, 1:-3] + middle[:, 3:-1], middle[:, :-4] + middle[:, 4:]
    corners, far = beside[:, 1:-3] + beside[:, 3:-1], far_across + far_down

    green = (4 * own + 2 * (across + down) - far) / 8
    along_row = (5 * own + 4 * across - corners - far_across + far_down / 2) / 8
    along_column = (5 * own + 4 * down - corners - far_down + far_across / 2) / 8
    diagonal = (6 * own + 2 * corners - 1.5 * far) / 8

    colour = np.empty((len(own), 3, *own.shape[1:]), green.dtype)
    for place, letter in enumerate(phase):
        if letter == "G":
            red_in_row = phase[place ^ 1] == "R"
            planes = (along_row, own, along_column)[:: 1 if red_in_row else -1]
        else:
            planes = (own, green, diagonal)[:: 1 if letter == "R" else -1]
        pixels = np.s_[:, place // 2 :: 2, place % 2 :: 2]
        for channel, plane in enumerate(planes):
            colour[:, channel][pixels] = plane[pixels]
    return colour


def _enlarged(values: np.ndarray, factor: int, axis: int) -> np.ndarray:
    """Interpolate linearly between the cells' centres."""
    count = values.shape[axis]
    position = np.maximum((np.arange(count * factor) + 0.5) / factor - 0.5, 0)
    before = position.astype(np.intp)
    low, high = values.take(before, axis), values.take(before + 1, axis, mode="clip")
    share = (position - before).astype(values.dtype)
    return low + (high - low) * (share if axis == -1 else share[:, None])
