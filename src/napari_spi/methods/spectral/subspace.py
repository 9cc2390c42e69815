"""Finds each band's noise and the spectra that stand above it, from the signals alone.

What those spectra leave over is mostly noise, but it may hold the one line that matters.
"""

from dataclasses import dataclass

import numpy as np

from napari_spi.patterns.patterns import Patterns

MAX_RANK = 32
WIDEST_LINE = 12  # bands
_ROUNDS = 4
_SETTLED = 0.03  # the largest change in a band's noise that needs no further round
_SPARE_DIRECTIONS = 6
_LAGS = np.arange(1, 7)  # spectrometers smooth over a few neighbouring channels
_EDGE_MARGIN = 1.03
_PRECISION = 1e-5  # of single-precision signals, with room to spare
_GROUPS = 10
_NEIGHBOURS = 33


@dataclass(frozen=True, eq=False)
class Subspace:
    """signals / noise = scores·spectraᵀ + remainder, where the remainder has unit variance."""

    patterns: Patterns
    noise: np.ndarray  # (bands,): the spread of each band that the others leave unexplained
    scores: np.ndarray  # (M, rank)
    spectra: np.ndarray  # (bands, rank), with orthonormal columns
    remainder: np.ndarray  # (M, bands)
    variance: np.ndarray  # (rank,): each score's noise; above 1 if neighbouring channels share it

    @property
    def narrow(self) -> np.ndarray:
        """Which spectra are mostly one narrow line, as booleans (rank,)."""
        totals = np.cumsum(np.pad(self.spectra**2, [(1, 0), (0, 0)]), axis=0)
        width = min(WIDEST_LINE, len(totals) // 16)
        return np.max(totals[width:] - totals[:-width], axis=0) > 0.5

    @property
    def faint(self) -> np.ndarray:
        """Which components hold only a few times the energy of noise, as booleans (rank,)."""
        return np.sum(self.scores**2, axis=0) < 8 * sum(self.remainder.shape)

    def features(self, known: np.ndarray) -> np.ndarray:
        """Return the bands whose remainder is no noise, strongest first, with those marked `known`.

        A large object stands out among a band's signals, or by the power of the coarse ones.
        """
        remainder, coarse = self.remainder, self.patterns.fineness < 0.15
        total = np.einsum("mb,mb->b", remainder, remainder) + 1e-30
        peak = np.maximum(remainder.max(0), -remainder.min(0)) / np.sqrt(total / len(coarse))
        sizes = np.maximum([coarse.sum(), (~coarse).sum()], 1)
        rough = np.sum(remainder[coarse] ** 2, axis=0)
        ratio = (rough + 1e-30) / np.maximum(total - rough, 1e-30) * sizes[1] / sizes[0]
        excess = np.log(ratio) / np.sqrt(np.sum(2 / sizes))  # in standard errors
        # Gaussian noise passes either test in about one cube of a hundred.
        stands_out = (peak > np.sqrt(2 * np.log(100 * remainder.size)) - 0.2) | (excess > 4.5)
        found = np.flatnonzero(known | stands_out)
        return found[np.argsort(-(total * self.noise**2)[found])]

    @property
    def noise_share(self) -> np.ndarray:
        """How much of each band's spread is noise, judging by that of its neighbours."""
        spread, width = self.noise, min(_NEIGHBOURS, len(self.noise))
        medians = np.sort(np.lib.stride_tricks.sliding_window_view(spread, width))[:, width // 2]
        return np.minimum(np.pad(medians, (width // 2, (width - 1) // 2), "edge") / spread, 1)


def find_subspace(patterns: Patterns, signals: np.ndarray, rank: int | None = None) -> Subspace:
    """Alternate between the leading spectra and the noise of `signals` (M, bands), float32.

    The signals have no mean level and no all-zero band. Noise is read off the fine patterns,
    where the scene is faintest. `rank` overrides the one found.
    """
    (count, bands), fine = signals.shape, (patterns.fineness >= 0.4).astype(np.float32)
    most = min(rank or min(MAX_RANK, count // 2, bands // 2), count - 1, bands - 1)
    width = min(most + _SPARE_DIRECTIONS, count, bands)
    directions = np.random.default_rng(0).standard_normal((bands, width), np.float32)
    spread = _column_rms(signals)
    least = _PRECISION * spread
    # Shared noise taken for a component would explain itself, so start by assuming a lot of it.
    noise, correlation = spread, 1 - _LAGS / (len(_LAGS) + 1)
    remainder = np.empty(signals.shape, np.float32)
    for turn in range(_ROUNDS):
        whitened = np.divide(signals, noise, out=remainder)
        scores, directions = _leading(whitened, directions)
        variance = _variance(_neighbour_products(directions), correlation)
        found = min(rank or _count_above_noise(scores, directions, variance, turn > 0), most)
        scores, spectra = scores[:, :found], directions[:, :found]
        for first in range(0, count, 1024):  # in pieces, to need no second table
            remainder[first : first + 1024] -= scores[first : first + 1024] @ spectra.T
        correlation = _channel_correlation(remainder, spectra)
        better = np.clip(noise * _unexplained(remainder, scores, spectra, fine), least, spread)
        if turn == _ROUNDS - 1 or (turn > 0 and np.abs(better / noise - 1).max() < _SETTLED):
            break
        noise = better
    variance = _variance(_neighbour_products(spectra), correlation)
    return Subspace(patterns, noise, scores, spectra, remainder, variance)


def _unexplained(
    remainder: np.ndarray, scores: np.ndarray, spectra: np.ndarray, fine: np.ndarray
) -> np.ndarray:
    """Return the rms error, over the `fine` rows, of predicting each band from the others alone."""
    taken = np.sum(fine @ scores**2 / (np.sum(scores**2, axis=0) + 1e-30))
    power = np.einsum("mb,mb,m->b", remainder, remainder, fine) / max(fine.sum() - taken, 1)
    # Dividing by 1 − leverage keeps a noisy channel from passing for a component of its own.
    return np.sqrt(power) / np.maximum(1 - np.sum(spectra**2, axis=1), 1e-3)


def _column_rms(table: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("mb,mb->b", table, table) / len(table))


def _leading(table: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores and directions of the leading singular vectors, by subspace iteration."""
    # SciPy's SVD runs on a second pool of threads, which halves the speed of NumPy's around it.
    left = np.linalg.svd(table @ guess, full_matrices=False)[0]
    directions = np.linalg.svd(table.T @ left, full_matrices=False)[0]
    directions *= np.copysign(1, directions.sum(axis=0))  # a prior expects more light to be higher
    return table @ directions, directions


def _count_above_noise(
    scores: np.ndarray, directions: np.ndarray, variance: np.ndarray, whitened: bool
) -> int:
    """Count the leading singular values that exceed those of noise (Marchenko and Pastur)."""
    count, bands = len(scores), len(directions)
    energy = np.einsum("mk,mk->k", scores, scores, dtype=np.float64)
    level = np.ones(len(energy))
    if not whitened:  # each band has unit rms, and what the components leave of that is noise
        taken, left = np.arange(len(energy)), count * bands - (np.cumsum(energy) - energy)
        level = np.maximum(left / ((count - taken) * (bands - taken)), 1e-7)
    edge = _EDGE_MARGIN * np.sqrt(level) * (np.sqrt(count * variance) + np.sqrt(bands))
    found = max(1, int(np.cumprod(np.sqrt(energy) > edge).sum()))
    # A weak component that rests on one band is a line in that band, and would leak into others.
    second, first = np.sort(directions[:, found - 1] ** 2)[-2:]
    lone = first > 6 * second and (1 - first) * energy[found - 1] < edge[found - 1] ** 2
    return max(1, found - int(lone))


def _neighbour_products(columns: np.ndarray) -> np.ndarray:
    """Return each column's product with itself shifted by each lag, (lags, columns)."""
    return np.array([np.einsum("bk,bk->k", columns[lag:], columns[:-lag]) for lag in _LAGS])


def _variance(products: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    """Return the noise along each of the spectra that have these neighbour products."""
    return np.maximum(1 + 2 * correlation @ products, 1)


def _channel_correlation(remainder: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    """Return how the noise of a channel correlates with its neighbours', at each lag."""
    sample = (remainder[-256:] / np.maximum(_column_rms(remainder[-256:]), 1e-20)).ravel()
    correlation = seen = np.array([sample[lag:] @ sample[:-lag] for lag in _LAGS]) / sample.size
    # The noise along the spectra went with them, and has to be counted back in.
    bands, products = len(spectra), _neighbour_products(spectra)
    for _ in range(3):
        variance = _variance(products, correlation)
        correlation = (seen * max(bands - variance.sum(), bands / 2) + products @ variance) / bands
    return correlation


@dataclass(frozen=True, eq=False)
class Floor:
    """The noise in the remainder, and what stands above it."""

    variance: float
    scene: np.ndarray  # (M,): the share of each row that is not noise
    weights: np.ndarray  # (M,): the factors that give every row unit variance
    left_over: float  # the energy of all that is not noise


def find_floor(patterns: Patterns, subspace: Subspace) -> Floor:
    """Tell noise, which is the same for every pattern, from scene, which favours the coarse ones.

    The remainder's power, from coarse to fine, is fitted as a constant plus the components' curve.
    """
    (count, bands), squares = subspace.remainder.shape, subspace.scores**2
    strength = squares.sum(axis=0) + 1e-30
    energy = np.einsum("mb,mb->m", subspace.remainder, subspace.remainder)
    power = energy / (bands - len(strength))
    freedom = np.maximum(1 - squares @ (1 / strength), 1e-3) * ~patterns.all_on
    if patterns.sequencies is None or count < 8 * _GROUPS:
        floor = float(power.sum() / freedom.sum())
        weights = np.maximum(power, floor + 1e-20) ** -0.5
        return Floor(floor, np.zeros(count, np.float32), weights.astype(np.float32), 0)

    group = (_GROUPS * np.sqrt(patterns.fineness)).astype(int).clip(1) - 1
    sizes = np.bincount(group, freedom)
    curve = np.bincount(group, power) / sizes + 1e-20
    scene = np.bincount(group, squares @ (1 / (strength + 100 * count))) / sizes
    # Relative errors count, more so in the large groups of fine patterns.
    trust = np.sqrt(sizes) / curve
    design = np.column_stack([np.ones(len(curve)), scene]) * trust[:, None]
    floor = float(np.linalg.lstsq(design, curve * trust)[0][0])
    floor = min(max(floor, 0), float(np.average(curve[-3:], weights=sizes[-3:])))
    share = np.maximum(1 - floor * (1 + 3 * np.sqrt(2 / (sizes * bands))) / curve, 0)
    share, weights = share[group].astype(np.float32), np.maximum(power, curve[group]) ** -0.5
    return Floor(floor, share, weights.astype(np.float32), float(energy @ share))
