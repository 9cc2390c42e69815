"""Simulated measurements to train on, across pattern families, orders, sizes, rates and noise."""

from typing import Any

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from napari_spi.methods.base import Problem
from napari_spi.methods.builtin import tv
from napari_spi.methods.builtin.learned.evidence import Evidence, mirror
from napari_spi.methods.builtin.learned.solver import TV_STEPS
from napari_spi.methods.noise import estimate_noise
from napari_spi.methods.units import normalise
from napari_spi.methods.variation import scattered
from napari_spi.patterns.bayer import PHASES, Bayer
from napari_spi.patterns.orders import DEFAULT_ORDER
from napari_spi.patterns.patterns import Patterns
from napari_spi.scenes.drawings import beads, log_uniform
from napari_spi.scenes.training import ScenePool

LARGEST_SIDE = 64
_GROUPS, _PIXELS_PER_GROUP = 3, 4096  # a group shares its patterns
_SCATTERED_STEPS = 100  # of total variation, which has nearly settled by then
_COLOUR_SHARE = 0.2
_BLURRED_SHARE = 0.12  # as by imperfect optics
_KNOWN_NOISE_SHARE = 0.35  # as in a cube, or with the option; the rest has an estimate's errors
_SIDES = {16: 0.02, 32: 0.73, 64: 0.25}
_COLOUR_SIDES = {32: 0.45, 64: 0.55}
_GREY_KINDS = {
    DEFAULT_ORDER: 0.42,
    "circular": 0.07,
    "zigzag": 0.08,
    "cake-cutting": 0.13,
    "haar": 0.025,
    "walsh": 0.025,
    "natural": 0.035,
    "random": 0.07,
    "fourier": 0.055,
    "dense": 0.09,
}
_COLOUR_KINDS = {
    "colour": 0.68,
    "circular": 0.06,
    "cake-cutting": 0.14,
    "random": 0.03,
    "fourier": 0.03,
    "dense": 0.06,
}
# Ranges of the rate. Any above 1 means full sampling, where the task is to remove noise.
_GREY_RATES = {(0.01, 0.04): 0.07, (0.04, 0.27): 0.74, (0.27, 1.7): 0.19}
_COLOUR_RATES = {(0.008, 0.15): 0.8, (0.15, 1.7): 0.2}
_CELLS = {1: 0.25, 2: 0.35, 4: 0.3, 8: 0.1}


def draw_batch(pool: ScenePool, rng: np.random.Generator, like: Tensor) -> tuple[Evidence, Tensor]:
    """Return the evidence of some measurements, and their true images, on the device of `like`."""
    colour = rng.random() < _COLOUR_SHARE
    side = _pick(rng, _COLOUR_SIDES if colour else _SIDES)
    parts, truths = [], []
    for _ in range(_GROUPS):
        patterns = draw_patterns(rng, side, colour)
        scenes = draw_scenes(pool, rng, patterns, _PIXELS_PER_GROUP // side**2)
        problem, truth = _measured(scenes, patterns, rng)
        view = 4 * (rng.random() < 0.3) + int(rng.integers(4))
        # Some images take more steps, as a cube's components do.
        steps = _SCATTERED_STEPS if scattered(patterns) else TV_STEPS * rng.choice([1, 1, 1, 1, 3])
        *_, rough = tv.solve(problem, tv.TvOptions(iterations=steps))
        parts.append(Evidence.of(problem, rough.estimate, like).viewed(view))
        truths.append(mirror(like.new_tensor(truth), view))
    return Evidence.join(parts), torch.cat(truths)


def draw_scenes(
    pool: ScenePool, rng: np.random.Generator, patterns: Patterns, count: int
) -> np.ndarray:
    """Return scenes (count, channels, rows, cols) for these patterns."""
    shape = patterns.shape
    if patterns.bayer:
        scenes = pool.draw(rng, count, shape, colour=True)
    elif scattered(patterns) and rng.random() < 0.3:  # what such patterns are chosen for
        scenes = np.stack([beads(rng, shape[0])[None, ..., 1] for _ in range(count)])
    else:
        scenes = (pool.draw_signed if rng.random() < 0.08 else pool.draw)(rng, count, shape)
    for index in np.flatnonzero(rng.random(count) < _BLURRED_SHARE):
        scenes[index] = gaussian_filter(scenes[index], log_uniform(rng, 0.5, 3), axes=(1, 2))
    return scenes


def draw_patterns(rng: np.random.Generator, side: int, colour: bool) -> Patterns:
    """Return patterns of any family, order and rate, the usual ones most often."""
    kind = _pick(rng, _COLOUR_KINDS if colour else _GREY_KINDS)
    if kind == "dense" and side > 32:  # slow to factorise
        kind = "random"
    rate = log_uniform(rng, *_pick(rng, _COLOUR_RATES if colour else _GREY_RATES))
    rate, seed = float(np.clip(rate, (32 if colour else 12) / side**2, 1)), int(rng.integers(2**31))
    bayer = None
    if colour:
        phase = PHASES[rng.integers(4) if rng.random() < 0.5 else 0]
        bayer = Bayer(1 if kind == "colour" else _pick(rng, _CELLS), phase)
    if kind == "fourier":
        return Patterns.fourier(side, rate, bayer=bayer)
    if kind == "dense":
        return Patterns.random(side, min(rate, 0.6), seed=seed, bayer=bayer)
    return Patterns.hadamard(side, rate, kind, seed=seed, bayer=bayer)


def _measured(
    scenes: np.ndarray, patterns: Patterns, rng: np.random.Generator
) -> tuple[Problem, np.ndarray]:
    """Return the problem that `reconstruct` would pose for the scenes, and its true images."""
    count, operator, scenes = len(scenes), patterns.operator, scenes.astype(np.float64)
    level = scenes.mean(axis=(1, 2, 3), keepdims=True)
    strength = np.sqrt(np.mean(operator.forward(scenes - level) ** 2, axis=1)) + 1e-3
    noisy = rng.random(count) < 0.3 + 0.7 * patterns.rate
    sigma = noisy * strength * 10 ** (-rng.uniform(-3, 33, count) / 20)
    blank = noisy & (rng.random(count) < 0.03)  # pure noise, from which nothing may be made up
    scenes[blank] = level[blank]
    signals = operator.forward(scenes)
    signals = signals + sigma[:, None] * rng.standard_normal(signals.shape)
    units, signals, start = normalise(patterns, signals)
    noise = sigma / (units.scale * np.sqrt(operator.gain))
    if rng.random() >= _KNOWN_NOISE_SHARE:
        noise = estimate_noise(patterns, signals, start)
    truth = (scenes - units.offset.reshape(-1, 1, 1, 1)) / units.scale.reshape(-1, 1, 1, 1)
    problem = Problem(patterns, signals, start, np.ones(count), np.zeros(count), lambda _: noise)
    return problem, truth.clip(-50, 50)


def _pick(rng: np.random.Generator, shares: dict[Any, float]) -> Any:
    weights = np.array(list(shares.values()))
    return list(shares)[rng.choice(len(shares), p=weights / weights.sum())]
