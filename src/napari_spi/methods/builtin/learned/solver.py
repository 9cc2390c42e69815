"""Runs the trained network on a problem."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from napari_spi.methods.base import Problem, Step
from napari_spi.methods.builtin import tv
from napari_spi.methods.builtin.learned import LearnedOptions
from napari_spi.methods.builtin.learned.evidence import Evidence, mirror
from napari_spi.methods.builtin.learned.network import BUILT_IN, Weights, load_weights, refine
from napari_spi.methods.networks import tv_image
from napari_spi.methods.units import ill_conditioned
from napari_spi.methods.variation import EXACT_RECOVERY, edges_per_signal, scattered
from napari_spi.options import typed_path
from napari_spi.patterns.patterns import Patterns

TV_STEPS = 12
_FEW_SIGNALS = 0.05  # the median signal over their rms; 0.1 to 0.6 for photographs
_SPOT_HEIGHT = 5  # standard deviations of the image
_FEWEST_TO_WITHHOLD = 100
_PIXELS_AT_ONCE = 2**15
_MOST_COMPONENTS = 12  # the weaker components of a cube keep their total-variation images
_load_once = cache(load_weights)


def solve(problem: Problem, options: LearnedOptions) -> Iterator[Step]:
    path = options.weights
    weights: Weights = load_weights(typed_path(path)) if path else _load_once(BUILT_IN)
    if options.device != "cpu":
        weights = _as_tensors(weights, options.device)
    patterns = problem.patterns
    if ill_conditioned(patterns):  # each step back onto the signals would amplify their errors
        yield from tv.solve(problem, tv.TvOptions())
        return
    sparse = np.zeros(len(problem.signals), bool)
    for taken, step in enumerate(tv.solve(problem, tv.TvOptions()), 1):
        yield Step(step.estimate, step.progress / 2)
        if taken == TV_STEPS and problem.zero is not None:
            sparse = _is_sparse(step.estimate, problem)
            # Scattered patterns, sparse scenes and a cube's components need it to settle.
            if not (sparse.any() or scattered(patterns)):
                break
    rough = step.estimate.copy()
    trust = _trust(rough, patterns)
    for index in np.flatnonzero(sparse):
        piece = _part_of(problem, slice(index, index + 1))
        if _is_binary(piece.start):  # the patterns hold the whole scene
            rough[index], trust[index] = piece.start, 0
        elif _is_binary(rough[index]) or _edges(rough[[index]], patterns) < EXACT_RECOVERY:
            trust[index] = 0
        elif not scattered(patterns) and _suits_tv(rough[index], patterns):
            trust[index] *= _cross_validated(piece, weights)
    images = rough.copy()
    count = min(len(images), _MOST_COMPONENTS) if problem.zero is None else len(images)
    size = max(1, _PIXELS_AT_ONCE // patterns.pixels)
    for first in range(0, count, size):
        part = slice(first, min(first + size, count))
        piece, total = _part_of(problem, part), np.zeros_like(rough[part])
        for view in range(options.views * bool(trust[part].any())):
            total += _refined(piece, rough[part], weights, view) - rough[part]
            refined = rough[part] + trust[part] * total / (view + 1)
            # No prior should have a say in the measured mean level.
            offset = patterns.mean_level(piece.signals - piece.operator.forward(refined))
            images[part] = refined + offset.reshape(-1, 1, 1, 1)
            yield Step(images, (1 + (first + len(total) * (view + 1) / options.views) / count) / 2)
    if not trust[part].any():
        yield Step(images)


def _refined(problem: Problem, rough: np.ndarray, weights: Weights, view: int = 0) -> np.ndarray:
    evidence = Evidence.of(problem, rough, next(iter(weights.values())))
    refined = mirror(refine(weights, evidence.viewed(view)), view)
    return refined if isinstance(refined, np.ndarray) else refined.numpy(force=True)


def _is_sparse(rough: np.ndarray, problem: Problem) -> np.ndarray:
    """Which scenes have few edges, signals or spots, unlike the photographs of its training."""
    patterns = problem.patterns
    steps = np.hstack([np.diff(rough, axis=axis).reshape(len(rough), -1) for axis in (-2, -1)])
    edges = np.abs(steps).sum(axis=1) ** 2 / (np.sum(steps**2, axis=1) + 1e-30)  # effectively
    few_edges = edges < rough[0].size * np.clip(0.6 * patterns.rate, 0.15, 0.4)
    sizes = np.abs(patterns.without_level(problem.signals))
    few_signals = np.median(sizes, axis=1) < _FEW_SIGNALS * np.sqrt(np.mean(sizes**2, axis=1))
    spots = np.array([one.max() - one.mean() > _SPOT_HEIGHT * one.std() for one in rough])
    testable = _FEWEST_TO_WITHHOLD <= len(patterns) < patterns.pixels
    return (few_edges | few_signals | spots) & testable


def _is_binary(image: np.ndarray) -> bool:
    """Whether it has just two levels, which no guess at unmeasured detail has by chance."""
    inner = np.minimum(image - image.min(), image.max() - image) > 0.03 * np.ptp(image)
    return bool(inner.mean() < 0.01 and 0.02 < np.mean(image > image.mean()) < 0.98)


def _suits_tv(rough: np.ndarray, patterns: Patterns) -> bool:
    """Whether total variation may be nearly exact: with many patterns, or with abrupt edges."""
    steps, bends = (
        sum(np.sum(np.diff(rough, order, axis) ** 2) for axis in (-2, -1)) for order in (1, 2)
    )
    # A step bends twice as much as it rises, a point three times, and a soft edge less.
    return bool(patterns.rate > 0.3 or bends > 1.9 * steps)


def _cross_validated(problem: Problem, weights: Weights) -> float:
    """Return the share of the network's change that best predicts some withheld fine signals."""
    patterns = problem.patterns
    held = np.argsort(patterns.fineness)[len(patterns) // 2 :: 5]
    kept = np.delete(np.arange(len(patterns)), held)
    seen, withheld, signals = patterns[kept], patterns[held].operator, problem.signals[:, kept]
    start = problem.start - withheld.pinv(problem.signals[:, held])
    trial = replace(problem, patterns=seen, signals=signals, start=start)
    rough = tv_image(trial)
    before, after = withheld.forward(np.vstack([rough, _refined(trial, rough, weights)]))
    change, error = after - before, problem.signals[0, held] - before
    return float(np.clip(1.3 * (change @ error) / (change @ change + 1e-30), 0, 1))


def _trust(rough: np.ndarray, patterns: Patterns) -> np.ndarray:
    """Return how much of the network's change to keep.

    From scattered patterns, total variation recovers a scene with few edges exactly, and the
    network could only blur it. The limits come from generated beads, cells and charts.
    """
    trust = np.ones(len(rough), np.float32)
    if patterns.sequencies is not None:
        fewer, more = sorted(len(np.unique(index)) for index in patterns.table.T[:2])
        if 4 * fewer <= min(more, *patterns.shape):
            trust /= 2  # one direction is hardly measured, which leaves too much to guess
    if scattered(patterns):
        trust *= np.interp(_edges(rough, patterns), (2, 3.5), (0, 0.6))
    return trust.reshape(-1, 1, 1, 1)


def _edges(rough: np.ndarray, patterns: Patterns) -> np.ndarray:
    span = np.maximum(np.ptp(rough, axis=(1, 2, 3), keepdims=True), 1)
    return edges_per_signal(rough / span, patterns)


def _part_of(problem: Problem, part: slice) -> Problem:
    noise = problem.noise[part]
    signals, start, scale = problem.signals[part], problem.start[part], problem.scale[part]
    return Problem(problem.patterns, signals, start, scale, np.zeros(len(scale)), lambda _: noise)


def _as_tensors(weights: Weights, name: str) -> Weights:
    import torch

    from napari_spi.methods.networks.runtime import choose_device

    device = choose_device(name)
    return {key: torch.from_numpy(weight).to(device) for key, weight in weights.items()}
