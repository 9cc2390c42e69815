"""One run of the diffusion: add noise, denoise, step back onto the measurements, and repeat.

The noise is fresh at each step, which is DDIM's rule for η = 1. Its level follows the error that
these patterns leave in this image, so nothing is tuned to a scene or a rate.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch

from napari_spi.methods.builtin.apd import PIXELS_PER_SIGNAL, ApdOptions
from napari_spi.methods.builtin.apd.model import Model
from napari_spi.methods.builtin.apd.physics import Physics, Shape, regrid

# Noise levels on the finest grid, as multiples of `Physics.least_error`.
_FIRST_LEVEL, _LAST_LEVEL = 2.9, 0.5
_AVERAGED_LEVEL = 2.1  # the result is the mean of the states below this
_COARSE_LEVEL = 1.5  # above this, the model works on a coarser grid
_NOISE_SHARE = 0.8  # less noise than the model is told of moves it from a sample to the mean
_GRID_MULTIPLE = 16
_MOST_CONTRAST = 0.3  # the standard deviation of a photograph that fills the model's range


class Sampler:
    """Draws estimates of the image that `physics` describes."""

    def __init__(
        self, model: Model, physics: Physics, options: ApdOptions, rng: np.random.Generator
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
        clean = self._denoise(noisy[flip], time)[flip]
        clean = clean.mean(axis=0, keepdims=True) if grey else clean
        return self._physics.step(
            0.5 + (regrid(clean, self._shape) - 0.5) / self._gain, level, grid
        )

    @torch.inference_mode()
    def _denoise(self, noisy: np.ndarray, time: int) -> np.ndarray:
        """A grey model takes the three colours as a batch."""
        model = self._model
        batch = torch.from_numpy(noisy.copy()).view(-1, model.channels, *noisy.shape[1:])
        clean = model.denoise(batch.to(model.device), torch.tensor([time]))
        return clean.cpu().numpy().reshape(noisy.shape)
