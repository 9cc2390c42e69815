"""Teaches the model a new kind of sample from random crops of a scene or two."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from napari_spi.data.pictures import Picture
from napari_spi.errors import SpiError, finite_array
from napari_spi.methods.builtin.apd import ApdTraining
from napari_spi.methods.builtin.apd.cosines import regrid
from napari_spi.methods.builtin.apd.model import Model
from napari_spi.methods.networks.fitting import Adam, ramp

_CROP, _CROPS_PER_STEP = 32, 2
_ZOOMS = (1, 1, 0.75, 0.5)  # the sampler shows the model coarser grids too
_LEAST_NOISE, _MOST_NOISE = 0.04, 0.5  # the levels that the sampler works at
_MOST_BANDS = 8


def training_images(pictures: Sequence[Picture]) -> list[np.ndarray]:
    """Return images (channels, rows, cols) from 0 to 1: each picture, or some bands of a cube."""
    images = []
    for picture in pictures:
        planes = finite_array(picture.planes, "scene")[None]
        if picture.kind == "cube":
            planes = picture.data[:: math.ceil(len(picture.data) / _MOST_BANDS), None]
        rows, cols = planes.shape[-2:]
        if min(rows, cols) < _CROP:
            raise SpiError(f"A scene needs {_CROP} pixels a side or more, not {rows}×{cols}.")
        planes = planes.astype(np.float32)
        images += [(plane - plane.min()) / np.ptp(plane) for plane in planes if np.ptp(plane)]
    if not images:
        raise SpiError("Fine-tuning needs at least one fully sampled scene that is not blank.")
    return images


def finetune(model: Model, images: list[np.ndarray], settings: ApdTraining) -> Iterator[float]:
    """Train `model` in place, and yield the squared error of its predicted noise at each step."""
    rng, side = np.random.default_rng(settings.seed), max(_CROP, model.multiple)
    optimiser = Adam(model.unet.parameters())
    for step in range(settings.steps):
        crops = [_crop(images, rng, side, model.channels) for _ in range(_CROPS_PER_STEP)]
        levels = _LEAST_NOISE * (_MOST_NOISE / _LEAST_NOISE) ** rng.random(len(crops))
        times = torch.tensor([model.time(level) for level in levels])
        clean = torch.tensor(np.stack(crops), device=model.device)
        noise = torch.tensor(rng.standard_normal(clean.shape, np.float32), device=model.device)
        sigma = model.levels[times].view(-1, 1, 1, 1).to(model.device)
        with torch.enable_grad():
            loss = ((model.denoise(clean + sigma * noise, times) - clean) / sigma).square().mean()
            if not loss.isfinite():
                raise SpiError("Fine-tuning diverged; lower its learning rate.")
            optimiser.descend(loss, settings.learning_rate * ramp(step, settings.steps, rising=10))
        yield loss.item()


def _crop(
    images: list[np.ndarray], rng: np.random.Generator, side: int, channels: int
) -> np.ndarray:
    image = images[rng.integers(len(images))]
    span = min(round(side / rng.choice(_ZOOMS)), *image.shape[1:])
    top, left = (rng.integers(length - span + 1) for length in image.shape[1:])
    crop = regrid(image[:, top : top + span, left : left + span], (side, side))
    crop = crop if len(crop) == channels else crop.mean(axis=0, keepdims=True)
    return np.broadcast_to(crop[..., :: rng.choice((1, -1))], (channels, side, side))
