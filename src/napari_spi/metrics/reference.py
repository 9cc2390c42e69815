"""Scores of a picture against a reference.

Both are arrays or `Picture`s of one shape: grey, colour or a cube. A value that is NaN in either
is masked, and left out.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_spi.data import Picture, same_wavelengths
from napari_spi.errors import SpiError

SSIM_WINDOW = 7
_BLOCK_VALUES = 2**15  # so many stay in the processor's cache

Scored = Picture | ArrayLike


def rmse(picture: Scored, reference: Scored) -> float:
    """Return the root mean squared difference.

    Parameters
    ----------
    picture, reference : (rows, cols[, 3]) or (bands, rows, cols), in one unit

    Returns
    -------
    float, in that unit

    Examples
    --------
    >>> rmse([[1, 5]], [[4, 2]])
    3.0
    """
    total, count = 0.0, 0
    for ours, theirs in _blocks(picture, reference):
        with np.errstate(invalid="ignore"):
            errors = np.subtract(ours, theirs, dtype=np.float64).ravel()
        if not math.isfinite(squares := errors @ errors):
            errors = errors[np.isfinite(errors)]
            squares = errors @ errors
        total, count = total + squares, count + errors.size
    return math.sqrt(_mean(total, count))


def psnr(picture: Scored, reference: Scored, *, data_range: float) -> float:
    """Return the peak signal-to-noise ratio 20·log₁₀(data_range / RMSE).

    Parameters
    ----------
    picture, reference : (rows, cols[, 3]) or (bands, rows, cols), in one unit
    data_range : the span of possible values, in that unit

    Returns
    -------
    float, in dB; infinite for equal pictures

    Examples
    --------
    >>> psnr([[1, 1]], [[0, 2]], data_range=10)
    20.0
    """
    _check_range(data_range)
    error = rmse(picture, reference)
    return 20 * math.log10(data_range / error) if error else math.inf


def ssim(picture: Scored, reference: Scored, *, data_range: float) -> float:
    """Return the structural similarity as scikit-image defines it, averaged over colours or bands.

    Parameters
    ----------
    picture, reference : (rows, cols[, 3]) or (bands, rows, cols), in one unit
    data_range : the span of possible values, in that unit

    Returns
    -------
    float, from −1 to 1: the mean over all 7×7 windows

    Examples
    --------
    >>> round(ssim(np.eye(8), np.eye(8), data_range=1), 3)
    1.0
    """
    _check_range(data_range)
    total, count, area = 0.0, 0, SSIM_WINDOW**2
    dim, flat = (0.01 * data_range * area) ** 2, (0.03 * data_range) ** 2 * area * (area - 1)
    for a, b, known in _zeroed_blocks(picture, reference):
        if min(a.shape[1:]) < SSIM_WINDOW:
            raise SpiError(f"SSIM needs pictures of at least {SSIM_WINDOW} pixels a side.")
        ours, theirs = _window_sums(a), _window_sums(b)
        product, squares = 2 * ours * theirs, ours**2 + theirs**2
        shared = 2 * area * _window_sums(a * b) - product + flat
        spread = area * _window_sums(a**2 + b**2) - squares + flat
        windows = (product + dim) * shared / ((squares + dim) * spread)
        if not known.all():  # leave out the windows that hold a masked value
            windows = windows[_window_sums(known.astype(np.uint8)) == area]
        total, count = total + windows.sum(), count + windows.size
    return _mean(total, count)


def _window_sums(planes: np.ndarray) -> np.ndarray:
    """Return the sum of each 7×7 window that lies within a plane.

    Adding shifted copies of the flat array is several times quicker than a filter.
    """
    sums = (planes := np.ascontiguousarray(planes)).ravel()
    for step in (planes.shape[2], 1):
        twos = sums[:-step] + sums[step:]
        sevens = twos[: -5 * step] + twos[2 * step : -3 * step]
        sevens += twos[4 * step : -step]
        sevens += sums[6 * step :]
        sums = sevens
    shape = np.subtract(planes.shape, (0, SSIM_WINDOW - 1, SSIM_WINDOW - 1))
    return np.lib.stride_tricks.as_strided(sums, shape, planes.strides, writeable=False)


def spectral_angle(picture: Scored, reference: Scored) -> float:
    """Return the mean angle between the two spectra or colours of each pixel.

    Parameters
    ----------
    picture, reference : (bands, rows, cols) or (rows, cols, 3), at any scale

    Returns
    -------
    float, in degrees

    Examples
    --------
    >>> round(spectral_angle([[[1, 1, 0]]], [[[1, 0, 0]]]))
    45
    """
    return mean_angle(spectral_angle_map(picture, reference))


def mean_angle(angles: np.ndarray) -> float:
    """Return the mean of a map of angles, over the pixels that have one."""
    return _mean(np.nansum(angles), (~np.isnan(angles)).sum())


def spectral_angle_map(picture: Scored, reference: Scored) -> np.ndarray:
    """Return the angle between each pixel's two spectra or colours, in degrees.

    A pixel that is black in the reference has no angle and is NaN; one that is black only in the
    picture is 90° off.
    """
    ours, theirs = matched(picture, reference)
    if len(ours.planes) == 1:
        raise SpiError("A spectral angle needs cubes or colour pictures, not grey ones.")
    sums = np.zeros((3, *ours.planes.shape[1:]))
    for a, b, _ in _zeroed_blocks(ours, theirs):
        for total, factors in zip(sums, ((a, b), (a, a), (b, b)), strict=True):
            total += np.einsum("brc,brc->rc", *factors)
    dot, norm, reference_norm = sums[0], np.sqrt(sums[1]), np.sqrt(sums[2])
    lengths = norm * reference_norm
    cosine = np.divide(dot, lengths, out=np.zeros_like(dot), where=lengths > 0)
    return np.where(reference_norm > 0, np.degrees(np.arccos(cosine.clip(-1, 1))), np.nan)


def difference(picture: Scored, reference: Scored) -> np.ndarray:
    """Return picture − reference.

    Parameters
    ----------
    picture, reference : (rows, cols[, 3]) or (bands, rows, cols), in one unit

    Returns
    -------
    float32 array of that shape and unit

    Examples
    --------
    >>> difference([[1, 5]], [[4, 2]]).tolist()
    [[-3.0, 3.0]]
    """
    ours, theirs = matched(picture, reference)
    return np.subtract(ours.data, theirs.data, dtype=np.float32)


def by_band(
    metric: Callable[..., float], picture: Scored, reference: Scored, **options: Any
) -> np.ndarray:
    """Return `metric` for each band or colour; NaN for one that is wholly masked."""
    pairs = zip(*(one.planes for one in matched(picture, reference)), strict=True)
    return np.array(
        [metric(*pair, **options) if np.isfinite(pair).all(0).any() else np.nan for pair in pairs]
    )


def fit_units(picture: Scored, reference: Scored) -> tuple[float, float]:
    """Return the one scale and offset that bring scale·picture + offset closest to `reference`."""
    blocks = _zeroed_blocks(picture, reference)
    sums = np.sum([(a.sum(), b.sum(), known.sum()) for a, b, known in blocks], axis=0)
    centre, level = _mean(sums[0], sums[2]), _mean(sums[1], sums[2])
    variance = covariance = 0.0
    for a, b, known in _zeroed_blocks(picture, reference):
        a = (a - centre) * known
        variance, covariance = variance + np.vdot(a, a), covariance + np.vdot(a, b - level)
    scale = float(covariance / variance) if variance else 0.0
    return scale, level - scale * centre


def natural_range(reference: Scored) -> float:
    """Return the data range that a reference suggests.

    That is 255 for 8-bit data, 1 for values from 0 to 1 that reach above 0.5, and otherwise the
    span from zero, or the lowest value if negative, to the highest.
    """
    data = as_picture(reference).data
    if data.dtype == np.uint8:
        return 255.0
    finite = np.isfinite(data)
    low, high = (float(extreme(data, where=finite, initial=0)) for extreme in (np.min, np.max))
    return 1.0 if low == high or (low == 0 and 0.5 < high <= 1) else high - low


def as_picture(picture: Scored) -> Picture:
    return picture if isinstance(picture, Picture) else Picture(np.asarray(picture))


def matched(picture: Scored, reference: Scored) -> tuple[Picture, Picture]:
    """Return both as pictures, or say why they cannot be compared."""
    ours, theirs = as_picture(picture), as_picture(reference)
    if ours.data.shape != theirs.data.shape:
        raise SpiError(
            f"The picture has the shape {ours.data.shape} but the reference {theirs.data.shape}; "
            "they must be the same."
        )
    if not same_wavelengths(ours.wavelengths, theirs.wavelengths):
        raise SpiError("The picture's bands lie at other wavelengths than the reference's.")
    return ours, theirs


def _blocks(picture: Scored, reference: Scored) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the same few bands of each at a time, so that no cube is ever copied whole."""
    ours, theirs = (one.planes for one in matched(picture, reference))
    step = max(1, _BLOCK_VALUES // ours[0].size)
    for first in range(0, len(ours), step):
        yield ours[first : first + step], theirs[first : first + step]


def _zeroed_blocks(
    picture: Scored, reference: Scored
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield blocks in double precision with 0 where either is masked, and where neither is."""
    for ours, theirs in _blocks(picture, reference):
        known = np.isfinite(ours) & np.isfinite(theirs)
        both = np.array((ours, theirs), np.float64)
        if not known.all():
            both[:, ~known] = 0
        yield both[0], both[1], known


def _mean(total: float, count: int) -> float:
    if not count:
        raise SpiError("There is nothing to score: every value is masked or undefined.")
    return float(total / count)


def _check_range(data_range: float) -> None:
    if not 0 < data_range < math.inf:
        raise SpiError(f"The data range must be a number above 0, not {data_range}.")
