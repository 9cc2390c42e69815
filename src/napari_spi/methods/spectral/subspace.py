"""Finds each band's noise and the spectra that stand above it, from the signals alone."""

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


@dataclass(frozen=True, eq=False)
class Subspace:
    """signals / noise = scores·spectraᵀ + remainder, where the remainder has unit variance.

    Attributes
    ----------
    noise
        (bands,): the spread of each band that the others leave unexplained.
    scores, spectra, remainder
        (M, rank), (bands, rank) with orthonormal columns, and (M, bands).
    variance
        (rank,): the noise in each score, above 1 if neighbouring channels share theirs.
    fineness
        (M,): each pattern's place from coarse, 0, to fine, below 1.
    """

    noise: np.ndarray
    scores: np.ndarray
    spectra: np.ndarray
    remainder: np.ndarray
    variance: np.ndarray
    fineness: np.ndarray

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


def find_subspace(patterns: Patterns, signals: np.ndarray, rank: int | None = None) -> Subspace:
    """Alternate between the leading spectra and the noise of `signals` (M, bands), float32.

    The signals have no mean level and no all-zero band. Noise is read off the fine patterns,
    where the scene is faintest. `rank` overrides the one found.
    """
    (count, bands), fineness = signals.shape, patterns.fineness
    fine = (fineness >= 0.4).astype(np.float32)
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
        _subtract_product(remainder, scores, spectra)
        correlation = _channel_correlation(remainder, spectra)
        better = np.clip(noise * _unexplained(remainder, scores, spectra, fine), least, spread)
        if turn == _ROUNDS - 1 or (turn > 0 and np.abs(better / noise - 1).max() < _SETTLED):
            break
        noise = better
    variance = _variance(_neighbour_products(spectra), correlation)
    return Subspace(noise, scores, spectra, remainder, variance, fineness)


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
    from scipy.linalg import svd  # slow to import, and only cubes need it

    left = svd(table @ guess, full_matrices=False, lapack_driver="gesvd")[0]
    directions = svd(table.T @ left, full_matrices=False, lapack_driver="gesvd")[0]
    return table @ directions, directions


def _subtract_product(table: np.ndarray, scores: np.ndarray, spectra: np.ndarray) -> None:
    for first in range(0, len(table), 1024):  # in pieces, to need no second table
        table[first : first + 1024] -= scores[first : first + 1024] @ spectra.T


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
