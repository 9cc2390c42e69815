"""Runs the trained network on a problem."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from napari_spi.methods.base import Problem, Step
from napari_spi.methods.builtin import tv
from napari_spi.methods.builtin.learned import LearnedOptions
from napari_spi.methods.builtin.learned.evidence import Evidence, edges_per_signal, mirror
from napari_spi.methods.builtin.learned.network import BUILT_IN, Weights, load_weights, refine
from napari_spi.methods.conditioning import ill_conditioned
from napari_spi.methods.variation import scattered
from napari_spi.options import typed_path
from napari_spi.patterns.patterns import Patterns

TV_STEPS = 12
_SPOT_HEIGHT = 5  # standard deviations of the image
_PIXELS_AT_ONCE = 2**15
_MOST_COMPONENTS = 12  # the weaker components of a cube keep their total-variation images


def solve(problem: Problem, options: LearnedOptions) -> Iterator[Step]:
    weights = load_weights(typed_path(options.weights)) if options.weights else _built_in()
    if options.device != "cpu":
        weights = _as_tensors(weights, options.device)
    like, patterns = next(iter(weights.values())), problem.patterns
    if ill_conditioned(patterns):  # each step back onto the signals would amplify their errors
        yield from tv.solve(problem, tv.TvOptions())
        return
    for taken, step in enumerate(tv.solve(problem, tv.TvOptions()), 1):
        yield Step(step.estimate, step.progress / 2)
        if taken == TV_STEPS and _good_start(step.estimate, problem):
            break
    images = step.estimate.copy()
    count = min(len(images), _MOST_COMPONENTS) if problem.zero is None else len(images)
    size = max(1, _PIXELS_AT_ONCE // patterns.pixels)
    for first in range(0, count, size):
        part = slice(first, min(first + size, count))
        piece, rough = _part_of(problem, part), step.estimate[part]
        evidence, trust = Evidence.of(piece, rough, like), _trust(rough, patterns)
        total = np.zeros_like(rough)
        for view in range(options.views):
            refined = mirror(refine(weights, evidence.viewed(view)), view)
            total += refined if options.device == "cpu" else refined.numpy(force=True)
            images[part] = _levelled(piece, rough + trust * (total / (view + 1) - rough))
            done = first + len(rough) * (view + 1) / options.views
            yield Step(images, (1 + done / count) / 2)


def _good_start(rough: np.ndarray, problem: Problem) -> bool:
    """Whether the network can finish what a few steps of total variation have begun.

    Scattered patterns and a cube's components need it to settle. So do small bright spots.
    """
    if problem.zero is None or scattered(problem.patterns):
        return False
    return all(image.max() - image.mean() <= _SPOT_HEIGHT * image.std() for image in rough)


def _trust(rough: np.ndarray, patterns: Patterns) -> np.ndarray:
    """Return how much of the network's change to keep.

    From scattered patterns, total variation recovers a scene with few edges exactly, and the
    network could only blur it. The limits come from generated beads, cells and charts.
    """
    trust = np.full(len(rough), 0.5 if _one_sided(patterns) else 1, np.float32)
    if scattered(patterns):
        span = np.maximum(np.ptp(rough, axis=(1, 2, 3), keepdims=True), 1)
        trust *= np.interp(edges_per_signal(rough / span, patterns), (2, 3.5), (0, 0.6))
    return trust.reshape(-1, 1, 1, 1)


def _one_sided(patterns: Patterns) -> bool:
    """Whether one direction is hardly measured, which leaves the network too much to guess."""
    if patterns.sequencies is None:
        return False
    fewer, more = sorted(len(np.unique(index)) for index in patterns.table.T[:2])
    return 4 * fewer <= min(more, *patterns.shape)


def _part_of(problem: Problem, part: slice) -> Problem:
    noise = problem.noise[part]
    signals, start, scale = problem.signals[part], problem.start[part], problem.scale[part]
    return Problem(problem.patterns, signals, start, scale, None, lambda _: noise)


def _levelled(problem: Problem, images: np.ndarray) -> np.ndarray:
    """Return `images` at the measured mean level, on which no prior should have a say."""
    offset = problem.patterns.mean_level(problem.signals - problem.operator.forward(images))
    return images + offset.reshape(-1, 1, 1, 1)


@cache
def _built_in() -> Weights:
    return load_weights(BUILT_IN)


def _as_tensors(weights: Weights, name: str) -> Weights:
    import torch

    from napari_spi.methods.networks.runtime import choose_device

    device = choose_device(name)
    return {key: torch.from_numpy(weight).to(device) for key, weight in weights.items()}
