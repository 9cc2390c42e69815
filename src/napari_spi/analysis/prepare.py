"""Prepares spectra: masks bad bands, smooths, removes a baseline, normalises, differentiates."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from napari_spi.analysis import filters
from napari_spi.analysis.spectra import SpectraTable, band_at, band_positions, bands_in, unit_of
from napari_spi.analysis.steps import Step
from napari_spi.data import ErrorModel, Picture
from napari_spi.errors import SpiError, check_memory
from napari_spi.options import Settings, option

_RANGE = re.compile(r"(\d+(?:\.\d+)?)(?:-(\d+(?:\.\d+)?))?")


@dataclass(frozen=True, kw_only=True)
class PrepareSettings(Settings):
    """They act in this order. Band numbers stand in for nm if there are no wavelengths."""

    mask: str | None = option(
        None, "Bad bands, in nm, such as 1350-1450, 1590.", unset="none", main=True
    )
    smooth: float = option(
        0.0, "Width of the Savitzky–Golay window, in nm; 0 leaves the noise.", low=0, main=True
    )
    baseline: Literal["none", "continuum", "rubberband", "polynomial"] = option(
        "none",
        "For dips, divide by the continuum. For peaks, subtract a rubber band or a polynomial.",
        main=True,
    )
    degree: int = option(3, "Degree of the polynomial baseline.", low=0, high=10, main=True)
    normalise: Literal["none", "maximum", "area", "snv"] = option(
        "none",
        "Scale each spectrum to a maximum or an area of 1, or to its standard normal variate.",
        main=True,
    )
    derivative: Literal[0, 1, 2] = option(0, "The derivative by wavelength.", main=True)

    @property
    def changes(self) -> list[str]:
        """A word or two for each thing that is done."""
        done = {
            "masked": self.mask,
            f"smoothed {self.smooth:g}": self.smooth,
            self.baseline: self.baseline != "none",
            self.normalise: self.normalise != "none",
            f"derivative {self.derivative}": self.derivative,
        }
        return [words for words, chosen in done.items() if chosen]


def prepare(cube: Picture | ArrayLike, **options: Any) -> Picture:
    """Mask bad bands, smooth, remove a baseline, normalise and differentiate, in that order.

    Parameters
    ----------
    cube
        (bands, rows, cols). Wavelengths may be uneven and unsorted, and values masked (NaN).
    **options
        `mask`, such as "1350-1450, 1590" in nm; `smooth`, a window in nm; `baseline`:
        "continuum", "rubberband", or "polynomial" of some `degree`; `normalise`: "maximum",
        "area" or "snv"; `derivative`: 1 or 2, per nm or nm².

    Returns
    -------
    Cube
        float32, on the same bands. It has error bars only if nothing but masking was done.

    Examples
    --------
    >>> cube = spi.Cube(np.reshape([2, 1.5, 4], (3, 1, 1)), [900, 950, 1000])
    >>> spi.prepare(cube, baseline="continuum").data.ravel()
    array([1. , 0.5, 1. ], dtype=float32)
    """
    return PREPARE(cube, options)


def prepared(cube: Picture, settings: PrepareSettings) -> Picture:
    """As `prepare`, with no record of the step."""
    if settings.baseline == "continuum" and cube.quantity == "absorbance":
        raise SpiError("Absorbance has peaks, not dips; choose rubberband or polynomial.")
    good = ~_bad_bands(cube, settings.mask or "")
    table = SpectraTable(cube, known=0, within=good)
    if settings.changes in (["maximum"], ["area"]) and table.is_whole:  # with no copy in between
        check_memory(4 * cube.data.size)
        sizes = table.apply(partial(_size, x=table.positions, measure=settings.normalise))
        data = filters.quotient(cube.data, table.to_images(sizes))
    else:
        data = table.to_cube(partial(_prepared, table.positions, settings))
    quantity, unit = _quantity(cube.quantity, settings), unit_of(cube)
    notes = [f"Made {quantity}: {', '.join(settings.changes) or 'unchanged'}."]
    if settings.mask:
        notes.append(f"Masked {np.count_nonzero(~good)} of {len(good)} bands.")
    if settings.smooth and settings.smooth < (least := 4 * np.median(np.diff(table.positions))):
        notes.append(f"A window under {least:.3g} {unit} holds too few bands to smooth much.")
    errors = None
    if settings.changes in ([], ["masked"]):
        errors = cube.derived_errors(ErrorModel.scaled, np.where(good, 1, np.nan)[:, None, None])
    elif cube.errors is not None:
        notes.append("The result has no error bars.")
    made = cube.like(data, {"description": " ".join(notes)})
    return replace(made, quantity=quantity, errors=errors)


def _prepared(x: np.ndarray, settings: PrepareSettings, raw: np.ndarray) -> np.ndarray:
    """A derivative's own fit smooths, so it takes the raw spectra, corrected as the smooth ones."""
    corrected = settings.baseline != "none" or settings.normalise != "none"
    smoothed = settings.smooth and (corrected or not settings.derivative)
    smooth = filters.savitzky_golay(raw, x, settings.smooth) if smoothed else raw
    both = [smooth, raw] if smoothed and settings.derivative else [smooth]
    if settings.baseline == "continuum":
        continuum = filters.upper_hull(smooth, x)
        both = [filters.quotient(one, continuum) for one in both]
    elif settings.baseline == "rubberband":
        hull = filters.upper_hull(-smooth, x)
        both = [one + hull for one in both]
    elif settings.baseline == "polynomial":
        baseline = filters.polynomial_baseline(smooth, x, settings.degree)
        both = [one - baseline for one in both]
    # The continuum is not positive where a spectrum ends in noise about zero.
    if (dark := np.isnan(both[0]) if settings.baseline == "continuum" else np.False_).any():
        both = [np.where(dark, np.float32(1), one) for one in both]
    if settings.normalise == "snv":
        mean = both[0].mean(axis=1, keepdims=True, dtype=np.float64).astype(np.float32)
        both = [one - mean for one in both]
    if settings.normalise != "none":
        size = _size(both[0], x, settings.normalise)[:, None]
        both = [filters.quotient(one, size) for one in both]
    made = both[-1]
    if settings.derivative:
        made = filters.savitzky_golay(made, x, settings.smooth, settings.derivative)
    return np.where(dark, np.float32(np.nan), made) if dark.any() else made


def _size(spectra: np.ndarray, x: np.ndarray, measure: str) -> np.ndarray:
    if measure == "maximum":
        return spectra.max(axis=1)
    if measure == "area":
        return np.abs(spectra) @ filters.trapezoid_weights(x)
    squares = np.einsum("pb,pb->p", spectra, spectra, dtype=np.float64)
    return np.sqrt(squares / max(len(x) - 1, 1)).astype(np.float32)


def _quantity(quantity: str, settings: PrepareSettings) -> str:
    if settings.baseline != "none":
        removed = "continuum" if settings.baseline == "continuum" else "baseline"
        quantity = f"{removed}-removed {quantity}"
    if settings.normalise != "none":
        by = "SNV" if settings.normalise == "snv" else settings.normalise
        quantity = f"{by}-normalised {quantity}"
    return ("", "1st derivative of ", "2nd derivative of ")[settings.derivative] + quantity


def _bad_bands(cube: Picture, text: str) -> np.ndarray:
    positions = band_positions(cube)
    bad = np.zeros(len(positions), bool)
    plain = re.sub(r" *(?:[-–−:]|to) *", "-", text.lower().replace("nm", ""))
    # With semicolons between the ranges, a comma is the decimal mark.
    plain = plain.replace(",", ".") if ";" in plain else plain
    for part in filter(None, re.split(r"[,;\s]+", plain)):
        if not (found := _RANGE.fullmatch(part)):
            raise SpiError(f"Write the bands to mask like 1350-1450, 1590, not {text[:60]!r}.")
        low, high = sorted(float(end or found[1]) for end in found.groups())
        if not found[2]:
            bad[band_at(cube, low)] = True
        elif positions.min() <= low and high <= positions.max():  # it may have been cut out before
            bad |= (positions >= low) & (positions <= high)
        else:
            bad |= bands_in(cube, low, high)
    if bad.all():
        raise SpiError("That would mask every band.")
    return bad


PREPARE = Step("prepare", "Prepare spectra", PrepareSettings, prepared)
