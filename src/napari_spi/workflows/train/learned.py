"""Trains the `learned` method on simulated measurements of every family, order, rate and noise."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save
from scipy.ndimage import gaussian_filter
from torch import Tensor
from torch.optim import Adam
from torch.optim.lr_scheduler import LambdaLR

from napari_spi.errors import SpiError, file_errors
from napari_spi.io.atomic import atomic_path
from napari_spi.methods.base import Problem
from napari_spi.methods.builtin import tv
from napari_spi.methods.builtin.learned.evidence import Evidence, mirror
from napari_spi.methods.builtin.learned.network import BUILT_IN, fresh_weights, load_weights, refine
from napari_spi.methods.builtin.learned.solver import TV_STEPS
from napari_spi.methods.networks.runtime import choose_device
from napari_spi.methods.noise import estimate_noise
from napari_spi.methods.units import normalise
from napari_spi.methods.variation import scattered
from napari_spi.options import typed_path
from napari_spi.patterns.bayer import PHASES, Bayer
from napari_spi.patterns.orders import DEFAULT_ORDER
from napari_spi.patterns.patterns import Patterns
from napari_spi.scenes.training import ScenePool, beads, log_uniform
from napari_spi.workflows.train.trainers import Job, LearnedTraining, Progress, Training

CHECKPOINT_EVERY = 250
_GENERATED = 4000
_WARM_UP_STEPS, _COOL_DOWN_SHARE = 50, 0.6
_ERROR_FLOOR = 1e-4  # a squared error, relative to the image's range: 40 dB
_BETAS = (0.92, 0.99)
_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")
LARGEST_SIDE = 64
_GROUPS, _PIXELS_PER_GROUP = 3, 4096  # a group shares its patterns
_SCATTERED_STEPS = 100  # of total variation, which has nearly settled by then
_COLOUR_SHARE = 0.2
_BLURRED_SHARE = 0.12  # as by imperfect optics
_KNOWN_NOISE_SHARE = 0.35  # as in a cube, or with the option; the rest has an estimate's errors
_SIDES = {16: 0.02, 32: 0.73, 64: 0.25}
_COLOUR_SIDES = {32: 0.45, 64: 0.55}
_GREY_KINDS = {
    DEFAULT_ORDER: 0.42,
    "circular": 0.07,
    "zigzag": 0.08,
    "cake-cutting": 0.13,
    "haar": 0.025,
    "walsh": 0.025,
    "natural": 0.035,
    "random": 0.07,
    "fourier": 0.055,
    "dense": 0.09,
}
_COLOUR_KINDS = {
    "colour": 0.68,
    "circular": 0.06,
    "cake-cutting": 0.14,
    "random": 0.03,
    "fourier": 0.03,
    "dense": 0.06,
}
# Ranges of the rate. Any above 1 means full sampling, where the task is to remove noise.
_GREY_RATES = {(0.01, 0.04): 0.07, (0.04, 0.27): 0.74, (0.27, 1.7): 0.19}
_COLOUR_RATES = {(0.008, 0.15): 0.8, (0.15, 1.7): 0.2}
_CELLS = {1: 0.25, 2: 0.35, 4: 0.3, 8: 0.1}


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
            _write(checkpoint, weights | state | {"step": torch.tensor(step)}, overwrite=True)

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


def _write(path: Path, tensors: dict[str, Tensor], overwrite: bool = False) -> None:
    content = save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})
    with file_errors(f"write {path}"), atomic_path(path, overwrite=overwrite) as partial:
        partial.write_bytes(content)


def draw_batch(pool: ScenePool, rng: np.random.Generator, like: Tensor) -> tuple[Evidence, Tensor]:
    """Return the evidence of some measurements, and their true images, on the device of `like`."""
    colour = rng.random() < _COLOUR_SHARE
    side = _pick(rng, _COLOUR_SIDES if colour else _SIDES)
    parts, truths = [], []
    for _ in range(_GROUPS):
        patterns = draw_patterns(rng, side, colour)
        scenes = draw_scenes(pool, rng, patterns, _PIXELS_PER_GROUP // side**2)
        problem, truth = _measured(scenes, patterns, rng)
        view = 4 * (rng.random() < 0.3) + int(rng.integers(4))
        # Some images take more steps, as a cube's components do.
        steps = _SCATTERED_STEPS if scattered(patterns) else TV_STEPS * rng.choice([1, 1, 1, 1, 3])
        *_, rough = tv.solve(problem, tv.TvOptions(iterations=steps))
        parts.append(Evidence.of(problem, rough.estimate, like).viewed(view))
        truths.append(mirror(like.new_tensor(truth), view))
    return Evidence.join(parts), torch.cat(truths)


def draw_scenes(
    pool: ScenePool, rng: np.random.Generator, patterns: Patterns, count: int
) -> np.ndarray:
    """Return scenes (count, channels, rows, cols) for these patterns."""
    shape = patterns.shape
    if patterns.bayer:
        scenes = pool.draw(rng, count, shape, colour=True)
    elif scattered(patterns) and rng.random() < 0.3:  # what such patterns are chosen for
        scenes = np.stack([beads(rng, shape[0])[None, ..., 1] for _ in range(count)])
    else:
        scenes = (pool.draw_signed if rng.random() < 0.08 else pool.draw)(rng, count, shape)
    for index in np.flatnonzero(rng.random(count) < _BLURRED_SHARE):
        scenes[index] = gaussian_filter(scenes[index], log_uniform(rng, 0.5, 3), axes=(1, 2))
    return scenes


def draw_patterns(rng: np.random.Generator, side: int, colour: bool) -> Patterns:
    """Return patterns of any family, order and rate, the usual ones most often."""
    kind = _pick(rng, _COLOUR_KINDS if colour else _GREY_KINDS)
    if kind == "dense" and side > 32:  # slow to factorise
        kind = "random"
    rate = log_uniform(rng, *_pick(rng, _COLOUR_RATES if colour else _GREY_RATES))
    rate, seed = float(np.clip(rate, (32 if colour else 12) / side**2, 1)), int(rng.integers(2**31))
    bayer = None
    if colour:
        phase = PHASES[rng.integers(4) if rng.random() < 0.5 else 0]
        bayer = Bayer(1 if kind == "colour" else _pick(rng, _CELLS), phase)
    if kind == "fourier":
        return Patterns.fourier(side, rate, bayer=bayer)
    if kind == "dense":
        return Patterns.random(side, min(rate, 0.6), seed=seed, bayer=bayer)
    return Patterns.hadamard(side, rate, kind, seed=seed, bayer=bayer)


def _measured(
    scenes: np.ndarray, patterns: Patterns, rng: np.random.Generator
) -> tuple[Problem, np.ndarray]:
    """Return the problem that `reconstruct` would pose for the scenes, and its true images."""
    count, operator, scenes = len(scenes), patterns.operator, scenes.astype(np.float64)
    level = scenes.mean(axis=(1, 2, 3), keepdims=True)
    strength = np.sqrt(np.mean(operator.forward(scenes - level) ** 2, axis=1)) + 1e-3
    noisy = rng.random(count) < 0.3 + 0.7 * patterns.rate
    sigma = noisy * strength * 10 ** (-rng.uniform(-3, 33, count) / 20)
    blank = noisy & (rng.random(count) < 0.03)  # pure noise, from which nothing may be made up
    scenes[blank] = level[blank]
    signals = operator.forward(scenes)
    signals = signals + sigma[:, None] * rng.standard_normal(signals.shape)
    units, signals, start = normalise(patterns, signals)
    noise = sigma / (units.scale * np.sqrt(operator.gain))
    if rng.random() >= _KNOWN_NOISE_SHARE:
        noise = estimate_noise(patterns, signals, start)
    truth = (scenes - units.offset.reshape(-1, 1, 1, 1)) / units.scale.reshape(-1, 1, 1, 1)
    problem = Problem(patterns, signals, start, np.ones(count), np.zeros(count), lambda _: noise)
    return problem, truth.clip(-50, 50)


def _pick(rng: np.random.Generator, shares: dict[Any, float]) -> Any:
    weights = np.array(list(shares.values()))
    return list(shares)[rng.choice(len(shares), p=weights / weights.sum())]
