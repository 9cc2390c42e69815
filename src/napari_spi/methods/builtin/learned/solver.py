"""Runs the trained networks on a problem."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from napari_spi.data.uncertainty import spectral_density
from napari_spi.errors import needing_networks
from napari_spi.methods.base import Problem, Step
from napari_spi.methods.builtin import tv
from napari_spi.methods.builtin.learned import LearnedOptions, judge
from napari_spi.methods.builtin.learned.errors import Errors, hedged, predict_errors
from napari_spi.methods.builtin.learned.evidence import Evidence, mirror, per_image
from napari_spi.methods.builtin.learned.layers import Weights
from napari_spi.methods.builtin.learned.network import refine
from napari_spi.methods.builtin.learned.weights import built_in, load_weights
from napari_spi.methods.variation import scattered
from napari_spi.options import typed_path
from napari_spi.patterns.operators import converted

TV_STEPS = 12  # at a rate of 10 % or more
_FEW_SIGNALS = 0.05  # the median signal over their rms; 0.06 to 0.5 for photographs
_PIXELS_AT_ONCE = 2**15
_MOST_COMPONENTS = 12  # the weaker components of a cube keep their total-variation images


def solve(problem: Problem, options: LearnedOptions) -> Iterator[Step]:
    weights = _weights(options)
    for step in rough_steps(problem):
        yield Step(step.estimate, step.progress / 2)
    rough, images = step.estimate, step.estimate.copy()
    count = min(len(images), _MOST_COMPONENTS) if problem.zero is None else len(images)
    for part in _batches(problem, 0, count):
        piece = _part_of(problem, part)
        refining = _refined(weights, piece, Evidence.of(piece, rough[part]), options)
        for views, images[part] in enumerate(refining, 1):
            done = part.start + (part.stop - part.start) * views / options.views
            yield Step(images, (1 + done / count) / 2)
    if options.rounds is None:  # the errors were learned for the last round
        whole = _part_of(problem, slice(None))
        yield Step(images, errors=partial(_errors, weights, whole, rough, images, count, options))


def _refined(
    weights: Weights, problem: Problem, evidence: Evidence, options: LearnedOptions
) -> Iterator[np.ndarray]:
    """Yield the best images after each further view."""
    evidence = evidence.like(weights["context.0.bias"])
    total: Any = 0
    for view in range(options.views):
        *_, refined = islice(refine(weights, evidence.viewed(view)), options.rounds)
        total = total + mirror(refined, view, back=True)
        mean = total / (view + 1)
        best = _as_array(judge.best_of(weights, evidence, mean))
        # No prior should have a say in the measured mean level.
        offset = problem.patterns.mean_level(problem.signals - problem.operator.forward(best))
        yield best + per_image(offset).astype(np.float32)


def _errors(
    weights: Weights,
    problem: Problem,
    rough: np.ndarray,
    images: np.ndarray,
    count: int,
    options: LearnedOptions,
) -> Errors:
    """Return the errors of `images`, of which only the first `count` were refined."""
    like, found = weights["context.0.bias"], []
    for part in (*_batches(problem, 0, count), *_batches(problem, count, len(images))):
        piece, best = _part_of(problem, part), images[part]
        evidence = Evidence.of(piece, rough[part]).like(like)
        if part.start >= count:
            *_, best = _refined(weights, piece, evidence, options)
        variance, density = map(
            _as_array, hedged(predict_errors(weights, evidence, converted(best, like)), evidence)
        )
        if part.start >= count:
            variance += (images[part] - best) ** 2
            density += spectral_density(images[part] - best)
        found.append((variance, density))
    return Errors(*map(np.concatenate, zip(*found, strict=True)))


def _batches(problem: Problem, first: int, end: int) -> list[slice]:
    size = max(1, _PIXELS_AT_ONCE // problem.patterns.pixels)
    return [slice(start, min(start + size, end)) for start in range(first, end, size)]


def rough_steps(problem: Problem, most: int = 2000) -> Iterator[Step]:
    """Yield the steps of total variation that give the network its first images.

    It is plain, as in training: the error bars are read from how far the network moves from it.
    Only sparse scenes start from `tv` itself, which the network could not catch up with.
    """
    patterns, channels = problem.patterns, problem.start.shape[1]
    if scattered(patterns) or problem.zero is None:  # these, and a cube's components, must settle
        yield from tv.minimise(problem, tv.TvOptions(iterations=most), rounded=False)
        return
    # What the patterns missed has to diffuse over the gaps between them.
    enough = round(TV_STEPS * max(1, 0.1 * channels / patterns.rate) ** 0.5)
    for step in tv.minimise(problem, tv.TvOptions(iterations=enough), rounded=False):
        yield replace(step, progress=0)
    if _sparse(step.estimate, problem).any():
        yield from tv.solve(problem, tv.TvOptions(iterations=most))


def _sparse(images: np.ndarray, problem: Problem) -> np.ndarray:
    """Which images have so few edges, or signals, that total variation may recover them exactly."""
    steps = np.hstack([np.diff(images, axis=axis).reshape(len(images), -1) for axis in (-2, -1)])
    edges = np.abs(steps).sum(axis=1) ** 2 / (np.sum(steps**2, axis=1) + 1e-30)  # effectively
    few_edges = edges < images[0].size * np.clip(0.6 * problem.patterns.rate, 0.15, 0.4)
    squares = problem.patterns.without_level(problem.signals) ** 2 / problem.operator.norms
    return few_edges | (np.median(squares, axis=1) < _FEW_SIGNALS**2 * squares.mean(axis=1))


def _part_of(problem: Problem, part: slice) -> Problem:
    noise, uneven = problem.noise[part], problem.uneven
    return replace(
        problem,
        signals=problem.signals[part],
        start=problem.start[part],
        scale=problem.scale[part],
        zero=None if problem.zero is None else problem.zero[part],
        find_noise=partial(_known, noise),
        uneven=uneven and (uneven[0][part], uneven[1][part]),
    )


def _known(noise: np.ndarray, problem: Problem) -> np.ndarray:
    return noise


def _as_array(values: Any) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else values.numpy(force=True)


def _weights(options: LearnedOptions) -> Weights:
    weights = load_weights(typed_path(options.weights)) if options.weights else built_in()
    if options.device == "cpu":
        return weights
    with needing_networks():
        import torch

    from napari_spi.methods.networks.runtime import choose_device

    device = choose_device(options.device)
    return {key: torch.from_numpy(weight).to(device) for key, weight in weights.items()}
