"""Estimates the noise in the signals of a single image, by generalised cross-validation.

Each candidate noise level stands for a total-variation weight, and is scored by how well its
solution would predict a withheld signal: mean(residual²) / (share of a small nudge that stays in
the residual)². Unlike in a real hold-out, every signal takes part.
"""

import numpy as np

from napari_spi.methods.variation import TotalVariation, step_size_for, typical_signal, weight_for
from napari_spi.patterns.patterns import Patterns

# The candidates and the nudge are relative to the typical signal. The first stands for no noise.
_CANDIDATES = np.array([0.03, 0.09, 0.18, 0.32, 0.5, 0.7, 0.9])
_NUDGE = 0.07
_FIRST_STEPS, _FURTHER_STEPS = 30, 12
_FEWEST_SIGNALS = 24
_SHAKY_COUNT = 130  # with fewer signals, the score strays far more than its standard error
# The score is known to smooth too little, and on clean signals it rises steeply, so the stronger
# candidates get a head start: one in the score itself, and one in its standard errors.
_HEAD_START = np.array([0, 0, 0, 0.05, 0.1, 0.14, 0.16])
_HEAD_START_ERRORS = 0.3 * np.arange(len(_CANDIDATES))
# In standard errors: how sure to be of any noise, how far to look past the best score, and how
# softly to average around it.
_EVIDENCE, _PAST_BEST, _SOFTNESS = 1.4, 5.0, 1.5


def estimate_noise(patterns: Patterns, signals: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return the noise per pixel of each image, (batch,); 0 where none can be told from detail.

    `signals` and `start` are those of a `Problem`.
    """
    typical = typical_signal(patterns, signals)
    if len(patterns) < _FEWEST_SIGNALS or not typical.any():
        return np.zeros(len(signals))
    scores = _scores(patterns, signals, start, typical)
    belief = np.exp((scores.min(axis=0) - scores) / _SOFTNESS)
    share = _CANDIDATES[1 : len(scores)] @ belief[1:] / belief.sum(axis=0)
    needed = _EVIDENCE + (_SHAKY_COUNT / len(patterns)) ** 2
    return np.where(scores[0] - scores.min(axis=0) > needed, share * typical, 0)


def _scores(
    patterns: Patterns, signals: np.ndarray, start: np.ndarray, typical: np.ndarray
) -> np.ndarray:
    """Return the scores in standard errors, (candidates, batch), until all are clearly rising."""
    operator, (batch, count) = patterns.operator, signals.shape
    # Few signals need several nudges to average over, and a small image can afford them.
    nudges = max(1, min(1600 // count, 2**15 // start.size, 5))
    signs = np.random.default_rng(0).integers(0, 2, (nudges + 1, 1, count)) * 2 - 1
    signs[0] = 0
    nudge = (signs * (_NUDGE * np.sqrt(operator.gain) * typical[:, None])).astype(np.float32)
    nudged = (signals + nudge).reshape(-1, count)
    starts = (start + operator.pinv(nudge)).reshape(-1, *start.shape[1:])
    solver = TotalVariation(operator, nudged, starts, step_size_for(patterns))

    scores: list[np.ndarray] = []
    head_starts = np.sqrt(count) * _HEAD_START + _HEAD_START_ERRORS
    for candidate, head_start in zip(_CANDIDATES, head_starts, strict=True):
        weight = np.tile(weight_for(patterns, candidate * typical, typical), nudges + 1)
        for _ in range(_FURTHER_STEPS if scores else _FIRST_STEPS):
            estimate = solver.step(weight)
        residual = (nudged - operator.forward(estimate)).reshape(-1, batch, count).astype(float)
        stays = np.maximum(np.sum((residual - residual[0]) * signs, axis=(0, 2)), 1e-30)
        misfit = np.sum(residual[0] ** 2, axis=1) + 1e-60
        scores.append(np.sqrt(count) * np.log(misfit / stays**2) - head_start)
        if (scores[-1] > np.min(scores, axis=0) + _PAST_BEST).all():
            break
    return np.array(scores)
