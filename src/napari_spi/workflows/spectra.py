"""The spectrum of a pixel or a region of a cube, and spectra as a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from os import PathLike

import numpy as np

from napari_spi.data.pictures import Picture
from napari_spi.errors import SpiError
from napari_spi.io.tables import write_csv

_VALUES_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class Spectrum:
    """One value per band, and for a region the standard deviation over its pixels."""

    name: str
    wavelengths: np.ndarray | None
    values: np.ndarray
    spread: np.ndarray | None = None
    counts: str = "band"  # what the values are numbered by, if there are no wavelengths


def band_word(cube: Picture) -> str:
    """Return what a cube is a stack of: "band", or "frame" for a time series."""
    return "band" if cube.times is None else "frame"


def band_positions(cube: Picture) -> np.ndarray:
    """Return a cube's wavelengths in nm or, if it has none, its band numbers from 0."""
    return np.arange(len(cube.data)) if cube.wavelengths is None else cube.wavelengths


def pixel_spectrum(cube: Picture, pixel: tuple[int, int], name: str) -> Spectrum:
    """Return the spectrum of one pixel.

    Parameters
    ----------
    cube : (bands, rows, cols)
    pixel : (row, col), from 0 at the top left
    name : for legends and column headings

    Returns
    -------
    Spectrum, with `values` (bands,) in the cube's unit and `wavelengths` in nm

    Examples
    --------
    >>> pixel_spectrum(spi.Cube(np.ones((2, 4, 4))), (1, 3), "tile").values
    array([1., 1.])
    """
    rows, cols = cube.data.shape[1:]
    if not (0 <= pixel[0] < rows and 0 <= pixel[1] < cols):
        raise SpiError(f"Row {pixel[0]}, column {pixel[1]} lies outside the {rows}×{cols} cube.")
    values = cube.data[:, pixel[0], pixel[1]].astype(np.float64)
    return Spectrum(name, cube.wavelengths, values, counts=band_word(cube))


def region_spectrum(cube: Picture, mask: np.ndarray, name: str) -> Spectrum:
    """Return the mean spectrum where `mask` is true, leaving out masked (NaN) values.

    Parameters
    ----------
    cube : (bands, rows, cols)
    mask : booleans (rows, cols)
    name : for legends and column headings

    Returns
    -------
    Spectrum, with the mean `values` and standard deviation `spread`, (bands,) in the cube's unit

    Examples
    --------
    >>> region_spectrum(spi.Cube(np.arange(8).reshape(2, 2, 2)), np.eye(2), "diagonal").values
    array([1.5, 5.5])
    """
    rows, cols = np.divmod(np.flatnonzero(mask), mask.shape[-1])  # far quicker than nonzero
    if not len(rows) or mask.shape != cube.data.shape[1:]:
        raise SpiError(f"The mask of {name} must have the shape of a band, and mark a pixel.")
    if len(rows) == 1:
        return pixel_spectrum(cube, (rows[0], cols[0]), name)
    mean, spread = np.empty((2, len(cube.data)))
    step = max(1, _VALUES_AT_ONCE // len(rows))
    for first in range(0, len(mean), step):
        bands = slice(first, first + step)
        values = cube.data[bands, rows, cols].astype(np.float64)
        known = np.isfinite(values)
        count = np.where(known.any(axis=1), known.sum(axis=1), np.nan)
        mean[bands] = values.sum(axis=1, where=known) / count
        squares = (values - mean[bands, None]) ** 2
        spread[bands] = np.sqrt(squares.sum(axis=1, where=known) / count)
    return Spectrum(name, cube.wavelengths, mean, spread, band_word(cube))


def write_spectra(path: str | PathLike[str], spectra: Sequence[Spectrum]) -> None:
    """Write a CSV file with a row per band. Each column of wavelengths serves those after it.

    Parameters
    ----------
    path : the file to write or replace
    spectra : each becomes a column, and a region's standard deviation another

    Examples
    --------
    >>> write_spectra("tile.csv", [Spectrum("tile", np.array([900, 950]), np.array([0.5, 0.6]))])
    >>> spi.read("tile.csv").wavelengths
    array([900., 950.])
    """
    header: list[str] = []
    columns: list[np.ndarray] = []
    axis = None
    for spectrum in spectra:
        known = spectrum.wavelengths
        positions = np.arange(len(spectrum.values)) if known is None else known
        if axis is None or not np.array_equal(axis, positions):
            axis = positions
            header.append(spectrum.counts if known is None else "wavelength (nm)")
            columns.append(positions)
        header.append(spectrum.name)
        columns.append(spectrum.values)
        if spectrum.spread is not None:
            header.append(f"{spectrum.name} standard deviation")
            columns.append(spectrum.spread)
    write_csv(path, header, zip_longest(*(column.tolist() for column in columns)))
