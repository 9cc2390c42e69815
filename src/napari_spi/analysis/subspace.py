"""The few spectra that span a cube, and how many of them stand above its noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from napari_spi.analysis.spectra import SpectraTable, relative_noise
from napari_spi.errors import SpiError
from napari_spi.options import option

MOST_MATERIALS = 32
MOST_SUGGESTED = 16

_SPARE = 12  # directions beyond those wanted, for convergence and to see the noise
_SAMPLE = 128  # spectra
_MOST_PASSES, _SETTLED = 5, 0.003  # rad
_ABOVE_THE_REST = 4  # times the least variance: weaker axes need not settle
_FEWEST_BANDS = 32  # in which noise can be told from a spectrum by its shape
_PRECISION = 1e-5  # of single-precision values, with room to spare
_EDGE = 5  # eigenvalues that show how closely those of noise lie together
_CLEAR_GAP = 4  # times the usual one in noise; Onatski takes 2, for noise that is even
_FAINT = 1e-3  # of the typical value: no band is weighted down for less noise than this


def count_option(what: str, most: int = MOST_MATERIALS) -> Any:
    text = f"How many {what} to find. Unless given, as many as stand above the noise."
    return option(None, text, low=1, high=most, main=True, unset="suggested")


@dataclass(frozen=True, eq=False)
class Subspace:
    """Principal components: spectrum ≈ mean + noise·(axes @ scores), for each pixel."""

    sample: np.ndarray  # (some pixels, bands)
    mean: np.ndarray  # (bands,)
    noise: np.ndarray  # (bands,): relative; see `relative_noise`
    axes: np.ndarray  # (bands, width), with orthonormal columns
    scores: np.ndarray  # (width, pixels), uncorrelated, the strongest first
    variances: np.ndarray  # (width,)
    total: float  # the variance of the cube itself, summed over the bands
    floor: float  # the variance below which a component is only rounding

    @property
    def rank(self) -> int:
        return int(np.sum(self.variances > self.floor))

    @cached_property
    def varying(self) -> int:
        """How many components stand above the noise.

        The eigenvalues of noise crowd together whatever its level, even if bands or pixels share
        it. So the signal ends at the last clear gap (Onatski, Rev. Econ. Stat. 92, 1004, 2010).
        """
        values = np.maximum(self.variances, self.floor)
        edge = min(_EDGE, len(values) // 2)
        if edge < 2:
            return self.rank
        count = most = min(len(values) - edge, MOST_SUGGESTED)
        gaps = -np.diff(values[: most + 1])
        for _ in range(most):
            places = np.arange(count, count + edge)
            slope = np.polyfit(places ** (2 / 3), values[places], 1)[0]
            clear = np.flatnonzero(gaps > _CLEAR_GAP * abs(slope) + self.floor)
            count, earlier = int(clear.max(initial=-1)) + 1, count
            if count == earlier:
                break
        return count

    @cached_property
    def materials(self) -> int:
        """The suggested count: the `varying` components, and the mean if they do not span it.

        Noise alone leaves a part of the mean over too, but a faint one, or one that is jagged
        although the materials' spectra are not.
        """
        count, mean = self.varying, self.mean / self.noise
        offset = mean - self.axes[:, :count] @ (mean @ self.axes[:, :count])
        faint = count > 0 and offset @ offset < self.variances[count - 1] / 4
        smooth = not all(map(_is_jagged, [mean, *self.axes.T[:count]]))
        noise = faint or (smooth and _is_jagged(offset))
        return int(np.clip(count + (not noise), 1, MOST_SUGGESTED))

    def about_zero(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the leading spectra (bands, count) with no mean removed, and their coefficients.

        Those are (count, pixels), uncorrelated and with a mean square of 1. There are fewer if the
        cube holds fewer independent spectra.
        """
        columns = np.column_stack([self.mean / self.noise, self.axes * np.sqrt(self.variances)])
        left, sizes, right = np.linalg.svd(columns, full_matrices=False)
        count = min(count, int(np.sum(sizes**2 > self.floor)))
        weights = right[:count, 1:] / np.sqrt(np.maximum(self.variances, 1e-4 * self.floor))
        coefficients = right[:count, :1] + weights @ self.scores
        return self.noise[:, None] * left[:, :count] * sizes[:count], coefficients


def find_subspace(table: SpectraTable, count: int | None, weighted: bool = True) -> Subspace:
    """Return more than `count` components, by subspace iteration from a sample's.

    If `weighted`, a noisy band counts for less.
    """
    (pixels, bands), sample = table.shape, table.sample(_SAMPLE).astype(float)
    width = min(max(count or 0, MOST_SUGGESTED) + _SPARE, bands)
    noise = np.ones(bands)
    if weighted and min(sample.shape) >= 2 * _EDGE:
        noise = relative_noise(np.diff(sample, axis=0), _FAINT * np.abs(sample).mean())
    centre, unit = sample.mean(axis=0).astype(np.float32), np.abs(sample).max() or 1
    varying, rng = (sample - centre) / noise, np.random.default_rng(0)
    axes = np.linalg.qr(varying.T @ (varying @ rng.standard_normal((bands, width))))[0]
    products = varying.T @ (varying @ axes)
    # A material that the sample lacks must not be at right angles to every axis.
    products[:, -1] = rng.standard_normal(bands)
    for turn in range(_MOST_PASSES):
        axes = np.linalg.qr(products)[0]
        scores, products, shift, total = _read(table, centre, unit, axes / noise[:, None])
        variances, rotation = np.linalg.eigh(scores @ scores.T / pixels)
        rotation, variances = rotation[:, ::-1], variances[::-1].clip(0)
        rotation = rotation * signs_of(axes @ rotation)
        mean, axes, products = centre + shift, axes @ rotation, products / noise[:, None] @ rotation
        floor = _PRECISION**2 * (np.sum((mean / noise) ** 2) + variances[0])
        # The axes of noise never settle, and need not, once a second look has found nothing more.
        strength = np.linalg.norm(products, axis=0)
        matters = strength > floor + (turn > 0) * _ABOVE_THE_REST * strength.min()
        if (np.linalg.norm(products - axes * variances, axis=0) < _SETTLED * strength)[
            matters
        ].all():
            break
    if not floor:
        raise SpiError("This cube is zero throughout.")
    return Subspace(sample, mean, noise, axes, rotation.T @ scores, variances, total, floor)


def _read(
    table: SpectraTable, centre: np.ndarray, unit: float, probes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Go through the cube once, for the centred scores (width, pixels) along the `probes`.

    Also return the bands' covariance with those, their mean less `centre`, and their variance.
    """
    (pixels, bands), first, squares = table.shape, 0, 0.0
    rows = np.ascontiguousarray(probes.T, np.float32)
    scores, products = np.ones((len(rows) + 1, pixels), "f4"), np.zeros((len(rows) + 1, bands))
    for block in table.blocks():
        # Single precision suffices for values near 1, once most of the mean is gone.
        block, here = block.T - centre[:, None], scores[:, first : first + len(block)]
        block *= np.float32(1 / unit)
        here[:-1] = rows @ block
        products += here @ block.T
        squares, first = squares + float(np.vdot(block, block)), first + block.shape[1]
    shift, means = products[-1] / pixels, scores[:-1].mean(axis=1, dtype=float, keepdims=True)
    covariance = unit**2 * (products[:-1] / pixels - means * shift).T
    total = unit**2 * (squares / pixels - shift @ shift)
    return unit * (scores[:-1] - means), covariance, unit * shift, total


def representatives(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return about `count` pixels that stand for all, and their weights, which sum to 1.

    `points` are (dimensions, pixels), uncorrelated and with a mean square of 1. Unusual pixels
    are chosen more often and weigh more, so that no material is missed.
    """
    size = 1 + np.mean(points**2, axis=0)
    chance = np.minimum(count * size / size.sum(), 1) if len(size) > count else np.ones(len(size))
    chosen = np.flatnonzero(np.random.default_rng(0).random(len(size)) < chance)
    weights = size[chosen] / chance[chosen]
    return chosen, weights / weights.sum()


def signs_of(columns: np.ndarray) -> np.ndarray:
    """Return the signs that make the largest value of each column positive."""
    return np.copysign(1, columns.max(axis=0) + columns.min(axis=0))


def _is_jagged(spectrum: np.ndarray) -> bool:
    """Whether there are bands enough to tell that neighbouring ones hardly correlate."""
    varying = spectrum - spectrum.mean()
    return len(spectrum) >= _FEWEST_BANDS and varying[1:] @ varying[:-1] < varying @ varying / 2
