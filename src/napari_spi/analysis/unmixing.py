"""Linear unmixing: a cube as a few pure spectra, and how much of each every pixel holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_spi.analysis.simplex import fit_cone, non_negative, purest
from napari_spi.analysis.spectra import SpectraTable
from napari_spi.analysis.steps import Labelled, Result, Step
from napari_spi.analysis.subspace import count_option, find_subspace
from napari_spi.data import Picture
from napari_spi.errors import SpiError
from napari_spi.options import Settings

_DARK = 0.1  # of the usual sum of abundances: a pixel with less holds no material
_LEAST_PURITY = 0.5
_ERROR_OF_DETAIL = 0.2  # the largest error of an abundance, over the rms of its finest detail
_ALIKE = 3  # the weight of even peaks against even sums, per variance of those sums
_STRAY = 0.01  # the share of a cube's energy below zero that noise may account for


@dataclass(frozen=True, kw_only=True)
class UnmixSettings(Settings):
    count: int | None = count_option("materials")


@dataclass(frozen=True, eq=False, kw_only=True)
class Unmixing(Result):
    """cube ≈ Σ spectrum × abundance, over the materials, of which the most plentiful comes first.

    Parameters
    ----------
    spectra
        (count, bands), in the cube's unit and order of bands; NaN in a masked band.
    abundances
        (count, rows, cols), never negative; NaN in a masked pixel. They sum to about 1, less in
        shade and 0 on a black ground.
    residual
        (rows, cols): the rms over the bands of what the materials leave unexplained.
    purity
        (count,): each material's largest share of any lit pixel. Its spectrum is extrapolated
        the further, the lower this is.
    suggested
        How many materials stand above the noise.

    Examples
    --------
    >>> spi.unmix(np.ones((8, 2, 2))).purity
    array([1.])
    """

    spectra: np.ndarray = field(repr=False)
    abundances: np.ndarray = field(repr=False)
    residual: np.ndarray = field(repr=False)
    purity: np.ndarray
    suggested: int

    @property
    def names(self) -> list[str]:
        return [f"material {number + 1}" for number in range(len(self.spectra))]

    @property
    def labels(self) -> np.ndarray:
        """(rows, cols): each pixel's main material, from 1; 0 where it is masked or black."""
        lit = self.abundances.sum(axis=0) > _DARK
        return np.where(lit, self.abundances.argmax(axis=0) + 1, 0).astype(np.int32)

    @property
    def images(self) -> Mapping[str, np.ndarray | Labelled]:
        maps = dict(zip(self.names, self.abundances, strict=True))
        main = Labelled(self.labels, self.names)
        return {"main material": main, **maps, "residual": self.residual}

    @property
    def curves(self) -> Mapping[str, np.ndarray]:
        return dict(zip(self.names, self.spectra, strict=True))

    @property
    def table(self) -> Mapping[str, Sequence[Any]]:
        means = np.nanmean(self.abundances, axis=(1, 2)).tolist()
        return {"name": self.names, "mean abundance": means, "purity": self.purity.tolist()}

    @property
    def summary(self) -> str:
        total = np.nanmean(np.nanmean(self.abundances, axis=(1, 2)) @ np.abs(self.spectra))
        left = np.sqrt(np.nanmean(np.square(self.residual / total)))
        return (
            f"Unmixed {len(self.spectra)} material(s), leaving {100 * left:.1f} % unexplained. "
            f"The noise suggests {self.suggested}."
        )


def unmix(cube: Picture | ArrayLike, count: int | None = None) -> Unmixing:
    """Find the pure spectra in a cube, and a map of each, even if no pixel is pure.

    Parameters
    ----------
    cube : (bands, rows, cols), in which spectra add: reflectances side by side, or absorbances
    count : how many materials, up to 32; by default as many as stand above the noise

    Returns
    -------
    Unmixing, with `spectra` (count, bands) and `abundances` (count, rows, cols)

    Examples
    --------
    >>> share = np.array([[1, 1, 1], [0.5, 0, 0]])
    >>> cube = np.array([share, 1 - share, share + 0.5])
    >>> spi.unmix(cube, count=2).abundances[0].round(1)
    array([[1. , 1. , 1. ],
           [0.5, 0. , 0. ]], dtype=float32)
    """
    return UNMIX(cube, {"count": count})


def _unmix(cube: Picture, settings: UnmixSettings) -> Unmixing:
    table = SpectraTable(cube)
    space = find_subspace(table, settings.count)
    count = settings.count or space.materials
    basis, points = space.about_zero(count)
    if len(points) < (settings.count or 1):
        raise SpiError(
            f"This cube holds only {len(points)} independent spectra, so it cannot be unmixed "
            f"into {count} materials; lower the count. Spectra that differ only in brightness "
            "count as one."
        )
    # Derivatives and centred spectra have no reason to stay above zero.
    positive = np.sum(space.sample.clip(max=0) ** 2) <= _STRAY * np.sum(space.sample**2)
    smooth = _smoothed(table, points)
    # Errors show as fine detail, and materials that vary as what the basis leaves out.
    detail = _ERROR_OF_DETAIL * (points - smooth)
    left_out = space.variances[len(points) :].sum() / np.sum((basis.T / space.noise) ** 2, axis=1)
    errors = detail @ detail.T / points.shape[1] + np.diag(left_out)
    edges = fit_cone(points, purest(smooth), errors, basis if positive else None)
    edges /= _scales(np.linalg.solve(edges, points))
    spectra = (basis @ edges).T.clip(0 if positive else -np.inf)
    weighted = spectra / space.noise**2
    shares = non_negative(weighted @ spectra.T, points.T @ (weighted @ basis).T)
    order = np.argsort(-shares.sum(axis=0), kind="stable")
    spectra, shares = spectra[order], shares[:, order].astype(np.float32)

    totals = shares.sum(axis=1, keepdims=True)
    purity = np.max(shares / np.maximum(totals, _DARK), axis=0).astype(float)
    return Unmixing(
        spectra=table.to_bands(spectra),
        abundances=table.to_images(shares),
        residual=table.to_images(_residual(table, spectra, shares)),
        purity=purity,
        suggested=space.materials,
        doubts=_doubts(purity, space.materials),
    )


def _smoothed(table: SpectraTable, points: np.ndarray) -> np.ndarray:
    """Blur the images of `points`, since the most extreme pixels are mostly the most wrong."""
    from scipy.ndimage import gaussian_filter

    images = table.to_images(np.vstack([points, np.ones(points.shape[1])]).T, fill=0)
    blurred = gaussian_filter(images, (0, 1, 1))[:, table.pixels]
    return blurred[:-1] / blurred[-1]


def _scales(shares: np.ndarray) -> np.ndarray:
    """Return the factors that bring the sums of `shares`, (count, pixels), closest to 1.

    The more the sums vary all the same, as in shade, the more alike the maps' peaks are kept.
    """
    peaks = np.abs(shares).max(axis=1)
    shares = shares / peaks[:, None]
    lit = shares[:, shares.sum(axis=0) > _DARK]
    gram, means = lit @ lit.T / lit.shape[1], lit.mean(axis=1)
    misfit = max(1 - means @ np.linalg.lstsq(gram, means)[0], 1e-12)
    gram += _ALIKE * misfit * (np.eye(len(gram)) - 1 / len(gram))
    return np.linalg.solve(gram, means).clip(_DARK) / peaks


def _residual(table: SpectraTable, spectra: np.ndarray, shares: np.ndarray) -> np.ndarray:
    unit = np.abs(spectra).max()  # so that single precision can hold the squares
    columns, found, first = spectra.T.astype(np.float32), [], 0
    for block in table.blocks():
        rest = columns @ shares[first : first + len(block)].T
        rest -= block.T
        rest /= np.float32(unit)
        found.append(np.einsum("bn,bn->n", rest, rest))
        first += len(block)
    return np.sqrt(np.concatenate(found) / len(columns)) * np.float32(unit)


def _doubts(purity: np.ndarray, suggested: int) -> tuple[str, ...]:
    if len(purity) > suggested:
        return (
            f"Only {suggested} material(s) stand above the noise, so some of these {len(purity)} "
            "may be noise or copies of others; lower the count.",
        )
    if purity.min() < _LEAST_PURITY:
        return (
            f"No pixel holds more than {100 * purity.min():.0f} % of material "
            f"{purity.argmin() + 1}, so the spectra are extrapolated far and may be wrong.",
        )
    return ()


UNMIX = Step("unmix", "Unmix the spectra", UnmixSettings, _unmix)
