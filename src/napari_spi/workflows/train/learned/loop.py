"""The training loop and its checkpoints."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor

from napari_spi.errors import SpiError
from napari_spi.io.atomic import atomic_path
from napari_spi.methods.builtin.learned.network import BUILT_IN, Prior, load_prior
from napari_spi.methods.networks.device import choose_device
from napari_spi.scenes.training.pool import ScenePool
from napari_spi.workflows.train.base import Job, Progress, Training
from napari_spi.workflows.train.learned import LearnedTraining
from napari_spi.workflows.train.learned.examples import LARGEST_SIDE, draw_batch
from napari_spi.workflows.train.learned.optimiser import Muon

CHECKPOINT_EVERY = 250
_GENERATED = 4000
_WARM_UP_STEPS, _COOL_DOWN_SHARE = 50, 0.6
_GOOD_ENOUGH = 1e-4  # a squared error, relative to the image's range: 40 dB


def train(job: Job, settings: LearnedTraining) -> Training:
    assert job.output is not None
    device = choose_device(settings.device)
    checkpoint = Path(settings.checkpoint) if settings.checkpoint else None
    if checkpoint and checkpoint.resolve() == job.output.resolve():
        raise SpiError("The checkpoint and the output must be different files.")
    prior, optimiser, done = _begin(settings, checkpoint, device)

    def keep(step: int) -> None:
        if checkpoint and step % CHECKPOINT_EVERY == 0:
            _write(checkpoint, prior.state_dict() | optimiser.state | {"step": torch.tensor(step)})

    keep(done)  # a path that cannot be written fails now
    share, seed = settings.image_share, settings.seed
    pool = ScenePool(LARGEST_SIDE, job.images(), image_share=share, generated=_GENERATED, seed=seed)
    for step in range(done, settings.steps):
        # Each step has its own random numbers, so a resumed run equals an unbroken one.
        evidence, truth = draw_batch(pool, np.random.default_rng([seed, step, 1]), device)
        loss = _loss(prior(evidence), truth)
        prior.zero_grad()
        loss.backward()
        if not torch.nn.utils.clip_grad_norm_(prior.parameters(), 1).isfinite():
            raise SpiError("The training diverged; lower the learning rate.")
        left = (1 - step / settings.steps) / _COOL_DOWN_SHARE
        optimiser.step(settings.learning_rate * min((step + 1) / _WARM_UP_STEPS, 1, left))
        keep(step + 1)
        yield Progress((step + 1) / settings.steps, loss.item())
    _write(job.output, {name: weight.half() for name, weight in prior.state_dict().items()})
    return job.output


def _begin(
    settings: LearnedTraining, checkpoint: Path | None, device: torch.device
) -> tuple[Prior, Muon, int]:
    """Return the network, its optimiser and the number of steps already taken."""
    if checkpoint and checkpoint.exists():
        prior = load_prior(checkpoint).to(device)
        optimiser, saved = Muon(prior), load_file(checkpoint)
        if "step" not in saved:
            raise SpiError(f"{checkpoint} holds weights, not a checkpoint; give it as weights.")
        for name, average in optimiser.state.items():
            average.copy_(saved[name])
        return prior, optimiser, int(saved["step"])
    if settings.fresh and settings.weights:
        raise SpiError("Start either fresh or from weights, not both.")
    weights = Path(settings.weights or BUILT_IN)
    prior = Prior(settings.seed) if settings.fresh else load_prior(weights)
    return prior, Muon(prior.to(device)), 0


def _loss(estimate: Tensor, truth: Tensor) -> Tensor:
    """Return minus the mean PSNR in dB, softly capped, so that easy and hard images count alike."""
    error, values = (estimate - truth).square().mean((1, 2, 3)), truth.flatten(1)
    span = (values.amax(1) - values.amin(1)).clamp(min=1)
    return 10 * torch.log10(error / span**2 + _GOOD_ENOUGH).mean()


def _write(path: Path, tensors: dict[str, Tensor]) -> None:
    content = save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})
    try:
        with atomic_path(path) as partial:
            partial.write_bytes(content)
    except OSError as error:
        raise SpiError(f"Cannot write {path}: {error.strerror}.") from error
