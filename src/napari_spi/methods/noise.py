"""Estimates the noise in the signals of a single image.

Noise spreads evenly over an image and over all scales; a scene's detail gathers at edges and fades
toward the finest scale. A small regression tells the two apart from `clues`. It was fitted to
simulated measurements by scripts/fit_noise.py.
"""

from functools import cache, reduce
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from napari_spi.calibration.noise import noise_ceiling, quantisation_noise
from napari_spi.methods import variation
from napari_spi.methods.units import ill_conditioned, normalise, weak_modes
from napari_spi.patterns.patterns import Patterns

WEIGHTS = Path(__file__).with_suffix(".safetensors")
FEWEST_SIGNALS = 24
_WELL_CONDITIONED = 0.6  # the rate up to which random patterns are
_MOST_SHARE = 1.05  # of the typical signal
_MOST_DOUBT = np.log(0.3 / 0.7)  # the log-odds of no noise, above which none is reported
_SHAKY_COUNT = 140  # with fewer signals, busy detail passes for noise unless the bar is raised
_ORDERED_STEPS, _SCATTERED_STEPS = 8, 40
_POINT_HEIGHT, _POINT_STEPS = 7, 200  # standard deviations of the image, and steps to find points
_SIGNALS_PER_CELL = 3  # in a small cell; a large one has twice the side
_RANKS = np.array([0, 0.06, 0.18, 0.4, 0.7, 1])  # groups of cells, from the quietest to the busiest
_QUANTILES = np.array([0.2, 0.75, 0.9, 0.98])
_MOST_SIGNALS = 8000  # more tell nothing more
_FLOOR, _CEILING = 2e-4, 1e5


def estimate_noise(patterns: Patterns, signals: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return the noise per pixel of each image, (batch,); 0 where none can be told from detail.

    `signals` and `start` are those of a `Problem`.
    """
    typical, per_pixel = variation.typical_signal(patterns, signals), patterns.operator.gain**-0.5
    least = quantisation_noise(patterns, signals) * per_pixel
    if len(patterns) < FEWEST_SIGNALS or not typical.any():
        return least
    bounds = weak_modes(patterns, signals)
    if patterns.rate > _WELL_CONDITIONED and ill_conditioned(patterns):
        # Faint noise already ruins the first image, but not that of a part of the patterns.
        part = patterns[: int(_WELL_CONDITIONED * patterns.pixels)]
        units, signals, start = normalise(part, signals[:, : len(part)].astype(np.float64))
        noise = estimate_noise(part, signals, start) * units.scale
        return noise.clip(bounds.least_noise, bounds.most_noise)
    values = clues(patterns, signals, start, typical)
    for matrix, bias in _layers():
        outputs = values @ matrix.T + bias
        values = np.maximum(outputs, 0)
    share, doubt = outputs.T
    doubt += (_SHAKY_COUNT * (2 if patterns.bayer else 1) / len(patterns)) ** 2
    noise = np.where(doubt < _MOST_DOUBT, share.clip(0, _MOST_SHARE) * typical, 0)
    for n in np.flatnonzero(noise):
        noise[n] *= not _exact_points(patterns, signals[[n]], start[[n]])
    ceiling = noise_ceiling(patterns, signals) * per_pixel
    return np.minimum(noise.clip(np.maximum(least, bounds.least_noise), bounds.most_noise), ceiling)


def _exact_points(patterns: Patterns, signals: np.ndarray, start: np.ndarray) -> bool:
    """Whether a few points fit the signals exactly: theirs are as even as noise, but hold none."""
    if start.max() - start.mean() < _POINT_HEIGHT * start.std():
        return False
    solver = variation.TotalVariation(patterns, signals, start)
    for _ in range(_POINT_STEPS):
        image = solver.step(np.zeros(1, np.float32))
    return variation.edges_per_signal(image / np.ptp(image), patterns)[0] < variation.EXACT_RECOVERY


def pooled_noise(patterns: Patterns, signals: np.ndarray) -> float:
    """Return one estimate of the noise in the signals (frames, M) of a time series."""
    units, scaled, start = normalise(patterns, signals[:: len(signals) // 16 + 1].astype(float))
    noise = estimate_noise(patterns, scaled, start) * units.scale
    return float(np.median(noise) * np.sqrt(patterns.operator.gain))


@cache
def _layers() -> list[tuple[np.ndarray, np.ndarray]]:
    stored = load_file(WEIGHTS)
    return [(stored[f"{n}.weight"], stored[f"{n}.bias"]) for n in range(len(stored) // 2)]


def clues(
    patterns: Patterns, signals: np.ndarray, start: np.ndarray, typical: np.ndarray
) -> np.ndarray:
    """Describe how detail is spread, as (batch, clues): mostly log energies over `typical`²."""
    operator, batch, rate = patterns.operator, len(signals), min(patterns.rate, 1)
    solver = variation.TotalVariation(patterns, signals, start)
    for _ in range(_SCATTERED_STEPS if variation.scattered(patterns) else _ORDERED_STEPS):
        sharpened = solver.step(np.zeros(batch, np.float32))
    # What noise of 1 per pixel looks like through these patterns.
    probe = np.random.default_rng(0).integers(0, 2, (1, len(patterns))).astype(np.float32) * 2 - 1
    response = [float(m.mean()) * operator.gain + 1e-9 for m in _roughness(operator.pinv(probe))]

    maps = [*_roughness(sharpened), *_roughness(start), (sharpened - start) ** 2]
    side = max(2, 2 ** round(np.log2(_SIGNALS_PER_CELL / rate) / 2))
    power = typical.astype(float)[:, None] ** 2 + 1e-14
    cells = np.stack([_cell_means(energy, side).mean(axis=1) for energy in maps])
    cells = cells / (power * [*response, *response, rate]).T[..., None, None]

    energies = patterns.without_level(signals) ** 2
    picks = (_QUANTILES * len(patterns)).astype(int)
    spread = np.sort(energies, axis=1)[:, picks] / (operator.gain * power)
    sizes = [rate, min(len(patterns) / _MOST_SIGNALS, 1), rate * side**2]
    sizes += [energy / rate for energy in response]
    kinds = [patterns.coarse_share, variation.scattered(patterns), patterns.bayer is not None]
    facts = np.tile([*_log(np.array(sizes)), *kinds], (batch, 1))
    return np.hstack([_by_rank(cells), _by_rank(_cell_means(cells, 2)), _log(spread), facts])


def _roughness(images: np.ndarray) -> np.ndarray:
    """Return the squares of the differences down and across, of the Laplacian and of the twist.

    The twist, a difference down and then across, is blind to ramps and to upright edges.
    """
    maps = np.empty((5, *images.shape), np.float32)
    variation.gradient(images, maps[:2])
    variation.gradient(maps[0], maps[3:])
    variation.divergence(maps[:2], maps[2])
    maps[3] = maps[4]
    return np.square(maps[:4], out=maps[:4])


def _cell_means(images: np.ndarray, side: int) -> np.ndarray:
    """Average over cells of `side`², or of the whole side where that is shorter."""
    for _ in range(2):
        step = min(side, images.shape[-2])
        whole = images.shape[-2] // step * step
        sums = reduce(np.add, (images[..., n:whole:step, :] for n in range(step)))
        images = sums.swapaxes(-1, -2) / step
    return images


def _by_rank(cells: np.ndarray) -> np.ndarray:
    """Return the mean logarithm of each map (maps, batch, rows, cols) in each group of `_RANKS`."""
    logs = _log(cells.reshape(*cells.shape[:2], -1))
    for pair in logs[:2], logs[4:6]:  # only the lesser and the greater direction matter
        pair.sort(axis=0)
    logs = np.take_along_axis(logs, np.argsort(logs[:4].sum(axis=0))[None], -1)
    edges, cell = _RANKS * logs.shape[-1], np.arange(logs.shape[-1])[:, None]
    weights = np.diff((edges - cell).clip(0, 1)) / np.diff(edges)  # a cell may straddle groups
    return np.hstack(logs @ weights)


def _log(values: np.ndarray) -> np.ndarray:
    return np.log(np.minimum(values + _FLOOR, _CEILING))
