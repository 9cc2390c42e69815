"""The unrolled network that refines an image: rounds of a small U-Net and a step onto the data."""

from collections.abc import Iterator
from operator import iadd
from typing import Any

from numpy import linalg, sqrt

from napari_spi.methods.builtin.learned.evidence import IMAGE_SPREAD, Evidence, per_image
from napari_spi.methods.builtin.learned.layers import (
    Weights,
    apply,
    enlarge,
    relu,
    shuffle,
    silu,
    unshuffle,
)
from napari_spi.methods.variation import OPPONENT, mixed
from napari_spi.patterns.operators import converted, library_of

# The weights take brightness as the mean of the colours. Grey images are brightness alone.
_FROM_OPPONENT = OPPONENT.T * sqrt([3, 2, 1.5])
_TO_OPPONENT = linalg.inv(_FROM_OPPONENT)
_TYPICAL_ERROR = 0.03
_MISFIT_GAIN, _CHANGE_GAIN = 8, 0.25  # bring inputs and outputs to about unit size


def refine(weights: Weights, evidence: Evidence) -> Iterator[Any]:
    """Improve total-variation images, and yield them after each round.

    A round changes the images, then steps back onto the signals. Under noise σ that step goes
    1 / (1 + (σ / error)²) of the way, where `error` is predicted for each round. So without noise
    every round's images fit the signals exactly, whatever the weights.
    """
    image, library, noise = evidence.rough, library_of(evidence.rough), evidence.noise
    context = silu(apply(weights, "context.0", evidence.facts))
    errors = _TYPICAL_ERROR * library.exp(apply(weights, "log_errors", evidence.facts)).T
    (centre, span), zero = evidence.range, per_image(evidence.zero)
    misfit = evidence.step(image, IMAGE_SPREAD + 0 * noise)
    fine = coarse = 0.0
    if "survey.weight" in weights:
        added = (image - evidence.start) * (_MISFIT_GAIN / span)
        darkness = 1 / (1 + (16 * (image - zero).clip(min=0) / span) ** 2)
        fine = apply(weights, "survey", unshuffle(_brightness(added, darkness)))
    if "coverage.weight" in weights:
        coarse = library.moveaxis(evidence.coverage, 1, 3) @ weights["coverage.weight"].T
    for n, error in enumerate(errors):
        gain = _MISFIT_GAIN / span
        inputs = (image - centre) * (2 / span), misfit * gain, (zero - image).clip(0, 0.5) * gain
        change, fine, coarse = _round(weights, f"rounds.{n}.", *inputs, context, fine, coarse)
        image = image + _CHANGE_GAIN * span * change
        step = evidence.step(image, error)
        image = image + step
        yield image
        misfit = step * per_image((1 + (noise / error) ** 2) / (1 + (noise / IMAGE_SPREAD) ** 2))


def _brightness(*images: Any) -> Any:
    """Return the mean over the colours of each, as the channels of one image."""
    means = [one if one.shape[1] == 1 else one.mean(1)[:, None] for one in images]
    return library_of(images[0]).concatenate(means, 1)


def _round(
    weights: Weights,
    prefix: str,
    image: Any,
    misfit: Any,
    negative: Any,
    context: Any,
    fine: Any,
    coarse: Any,
) -> tuple[Any, Any, Any]:
    """Return a change to the image, and features at half and quarter size for the next round."""

    def layer(name: str, features: Any) -> Any:
        return apply(weights, prefix + name, features)

    library, (_, channels, rows, cols) = library_of(image), image.shape
    gains, width = 1 + layer("gains", context)[:, None, None], len(weights[f"{prefix}read.bias"])
    if channels == 3:
        tints = converted(_TO_OPPONENT[1:], image)
        colour = library.concatenate([2 * mixed(image, tints), mixed(misfit, tints)], 1)
        fine = iadd(layer("read_colour", unshuffle(colour)), fine)
    inputs = (image, misfit, negative)[: weights[f"{prefix}read.weight"].shape[1] // 4]
    fine = iadd(layer("read", unshuffle(_brightness(*inputs))), fine)
    coarse = iadd(layer("down", fine), coarse)
    coarse = iadd(layer("coarse_out", relu(layer("coarse_in", coarse), gains[..., width:])), coarse)
    fine = iadd(enlarge(weights, f"{prefix}up", coarse), fine)
    fine = iadd(layer("fine", relu(fine, gains[..., :width])), fine)
    change = layer("write", fine)
    if channels == 3:
        change = library.concatenate([change, layer("write_colour", fine)], -1)
    change = library.moveaxis(shuffle(change), 3, 1)[..., :rows, :cols]
    return mixed(change, converted(_FROM_OPPONENT, image)), fine, coarse
