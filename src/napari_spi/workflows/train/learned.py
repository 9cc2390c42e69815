"""The training loop of the `learned` method, and its checkpoints."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor

from napari_spi.errors import SpiError, file_errors
from napari_spi.io.atomic import atomic_path
from napari_spi.methods.builtin.learned.network import BUILT_IN, fresh_weights, load_weights, refine
from napari_spi.methods.networks.runtime import choose_device
from napari_spi.options import typed_path
from napari_spi.scenes.training import ScenePool
from napari_spi.workflows.train.examples import LARGEST_SIDE, draw_batch
from napari_spi.workflows.train.trainers import Job, LearnedTraining, Progress, Training

CHECKPOINT_EVERY = 250
_GENERATED = 4000
_WARM_UP_STEPS, _COOL_DOWN_SHARE = 50, 0.6
_GOOD_ENOUGH = 1e-4  # a squared error, relative to the image's range: 40 dB

_MOMENTUM, _SQUARE_MOMENTUM = 0.92, 0.99
_KERNEL_RATE, _WEIGHT_DECAY = 0.2, 0.02


def train(job: Job, settings: LearnedTraining) -> Training:
    assert job.output is not None
    checkpoint = typed_path(settings.checkpoint) if settings.checkpoint else None
    if checkpoint and checkpoint.resolve() == job.output.resolve():
        raise SpiError("The checkpoint and the output must be different files.")
    weights, optimiser, done = _begin(settings, checkpoint)
    like = next(iter(weights.values()))

    def keep(step: int) -> None:
        if checkpoint and step % CHECKPOINT_EVERY == 0:
            _write(checkpoint, weights | optimiser.state | {"step": torch.tensor(step)})

    keep(done)  # a path that cannot be written fails now
    share, seed = settings.image_share, settings.seed
    pool = ScenePool(LARGEST_SIDE, job.images(), image_share=share, generated=_GENERATED, seed=seed)
    for step in range(done, settings.steps):
        # Each step has its own random numbers, so a resumed run equals an unbroken one.
        evidence, truth = draw_batch(pool, np.random.default_rng([seed, step, 1]), like)
        loss = _loss(refine(weights, evidence), truth)
        loss.backward()
        if not torch.nn.utils.clip_grad_norm_(weights.values(), 1).isfinite():
            raise SpiError("The training diverged; lower the learning rate.")
        left = (1 - step / settings.steps) / _COOL_DOWN_SHARE
        optimiser.step(settings.learning_rate * min((step + 1) / _WARM_UP_STEPS, 1, left))
        keep(step + 1)
        yield Progress((step + 1) / settings.steps, loss.item())
    _write(job.output, {name: weight.half() for name, weight in weights.items()})
    return job.output


def _begin(
    settings: LearnedTraining, checkpoint: Path | None
) -> tuple[dict[str, Tensor], "Muon", int]:
    """Return the weights, their optimiser and the number of steps already taken."""
    if settings.fresh and settings.weights:
        raise SpiError("Start either fresh or from weights, not both.")
    resumed = checkpoint if checkpoint and checkpoint.exists() else None
    if settings.fresh and not resumed:
        arrays = fresh_weights(settings.seed)
    else:
        arrays = load_weights(resumed or typed_path(settings.weights or str(BUILT_IN)))
    device = choose_device(settings.device)
    weights = {name: torch.from_numpy(a).to(device).requires_grad_() for name, a in arrays.items()}
    optimiser = Muon(weights)
    if not resumed:
        return weights, optimiser, 0
    saved = load_file(resumed)
    if "step" not in saved:
        raise SpiError(f"{checkpoint} holds weights, not a checkpoint; give it as weights.")
    for name, average in optimiser.state.items():
        average.copy_(saved[name])
    return weights, optimiser, int(saved["step"])


def _loss(estimate: Tensor, truth: Tensor) -> Tensor:
    """Return minus the mean PSNR in dB, softly capped, so that easy and hard images count alike."""
    error, values = (estimate - truth).square().mean((1, 2, 3)), truth.flatten(1)
    span = (values.amax(1) - values.amin(1)).clamp(min=1)
    return 10 * torch.log10(error / span**2 + _GOOD_ENOUGH).mean()


def _write(path: Path, tensors: dict[str, Tensor]) -> None:
    content = save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})
    with file_errors(f"write {path}"), atomic_path(path) as partial:
        partial.write_bytes(content)


class Muon:
    """`state` holds every running average by name, ready for a safetensors file."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        self._weights = weights
        self.state = {}
        for name, weight in self._weights.items():
            self.state[f"mean.{name}"] = weight.new_zeros(weight.shape)
            if weight.ndim < 4:
                self.state[f"square.{name}"] = weight.new_zeros(weight.shape)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Follow the gradients, and clear them."""
        alike = defaultdict(list)  # kernels of one shape are made orthogonal together
        for name, weight in self._weights.items():
            if weight.grad is None:  # a colour layer, in a grey batch
                continue
            mean = self.state[f"mean.{name}"].lerp_(weight.grad, 1 - _MOMENTUM)
            if weight.ndim == 4:
                alike[weight.shape].append((weight, mean.lerp(weight.grad, 1 - _MOMENTUM)))
            else:
                square = self.state[f"square.{name}"].lerp_(weight.grad**2, 1 - _SQUARE_MOMENTUM)
                weight.addcdiv_(mean, square.sqrt() + 1e-10, value=-rate)
            weight.grad = None
        for pairs in alike.values():
            changes = _orthogonal(torch.stack([ahead for _, ahead in pairs]).flatten(2))
            for (weight, _), change in zip(pairs, changes, strict=True):
                weight.mul_(1 - rate * _WEIGHT_DECAY)
                weight.sub_(change.reshape(weight.shape), alpha=_KERNEL_RATE * rate)


def _orthogonal(matrices: Tensor) -> Tensor:
    """Bring all singular values near one value, at which the entries have an rms of about 1."""
    _, rows, cols = matrices.shape
    if rows > cols:
        return _orthogonal(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    # Newton–Schulz steps with Muon's coefficients, taken on the small Gram matrices.
    gram, identity = matrices @ matrices.mT, torch.eye(rows, device=matrices.device)
    whitening = cols**0.5 * identity
    for _ in range(5):
        factor = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315) + 3.4445 * identity
        gram, whitening = factor @ gram @ factor, factor @ whitening
    return whitening @ matrices
