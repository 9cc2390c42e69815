"""Runs the diffusion on each image of a problem, and gathers its samples."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.methods.base import Problem, Step
from napari_spi.methods.builtin.apd import PIXELS_PER_SIGNAL, ApdOptions
from napari_spi.methods.builtin.apd.hub import locate
from napari_spi.methods.builtin.apd.physics import Physics
from napari_spi.methods.networks import tv_image

_LARGEST_GRID = 512  # a side; each step then takes tens of seconds on a CPU
_FEWEST_STEPS = 4
_NEGLIGIBLE_ERROR = 1e-3


def solve(problem: Problem, options: ApdOptions) -> Iterator[Step]:
    patterns, most = problem.patterns, int(_LARGEST_GRID**2 / PIXELS_PER_SIGNAL)
    if patterns.pixels > _LARGEST_GRID**2 and (len(patterns) > most or not options.fast):
        raise SpiError(
            f"Above {_LARGEST_GRID}×{_LARGEST_GRID} pixels, apd needs the option fast and at most "
            f"{most} patterns; use fewer, or the method learned."
        )
    files = yield from locate(
        options.model, lambda part: Step(problem.start, part, note="Downloading the model…")
    )
    # These take seconds to import, which a missing model should not wait for.
    from napari_spi.methods.builtin.apd.model import inference_model
    from napari_spi.methods.builtin.apd.sampler import Sampler
    from napari_spi.methods.networks.runtime import choose_device

    model = inference_model(files, choose_device(options.device), options.fast)
    plan, rough = _steps_per_image(problem, options), cache(lambda: tv_image(problem))
    estimate = (problem.start if plan.all() else rough()).copy()
    spread = np.zeros_like(estimate) if options.samples > 1 else None
    rng, done, total = np.random.default_rng(options.seed), 0, options.samples * plan.sum()
    for index in np.flatnonzero(plan):
        noise = float(problem.noise[index])
        physics = Physics(problem.operator, problem.signals[index], problem.start[index], noise)
        estimate[index] = physics.first
        if physics.error < _NEGLIGIBLE_ERROR:  # flat, or fully measured
            continue
        # A denoiser cannot bring back coarse shapes that the patterns missed, but `tv` can.
        # The two then do about equally well, and their mean does better than either.
        start = rough()[index] if physics.scattered else physics.first
        sampler = Sampler(model, physics, options, rng)
        samples = np.empty((options.samples, *physics.first.shape), np.float32)
        for count in range(1, options.samples + 1):
            for sample in sampler.run(start, plan[index]):
                samples[count - 1] = (sample + start) / 2 if physics.scattered else sample
                done += 1
                estimate[index] = samples[:count].mean(axis=0)
                if spread is not None and count > 1:
                    spread[index] = samples[:count].std(axis=0, ddof=1)
                yield Step(estimate, done / total, spread=spread)
    if done < total:
        yield Step(estimate, spread=spread)


def _steps_per_image(problem: Problem, options: ApdOptions) -> np.ndarray:
    """A cube's faint components get fewer steps, and the faintest none: they are left to `tv`."""
    if problem.zero is not None:
        return np.full(len(problem.signals), options.steps)
    steps = np.rint(np.minimum(1, 2 * problem.scale) * options.steps).astype(int)
    return np.where(steps >= min(_FEWEST_STEPS, options.steps), steps, 0)
