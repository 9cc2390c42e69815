"""Estimates the noise in the signals of a single image, by generalised cross-validation.

Each candidate noise level stands for a total-variation weight. The one whose solution would best
predict a withheld signal wins: GCV = mean(residual²) / (share of a perturbation that stays in the
residual)². Unlike a real hold-out, every signal takes part, and one extra image gives the share.
"""

import numpy as np

from napari_spi.methods.base import Problem
from napari_spi.methods.variation import TotalVariation, step_size_for, typical_signal, weight_for

_CANDIDATES = np.array([0.03, 0.09, 0.18, 0.32, 0.5, 0.7, 0.9])  # noise over the typical signal
_PERTURBATION = 0.15  # of the typical signal
_FIRST_STEPS, _FURTHER_STEPS = 30, 12
_FEWEST_SIGNALS = 24


def estimate_noise(problem: Problem) -> np.ndarray:
    """Return the noise per pixel of each image, (batch,); 0 where none can be told from detail."""
    patterns, operator = problem.patterns, problem.operator
    batch, count = problem.signals.shape
    typical = typical_signal(patterns, problem.signals)
    if count < _FEWEST_SIGNALS or not typical.any():
        return np.zeros(batch)
    signs = np.random.default_rng(0).integers(0, 2, count) * 2 - 1
    nudge = np.outer(_PERTURBATION * np.sqrt(operator.gain) * typical, signs).astype(np.float32)
    signals = np.concatenate([problem.signals, problem.signals + nudge])
    start = np.concatenate([problem.start, problem.start + operator.pinv(nudge)])
    solver = TotalVariation(operator, signals, start, step_size_for(patterns))

    scores: list[np.ndarray] = []
    for candidate in _CANDIDATES:
        weight = np.tile(weight_for(patterns, candidate * typical, typical), 2)
        for _ in range(_FURTHER_STEPS if scores else _FIRST_STEPS):
            estimate = solver.step(weight)
        residual, nudged = np.split((signals - operator.forward(estimate)).astype(np.float64), 2)
        left = np.maximum((nudged - residual) @ signs, 1e-30)
        scores.append(np.log(np.sum(residual**2, axis=1) + 1e-60) - 2 * np.log(left))
        if (scores[-1] > np.min(scores, axis=0) + 0.08).all():
            break
    estimate_noise.scores = scores
    return typical * np.array([_best_candidate(column) for column in np.transpose(scores)])


def _best_candidate(scores: np.ndarray) -> float:
    """Return where the parabola through the best score and its neighbours has its minimum."""
    best = int(scores.argmin())
    if best == 0:
        return 0.0
    if best == len(scores) - 1:
        return float(_CANDIDATES[best])
    before, at, after = scores[best - 1 : best + 2]
    position = best + (before - after) / (2 * (before - 2 * at + after))
    return float(np.interp(position, np.arange(len(_CANDIDATES)), _CANDIDATES))
