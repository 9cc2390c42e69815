"""Estimates the noise in the signals of a single image.

Noise spreads evenly over an image and over all scales; a scene's detail gathers at edges and fades
toward the finest scale. A small regression tells the two apart from `clues`. It was fitted to
simulated measurements by scripts/fit_noise.py.
"""

from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from napari_spi.calibration.noise import noise_ceiling, quantisation_noise
from napari_spi.methods.conditioning import ill_conditioned, weak_modes
from napari_spi.methods.noise.clues import clues
from napari_spi.methods.units import normalise
from napari_spi.methods.variation import typical_signal
from napari_spi.patterns.patterns import Patterns

WEIGHTS = Path(__file__).with_name("weights.safetensors")
FEWEST_SIGNALS = 24
_WELL_CONDITIONED = 0.6  # the rate up to which random patterns are
_MOST_SHARE = 1.05  # of the typical signal
_MOST_DOUBT = np.log(0.3 / 0.7)  # the log-odds of no noise, above which none is reported
_SHAKY_COUNT = 140  # with fewer signals, busy detail passes for noise unless the bar is raised


def estimate_noise(patterns: Patterns, signals: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return the noise per pixel of each image, (batch,); 0 where none can be told from detail.

    `signals` and `start` are those of a `Problem`.
    """
    typical, per_pixel = typical_signal(patterns, signals), patterns.operator.gain**-0.5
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
    ceiling = noise_ceiling(patterns, signals) * per_pixel
    return np.minimum(noise.clip(np.maximum(least, bounds.least_noise), bounds.most_noise), ceiling)


def pooled_noise(patterns: Patterns, signals: np.ndarray) -> float:
    """Return one estimate of the noise in the signals (frames, M) of a time series."""
    units, scaled, start = normalise(patterns, signals[:: len(signals) // 16 + 1].astype(float))
    noise = estimate_noise(patterns, scaled, start) * units.scale
    return float(np.median(noise) * np.sqrt(patterns.operator.gain))


@cache
def _layers() -> list[tuple[np.ndarray, np.ndarray]]:
    stored = load_file(WEIGHTS)
    return [(stored[f"{n}.weight"], stored[f"{n}.bias"]) for n in range(len(stored) // 2)]
