"""The unrolled network, as a function of its weights."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from napari_spi.methods.builtin.learned.evidence import FACTS, Evidence
from napari_spi.methods.builtin.learned.layers import convolve, fold, rectified, unfold
from napari_spi.methods.variation import OPPONENT, mixed
from napari_spi.patterns.operators import converted, library_of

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
    reach = 1 / (1 + (evidence.noise / errors) ** 2)
    # Scattered patterns hide the true range: a bead can be many times brighter than 1.
    low, high = (f(image, (1, 2, 3)).reshape(-1, 1, 1, 1) for f in (library.amin, library.amax))
    centre, span = (low + high) / 2, (high - low).clip(min=1)
    misfit, memory = evidence.misfit(image), (0.0, 0.0)
    for n, share in enumerate(reach):
        inputs = (image - centre) * (2 / span), misfit * (_MISFIT_GAIN / span)
        change, memory = _round(partial(layer, f"rounds.{n}."), *inputs, context, *memory)
        image = image + _CHANGE_GAIN * span * change
        misfit = evidence.misfit(image)
        image = image + share.reshape(-1, 1, 1, 1) * misfit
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
        fine = fine + layer("read_colour", fold(colour))
    fine = fine + layer("read", fold(library.concatenate([image[:, :1], misfit[:, :1]], 1)))
    coarse = coarse + layer("down", fine)
    hidden = rectified(layer("coarse_in", coarse) * gains[..., _FINE:])
    coarse = coarse + layer("coarse_out", hidden)
    fine = fine + unfold(layer("up", coarse))
    fine = fine + layer("fine", rectified(fine * gains[..., :_FINE]))
    change = layer("write", fine)
    if channels == 3:
        change = library.concatenate([change, layer("write_colour", fine)], -1)
    change = library.moveaxis(unfold(change), 3, 1)[..., :rows, :cols]
    return mixed(change, converted(_FROM_OPPONENT, image)), (fine, coarse)
