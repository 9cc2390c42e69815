"""The training loop of the `learned` method, and its checkpoints."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor
from torch.optim import Adam
from torch.optim.lr_scheduler import LambdaLR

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
_ERROR_FLOOR = 1e-4  # a squared error, relative to the image's range: 40 dB
_BETAS = (0.92, 0.99)
_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")


def train(job: Job, settings: LearnedTraining) -> Training:
    assert job.output is not None
    checkpoint = typed_path(settings.checkpoint) if settings.checkpoint else None
    if checkpoint and checkpoint.resolve() == job.output.resolve():
        raise SpiError("The checkpoint and the output must be different files.")
    resumed = checkpoint if checkpoint and checkpoint.exists() else None
    weights = _first_weights(settings, resumed)
    like = next(iter(weights.values()))
    optimiser = Adam(weights.values(), settings.learning_rate, _BETAS)
    done = _restore(optimiser, weights, resumed) if resumed else 0

    def rate_factor(taken: int) -> float:
        left = 1 - (done + taken) / settings.steps
        return min((done + taken + 1) / _WARM_UP_STEPS, 1, left / _COOL_DOWN_SHARE)

    def keep(step: int) -> None:
        if checkpoint and step % CHECKPOINT_EVERY == 0:
            state = {
                f"{part}.{name}": value
                for name, weight in weights.items()
                for part, value in optimiser.state[weight].items()
            }
            _write(checkpoint, weights | state | {"step": torch.tensor(step)})

    schedule = LambdaLR(optimiser, rate_factor)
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
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        keep(step + 1)
        yield Progress((step + 1) / settings.steps, loss.item())
    _write(job.output, {name: weight.half() for name, weight in weights.items()})
    return job.output


def _first_weights(settings: LearnedTraining, resumed: Path | None) -> dict[str, Tensor]:
    if settings.fresh and settings.weights:
        raise SpiError("Start either fresh or from weights, not both.")
    if settings.fresh and not resumed:
        arrays = fresh_weights(settings.seed)
    else:
        arrays = load_weights(resumed or typed_path(settings.weights or str(BUILT_IN)))
    device = choose_device(settings.device)
    return {name: torch.from_numpy(a).to(device).requires_grad_() for name, a in arrays.items()}


def _restore(optimiser: Adam, weights: dict[str, Tensor], checkpoint: Path) -> int:
    """Load Adam's averages, which version 0.1 did not save, and return the steps taken."""
    saved = load_file(checkpoint)
    if "step" not in saved:
        raise SpiError(f"{checkpoint} holds weights, not a checkpoint; give it as weights.")
    state = {
        index: {part: saved[f"{part}.{name}"] for part in _ADAM_STATE}
        for index, name in enumerate(weights)
        if f"step.{name}" in saved
    }
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return int(saved["step"])


def _loss(estimate: Tensor, truth: Tensor) -> Tensor:
    """Return minus the mean PSNR in dB, softly capped, so that easy and hard images count alike."""
    error, values = (estimate - truth).square().mean((1, 2, 3)), truth.flatten(1)
    span = (values.amax(1) - values.amin(1)).clamp(min=1)
    return 10 * torch.log10(error / span**2 + _ERROR_FLOOR).mean()


def _write(path: Path, tensors: dict[str, Tensor]) -> None:
    content = save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})
    with file_errors(f"write {path}"), atomic_path(path) as partial:
        partial.write_bytes(content)
