"""The layers of the network, for NumPy arrays and torch tensors alike.

Reconstructing needs only NumPy, which loads in a fraction of torch's time; training needs tensors.
Features are (batch, rows, cols, channels), and weights are shaped as torch shapes them.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from napari_spi.patterns.operators import Array, library_of

_VALUES_PER_STRIP = 2**17  # of unrolled neighbourhoods, so that they stay in the processor's cache


def convolve(features: Any, kernel: Any, bias: Any) -> Any:
    """Apply a linear layer, or a kernel of side 1, 2 (with a stride of 2) or 3 (zero-padded)."""
    if kernel.ndim == 2:
        return features @ kernel.T + bias
    side = kernel.shape[-1]
    stride, border = 2 - side % 2, side // 3
    if isinstance(features, np.ndarray):
        return _by_matrix_products(features, kernel, bias, stride, border)
    conv2d = library_of(features).nn.functional.conv2d
    return conv2d(features.movedim(3, 1), kernel, bias, stride, border).movedim(1, 3)


def fold(images: Array) -> Array:
    """Turn images (batch, channels, rows, cols) into features of 2×2 pixels each.

    The last row and column repeat until each side is a multiple of 4.
    """
    batch, channels, rows, cols = images.shape
    if rows % 4 or cols % 4:
        down, across = (np.arange(side + -side % 4).clip(max=side - 1) for side in (rows, cols))
        images, rows, cols = images[:, :, down][..., across], len(down), len(across)
    cells = images.reshape(batch, channels, rows // 2, 2, cols // 2, 2)
    cells = library_of(images).moveaxis(cells, (2, 4), (1, 2))
    return cells.reshape(batch, rows // 2, cols // 2, -1)


def unfold(features: Array) -> Array:
    """Turn every four channels into one channel of twice the size."""
    batch, rows, cols, _ = features.shape
    cells = features.reshape(batch, rows, cols, -1, 2, 2)
    cells = library_of(features).moveaxis(cells, (4, 5), (2, 4))
    return cells.reshape(batch, 2 * rows, 2 * cols, -1)


def rectified(features: Any) -> Any:
    """Set negative values to zero, in place."""
    if isinstance(features, np.ndarray):
        return np.maximum(features, 0, out=features)
    return features.relu_()


def _by_matrix_products(
    features: np.ndarray, kernel: np.ndarray, bias: np.ndarray, stride: int, border: int
) -> np.ndarray:
    """Convolve by copying each pixel's neighbourhood into one row of a matrix."""
    (batch, rows, cols, channels), side = features.shape, kernel.shape[-1]
    padded = features
    if border:
        padded = np.zeros((batch, rows + 2, cols + 2, channels), features.dtype)
        padded[:, 1:-1, 1:-1] = features
    rows, cols = rows // stride, cols // stride
    image, down, across, channel = padded.strides
    neighbourhoods = as_strided(
        padded,
        (batch, rows, cols, side, side, channels),
        (image, stride * down, stride * across, down, across, channel),
    )
    matrix = kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel))
    result = np.empty((batch, rows * cols, len(kernel)), features.dtype)
    strip = max(1, _VALUES_PER_STRIP // (cols * len(matrix)))
    for source, target in zip(neighbourhoods, result, strict=True):
        for top in range(0, rows, strip):
            unrolled = source[top : top + strip].reshape(-1, len(matrix))
            np.matmul(unrolled, matrix, out=target[top * cols : (top + strip) * cols])
    result += bias
    return result.reshape(batch, rows, cols, -1)
