"""Splits a measurement into the few images that a method has to solve for."""

import numpy as np

from napari_spi.measurement.measurement import Measurement
from napari_spi.methods.noise import estimate_noise
from napari_spi.methods.spectral.components import Bands, Components
from napari_spi.methods.spectral.remainder import (
    feature_noise,
    find_features,
    fineness,
    split_remainder,
)
from napari_spi.methods.spectral.subspace import Subspace, find_subspace
from napari_spi.methods.units import mean_level, normalise
from napari_spi.patterns.patterns import Patterns

_FEWEST_FOR_A_NOISE_FLOOR = 17  # bands and patterns
_MOST_FEATURES = 16
_MOST_LEFT_OVER = 0.03  # of the signals' energy


def decompose(
    measurement: Measurement, *, joint: bool, rank: int | None, noise: float | None
) -> Bands:
    """Return spectral components if `joint` and the bands share enough; otherwise the bands."""
    patterns, signals = measurement.patterns, measurement.signals.reshape(len(measurement), -1)
    apart = Bands(patterns, signals.T, None if noise is None else np.full(signals.shape[1], noise))
    if not joint or measurement.bands == 1:
        return apart
    level = mean_level(patterns, signals.T)
    varying, unit = _without_level(patterns, signals, level)
    live = np.flatnonzero(np.einsum("mb,mb->b", varying, varying) > 1e-24)
    if len(live) < 2:
        return apart
    if min(len(patterns), len(live)) < _FEWEST_FOR_A_NOISE_FLOOR:
        rows, values, spectra = np.linalg.svd(varying, full_matrices=False)
        kept = min(rank or len(values), int(np.sum(values > 1e-6 * values[0])))
        known = None if noise is None else np.full(kept, noise / unit)
        scores = (rows * values).T[:kept]
        return Components(patterns, scores, known, spectra[:kept], level, unit)

    lit = varying if len(live) == len(level) else varying[:, live]
    subspace = find_subspace(lit, fineness(patterns) >= 0.4, rank)
    floor, share = split_remainder(patterns, subspace)
    left_over = np.einsum("mb,mb,m->", subspace.remainder, subspace.remainder, share)
    if rank is None and left_over > _MOST_LEFT_OVER * np.sum(subspace.scores**2):
        return apart
    variance = floor * subspace.variance
    variance += _flicker_variance(patterns, subspace, level[live] / unit / subspace.noise, variance)
    featured = find_features(patterns, subspace)
    solved = featured[:_MOST_FEATURES]

    scores = np.vstack([subspace.scores.T, subspace.remainder[:, solved].T])
    spectra = np.zeros((len(scores), len(level)))
    spectra[: len(variance), live] = subspace.spectra.T * subspace.noise
    spectra[np.arange(len(variance), len(scores)), live[solved]] = subspace.noise[solved]
    sigma = np.concatenate([np.sqrt(variance), np.sqrt(floor) * feature_noise(subspace, solved)])
    if noise is not None:
        sigma = noise / unit * np.linalg.norm(spectra[:, live] / subspace.noise**2, axis=1)
    # With spectra of unit length, a component's size says how much it weighs in the cube.
    length = np.linalg.norm(spectra, axis=1)

    remainder = None
    if share.any() or len(featured) > len(solved):
        remainder, unsolved = varying, featured[_MOST_FEATURES:]  # its memory is free by now
        whole = subspace.remainder[:, unsolved] * subspace.noise[unsolved]
        np.multiply(subspace.remainder, share[:, None], out=subspace.remainder)
        remainder[:, live] = np.multiply(subspace.remainder, subspace.noise, out=subspace.remainder)
        remainder[:, live[solved]] = 0
        remainder[:, live[unsolved]] = whole
    return Components(
        patterns,
        scores * length[:, None],
        sigma * length,
        spectra / length[:, None],
        level,
        unit,
        remainder,
    )


def _without_level(
    patterns: Patterns, signals: np.ndarray, level: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the signals less those of the mean level, as float32 up to 1, and their unit."""
    varying = signals.astype(np.float32)
    rows = np.flatnonzero(patterns.sums)
    varying[rows] = signals[rows] - np.outer(patterns.sums[rows], level)
    unit = float(max(varying.max(), -varying.min())) or 1.0
    varying /= unit
    return varying, unit


def _flicker_variance(
    patterns: Patterns, subspace: Subspace, lamp: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """Return the variance that a flickering lamp adds to each component.

    Flicker is noise with the scene's mean spectrum, `lamp`, so no comparison of bands can reveal
    it. It shows only in the image of that spectrum, as noise beyond the bands' own.
    """
    overlap = lamp @ subspace.spectra
    if not overlap.any():
        return np.zeros(len(variance))
    overlap /= np.linalg.norm(overlap)
    units, signals, start = normalise(patterns, (subspace.scores @ overlap)[None])
    (sigma,) = estimate_noise(patterns, signals, start) * units.scale
    return max(patterns.operator.gain * sigma**2 - overlap**2 @ variance, 0) * overlap**2
