"""Whether a feature stands out from the errors of the picture that shows it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from napari_spi.data import ErrorModel, Picture
from napari_spi.errors import SpiError

SIGMAS_95 = 1.96  # standard deviations that hold 95 % of normal errors
_BEYOND_DOUBT = 5


@dataclass(frozen=True, eq=False)
class Contrast:
    """A difference and its error.

    Parameters
    ----------
    difference, error
        In the picture's unit; the error is one standard deviation. Each is a number, or an array
        ([frames,] [bands or colours]) like the picture's axes.

    Examples
    --------
    >>> from napari_spi.analysis.significance import Contrast
    >>> Contrast(0.5, 0.1).significant
    True
    """

    difference: Any
    error: Any

    @property
    def significant(self) -> Any:
        """Whether zero lies outside the 95 % interval."""
        return abs(self.difference) > SIGMAS_95 * self.error

    @property
    def verdict(self) -> str:
        """Of a single difference: "real", "probably real" or "within the error"."""
        if abs(self.difference) > _BEYOND_DOUBT * self.error:
            return "real"
        return "probably real" if self.significant else "within the error"

    def __getitem__(self, index: Any) -> Self:
        """Return the contrast in one frame, band or colour."""
        return type(self)(self.difference[index], self.error[index])

    def __str__(self) -> str:
        return self.sentence() if np.ndim(self.error) == 0 else repr(self)

    def sentence(self, what: str = "The region differs from its surroundings") -> str:
        """Say what a single difference is, and whether to believe it."""
        if not np.isfinite(self.difference + self.error):
            return "The region or its surroundings are masked here."
        sigmas = abs(self.difference) / (self.error or 1e-300)
        text = f"{what} by {self.difference:+.3g} ± {self.error:.2g}"
        if not self.significant:
            bound = abs(self.difference) + SIGMAS_95 * self.error
            return f"{text}, which its error can explain; anything there is below {bound:.2g}."
        if self.verdict == "real":
            return f"{text}, far beyond its error: it is real."
        return (
            f"{text}, or {sigmas:.1f} times its error: real with 95 % confidence if you chose the "
            "place beforehand. Among many places, some differ as much by chance."
        )


def contrast_test(picture: Picture, region: ArrayLike, background: ArrayLike) -> Contrast:
    """Return the mean of a region less that of its surroundings, with its error.

    The error covers the noise and what the patterns did not measure, and allows for neighbouring
    pixels that err together.

    Parameters
    ----------
    picture
        A reconstruction, or any picture that has an `uncertainty`.
    region, background
        Boolean masks (rows, cols). Pixels of the region do not count as background.

    Returns
    -------
    Contrast
        Numbers for a grey picture; otherwise one value for each frame, band or colour.

    Examples
    --------
    >>> spot = np.pad(np.ones((4, 4), bool), 6)
    >>> result = spi.reconstruct(spi.simulate(spot + 1.0, spi.Patterns.hadamard(16), snr_db=10))
    >>> spi.contrast_test(result, spot, ~spot).significant
    True
    """
    model, masks = _model(picture), _masks(picture, region, background)
    difference, weights, thinning = _difference(picture.channels, *masks)
    error = model.of_sum(weights) * thinning
    return Contrast(*(_shaped(picture, values) for values in (difference, error)))


def surroundings(region: np.ndarray) -> np.ndarray:
    """Return a ring around `region`, about as wide as the region's radius."""
    from scipy.ndimage import distance_transform_edt

    return (distance_transform_edt(~region) <= max(2, region.sum() ** 0.5 / 2)) & ~region


def region_mean(picture: Picture, region: ArrayLike) -> Contrast:
    """As `contrast_test`, against zero instead of a background."""
    mean, weights, thinning = _difference(picture.channels, *_masks(picture, region, None))
    error = _model(picture).of_sum(weights) * thinning
    return Contrast(_shaped(picture, mean), _shaped(picture, error))


def line_test(
    cube: Picture,
    region: ArrayLike,
    background: ArrayLike | None,
    wavelength: float,
    width: float,
) -> Contrast:
    """Return the height of a spectral line in a region, less that in its surroundings.

    The height is the mean of the bands within `width`, less the straight continuum through as wide
    a shoulder on either side. It is negative for an absorption line.

    Parameters
    ----------
    cube
        A reconstructed cube, or a time series of them.
    region, background
        Boolean masks (rows, cols). With no background, it is the region's own line.
    wavelength, width
        The line's centre and full width in nm, or in bands if the cube has no wavelengths.

    Returns
    -------
    Contrast
        Numbers, or one value for each frame.

    Examples
    --------
    >>> spot, scene = np.pad(np.ones((4, 4), bool), 6), np.ones((5, 16, 16))
    >>> scene[2, spot] = 0.5
    >>> cube = spi.reconstruct(spi.simulate(scene, spi.Patterns.hadamard(16)), "pinv")
    >>> round(spi.line_test(cube, spot, ~spot, wavelength=2, width=1).difference, 2)
    -0.5
    """
    if cube.kind != "cube":
        raise SpiError("A spectral line needs a cube.")
    model, masks = _model(cube), _masks(cube, region, background)
    difference, weights, thinning = _difference(cube.channels, *masks)
    positions = np.arange(difference.shape[1]) if cube.wavelengths is None else cube.wavelengths
    factors = _line_factors(positions, np.isfinite(difference).all(axis=0), wavelength, width)
    used = factors != 0
    height = difference[:, used] @ factors[used]
    error = model.of_line(weights, factors) * thinning[:, used].max(axis=1)
    return Contrast(*(v if cube.times is not None else v.item() for v in (height, error)))


def _line_factors(
    positions: np.ndarray, usable: np.ndarray, centre: float, width: float
) -> np.ndarray:
    """Return the factor of each band. Line and shoulders each have at least the nearest band."""
    if not (positions.min() <= centre <= positions.max() and width >= 0):
        raise SpiError(
            f"The line must lie from {positions.min():g} to {positions.max():g}, "
            "and its width cannot be negative."
        )

    def nearest(distance: np.ndarray, among: np.ndarray, reach: float) -> np.ndarray:
        if not among.any():
            raise SpiError("The line needs unmasked bands on both sides of it, for its continuum.")
        return among & (distance <= max(reach, distance[among].min()))

    offset = positions - centre
    line = nearest(np.abs(offset), np.ones_like(usable), width / 2) & usable
    if not line.any():
        raise SpiError(f"The bands at {centre:g} are masked.")
    below = nearest(-offset, usable & (offset < offset[line].min()), 1.5 * width)
    above = nearest(offset, usable & (offset > offset[line].max()), 1.5 * width)
    low, middle, high = (offset[part].mean() for part in (below, line, above))
    share = (middle - low) / (high - low)
    return line / line.sum() - (1 - share) * below / below.sum() - share * above / above.sum()


def _model(picture: Picture) -> ErrorModel:
    if not isinstance(picture, Picture) or (model := picture.error_model) is None:
        raise SpiError(
            "This picture has no error bars. Reconstruct it from its measurement, and test that."
        )
    return model


def _masks(picture: Picture, region: ArrayLike, background: ArrayLike | None) -> list[np.ndarray]:
    masks, shape = {"region": np.asarray(region, bool)}, picture.channels.shape[2:]
    if background is not None:
        masks["background"] = np.asarray(background, bool)
    for name, mask in masks.items():
        if mask.shape != shape:
            raise SpiError(f"The {name} has the shape {mask.shape}, but the picture {shape}.")
        if name == "background":
            mask = masks[name] = mask & ~masks["region"]
        if not mask.any():
            outside = " outside the region" * (name == "background")
            raise SpiError(f"The {name} covers no pixel of the picture{outside}.")
    return [*masks.values()]


def _difference(planes: np.ndarray, *masks: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the first mean less any second, and the pixels' weights in that.

    Masked values are left out; the third array is the factor by which that raises the error.
    """
    difference, weights = np.zeros(planes.shape[:2]), np.zeros(planes.shape[2:])
    thinning = np.ones(planes.shape[:2])
    for sign, mask in zip((1, -1), masks, strict=False):
        values = planes[..., mask]
        known = np.isfinite(values)
        count = np.where(known.any(axis=2), known.sum(axis=2), np.nan)
        difference += sign * values.sum(axis=2, dtype=np.float64, where=known) / count
        weights += sign * mask / mask.sum()
        thinning = np.maximum(thinning, np.sqrt(mask.sum() / count))
    return difference, weights, thinning


def _shaped(picture: Picture, values: np.ndarray) -> Any:
    """Leave out the axes of (frames, bands or colours) that the picture lacks."""
    values = values[:, 0] if picture.kind == "grey" else values
    values = values[0] if picture.times is None else values
    return values if values.ndim else values.item()
