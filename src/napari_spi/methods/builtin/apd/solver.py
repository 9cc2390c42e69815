"""Runs the diffusion on each image of a problem, and gathers its samples."""

from collections import deque
from collections.abc import Iterator
from functools import cache

import numpy as np

from napari_spi.methods.base import Problem, Step
from napari_spi.methods.builtin import tv
from napari_spi.methods.builtin.apd import ApdOptions
from napari_spi.methods.builtin.apd.files import locate
from napari_spi.methods.builtin.apd.model import inference_model
from napari_spi.methods.builtin.apd.physics import Physics
from napari_spi.methods.builtin.apd.sampler import Sampler
from napari_spi.methods.networks.device import choose_device

_FEWEST_STEPS = 4
_NEGLIGIBLE_ERROR = 1e-3


def solve(problem: Problem, options: ApdOptions) -> Iterator[Step]:
    device = choose_device(options.device)
    files = yield from locate(
        options.model, lambda part: Step(problem.start, part, note="Downloading the model…")
    )
    model = inference_model(files, device, options.fast)
    plan = _steps_per_image(problem, options)
    total_variation = cache(lambda: deque(tv.solve(problem, tv.TvOptions()), maxlen=1)[0].estimate)
    estimate = (problem.start if plan.all() else total_variation()).copy()
    spread = np.zeros_like(estimate) if options.samples > 1 else None
    rng, done = np.random.default_rng(options.seed), 0
    for index in np.flatnonzero(plan):
        noise = float(problem.noise[index])
        physics = Physics(problem.operator, problem.signals[index], problem.start[index], noise)
        estimate[index] = physics.first
        if physics.error < _NEGLIGIBLE_ERROR:  # flat, or fully measured
            continue
        # A denoiser cannot bring back coarse shapes that the patterns missed, but `tv` can.
        # The two then do about equally well, and their mean does better than either.
        start = total_variation()[index] if physics.scattered else physics.first
        sampler = Sampler(model, physics, options, rng)
        samples = np.empty((options.samples, *physics.first.shape), np.float32)
        for count in range(1, options.samples + 1):
            for sample in sampler.run(start, plan[index]):
                samples[count - 1] = (sample + start) / 2 if physics.scattered else sample
                done += 1
                estimate[index] = samples[:count].mean(axis=0)
                if spread is not None and count > 1:
                    spread[index] = samples[:count].std(axis=0, ddof=1)
                yield Step(estimate, done / (options.samples * plan.sum()), spread=spread)
    if done < options.samples * plan.sum():
        yield Step(estimate, spread=spread)


def _steps_per_image(problem: Problem, options: ApdOptions) -> np.ndarray:
    """A cube's faint components get fewer steps, and the faintest none: they are left to `tv`."""
    if problem.zero is not None:
        return np.full(len(problem.signals), options.steps)
    steps = np.rint(np.minimum(1, 2 * problem.scale) * options.steps).astype(int)
    return np.where(steps >= min(_FEWEST_STEPS, options.steps), steps, 0)
