"""Runs the trained network on a problem."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import torch

from napari_spi.methods.base import Problem, Step
from napari_spi.methods.builtin import tv
from napari_spi.methods.builtin.learned import LearnedOptions
from napari_spi.methods.builtin.learned.evidence import Evidence, mirror
from napari_spi.methods.builtin.learned.network import BUILT_IN, Prior, load_prior
from napari_spi.methods.networks.device import choose_device

_PIXELS_AT_ONCE = 2**15
_MOST_COMPONENTS = 12  # the weaker components of a cube keep their total-variation images


def solve(problem: Problem, options: LearnedOptions) -> Iterator[Step]:
    device = choose_device(options.device)
    prior = load_prior(Path(options.weights)).to(device) if options.weights else _built_in(device)
    for step in tv.solve(problem, tv.TvOptions()):
        yield Step(step.estimate, step.progress / 2)
    images = step.estimate.copy()
    count = min(len(images), _MOST_COMPONENTS) if problem.zero is None else len(images)
    size = max(1, _PIXELS_AT_ONCE // problem.patterns.pixels)
    for first in range(0, count, size):
        part = slice(first, min(first + size, count))
        evidence = Evidence.of(_part_of(problem, part), images[part], device)
        total = torch.zeros_like(evidence.rough)
        for view in range(options.views):
            with torch.no_grad():
                total += mirror(prior(evidence.viewed(view)), view)
            images[part] = (total / (view + 1)).cpu().numpy()
            done = first + len(total) * (view + 1) / options.views
            yield Step(images, (1 + done / count) / 2)


def _part_of(problem: Problem, part: slice) -> Problem:
    noise = problem.noise[part]
    signals, start, scale = problem.signals[part], problem.start[part], problem.scale[part]
    return Problem(problem.patterns, signals, start, scale, None, lambda _: noise)


@lru_cache(maxsize=2)
def _built_in(device: torch.device) -> Prior:
    return load_prior(BUILT_IN).to(device)
