"""One run of the diffusion: add noise, denoise, step back onto the measurements, and repeat."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from napari_spi.methods.builtin.apd import ApdOptions
from napari_spi.methods.builtin.apd.cosines import Shape, regrid
from napari_spi.methods.builtin.apd.model import Model
from napari_spi.methods.builtin.apd.physics import Physics

# Noise levels, as multiples of the pseudo-inverse's error, on the finest grid.
_FIRST_LEVEL, _AVERAGED_LEVEL, _LAST_LEVEL = 4.5, 3.2, 1.1
_COARSE_LEVEL = 2.2  # more noise than this hides the finest grid's detail, so a coarser one will do
_PIXELS_PER_SIGNAL = 9  # the finest grid; the signals cannot tell the model any more than that
_GRID_MULTIPLE = 16
_MOST_CONTRAST = 0.3  # the standard deviation of a photograph that fills the model's range
NN = 1
_NOISE_SHARE = 0.8


class Sampler:
    """Draws estimates of the image that `physics` describes, which has `count` signals."""

    def __init__(self, model: Model, physics: Physics, count: int, options: ApdOptions) -> None:
        self._model, self._physics, self._options = model, physics, options
        self._shape: Shape = physics.first.shape[1:]
        pixels = math.prod(self._shape)
        self._least_zoom = min(1, model.side / math.sqrt(pixels))
        self._zoom = float(
            np.clip(math.sqrt(_PIXELS_PER_SIGNAL * count / pixels), self._least_zoom, 1)
        )
        self._gain = _MOST_CONTRAST / max(physics.contrast, _MOST_CONTRAST)

    def run(self, steps: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield the estimate after each step: the mean of the later states, once there are any."""
        physics, averaged = self._physics, 0
        from_noise = self._options.start == "noise"
        estimate = state = np.full_like(physics.first, 0.5) if from_noise else physics.first
        for index, level in enumerate(self._levels(steps)):
            grid = self._grid(level)
            level *= physics.error / self._zoom  # as it would be at full size
            denoised, level = self._denoise(state, level, grid, rng, mirror=index % 2 == 1)
            state = physics.step(denoised, level, grid)
            averaged += self._levels(steps)[index] <= _AVERAGED_LEVEL
            estimate = estimate + (state - estimate) / max(1, averaged)
            yield estimate

    def _levels(self, steps: int) -> np.ndarray:
        first = _FIRST_LEVEL
        if self._options.start == "noise":
            first = float(self._model.levels[-1]) / (self._physics.error * self._gain)
        return np.geomspace(_LAST_LEVEL, first, steps)[::-1]

    def _grid(self, level: float) -> Shape:
        zoom = max(self._least_zoom, self._zoom * min(1, _COARSE_LEVEL / level))
        zoom = zoom if self._options.fast else 1
        multiple = math.lcm(_GRID_MULTIPLE, self._model.multiple)
        rows, cols = (
            multiple * math.ceil(zoom * side / multiple - 0.25) or multiple for side in self._shape
        )
        return rows, cols

    def _denoise(
        self, image: np.ndarray, level: float, grid: Shape, rng: np.random.Generator, mirror: bool
    ) -> tuple[np.ndarray, float]:
        """Add fresh noise, which is DDIM's rule for η = 1, and remove it with the model."""
        model, channels = self._model, len(image)
        ratio = math.sqrt(math.prod(grid) / math.prod(self._shape)) * self._gain
        time = model.time(level * ratio)
        sigma = float(model.levels[time])
        noise = (
            _NOISE_SHARE
            * sigma
            * rng.standard_normal((max(channels, model.channels), *grid), np.float32)
        )
        level = sigma / ratio * math.sqrt(channels / len(noise))
        # Noise on what was measured would only blur what is already known.
        felt = regrid(noise if channels == 3 else noise.mean(axis=0, keepdims=True), self._shape)
        noise -= NN * regrid(self._physics.measured_part(felt, level), grid)
        noisy = 0.5 + self._gain * (regrid(image, grid) - 0.5) + noise
        # The mirror image is a second opinion at no cost.
        flip = np.s_[..., :: -1 if mirror else 1]
        batch = torch.tensor(
            noisy[flip].reshape(-1, model.channels, *grid).copy(), device=model.device
        )
        with torch.inference_mode():
            clean = (
                model.denoise(batch, torch.tensor([time])).cpu().numpy().reshape(noisy.shape)[flip]
            )
        clean = clean if channels == 3 else clean.mean(axis=0, keepdims=True)
        return 0.5 + (regrid(clean, self._shape) - 0.5) / self._gain, level
