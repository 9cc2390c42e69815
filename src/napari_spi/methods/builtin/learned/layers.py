"""A network's layers, for NumPy arrays and torch tensors alike.

Reconstructing needs only NumPy, which loads in a fraction of torch's time; training needs tensors.
Features are (batch, rows, cols, channels), and weights are shaped as torch shapes them.
"""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from napari_spi.patterns.operators import Array, library_of, serial_product

Weights = Mapping[str, Any]  # "<layer>.weight" and "<layer>.bias", as arrays or as tensors

_VALUES_PER_STRIP = 2**17  # of unrolled neighbourhoods, so that they stay in the processor's cache
_FEW_CHANNELS, _FEWEST_FOR_TILES = 8, 2**14  # which decide on the quickest way to convolve

# Toom and Cook's algorithm multiplies polynomials at five points and at infinity, along each axis.
_AT_POINTS = np.vander([0, 1, -1, 2, -0.5], 6, increasing=True)
_VALUES = [np.vstack([_AT_POINTS[:, :terms], np.eye(terms)[-1]]) for terms in (3, 4, 6)]
_TO_FACTORS, _FROM_POINTS, _TO_POINTS = (
    matrix.astype(np.float32, order="C")
    for matrix in (np.kron(_VALUES[0], _VALUES[0]), _VALUES[1].T, np.linalg.inv(_VALUES[2]).T)
)


def apply(weights: Weights, layer: str, features: Any) -> Any:
    """Apply a layer to as many of the features as it takes."""
    kernel = weights[f"{layer}.weight"]
    if kernel.shape[1] < features.shape[-1]:
        features = features[..., : kernel.shape[1]]
    return convolve(features, kernel, weights[f"{layer}.bias"])


def quickest_layout(weight: np.ndarray) -> np.ndarray:
    """Return float32, with a kernel's input channels next to each other in memory."""
    if weight.ndim < 4:
        return weight.astype(np.float32)
    return np.moveaxis(np.moveaxis(weight, 1, 3).astype(np.float32, order="C"), 3, 1)


def convolve(features: Any, kernel: Any, bias: Any) -> Any:
    """Apply a linear layer, or a kernel of side 1, 2 (with a stride of 2) or 3 (zero-padded)."""
    if kernel.ndim == 2:
        return features @ kernel.T + bias
    side = kernel.shape[-1]
    stride, border = 2 - side % 2, side // 3
    if not isinstance(features, np.ndarray):
        conv2d = library_of(features).nn.functional.conv2d
        return conv2d(features.movedim(3, 1), kernel, bias, stride, border).movedim(1, 3)
    if side == 3 and len(kernel) <= _FEW_CHANNELS:
        return _shifted_sums(features, kernel, bias)
    if side == 3 and kernel.shape[1] > 2 * _FEW_CHANNELS and features.size >= _FEWEST_FOR_TILES:
        return _winograd(features, kernel, bias)
    return _unrolled(features, kernel, bias, stride, border)


def _along_rows(values: np.ndarray, cols: int) -> np.ndarray:
    """Repeat values (..., 1, channels) for each column: NumPy is slow to broadcast short runs."""
    return values.repeat(cols, -2)


def _view(array: np.ndarray, shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
    """As `as_strided`, but quicker, and checked against the bounds of the contiguous `array`."""
    return np.ndarray(shape, array.dtype, array, 0, strides)


def _windows(padded: np.ndarray, side: int, stride: int) -> np.ndarray:
    """Return a view (batch, windows down, windows across, side, side, channels)."""
    padded = np.ascontiguousarray(padded)
    (batch, rows, cols, channels), (image, down, across, channel) = padded.shape, padded.strides
    counts = ((length - side) // stride + 1 for length in (rows, cols))
    strides = image, stride * down, stride * across, down, across, channel
    return _view(padded, (batch, *counts, side, side, channels), strides)


def _padded(features: np.ndarray, multiple: int = 1) -> np.ndarray:
    """Return the features with a border of zeros, around sides that are such a `multiple`."""
    batch, rows, cols, channels = features.shape
    sides = (side + -side % multiple + 2 for side in (rows, cols))
    padded = np.empty((batch, *sides, channels), features.dtype)
    padded[:, 0] = padded[:, rows + 1 :] = padded[:, :, 0] = padded[:, :, cols + 1 :] = 0
    padded[:, 1 : rows + 1, 1 : cols + 1] = features
    return padded


def _unrolled(
    features: np.ndarray, kernel: np.ndarray, bias: np.ndarray, stride: int, border: int
) -> np.ndarray:
    """Convolve by copying each pixel's neighbourhood into one row of a matrix."""
    windows = _windows(_padded(features) if border else features, kernel.shape[-1], stride)
    batch, rows, cols = windows.shape[:3]
    matrix = np.ascontiguousarray(kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel)))
    result = np.empty((batch, rows, cols, len(kernel)), features.dtype)
    strip, bias = max(1, _VALUES_PER_STRIP // (cols * len(matrix))), _along_rows(bias[None], cols)
    for image, top in product(range(batch), range(0, rows, strip)):
        unrolled, target = windows[image, top : top + strip], result[image, top : top + strip]
        serial_product(unrolled.reshape(-1, len(matrix)), matrix, target.reshape(-1, len(kernel)))
        target += bias
    return result


def _shifted_sums(features: np.ndarray, kernel: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Convolve by applying every tap to every pixel, and adding the results where they belong."""
    batch, rows, cols, channels = features.shape
    matrix = kernel.transpose(2, 3, 0, 1).reshape(-1, channels)
    taps = np.empty((len(matrix), batch * rows * cols), features.dtype)
    serial_product(features.reshape(-1, channels), matrix.T, taps.T)
    taps = taps.reshape(3, 3, -1, batch, rows, cols)
    for _ in range(2):  # down, then across
        before, total, after = taps
        total[..., 1:, :] += before[..., :-1, :]
        total[..., :-1, :] += after[..., 1:, :]
        taps = total.swapaxes(-2, -1)
    taps += bias.reshape(-1, 1, 1, 1)
    return taps.transpose(1, 2, 3, 0)


def _winograd(features: np.ndarray, kernel: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Convolve tiles of 4×4 pixels with a quarter of the products (Lavin and Gray, 2016)."""
    (outputs, inputs, _, _), (batch, rows, cols, _) = kernel.shape, features.shape
    taps = kernel.transpose(2, 3, 1, 0).reshape(9, -1)
    matrices = serial_product(_TO_FACTORS, taps).reshape(6, 6, inputs, outputs)
    padded = _padded(features, 4)
    down, across = ((side - 2) // 4 for side in padded.shape[1:3])
    image, row, col, channel = padded.strides
    lines = _view(padded, (batch, down, 6, row // channel), (image, 4 * row, row, channel))
    result = np.empty((batch, down, 4, across, 4, outputs), features.dtype)
    strip = max(1, _VALUES_PER_STRIP // (36 * across * inputs))
    together = max(1, strip // down)
    for first, top in product(range(0, batch, together), range(0, down, strip)):
        part = np.s_[first : first + together, top : top + strip]
        half = _TO_POINTS @ lines[part]
        shape = (*half.shape[:2], across)
        tiles = _view(half, (6, 6, *shape, inputs), (row, col, *half.strides[:2], 4 * col, channel))
        products = (_TO_POINTS @ tiles.reshape(6, 6, -1)).reshape(6, 6, -1, inputs) @ matrices
        products[1, 1] += bias  # at the point 1, which adds the same to every pixel
        pixels = _FROM_POINTS @ (_FROM_POINTS @ products.reshape(6, 6, -1)).swapaxes(0, 1)
        result[part] = pixels.reshape(4, 4, *shape, outputs).transpose(2, 3, 1, 4, 0, 5)
    return result.reshape(batch, 4 * down, 4 * across, -1)[:, :rows, :cols]


def unshuffle(images: Any) -> Any:
    """Pixel unshuffle: images (batch, channels, rows, cols) become features of 2×2 pixels each.

    The last row and column repeat until each side is a multiple of 4.
    """
    batch, channels, rows, cols = images.shape
    if rows % 4 or cols % 4:
        down, across = (np.arange(side + -side % 4).clip(max=side - 1) for side in (rows, cols))
        images, rows, cols = images[:, :, down][..., across], len(down), len(across)
    if not isinstance(images, np.ndarray):
        return library_of(images).pixel_unshuffle(images, 2).movedim(1, 3)
    # Two neighbours move twice as quickly as one complex number.
    pairs = np.ascontiguousarray(images).view(np.result_type(images, np.complex64))
    cells = pairs.reshape(batch, channels, rows // 2, 2, -1).transpose(0, 2, 4, 1, 3)
    return cells.copy().view(images.dtype).reshape(batch, rows // 2, cols // 2, -1)


def enlarge(weights: Weights, layer: str, features: Any) -> Any:
    """Apply a layer of side 1, and `shuffle`."""
    if not isinstance(features, np.ndarray):
        return shuffle(apply(weights, layer, features))
    # Quicker in NumPy: each of the two output rows is one product, already in its order.
    (batch, rows, cols, channels), bias = features.shape, weights[f"{layer}.bias"]
    matrices = weights[f"{layer}.weight"].reshape(-1, 2, 2, channels).transpose(1, 3, 2, 0)
    result = np.empty((batch, rows, 2, cols, len(bias) // 2), features.dtype)
    np.matmul(features[:, :, None], matrices.reshape(2, channels, -1), out=result)
    result += _along_rows(bias.reshape(-1, 2, 2).transpose(1, 2, 0).reshape(2, 1, -1), cols)
    return result.reshape(batch, 2 * rows, 2 * cols, -1)


def shuffle(features: Any) -> Any:
    """Pixel shuffle: every four channels become one channel of twice the size."""
    if not isinstance(features, np.ndarray):
        return library_of(features).pixel_shuffle(features.movedim(3, 1), 2).movedim(1, 3)
    batch, rows, cols, _ = features.shape
    cells = features.reshape(batch, rows, cols, -1, 2, 2).transpose(0, 1, 4, 2, 5, 3)
    return cells.reshape(batch, 2 * rows, 2 * cols, -1)


def relu(features: Any, gains: Any = None) -> Any:
    """Rectify in place; or else a copy, times the `gains` (batch, 1, 1, channels)."""
    if not isinstance(features, np.ndarray):
        return (features if gains is None else features * gains).relu_()
    if gains is not None:
        features = features * _along_rows(gains, features.shape[2])
    return features.clip(0, np.inf, out=features)  # which is quicker than `maximum`


def silu(features: Array) -> Array:
    return features * (1 + library_of(features).tanh(features / 2)) / 2


def perceptron(weights: Weights, name: str, features: Any) -> Any:
    """Apply the three linear layers `name`.0 to `name`.2, with SiLU between them."""
    for depth in range(2):
        features = silu(apply(weights, f"{name}.{depth}", features))
    return apply(weights, f"{name}.2", features)
