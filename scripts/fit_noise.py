"""Fits the noise estimate to simulated measurements:  python scripts/fit_noise.py PHOTOGRAPHS

training_pictures.py gathers the photographs. The fit takes about seven minutes of one core, and
replaces src/napari_spi/methods/noise.safetensors.
"""

import sys

import numpy as np
import torch
from safetensors.torch import save_file
from scipy.ndimage import gaussian_filter
from torch import nn

from napari_spi.methods.noise import FEWEST_SIGNALS, WEIGHTS, clues
from napari_spi.methods.units import normalise
from napari_spi.methods.variation import scattered, typical_signal
from napari_spi.patterns.patterns import Patterns
from napari_spi.scenes.drawings import log_uniform
from napari_spi.scenes.training import ScenePool, image_paths
from napari_spi.workflows.train.examples import draw_patterns, draw_scenes

# Side: the number of pattern sets, and of scenes for each.
DRAWS = {16: (200, 24), 32: (1800, 24), 64: (3500, 12), 128: (2000, 3), 256: (1200, 1)}
OWN_SETS = {16: 300, 32: 300}
STEPS, BATCH = 12000, 256
NEGLIGIBLE = 0.04


def usual_patterns(rng, side):
    return draw_patterns(rng, (side, side), colour=rng.random() < 0.15)


def own_patterns(rng, side):
    """Return what labs bring of their own: any set as a stack, speckle, a raster, part of a set."""
    kind, count = rng.random(), round(side**2 * log_uniform(rng, 0.1, 1.3))
    if kind < 0.3:
        stack = draw_patterns(rng, (side, side), colour=False).to_array()
    elif kind < 0.6:
        stack = rng.choice([-1, 1], (count, side, side))
    elif kind < 0.85:
        grain = rng.uniform(0, 1.5)
        stack = gaussian_filter(rng.standard_normal((count, side, side)), (0, grain, grain))
    elif kind < 0.9:
        stack = np.eye(side**2).reshape(-1, side, side)
    else:
        return Patterns.fourier(side)[np.r_[0, 1 + rng.permutation(side**2 - 1)[:count]]]
    return Patterns.from_array(stack > 0 if rng.random() < 0.5 else stack)


def example(pool, rng, side, count, draw):
    """Return the clues of some measurements, and their noise as a share of the typical signal."""
    patterns = draw(rng, side)
    if len(patterns) < FEWEST_SIGNALS or (scattered(patterns) and side > 64):  # slow, and rare
        return example(pool, rng, side, count, draw)
    scenes, operator = draw_scenes(pool, rng, patterns, count).astype(float), patterns.operator
    level = scenes.mean(axis=(1, 2, 3), keepdims=True)
    strength = operator.forward(scenes - level).std(axis=1) + 1e-3
    sigma = (rng.random(count) < 0.75) * strength * 10 ** (-rng.uniform(0, 36, count) / 20)
    scenes = np.where(rng.random(level.shape) < 0.02, level, scenes)  # noise alone
    noise = sigma[:, None] * rng.standard_normal((count, len(patterns)))
    units, signals, start = normalise(patterns, operator.forward(scenes) + noise)
    typical = typical_signal(patterns, signals)
    share = sigma / (units.scale * np.sqrt(operator.gain) * typical + 1e-30)
    return clues(patterns, signals, start, typical)[typical > 1e-5], share[typical > 1e-5]


def examples(folder):
    rng, parts = np.random.default_rng(0), []
    for largest, generated, sides in (64, 1500, (16, 32, 64)), (256, 60, (128, 256)):
        pool = ScenePool(largest, image_paths(folder), image_share=0.8, generated=generated)
        for side in sides:
            sets, count = DRAWS[side]
            parts += [example(pool, rng, side, count, usual_patterns) for _ in range(sets)]
            for _ in range(OWN_SETS.get(side, 0)):
                parts.append(example(pool, rng, side, count, own_patterns))
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def fit(found, shares):
    """Return the layers of a regression from the clues to a share, and to the odds of none."""
    found, shares = torch.tensor(found).float(), torch.tensor(shares).float().clamp(max=1.1)
    mean, spread = found.mean(0), found.std(0)
    values, vectors = torch.linalg.eigh(found.T.corrcoef())
    whitening = vectors / (values + 0.02).sqrt() / spread[:, None]
    found = (found - mean) @ whitening
    torch.manual_seed(0)
    layers = [nn.Linear(found.shape[1], 96), nn.Linear(96, 48), nn.Linear(48, 2)]
    network = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.2, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=STEPS)
    for batch in torch.randint(len(found), (STEPS, BATCH)):
        (share, doubt), truth = network(found[batch]).T, shares[batch]
        quiet = (truth < NEGLIGIBLE).float()
        loss = nn.functional.smooth_l1_loss(share, truth, beta=0.15, reduction="none") * (1 - quiet)
        loss += 0.1 * nn.functional.binary_cross_entropy_with_logits(doubt, quiet, reduction="none")
        optimiser.zero_grad()
        loss.mean().backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        layers[0].weight.copy_(layers[0].weight @ whitening.T)
        layers[0].bias.sub_(layers[0].weight @ mean)
    return nn.ModuleList(layers).state_dict()


if __name__ == "__main__":
    save_file(fit(*examples(sys.argv[1])), WEIGHTS)
