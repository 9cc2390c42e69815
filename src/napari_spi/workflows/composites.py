"""Colour pictures made from a cube."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from napari_spi.data import Picture
from napari_spi.errors import SpiError
from napari_spi.options import Settings, option
from napari_spi.workflows.spectra import WAVELENGTH, band_positions, stack_axis

_VISIBLE = (450, 650)  # the least that true colour needs, in nm
# The CIE 1931 observer's X, Y and Z as lobes (height, peak, σ below, σ above), as fitted by
# Wyman, Sloan and Shirley, Journal of Computer Graphics Techniques 2(2), 2013.
_OBSERVER = (
    ((1.056, 599.8, 37.9, 31.0), (0.362, 442.0, 16.0, 26.7), (-0.065, 501.1, 20.4, 26.2)),
    ((0.821, 568.8, 46.9, 40.5), (0.286, 530.9, 16.3, 31.1)),
    ((1.217, 437.0, 11.8, 36.0), (0.681, 459.0, 26.0, 13.8)),
)


@dataclass(frozen=True, kw_only=True)
class CompositeSettings(Settings):
    colours: Literal["true", "false"] | None = option(
        None,
        "True: as the eye would see it. False: any three bands. Automatic is true colour if the "
        "cube covers the visible and no band is named.",
        main=True,
    )
    red: float | None = option(None, "False colour: the band shown as red, in nm.", main=True)
    green: float | None = option(None, "False colour: the band shown as green, in nm.", main=True)
    blue: float | None = option(None, "False colour: the band shown as blue, in nm.", main=True)


def composite(cube: Picture, settings: CompositeSettings) -> Picture:
    """Return a cube in true or false colour.

    Parameters
    ----------
    cube : (bands, rows, cols)
    settings : true colour, or the wavelengths in nm to show as red, green and blue

    Returns
    -------
    Picture (rows, cols, 3) from 0 to 1, with a "description" in its metadata

    Examples
    --------
    >>> cube = spi.Cube(np.ones((3, 4, 4)), [900, 1200, 1500])
    >>> composite(cube, CompositeSettings()).metadata["description"]
    'Red, green and blue show 1500, 1200, 900 nm.'
    """
    positions, chosen = band_positions(cube), (settings.red, settings.green, settings.blue)
    lit = np.flatnonzero([np.isfinite(band).any() for band in cube.data])
    if not len(lit):
        raise SpiError("Every band of the cube is masked.")
    low, high = positions[lit].min(), positions[lit].max()
    in_nm = stack_axis(cube).title == WAVELENGTH
    visible = in_nm and low <= _VISIBLE[0] and high >= _VISIBLE[1]
    if settings.colours == "true" and not visible:
        raise SpiError("True colour needs a cube that covers 450 to 650 nm; choose false colour.")
    if settings.colours == "true" or (visible and not settings.colours and set(chosen) == {None}):
        about = {"description": "True colour."}
        return Picture(_true_colour(cube, lit), metadata=about, geometry=cube.geometry)
    bands = []
    for position, share in zip(chosen, (5 / 6, 1 / 2, 1 / 6), strict=True):
        position = low + share * (high - low) if position is None else position
        if not low - 1 <= position <= high + 1:
            raise SpiError(f"The cube covers {low:g} to {high:g}, which leaves out {position:g}.")
        bands.append(lit[np.abs(positions[lit] - position).argmin()])
    listed = ", ".join(f"{round(positions[band], 1):g}" for band in bands)
    where = f"{listed} nm" if in_nm else f"{'bands' if cube.times is None else 'frames'} {listed}"
    data = np.empty((*cube.data.shape[1:], 3), np.float32)
    for channel, band in enumerate(cube.data[index] for index in bands):
        black, white = np.percentile(band[np.isfinite(band)], (1, 99))
        data[..., channel] = np.nan_to_num((band - black) / (white - black or 1)).clip(0, 1)
    about = {"description": f"Red, green and blue show {where}."}
    return Picture(data, metadata=about, geometry=cube.geometry)


def _true_colour(cube: Picture, bands: np.ndarray) -> np.ndarray:
    """Return sRGB, balanced so that a flat spectrum is grey and the brightest parts reach 1."""
    from skimage.color.colorconv import rgb_from_xyz

    bands = bands[np.argsort(band_positions(cube)[bands])]
    wavelengths = band_positions(cube)[bands]
    xyz = np.zeros((3, len(bands)))
    for response, lobes in zip(xyz, _OBSERVER, strict=True):
        for height, peak, below, above in lobes:
            sigma = np.where(wavelengths < peak, below, above)
            response += height * np.exp(-0.5 * ((wavelengths - peak) / sigma) ** 2)
    weights = rgb_from_xyz @ (xyz * np.gradient(wavelengths))
    if (weights.sum(axis=1) <= 0).any():
        raise SpiError("The cube has too few visible bands for true colour; choose false colour.")
    weights /= weights.sum(axis=1, keepdims=True)
    linear = np.zeros((3, *cube.data.shape[1:]), np.float32)
    for band, weight in zip(bands, weights.T.astype(np.float32), strict=True):
        if np.abs(weight).max() > 1e-7:
            linear += weight[:, None, None] * cube.data[band]
    linear = np.nan_to_num(np.moveaxis(linear, 0, -1)).clip(0)
    linear = (linear / (np.percentile(linear, 99.5) or 1)).clip(0, 1)
    encoded = np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
    return np.ascontiguousarray(encoded, np.float32)
