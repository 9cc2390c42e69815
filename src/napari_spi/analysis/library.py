"""Spectral libraries: named reference spectra, and how one is taken from a cube."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from napari_spi.analysis import angles
from napari_spi.analysis.angles import FEWEST_BANDS, TINY, unit_length
from napari_spi.analysis.resampling import BAND, NM, Grid, cube_grid
from napari_spi.analysis.spectra import SpectraTable, as_cube, thinned
from napari_spi.data import Picture
from napari_spi.data.raw import one_each
from napari_spi.errors import SpiError

UNKNOWN = "unknown"

_MOST_RECORDED = 2**16  # values of a library in a result's provenance
_MOST_PIXELS, _NOISE_PIXELS = 2048, 128  # of a region: for its mean, and for its noise
_REACH = 3  # of the window around a pin, in pixels
_WITHIN_NOISE = 1.25  # times the misfit that noise gives, up to which a pin's neighbour is alike


@dataclass(frozen=True, eq=False)
class Reference:
    """One spectrum of a library.

    Parameters
    ----------
    name
        The material. Spectra that share a name are variants of one material.
    values, wavelengths
        (bands,) with NaN where masked, and their positions in `unit`, in any order. Without
        positions, the spectrum must have the bands of the cube.
    quantity
        As in a `Picture`, such as "reflectance"; None means whatever the cube holds.
    spread
        By how many degrees the material's own pixels may depart from it, beyond their noise.

    Examples
    --------
    >>> Reference("talc", [0.6, 0.3, 0.8], [1380, 1391, 1400], "reflectance").name
    'talc'
    """

    name: str
    values: np.ndarray = field(repr=False)
    wavelengths: np.ndarray | None = field(default=None, repr=False)
    quantity: str | None = None
    spread: float = 0.0
    unit: str = NM

    def __post_init__(self) -> None:
        name = checked_name(self.name)
        try:
            values, spread = np.array(self.values, float), float(self.spread)
        except (TypeError, ValueError):
            raise SpiError(f"The spectrum of {name} must be a list of numbers.") from None
        values[~np.isfinite(values)] = np.nan
        if values.ndim != 1 or np.count_nonzero(~np.isnan(values)) < FEWEST_BANDS:
            raise SpiError(
                f"The spectrum of {name} must be one row of {FEWEST_BANDS} or more values."
            )
        if not 0 <= spread <= 90:
            raise SpiError(f"The spread of {name} must lie from 0 to 90 degrees.")
        if not isinstance(self.quantity, str | None) or not isinstance(self.unit, str):
            raise SpiError(f"The quantity and the unit of {name} must be text.")
        wavelengths = one_each(self.wavelengths, "wavelengths", len(values), f"values of {name}")
        vars(self).update(name=name, values=values, wavelengths=wavelengths, spread=spread)

    @classmethod
    def on(
        cls, grid: Grid, name: str, values: Any, quantity: Any = None, spread: float = 0
    ) -> Self:
        if grid.unit == BAND:
            return cls(name, values, None, quantity, spread)
        return cls(name, values, grid.positions, quantity, spread, grid.unit)

    @property
    def grid(self) -> Grid:
        if self.wavelengths is None:
            return Grid(np.arange(len(self.values), dtype=float), BAND)
        return Grid(self.wavelengths, self.unit)

    def to_values(self) -> dict[str, Any]:
        """Return the fields as JSON values."""
        values = [None if value != value else value for value in self.values.tolist()]
        axis = None if self.wavelengths is None else self.wavelengths.tolist()
        return vars(self) | {"values": values, "wavelengths": axis}


class Library(tuple[Reference, ...]):
    """A tuple of `Reference`s."""

    __slots__ = ()

    @property
    def names(self) -> tuple[str, ...]:
        """Each material once."""
        return tuple(dict.fromkeys(one.name for one in self))

    def to_values(self) -> list[dict[str, Any]] | None:
        large = sum(len(one.values) for one in self) > _MOST_RECORDED
        return None if large else [one.to_values() for one in self]


def checked_name(name: object) -> str:
    if not (text := str(name).strip()):
        raise SpiError("A material needs a name.")
    if text.casefold() == UNKNOWN:
        raise SpiError(f"The name {text!r} is kept for pixels that match nothing; choose another.")
    return text


def as_library(spectra: Mapping[Any, Any] | Iterable[Any]) -> Library:
    """Return references, or their `to_values`, or a dict of spectra by name, as a library.

    In a dict, a spectrum is its values, a pair (wavelengths, values), or an object with both.
    """
    if isinstance(spectra, Mapping):
        spectra = [_named(name, spectrum) for name, spectrum in spectra.items()]
    try:
        return Library(one if isinstance(one, Reference) else Reference(**one) for one in spectra)
    except TypeError:
        raise SpiError("A library is a file, a dict of spectra by name, or references.") from None


def _named(name: str, spectrum: Any) -> Reference:
    if isinstance(spectrum, Reference):
        return replace(spectrum, name=name)
    if hasattr(spectrum, "wavelengths") and hasattr(spectrum, "values"):
        return Reference(name, spectrum.values, spectrum.wavelengths)
    if isinstance(spectrum, tuple | list) and len(spectrum) == 2 and np.ndim(spectrum[0]):
        return Reference(name, spectrum[1], spectrum[0])
    return Reference(name, spectrum)


def take_reference(cube: Picture | ArrayLike, name: str, where: ArrayLike) -> Reference:
    """Name a pin or a region of a cube, for a library.

    Parameters
    ----------
    cube : (bands, rows, cols)
    name : the material
    where : one pixel (row, col), or booleans (rows, cols)

    Returns
    -------
    Reference, with the mean spectrum and its spread. A region leaves out a minority that is unlike
    the rest, as at an edge. A pin takes in the pixels nearby that differ from it only by noise.

    Examples
    --------
    >>> spi.take_reference(np.ones((3, 4, 4)), "tile", (1, 2)).values
    array([1., 1., 1.])
    """
    table = SpectraTable(cube := as_cube(cube))
    mask = marked_pixels(name, where, table.pixels.shape)
    near = mask.copy() if mask.sum() == 1 else thinned(mask & table.pixels, _MOST_PIXELS)
    if mask.sum() == 1:
        first, last = np.argwhere(mask)[0] + np.array([[-_REACH], [_REACH + 1]])
        near[max(first[0], 0) : last[0], max(first[1], 0) : last[1]] = True
    spectra, marked = table.take(near), mask[near & table.pixels]
    if not (light := angles.linear(spectra, cube.quantity))[marked].any():
        raise SpiError(f"There is no light, or only masked values, where {name} is marked.")
    alike, spread = _alike(light, marked)
    values = table.to_bands(spectra[alike].mean(axis=0, dtype=float))
    return Reference.on(cube_grid(cube), name, values, cube.quantity, spread)


def _alike(spectra: np.ndarray, marked: np.ndarray) -> tuple[np.ndarray, float]:
    """Return which spectra are like the `marked` ones, and their spread in degrees."""
    shapes = unit_length(spectra)
    harmless = float(angles.misfit_at(angles.TOLERANCE))
    spectra = spectra * angles.band_weights(shapes - np.median(shapes, axis=0), harmless)
    shapes, energies = unit_length(spectra), np.sum(spectra**2, axis=1) + TINY
    noise = _noise_energy(spectra[:: len(spectra) // _NOISE_PIXELS + 1]) / energies
    misfits = 1 - (shapes @ unit_length(np.median(shapes[marked], axis=0))) ** 2
    if marked.all():
        alike = misfits <= max(angles.upper_bound(misfits), harmless / 4)
    else:
        alike = marked | (misfits <= _WITHIN_NOISE * (noise + noise[marked]))
    mean = unit_length(spectra[alike].mean(axis=0))
    residuals = shapes[alike] - np.outer(shapes[alike] @ mean, mean)
    # Noise changes from band to band, and the material's own variation hardly does.
    whole, rough = np.sum(residuals**2, axis=1), np.sum(np.diff(residuals) ** 2, axis=1) / 2
    excess = angles.upper_bound(whole) - angles.upper_bound(rough)
    variance = max(excess, 0) + np.median(noise[alike]) / alike.sum()
    return alike, float(angles.angle_at(variance))


def marked_pixels(name: str, where: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Return one pixel (row, col), or a mask, as booleans of `shape`."""
    where, mask, size = np.asarray(where), np.zeros(shape, bool), f"{shape[0]}×{shape[1]}"
    if where.shape == (2,) and where.dtype.kind in "iu":
        if not ((where >= 0) & (where < shape)).all():
            place = f"row {where[0]}, column {where[1]}"
            raise SpiError(f"The pin {name}, at {place}, lies outside the {size} picture.")
        mask[tuple(where)] = True
    elif where.shape == shape and where.dtype.kind in "biuf":
        mask = np.nan_to_num(where) != 0
    if not mask.any():
        raise SpiError(f"Give {name} as a pixel (row, col), or a {size} mask that marks some.")
    return mask


def _noise_energy(spectra: np.ndarray) -> float:
    """Return the usual squared noise in a spectrum, from each one's likeness to its closest."""
    shapes = unit_length(spectra.astype(float))
    cosines = shapes @ shapes.T - 2 * np.eye(len(shapes))
    energies = np.sum(spectra**2, axis=1) * (1 - cosines.max(axis=1))
    return float(np.median(energies)) if len(spectra) > 1 else 0.0
