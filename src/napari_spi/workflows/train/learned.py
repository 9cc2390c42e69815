"""Trains the `learned` method, and its error bars, on simulated measurements."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor
from torch.utils.data import DataLoader

from napari_spi.errors import SpiError, file_errors
from napari_spi.io.atomic import atomic_path
from napari_spi.methods.builtin.learned.evidence import Evidence
from napari_spi.methods.builtin.learned.weights import BUILT_IN, fresh_weights, load_weights
from napari_spi.methods.networks.runtime import choose_device
from napari_spi.options import typed_path
from napari_spi.scenes.training import ScenePool
from napari_spi.workflows.train.examples import USUAL_SIDE, draw_batch
from napari_spi.workflows.train.losses import losses
from napari_spi.workflows.train.soap import Soap
from napari_spi.workflows.train.trainers import Job, LearnedTraining, Progress, Training

CHECKPOINT_EVERY = 250
_GENERATED = 6000
_WARM_UP_STEPS, _COOL_DOWN_SHARE = 50, 0.85
_POWER = (0.55, 0.8), (1.3, 2)  # of the errors in the loss, by the share of the steps taken
_CPU_PIXELS, _GPU_PIXELS = 3 * 2**12, 3 * 2**15
_GPU_REPORT_EVERY = 25  # reading a number back makes the processor wait for the GPU
_MOST_WORKERS = 15
_STATE = "soap."


@dataclass(frozen=True)
class Batches:
    """Each step's measurements have their own seed, so a resumed run equals an unbroken one."""

    pool: ScenePool
    seed: int
    pixels: int

    def __getitem__(self, step: int) -> tuple[Evidence, np.ndarray]:
        return draw_batch(self.pool, np.random.default_rng([self.seed, step, 1]), self.pixels)

    def over(self, steps: range, workers: int) -> Iterator[tuple[Evidence, np.ndarray]]:
        """Simulate the batches ahead of their use, in so many other processes."""
        loading: dict[str, Any] = {"num_workers": workers, "generator": torch.Generator()}
        yield from DataLoader(self, None, sampler=steps, collate_fn=tuple, **loading)  # type: ignore[arg-type]


def train(job: Job, settings: LearnedTraining) -> Training:
    assert job.output is not None
    checkpoint = typed_path(settings.checkpoint) if settings.checkpoint else None
    if checkpoint and checkpoint.resolve() == job.output.resolve():
        raise SpiError("The checkpoint and the output must be different files.")
    resumed = checkpoint if checkpoint and checkpoint.exists() else None
    weights = _first_weights(settings, resumed)
    like, optimiser = next(iter(weights.values())), Soap(weights)
    done = _restore(optimiser, resumed) if resumed else 0
    # Each network's gradients are limited apart, so that none holds back the other.
    networks = [
        [weight for name, weight in weights.items() if name.startswith("errors.") == wanted]
        for wanted in (False, True)
    ]

    def keep(step: int) -> None:
        if checkpoint and step % CHECKPOINT_EVERY == 0:
            state = {_STATE + name: value for name, value in optimiser.state.items()}
            _write(checkpoint, weights | state | {"step": torch.tensor(step)}, overwrite=True)

    keep(done)  # a path that cannot be written fails now
    share, seed, on_gpu = settings.image_share, settings.seed, like.device.type != "cpu"
    pool = ScenePool(USUAL_SIDE, job.images(), image_share=share, generated=_GENERATED, seed=seed)
    batches = Batches(pool, seed, settings.batch_pixels or (_GPU_PIXELS if on_gpu else _CPU_PIXELS))
    spare = on_gpu * min((os.cpu_count() or 1) - 1, _MOST_WORKERS)
    steps = range(done, settings.steps)
    drawn = batches.over(steps, spare if settings.workers is None else settings.workers)
    for step, (evidence, truth) in zip(steps, drawn, strict=True):
        part = step / settings.steps
        power = float(np.interp(part, *_POWER))
        total, loss = losses(weights, evidence.like(like), like.new_tensor(truth), power)
        total.backward()
        for network in networks:
            torch.nn.utils.clip_grad_norm_(network, 1)
        factor = min((step + 1) / _WARM_UP_STEPS, 1, (1 - part) / _COOL_DOWN_SHARE)
        optimiser.step(factor * settings.learning_rate)
        keep(step + 1)
        if not on_gpu or (step + 1) % _GPU_REPORT_EVERY == 0:
            _check_finite(loss)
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


def _restore(optimiser: Soap, checkpoint: Path) -> int:
    """Load the optimiser's state, unless another one wrote it, and return the steps taken."""
    saved = load_file(checkpoint)
    if "step" not in saved:
        raise SpiError(f"{checkpoint} holds weights, not a checkpoint; give it as weights.")
    for name, value in optimiser.state.items():
        value.copy_(saved.get(_STATE + name, value))
    return int(saved["step"])


def _check_finite(*tensors: Tensor) -> None:
    if not all(tensor.isfinite().all() for tensor in tensors):
        raise SpiError("The training diverged; lower the learning rate.")


def _write(path: Path, tensors: dict[str, Tensor], overwrite: bool = False) -> None:
    stored = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    _check_finite(*stored.values())
    with file_errors(f"write {path}"), atomic_path(path, overwrite=overwrite) as partial:
        partial.write_bytes(save(stored))
