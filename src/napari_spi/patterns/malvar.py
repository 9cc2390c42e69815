"""Linear demosaicing of a Bayer mosaic."""

import numpy as np

from napari_spi.patterns.bayer import Bayer

# The filters of Malvar, He and Cutler (ICASSP 2004), times 8: the top-left 3×3 of each 5×5.
_GREEN = np.array([[0, 0, -1], [0, 0, 2], [-1, 2, 4]])
_ALONG_ROW = np.array([[0, 0, 0.5], [0, -1, 0], [-1, 4, 5]])
_DIAGONAL = np.array([[0, 0, -1.5], [0, 2, 0], [-1.5, 0, 6]])


def malvar(mosaic: np.ndarray, bayer: Bayer) -> np.ndarray:
    """Average each cell of `mosaic` (batch, rows, cols), demosaic, and enlarge again.

    Returns (batch, 3, rows, cols).
    """
    from scipy import ndimage

    batch, rows, cols = mosaic.shape
    cell = bayer.cell
    small = mosaic.reshape(batch, rows // cell, cell, cols // cell, cell).mean(axis=(2, 4))
    red, green, blue = Bayer(1, bayer.phase).mask(small.shape[1:])

    def filtered(corner: np.ndarray) -> np.ndarray:
        kernel = np.pad(corner, (0, 2), mode="reflect") / 8
        return ndimage.correlate(small, kernel[None], mode="mirror")

    along_row, along_column = filtered(_ALONG_ROW), filtered(_ALONG_ROW.T)
    diagonal = filtered(_DIAGONAL)

    def red_or_blue(own: np.ndarray) -> np.ndarray:
        at_green = np.where(own.any(axis=1, keepdims=True), along_row, along_column)
        return np.where(own, small, np.where(green, at_green, diagonal))

    channels = red_or_blue(red), np.where(green, small, filtered(_GREEN)), red_or_blue(blue)
    colour = np.stack(channels, axis=1)
    for axis in (-2, -1) if cell > 1 else ():
        colour = _enlarged(colour, cell, axis)
    return colour


def _enlarged(values: np.ndarray, factor: int, axis: int) -> np.ndarray:
    """Interpolate linearly between cell centres: repeat, then average over one cell."""
    from scipy import ndimage

    weights = np.r_[0.5, np.ones(factor - 1), 0.5] / factor
    return ndimage.correlate1d(values.repeat(factor, axis), weights, axis, mode="nearest")
