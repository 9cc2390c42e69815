"""A diffusers model as a denoiser of images from 0 to 1, and its fine-tuning on random crops."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from diffusers import DDPMScheduler, UNet2DModel
from torch import Tensor
from torch.optim import Adam

from napari_spi.data import Picture
from napari_spi.errors import SpiError, finite_array
from napari_spi.methods.builtin.apd import ApdTraining
from napari_spi.methods.builtin.apd.hub import ModelFiles
from napari_spi.methods.builtin.apd.physics import regrid
from napari_spi.methods.builtin.apd.speed import speed_up
from napari_spi.methods.networks.runtime import BUILDING, descend, warm_up_and_decay

_CROP, _CROPS_PER_STEP = 32, 2
_ZOOMS = (1, 1, 0.75, 0.5)  # the sampler shows the model coarser grids too
_LEAST_NOISE, _MOST_NOISE = 0.04, 0.5  # the levels that the sampler works at
_MOST_BANDS = 8


class Model:
    """Loads the files as they are, ready to denoise or to be trained.

    `levels` is the noise at each of its times: σ on an image from 0 to 1, which is √(1/ᾱ − 1) / 2.
    It was trained on images of `channels` and `side`, and takes sides that `multiple` divides.
    """

    def __init__(self, files: ModelFiles, device: torch.device) -> None:
        try:
            with BUILDING:
                self.unet, report = UNet2DModel.from_pretrained(
                    files.unet,
                    use_safetensors=True,
                    low_cpu_mem_usage=False,
                    output_loading_info=True,
                )
            self.scheduler = DDPMScheduler.from_config(DDPMScheduler.load_config(files.scheduler))
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise SpiError(f"The model in {files.unet} cannot be loaded: {reason}") from error
        if report["missing_keys"]:
            raise SpiError(f"The weights in {files.unet} do not match its config.json.")
        self.unet.to(device, memory_format=torch.channels_last)
        config = self.unet.config
        self.device, self.channels = device, config.in_channels
        self.side = int(torch.tensor(config.sample_size or 32).min())
        self.multiple = 2 ** (len(config.block_out_channels) - 1)
        self.levels = (1 / self.scheduler.alphas_cumprod.clamp(min=1e-8) - 1).sqrt() / 2

    def time(self, level: float) -> int:
        """Return the time whose noise level is nearest to `level`."""
        return int((self.levels.log() - math.log(level)).abs().argmin())

    def denoise(self, noisy: Tensor, times: Tensor) -> Tensor:
        """Return x₀ for images with the noise `levels[times]`; one time for each, or for all."""
        sigma = 2 * self.levels[times].view(-1, 1, 1, 1).to(self.device)
        kept, centred = (1 + sigma**2).rsqrt(), 2 * noisy - 1  # √ᾱ, and the model's own range
        state = (kept * centred).contiguous(memory_format=torch.channels_last)
        output = self.unet(state, times.to(self.device)).sample[:, : self.channels]
        match self.scheduler.config.prediction_type:
            case "epsilon":
                output = centred - sigma * output
            case "v_prediction":
                output = kept * (state - sigma * output)
        return (output + 1) / 2

    @torch.inference_mode()
    def denoise_array(self, noisy: np.ndarray, time: int) -> np.ndarray:
        """Denoise one image (channels, rows, cols). A grey model takes its colours as a batch."""
        batch = torch.from_numpy(noisy.copy()).view(-1, self.channels, *noisy.shape[1:])
        clean = self.denoise(batch.to(self.device), torch.tensor([time]))
        return clean.cpu().numpy().reshape(noisy.shape)

    def save(self, folder: Path) -> None:
        self.unet.register_to_config(_name_or_path="")  # a path on this computer
        self.unet.to(memory_format=torch.contiguous_format).save_pretrained(folder)
        self.scheduler.save_pretrained(folder)


@lru_cache(maxsize=1)
def inference_model(files: ModelFiles, stamp: int, device: torch.device, fast: bool) -> Model:
    """Return the model, kept in memory until another is asked for or its file's `stamp` changes."""
    model = Model(files, device)
    model.unet.requires_grad_(False)
    if fast:
        speed_up(model.unet, device)
    return model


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
    optimiser = Adam(model.unet.parameters(), settings.learning_rate, fused=True)
    schedule = warm_up_and_decay(optimiser, settings.steps, warm_up=10)
    for _ in range(settings.steps):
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
            descend(optimiser, loss, schedule)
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
