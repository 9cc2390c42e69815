"""Runs the diffusion on each image: add noise, denoise, step back onto the signals, and repeat.

The noise is fresh at each step, which is DDIM's rule for η = 1. Its level follows the error that
these patterns leave in this image, so nothing is tuned to a scene or a rate.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.methods.base import Problem, Step
from napari_spi.methods.builtin.apd import PIXELS_PER_SIGNAL, ApdOptions
from napari_spi.methods.builtin.apd.hub import locate
from napari_spi.methods.builtin.apd.physics import Physics, Shape, regrid
from napari_spi.methods.networks import tv_image

if TYPE_CHECKING:
    from napari_spi.methods.builtin.apd.model import Model

_LARGEST_GRID = 512  # a side; each step then takes tens of seconds on a CPU
_FEWEST_STEPS = 4
_NEGLIGIBLE_ERROR = 1e-3
# Noise levels on the finest grid, as multiples of `Physics.least_error`.
_FIRST_LEVEL, _LAST_LEVEL = 2.9, 0.5
_AVERAGED_LEVEL = 2.1  # the result is the mean of the states below this
_COARSE_LEVEL = 1.5  # above this, the model works on a coarser grid
_NOISE_SHARE = 0.8  # less noise than the model is told of moves it from a sample to the mean
_GRID_MULTIPLE = 16
_MOST_CONTRAST = 0.3  # the standard deviation of a photograph that fills the model's range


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
    from napari_spi.methods.networks.runtime import choose_device

    stamp = files.weights.stat().st_mtime_ns
    model = inference_model(files, stamp, choose_device(options.device), options.fast)
    plan, rough = np.full(len(problem.signals), options.steps), cache(lambda: tv_image(problem))
    if problem.zero is None:  # faint components get fewer steps, and the faintest are left to `tv`
        plan = np.rint(np.minimum(1, 2 * problem.scale) * options.steps).astype(int)
        plan[plan < min(_FEWEST_STEPS, options.steps)] = 0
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


class Sampler:
    """Draws estimates of the image that `physics` describes."""

    def __init__(
        self, model: "Model", physics: Physics, options: ApdOptions, rng: np.random.Generator
    ) -> None:
        self._model, self._physics, self._options, self._rng = model, physics, options, rng
        self._shape = rows, cols = physics.first.shape[1:]
        self._least_zoom = min(1, model.side / math.sqrt(rows * cols))
        wanted = math.sqrt(PIXELS_PER_SIGNAL * len(physics.signals) / (rows * cols))
        self._zoom = max(self._least_zoom, min(1, wanted))
        self._gain = _MOST_CONTRAST / max(physics.contrast, _MOST_CONTRAST)

    def run(self, state: np.ndarray, steps: int) -> Iterator[np.ndarray]:
        """Yield the estimate after each step: the mean of the later states, once there are any."""
        error, first, averaged = self._physics.least_error, _FIRST_LEVEL, 0
        if self._physics.scattered:
            error /= 2  # strong noise would wash out the coarse shapes of the start
        if self._options.start == "noise":
            state = np.full_like(state, 0.5)
            first = float(self._model.levels[-1]) / (self._gain * error)
        estimate = state
        multiples = np.geomspace(_LAST_LEVEL, first, steps)[::-1].tolist()
        for index, multiple in enumerate(multiples):
            level = multiple * error / self._zoom  # as it would be at full size
            state = self._step(state, level, self._grid(multiple), mirror=index % 2 == 1)
            averaged += multiple <= _AVERAGED_LEVEL
            estimate = estimate + (state - estimate) / max(1, averaged)
            yield estimate

    def _grid(self, multiple: float) -> Shape:
        """Return the grid for a noise level: strong noise hides fine detail, so a coarse one."""
        zoom = max(self._least_zoom, self._zoom * min(1, _COARSE_LEVEL / multiple))
        zoom = zoom if self._options.fast else 1
        unit = math.lcm(_GRID_MULTIPLE, self._model.multiple)
        rows, cols = (unit * max(1, math.ceil(zoom * side / unit - 0.25)) for side in self._shape)
        return rows, cols

    def _step(self, state: np.ndarray, level: float, grid: Shape, mirror: bool) -> np.ndarray:
        """Add noise of about σ = `level` on `grid`, denoise, and step back onto the signals."""
        model, grey = self._model, len(state) == 1
        ratio = self._gain * math.sqrt(math.prod(grid) / math.prod(self._shape))
        time = model.time(level * ratio)
        sigma, channels = float(model.levels[time]), model.channels if grey else 3
        # A grey image goes into every channel of the model, where the noise averages out.
        level = sigma / ratio * math.sqrt(len(state) / channels)
        noise = self._rng.standard_normal((channels, *grid), np.float32)
        noisy = 0.5 + self._gain * (regrid(state, grid) - 0.5)
        noisy = noisy + _NOISE_SHARE * sigma * self._physics.shape_noise(noise, level)
        # The mirror image gives a second opinion at no cost.
        flip = np.s_[..., :: -1 if mirror else 1]
        clean = model.denoise_array(noisy[flip], time)[flip]
        clean = clean.mean(axis=0, keepdims=True) if grey else clean
        clean = 0.5 + (regrid(clean, self._shape) - 0.5) / self._gain
        return self._physics.step(clean, level, grid)
