"""The network for one pattern set: trained once, cached in a file, applied and fine-tuned."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import platformdirs
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch.optim import Adam
from torch.optim.lr_scheduler import LinearLR

from napari_spi.errors import SpiError, file_errors
from napari_spi.methods.base import Problem, Step
from napari_spi.methods.builtin.pidl import PidlOptions, PidlTraining
from napari_spi.methods.networks import runtime
from napari_spi.methods.networks.unet import UNet
from napari_spi.methods.units import normalise
from napari_spi.options import typed_path
from napari_spi.patterns.operators import converted
from napari_spi.patterns.patterns import Patterns
from napari_spi.scenes.training import ScenePool, image_paths

_WIDTHS = (12, 24, 48, 64, 96)
_VERSION = "1"  # of the network and its training; a new one leaves older files unused

_STEPS_PER_PREVIEW = 25
_TRAINING_SHARE = 0.97  # of the progress, when there is training to do
_FINETUNED_LEVELS = 3
_TRAINING_NOTE = "Training for these patterns, this once…"

_PIXELS_PER_MINUTE = 20e6  # what two cores get through
_PIXELS_PER_STEP = 2**16
_PEAK_RATE = 3e-3
_NOISY_SHARE, _SNR_DB = 0.25, (15, 40)  # how many examples get noise, and its range


class Network(UNet):
    """Corrects the first image of a `Problem`. Untrained, it changes nothing."""

    def __init__(self, patterns: Patterns, seed: int = 0) -> None:
        if max(patterns.shape) > runtime.LARGEST_SIDE:
            raise SpiError(
                f"The method pidl takes images of up to {runtime.LARGEST_SIDE} pixels a side, "
                f"not {patterns.shape[0]}×{patterns.shape[1]}; use the method tv."
            )
        channels = patterns.operator.image_shape[0]
        with runtime.Randomness(seed):
            super().__init__(channels, channels, _WIDTHS, up_kernel=2)
            self.start_blank()
        self.patterns = patterns

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        centred = (images - 0.5).contiguous(memory_format=torch.channels_last)
        return images + super().forward(centred)

    def save(self, path: Path) -> None:
        weights = {name: value.cpu().contiguous() for name, value in self.state_dict().items()}
        with file_errors(f"write {path}", SafetensorError):
            save_file(weights, path, {"pidl": self.patterns.digest(_VERSION)})

    def load(self, path: Path) -> None:
        try:
            with safe_open(path, "pt") as file:
                if (file.metadata() or {}).get("pidl") != self.patterns.digest(_VERSION):
                    raise SpiError(
                        f"{path} is not a pidl network for these patterns; "
                        "leave weights empty to train one."
                    )
                self.load_state_dict({name: file.get_tensor(name) for name in self.state_dict()})
        except (OSError, SafetensorError) as error:
            raise SpiError(f"The network {path} cannot be read: {error}") from error


def solve(problem: Problem, options: PidlOptions) -> Iterator[Step]:
    network = Network(problem.patterns, options.seed).to(runtime.choose_device(options.device))
    done = 0.0
    if options.weights:
        network.load(typed_path(options.weights))
    else:
        images = image_paths(typed_path(options.scenes)) if options.scenes else []
        path = cache_path(problem.patterns, images, options)
        try:
            network.load(path)
        except SpiError:  # missing, or damaged
            for count, (part, loss) in enumerate(train(network, images, options, path)):
                if count % _STEPS_PER_PREVIEW == 0:
                    estimate = _apply(network, problem)
                done = _TRAINING_SHARE * part
                yield Step(estimate, done, {"training": loss}, note=_TRAINING_NOTE)
    if options.finetune:
        for step in _finetune(network, problem, options):
            yield replace(step, progress=done + (1 - done) * step.progress)
    else:
        yield Step(_apply(network, problem))


@torch.no_grad()
def _apply(network: Network, problem: Problem) -> np.ndarray:
    start = converted(problem.start, network.head.weight)
    return network.eval()(start).contiguous().cpu().numpy()


def _finetune(network: Network, problem: Problem, options: PidlOptions) -> Iterator[Step]:
    """Fit the first levels and the last layer to the signals, but no closer than their noise."""
    operator = problem.operator
    start, signals = converted([problem.start, problem.signals], network.head.weight)
    tuned = torch.nn.ModuleList([*network.encoder[:_FINETUNED_LEVELS], network.head])
    optimiser = Adam(tuned.parameters(), options.learning_rate, fused=True)
    schedule = LinearLR(optimiser, 0.1, total_iters=9)
    network.eval()

    def update() -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        estimate = network(start)
        # Through the pseudo-inverse, the mean level of 0/1 patterns cannot drown the rest.
        loss = operator.pinv(operator.forward(estimate) - signals).square().sum() / signals.numel()
        runtime.descend(optimiser, loss, schedule)
        return estimate, {"signals": loss}

    for step in runtime.fit(update, options.iterations):
        if step.losses["signals"] <= problem.noise[0] ** 2:
            yield replace(step, progress=1)
            return
        yield step


def cache_path(patterns: Patterns, images: Sequence[Path], settings: PidlTraining) -> Path:
    """Return the file for this pattern set, these pictures as they are now, and this budget."""
    folder = platformdirs.user_cache_path("napari-spi") / "pidl"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SpiError(
            f"Cannot make the cache folder {folder} ({error.strerror}); "
            "train pidl into a file instead, and give that as weights."
        ) from error
    pictures = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in images]
    recipe = (patterns.digest(_VERSION), pictures, settings.minutes, settings.seed)
    name = hashlib.sha256(repr(recipe).encode()).hexdigest()[:24]
    return folder / f"{name}.safetensors"


def train(
    network: Network, images: Sequence[Path], settings: PidlTraining, output: Path
) -> Iterator[tuple[float, float]]:
    """Yield the part done and the mean squared error after each step; then save to `output`."""
    patterns = network.patterns
    device, rng = runtime.choose_device(settings.device), np.random.default_rng(settings.seed)
    pool = ScenePool(max(patterns.shape), images, image_share=1, seed=settings.seed)
    count = max(2, _PIXELS_PER_STEP // patterns.pixels)
    steps = math.ceil(settings.minutes * _PIXELS_PER_MINUTE / (count * patterns.pixels))
    optimiser = Adam(network.to(device).parameters(), _PEAK_RATE, fused=True)
    schedule = runtime.warm_up_and_decay(optimiser, steps, warm_up=20)
    for step in range(steps):
        scenes = pool.draw(rng, count, patterns.shape, colour=patterns.bayer is not None)
        start, truth, scale = converted(_examples(scenes, patterns, rng), network.head.weight)
        with torch.enable_grad():
            errors = (network.train()(start) * scale - truth).square().mean(dim=(1, 2, 3))
            # The logarithm makes this the mean PSNR, so that no busy scene outweighs the rest.
            loss = (errors + 1e-3).log().mean()
            runtime.descend(optimiser, loss, schedule)
        yield (step + 1) / steps, errors.mean().item()
    network.save(output)


def _examples(scenes: np.ndarray, patterns: Patterns, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the first images, the scenes less their offsets, and the scales between the two."""
    signals = patterns.operator.forward(scenes).astype(np.float64)
    size = np.sqrt(np.mean((signals * ~patterns.all_on) ** 2, axis=1, keepdims=True))
    noisy = rng.random(size.shape) < _NOISY_SHARE
    sigma = noisy * size * 10 ** (-rng.uniform(*_SNR_DB, size.shape) / 20)
    units, _, start = normalise(patterns, signals + sigma * rng.standard_normal(signals.shape))
    return [start, scenes - units.offset.reshape(-1, 1, 1, 1), units.scale.reshape(-1, 1, 1, 1)]
