"""The unrolled network as a function of its weights, for NumPy arrays and torch tensors alike.

Reconstructing needs only NumPy, which loads in a fraction of torch's time; training needs tensors.
Features are (batch, rows, cols, channels), and weights are shaped as torch shapes them.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from safetensors import SafetensorError
from safetensors.numpy import load_file

from napari_spi.errors import SpiError
from napari_spi.methods.builtin.learned.evidence import FACTS, Evidence
from napari_spi.methods.variation import OPPONENT, mixed
from napari_spi.patterns.operators import Array, converted, library_of

Weights = Mapping[str, Any]  # "<layer>.weight" and "<layer>.bias", as arrays or as tensors

_ROUNDS = 6
_FINE, _COARSE, _CONTEXT = 32, 64, 32  # channels at half and at quarter size; features of the facts
_ROUND_LAYERS = {
    "read": ((_FINE, 8, 3, 3), 2),
    "read_colour": ((_FINE, 16, 3, 3), 1),
    "down": ((_COARSE, _FINE, 2, 2), 1),
    "coarse_in": ((_COARSE, _COARSE, 3, 3), 2),
    "coarse_out": ((_COARSE, _COARSE, 3, 3), 0.5),
    "up": ((4 * _FINE, _COARSE, 1, 1), 0.5),
    "fine": ((_FINE, _FINE, 3, 3), 0.5),
    "write": ((4, _FINE, 3, 3), 0.02),
    "write_colour": ((8, _FINE, 3, 3), 0.02),
    "gains": ((_FINE + _COARSE, _CONTEXT), 1),
}
# Each layer's shape, outputs first, and how strong it is before training.
LAYERS: dict[str, tuple[tuple[int, ...], float]] = {
    "context.0": ((_CONTEXT, FACTS), 1),
    "log_errors": ((_ROUNDS, FACTS), 1),
    **{f"rounds.{n}.{name}": spec for n in range(_ROUNDS) for name, spec in _ROUND_LAYERS.items()},
}

# The weights take brightness as the mean of the colours. Grey images are brightness alone.
_FROM_OPPONENT = OPPONENT.T * np.sqrt([3, 2, 1.5])
_TO_OPPONENT = np.linalg.inv(_FROM_OPPONENT)
_TYPICAL_ERROR = 0.03
_MISFIT_GAIN, _CHANGE_GAIN = 8, 0.25  # bring inputs and outputs to about unit size

_VALUES_PER_STRIP = 2**17  # of unrolled neighbourhoods, so that they stay in the processor's cache

BUILT_IN = Path(__file__).with_name("weights.safetensors")


def refine(weights: Weights, evidence: Evidence) -> Any:
    """Improve total-variation images. Each round changes them, then steps back onto the signals.

    Under noise σ that step goes 1 / (1 + (σ / error)²) of the way, where `error` is predicted for
    each round. So without noise the result fits the signals exactly, whatever the weights.
    """

    def layer(prefix: str, name: str, features: Any) -> Any:
        return convolve(features, *(weights[f"{prefix}{name}.{p}"] for p in ("weight", "bias")))

    image, library = evidence.rough, library_of(evidence.rough)
    context = layer("", "context.0", evidence.facts)
    context = context * (1 + library.tanh(context / 2)) / 2  # SiLU
    errors = _TYPICAL_ERROR * library.exp(layer("", "log_errors", evidence.facts)).T
    step_sizes = 1 / (1 + (evidence.noise / errors) ** 2)
    # Scattered patterns hide the true range: a bead can be many times brighter than 1.
    low, high = (f(image, (1, 2, 3)).reshape(-1, 1, 1, 1) for f in (library.amin, library.amax))
    centre, span = (low + high) / 2, (high - low).clip(min=1)
    misfit, memory = evidence.misfit(image), (0.0, 0.0)
    for n, step_size in enumerate(step_sizes):
        inputs = (image - centre) * (2 / span), misfit * (_MISFIT_GAIN / span)
        change, memory = _round(partial(layer, f"rounds.{n}."), *inputs, context, *memory)
        image = image + _CHANGE_GAIN * span * change
        misfit = evidence.misfit(image)
        image = image + step_size.reshape(-1, 1, 1, 1) * misfit
    return image


def _round(
    layer: Callable[[str, Any], Any], image: Any, misfit: Any, context: Any, fine: Any, coarse: Any
) -> tuple[Any, tuple[Any, Any]]:
    """Return a change to the image, and features at half and quarter size for the next round."""
    library, (_, channels, rows, cols) = library_of(image), image.shape
    gains = 1 + layer("gains", context)[:, None, None]
    if channels == 3:
        image, misfit = (mixed(part, converted(_TO_OPPONENT, image)) for part in (image, misfit))
        colour = library.concatenate([2 * image[:, 1:], misfit[:, 1:]], 1)
        fine = fine + layer("read_colour", _unshuffle(colour))
    fine = fine + layer("read", _unshuffle(library.concatenate([image[:, :1], misfit[:, :1]], 1)))
    coarse = coarse + layer("down", fine)
    hidden = _relu(layer("coarse_in", coarse) * gains[..., _FINE:])
    coarse = coarse + layer("coarse_out", hidden)
    fine = fine + _shuffle(layer("up", coarse))
    fine = fine + layer("fine", _relu(fine * gains[..., :_FINE]))
    change = layer("write", fine)
    if channels == 3:
        change = library.concatenate([change, layer("write_colour", fine)], -1)
    change = library.moveaxis(_shuffle(change), 3, 1)[..., :rows, :cols]
    return mixed(change, converted(_FROM_OPPONENT, image)), (fine, coarse)


def convolve(features: Any, kernel: Any, bias: Any) -> Any:
    """Apply a linear layer, or a kernel of side 1, 2 (with a stride of 2) or 3 (zero-padded)."""
    if kernel.ndim == 2:
        return features @ kernel.T + bias
    side = kernel.shape[-1]
    stride, border = 2 - side % 2, side // 3
    if not isinstance(features, np.ndarray):
        conv2d = library_of(features).nn.functional.conv2d
        return conv2d(features.movedim(3, 1), kernel, bias, stride, border).movedim(1, 3)
    # In NumPy, each pixel's neighbourhood is copied into one row of a matrix.
    (batch, rows, cols, channels), padded = features.shape, features
    if border:
        padded = np.zeros((batch, rows + 2, cols + 2, channels), features.dtype)
        padded[:, 1:-1, 1:-1] = features
    rows, cols = rows // stride, cols // stride
    image, down, across, channel = padded.strides
    strides = image, stride * down, stride * across, down, across, channel
    neighbourhoods = as_strided(padded, (batch, rows, cols, side, side, channels), strides)
    matrix = kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel))
    result = np.empty((batch, rows * cols, len(kernel)), features.dtype)
    strip = max(1, _VALUES_PER_STRIP // (cols * len(matrix)))
    for source, target in zip(neighbourhoods, result, strict=True):
        for top in range(0, rows, strip):
            unrolled = source[top : top + strip].reshape(-1, len(matrix))
            np.matmul(unrolled, matrix, out=target[top * cols : (top + strip) * cols])
    result += bias
    return result.reshape(batch, rows, cols, -1)


def _unshuffle(images: Array) -> Array:
    """Pixel unshuffle: images (batch, channels, rows, cols) become features of 2×2 pixels each.

    The last row and column repeat until each side is a multiple of 4.
    """
    batch, channels, rows, cols = images.shape
    if rows % 4 or cols % 4:
        down, across = (np.arange(side + -side % 4).clip(max=side - 1) for side in (rows, cols))
        images, rows, cols = images[:, :, down][..., across], len(down), len(across)
    cells = images.reshape(batch, channels, rows // 2, 2, cols // 2, 2)
    cells = library_of(images).moveaxis(cells, (2, 4), (1, 2))
    return cells.reshape(batch, rows // 2, cols // 2, -1)


def _shuffle(features: Array) -> Array:
    """Pixel shuffle: every four channels become one channel of twice the size."""
    batch, rows, cols, _ = features.shape
    cells = features.reshape(batch, rows, cols, -1, 2, 2)
    cells = library_of(features).moveaxis(cells, (4, 5), (2, 4))
    return cells.reshape(batch, 2 * rows, 2 * cols, -1)


def _relu(features: Any) -> Any:  # in place
    if isinstance(features, np.ndarray):
        return np.maximum(features, 0, out=features)
    return features.relu_()


def load_weights(path: Path) -> dict[str, np.ndarray]:
    """Return the weights in `path`, which may also be a training checkpoint."""
    try:
        stored = load_file(path)
    except (OSError, SafetensorError, TypeError) as error:  # NumPy lacks some types of number
        raise SpiError(f"The weights {path} cannot be read: {error}") from error
    weights = {}
    for layer, (shape, _) in LAYERS.items():
        for name, expected in (f"{layer}.weight", shape), (f"{layer}.bias", shape[:1]):
            if name not in stored or stored[name].shape != expected:
                raise SpiError(f"The file {path} does not hold weights for the learned method.")
            weights[name] = _quickest_layout(stored[name])
    if not all(np.isfinite(weight).all() for weight in weights.values()):
        raise SpiError(f"The weights in {path} are damaged: some are not finite.")
    return weights


def fresh_weights(seed: int) -> dict[str, np.ndarray]:
    """Return random weights, smaller for a layer with more inputs."""
    rng = np.random.default_rng(seed)
    return {
        name: _quickest_layout(rng.uniform(-gain, gain, size) / math.prod(shape[1:]) ** 0.5)
        for layer, (shape, gain) in LAYERS.items()
        for name, size in ((f"{layer}.weight", shape), (f"{layer}.bias", shape[:1]))
    }


def _quickest_layout(weight: np.ndarray) -> np.ndarray:
    """Return float32, with a kernel's input channels next to each other in memory."""
    if weight.ndim < 4:
        return weight.astype(np.float32)
    return np.moveaxis(np.moveaxis(weight, 1, 3).astype(np.float32, order="C"), 3, 1)
