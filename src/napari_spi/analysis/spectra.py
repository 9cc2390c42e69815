"""A cube as a table of spectra, (pixels, bands), and the way back to images."""

from collections.abc import Callable, Iterator
from dataclasses import is_dataclass

import numpy as np
from numpy.typing import ArrayLike

from napari_spi.data import Cube, Picture
from napari_spi.errors import SpiError, check_memory

_VALUES_AT_ONCE = 2**20


def as_cube(cube: Picture | ArrayLike) -> Picture:
    """Return a still cube, or an array (bands, rows, cols) as one, and refuse anything else."""
    if not isinstance(cube, Picture):
        if is_dataclass(cube):
            raise SpiError(f"This needs a cube, not a {type(cube).__name__}; reconstruct it first.")
        cube = Cube(np.asarray(cube))
    if cube.kind != "cube":
        raise SpiError(f"This needs a cube of spectra, not a {cube.kind} picture.")
    if cube.times is not None:
        raise SpiError("This needs one cube, not a time series; take one with `.frame(index)`.")
    if cube.data.dtype.kind not in "biuf":
        raise SpiError(f"The cube must hold real numbers, not {cube.data.dtype.name}.")
    return cube


def band_positions(cube: Picture) -> np.ndarray:
    """Return a cube's wavelengths in nm or, if it has none, its band numbers from 0."""
    return np.arange(len(cube.data), dtype=float) if cube.wavelengths is None else cube.wavelengths


def unit_of(cube: Picture) -> str:
    return "bands" if cube.wavelengths is None else "nm"


def band_at(cube: Picture, position: float) -> int:
    """Return the index of the nearest band, unless that is further off than bands are apart."""
    positions = band_positions(cube)
    band = int(np.abs(positions - position).argmin())
    distinct, nearest = np.unique(positions), positions[band]
    reach = 0.5
    if cube.wavelengths is not None and len(distinct) > 1:
        reach = max(np.median(np.diff(distinct)), np.sort(np.abs(distinct - nearest))[1])
    if abs(nearest - position) > reach:
        raise SpiError(f"There is no band at {position:g}; {_coverage(cube, nearest)}.")
    return band


def bands_in(cube: Picture, low: float, high: float) -> np.ndarray:
    """Return booleans (bands,), true from `low` to `high`; there must be such a band."""
    positions = band_positions(cube)
    if not (inside := (positions >= low) & (positions <= high)).any():
        nearest = positions[np.abs(positions - (low + high) / 2).argmin()]
        raise SpiError(f"There is no band from {low:g} to {high:g}; {_coverage(cube, nearest)}.")
    return inside


def _coverage(cube: Picture, nearest: float) -> str:
    if (nm := cube.wavelengths) is None:
        return f"the cube has no wavelengths, and its bands count from 0 to {len(cube.data) - 1}"
    return f"the cube covers {nm.min():g} to {nm.max():g} nm, and the nearest is at {nearest:g}"


class SpectraTable:
    """The usable spectra of a cube, row by row, with their bands by ascending wavelength.

    It holds no copy, and hands out finite float32 blocks, which must not be written to.

    Parameters
    ----------
    cube
        (bands, rows, cols), with NaN where masked.
    known
        A band, and then a pixel, is left out unless more than this share of it is unmasked.
        The gaps that remain are bridged by straight lines along the spectrum.
    within
        Booleans (bands,): no other band is used, or read.

    Attributes
    ----------
    bands, positions
        The index in the cube of each column, and its wavelength in nm or else its number.
    pixels
        Booleans (rows, cols), true for each pixel that has a row.
    """

    def __init__(
        self, cube: Picture | ArrayLike, known: float = 0.5, within: np.ndarray | None = None
    ) -> None:
        self.cube = as_cube(cube)
        data, positions = self.cube.data, band_positions(self.cube)
        bands = np.argsort(positions, kind="stable")
        bands = bands if within is None else bands[within[bands]]
        counts = _unmasked(data, bands)
        usable = counts > known * counts.max(initial=0)
        self.bands, self.positions = bands[usable], positions[bands[usable]]
        holed = bands[usable & (counts < data[0].size)]
        gaps = np.zeros(data.shape[1:], np.int32)
        for band in holed:
            gaps += ~np.isfinite(data[band])
        self.pixels = len(self.bands) - gaps > known * len(self.bands)
        if not self.pixels.any():
            raise SpiError("These bands of the cube are masked (NaN) throughout.")
        self.has_gaps = bool(gaps[self.pixels].any())

    @property
    def shape(self) -> tuple[int, int]:
        return int(np.count_nonzero(self.pixels)), len(self.bands)

    @property
    def is_whole(self) -> bool:
        """Whether it holds every value of the cube, in the cube's own type."""
        data = self.cube.data
        return data.dtype == np.float32 and not self.has_gaps and data.size == np.prod(self.shape)

    def blocks(self, values: int = _VALUES_AT_ONCE) -> Iterator[np.ndarray]:
        """Yield the table as blocks (some pixels, bands) of about so many `values`."""
        return (block for _, block in self._blocks(values))

    def take(self, mask: np.ndarray) -> np.ndarray:
        """Return the spectra (pixels, bands) where `mask`, (rows, cols), and `pixels` are true."""
        data, places = self.cube.data, np.flatnonzero(mask & self.pixels)
        if data.flags.c_contiguous:  # several times quicker than indexing
            return self._filled(data.reshape(len(data), -1).take(places, axis=1)[self.bands]).T
        return self._filled(data[self.bands[:, None], *np.divmod(places, data.shape[2])]).T

    def sample(self, count: int) -> np.ndarray:
        """Return at most `count` spectra, (pixels, bands), drawn without replacement."""
        return self.take(thinned(self.pixels, count))

    def apply(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return `function` of each of the `blocks`, joined: (pixels, ...)."""
        return np.concatenate([function(block).T for block in self.blocks()], axis=-1).T

    def to_images(self, values: np.ndarray, fill: float = np.nan) -> np.ndarray:
        """Return (pixels,) as (rows, cols), or (pixels, k) as (k, rows, cols)."""
        shape = (*values.shape[1:], *self.pixels.shape)
        if self.pixels.all():
            return np.ascontiguousarray(values.T).reshape(shape)
        images = np.full(shape, fill, values.dtype)
        images[..., self.pixels] = values.T
        return images

    def to_bands(self, spectra: np.ndarray) -> np.ndarray:
        """Return (..., the table's bands) on all the cube's bands, with NaN in those left out."""
        whole = np.full((*spectra.shape[:-1], len(self.cube.data)), np.nan)
        whole[..., self.bands] = spectra
        return whole

    def to_cube(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return a cube of `function`, from a block to one like it. What was masked stays so."""
        check_memory(4 * self.cube.data.size)
        cube, bands = np.empty(self.cube.data.shape, np.float32), _as_slice(self.bands)
        cube[np.setdiff1d(np.arange(len(cube)), self.bands)] = np.nan
        cube[:, ~self.pixels] = np.nan
        for rows, block in self._blocks(_VALUES_AT_ONCE):
            made, here = function(block).T, self.pixels[rows]
            if not here.all():
                made, usable = np.empty((len(made), *here.shape), np.float32), made
                made[:, here], made[:, ~here] = usable, np.nan
            made = made.reshape(-1, *here.shape)
            if self.has_gaps:
                made = np.where(np.isfinite(self.cube.data[bands, rows]), made, np.nan)
            cube[bands, rows] = made
        return cube

    def _blocks(self, values: int) -> Iterator[tuple[slice, np.ndarray]]:
        bands, (height, width) = _as_slice(self.bands), self.pixels.shape
        step = max(1, values // (len(self.bands) * width))
        for rows in (slice(first, first + step) for first in range(0, height, step)):
            if (here := self.pixels[rows].ravel()).any():
                block = self.cube.data[bands, rows].reshape(len(self.bands), -1)
                yield rows, self._filled(block if here.all() else block[:, here]).T

    def _filled(self, block: np.ndarray) -> np.ndarray:
        """Return (bands, pixels) as float32 with no gaps."""
        block, x = np.asarray(block).astype(np.float32, copy=self.has_gaps), self.positions
        if self.has_gaps and len(gaps := np.flatnonzero(~np.isfinite(block.T))):
            pixel, band = np.divmod(gaps, len(x))
            starts = np.r_[True, np.diff(gaps) > 1] | (band == 0)  # of each run of masked bands
            run = np.cumsum(starts) - 1
            below, above = band[starts][run] - 1, band[np.r_[starts[1:], True]][run] + 1
            below = np.where(below < 0, above, below)
            above = np.where(above == len(x), below, above)
            share = (x[band] - x[below]) / np.where(
                x[above] > x[below], x[above] - x[below], np.inf
            )
            block[band, pixel] = (1 - share) * block[below, pixel] + share * block[above, pixel]
        return block


def thinned(mask: np.ndarray, most: int) -> np.ndarray:
    """Return `mask` with at most so many of its pixels, drawn at random but always alike."""
    kept = np.zeros(mask.shape, bool)
    kept.flat[np.random.default_rng(0).permutation(np.flatnonzero(mask))[:most]] = True
    return kept


def relative_noise(differences: np.ndarray, harmless: float, margin: float = 1) -> np.ndarray:
    """Return each band's noise over `margin` times that of the median band, and at least 1.

    Noise is what the `differences` between spectra, (count, bands), do not share with the
    neighbouring bands. Up to `harmless` it counts as none.
    """
    bends = np.abs(np.diff(differences, 2, axis=1)).T.copy()
    roughness = np.sort(bends)[:, len(differences) // 2]  # several times quicker than `np.median`
    usual = max(margin * np.median(roughness), harmless) or 1
    return np.pad(np.maximum(roughness / usual, 1), 1, "edge")


def _unmasked(data: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """Return how many finite values each of these bands has. A finite sum vouches for all."""
    counts = np.full(len(bands), data[0].size)
    if data.dtype.kind == "f" and len(bands):
        with np.errstate(all="ignore"):
            sums = np.einsum("brc->b", data[bands.min() : bands.max() + 1])[bands - bands.min()]
        for index in np.flatnonzero(~np.isfinite(sums)):
            counts[index] = np.count_nonzero(np.isfinite(data[bands[index]]))
    return counts


def _as_slice(indices: np.ndarray) -> slice | np.ndarray:
    """A slice takes a view, where indices take a copy."""
    return slice(indices[0], indices[-1] + 1) if (np.diff(indices) == 1).all() else indices
