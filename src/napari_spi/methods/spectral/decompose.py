"""Splits a measurement into the few images for a method to solve, and recombines them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from napari_spi.calibration.noise import noise_ceiling
from napari_spi.calibration.robust import sample
from napari_spi.methods.noise import estimate_noise
from napari_spi.methods.spectral.spots import take_spots
from napari_spi.methods.spectral.subspace import Floor, Subspace, find_floor, find_subspace
from napari_spi.methods.units import normalise, weak_modes
from napari_spi.patterns.patterns import Patterns

_VALUES_AT_ONCE = 2**18
_FEWEST_FOR_A_NOISE_FLOOR = 17  # bands and patterns
_MOST_FEATURES = 16
_MOST_LEFT_OVER = 0.03  # of the signals' energy
_LINE_SMOOTHING = 0.7  # a narrow line tends to lie in a small object, which smoothing makes fainter
_SWAMPED = 0.7  # a band is swamped if noise makes up less than this of its remainder's rms


@dataclass(frozen=True, eq=False)
class Bands:
    """Each band as an image of its own."""

    patterns: Patterns
    signals: np.ndarray  # (images, M)
    noise: np.ndarray | None  # (images,): their σ, if known
    # The σ of each band's signals, if comparing the bands has revealed it.
    band_noise: np.ndarray | None = field(default=None, kw_only=True)

    def recombine(self, images: np.ndarray, band: int | None = None) -> np.ndarray:
        """Return every band, or only one, as (bands, channels, rows, cols)."""
        return images if band is None else images[band : band + 1].copy()

    def recombine_spread(self, spread: np.ndarray) -> np.ndarray:
        """Return each band's standard deviation, given those of the images."""
        return spread


@dataclass(frozen=True, eq=False)
class Components(Bands):
    """band = level + unit·(spectraᵀ·images + least-norm image of the remainder)."""

    spectra: np.ndarray  # one row per image to solve for, then one per image in `spots`
    level: np.ndarray
    unit: float
    spots: Sequence[np.ndarray] = ()  # images that are known already
    remainder: np.ndarray | None = None  # (M, bands)

    def recombine(self, images: np.ndarray, band: int | None = None) -> np.ndarray:
        chosen = slice(None) if band is None else slice(band, band + 1)
        # The level joins as one more component, a flat one, to spare a pass over the cube.
        every = np.stack([*images, *self.spots, np.ones_like(images[0])])
        spectra = np.vstack([self.unit * self.spectra[:, chosen], self.level[chosen]])
        bands = np.tensordot(spectra.T.astype(np.float32), every, axes=1)
        if self.remainder is not None:
            remainder = self.remainder[:, chosen]
            step = max(1, _VALUES_AT_ONCE // self.patterns.pixels)
            for first in range(0, len(bands), step):
                signals = np.float32(self.unit) * remainder[:, first : first + step].T
                ridge = weak_modes(self.patterns, signals).ridge
                bands[first : first + step] += self.patterns.operator.pinv(signals, ridge)
        return bands

    def recombine_spread(self, spread: np.ndarray) -> np.ndarray:
        squares = (self.spectra[: len(spread)] ** 2).T.astype(np.float32)
        variance = np.tensordot(squares, spread**2, axes=1)
        return np.multiply(np.sqrt(variance, out=variance), self.unit, out=variance)


def decompose(
    patterns: Patterns,
    signals: np.ndarray,
    joint: bool,
    rank: int | None,
    noise: np.ndarray | None,
    independent: bool,
) -> Bands:
    """Return spectral components if `joint` and the bands share enough; otherwise the bands.

    `signals` are (M, bands). `noise` is their σ in each band, which may be known to be
    `independent` from band to band.
    """
    apart = Bands(patterns, signals.T, noise)
    if not joint or signals.shape[1] == 1:
        return apart
    level = patterns.mean_level(signals.T)
    # The signals less those of the mean level, as float32 up to 1.
    varying, rows = signals.astype(np.float32, order="C"), np.flatnonzero(patterns.sums)
    varying[rows] = signals[rows] - np.outer(patterns.sums[rows], level)
    unit = float(max(varying.max(), -varying.min())) or 1.0
    varying /= unit
    live = np.flatnonzero(np.einsum("mb,mb->b", varying, varying) > 1e-24)
    if len(live) < 2:
        return apart
    if min(len(patterns), len(live)) < _FEWEST_FOR_A_NOISE_FLOOR:
        left, values, spectra = np.linalg.svd(varying, full_matrices=False)
        signs = np.copysign(1, spectra.sum(axis=1))  # as in `find_subspace`
        left, spectra = left * signs, spectra * signs[:, None]
        kept = min(rank or len(values), int(np.sum(values > 1e-6 * values[0])))
        known = None if noise is None else np.linalg.norm(spectra[:kept] * noise / unit, axis=1)
        return Components(patterns, (left * values).T[:kept], known, spectra[:kept], level, unit)

    lit = varying if len(live) == len(level) else varying[:, live]
    subspace = find_subspace(patterns, lit, rank)
    floor = find_floor(patterns, subspace)
    if rank is None and floor.left_over > _MOST_LEFT_OVER * np.sum(subspace.scores**2):
        return apart
    known = None if noise is None else noise[live] / unit
    parts = replace(_split(subspace, floor, level[live] / unit, known, independent), unit=unit)
    band_noise = np.zeros(len(level))
    band_noise[live] = unit * np.sqrt(floor.variance) * subspace.noise
    band_noise[live] = np.hypot(band_noise[live], parts.recombine_spread(parts.noise))  # type: ignore[arg-type]
    if noise is None:  # sparse bands pass for noise, unless their pixels show otherwise
        some = sample(live, 8)
        ceiling = noise_ceiling(patterns, signals.T[some])
        band_noise *= min(1, np.median(ceiling / (band_noise[some] + 1e-100)))
    parts = replace(parts, level=level, band_noise=band_noise)
    if len(live) == len(level):
        return parts
    spectra = _widened(parts.spectra, live, len(level))
    remainder = None if parts.remainder is None else _widened(parts.remainder, live, len(level))
    return replace(parts, spectra=spectra, remainder=remainder)


def _split(
    subspace: Subspace, floor: Floor, level: np.ndarray, noise: np.ndarray | None, independent: bool
) -> Components:
    """Return the leading spectra, and as much of the remainder as is not noise."""
    remainder, spread, share = subspace.remainder, subspace.noise, subspace.noise_share
    spots, peaked = take_spots(subspace, floor.weights, share < _SWAMPED)
    solved, unsolved = np.split(subspace.features(peaked), [_MOST_FEATURES])

    scores = np.vstack([subspace.scores.T, remainder[:, solved].T])
    single, lines = np.zeros((len(solved), len(spread))), np.zeros((len(spots), len(spread)))
    single[np.arange(len(solved)), solved] = 1
    for line, spot in zip(lines, spots, strict=True):
        line[spot.bands] = spot.depths
    spectra = np.vstack([subspace.spectra.T, single]) * spread
    least, most = 0, np.inf
    if noise is not None:  # from independent bands, up to bands that all err alike
        terms = np.abs(spectra / spread**2 * noise)
        sigma = least = np.linalg.norm(terms, axis=1)
        most = terms.sum(axis=1)
    if noise is None or not independent:
        variance = floor.variance * subspace.variance
        variance += _flicker_variance(subspace, level / spread, variance)
        sigma = np.sqrt(np.r_[variance, floor.variance * share[solved] ** 2]).clip(least, most)
    sigma[np.flatnonzero(subspace.narrow & ~subspace.faint)] *= _LINE_SMOOTHING

    kept = None
    if floor.scene.any() or len(unsolved):
        whole = remainder[:, unsolved]
        kept = np.multiply(remainder, floor.scene[:, None], out=remainder)
        kept[:, solved], kept[:, unsolved] = 0, whole
        kept *= spread
    # With spectra of unit length, a component's size says how much it weighs in the cube.
    length = np.linalg.norm(spectra, axis=1)
    spectra = np.vstack([spectra / length[:, None], lines * spread])
    images = [spot.image for spot in spots]
    signals = scores * length[:, None]
    return Components(subspace.patterns, signals, sigma * length, spectra, level, 1, images, kept)


def _widened(table: np.ndarray, columns: np.ndarray, width: int) -> np.ndarray:
    wide = np.zeros((len(table), width), table.dtype)
    wide[:, columns] = table
    return wide


def _flicker_variance(subspace: Subspace, lamp: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return the variance that a flickering lamp adds to each component.

    Flicker is noise with the scene's mean spectrum, `lamp`, so no comparison of bands can reveal
    it. It shows only in the image of that spectrum, as noise beyond the bands' own.
    """
    patterns, overlap = subspace.patterns, lamp @ subspace.spectra
    if not overlap.any():
        return np.zeros(len(variance))
    overlap /= np.linalg.norm(overlap)
    units, signals, start = normalise(patterns, (subspace.scores @ overlap)[None])
    (sigma,) = estimate_noise(patterns, signals, start) * units.scale
    return max(patterns.operator.gain * sigma**2 - overlap**2 @ variance, 0) * overlap**2
