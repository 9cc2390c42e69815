"""Scores of a picture against a reference.

Both are arrays or `Picture`s of one shape: grey, colour or a cube. A value that is NaN in either
is masked, and left out.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_spi.errors import SpiError
from napari_spi.measurement.pictures import Picture

SSIM_WINDOW = 7

Scored = Picture | ArrayLike


def rmse(picture: Scored, reference: Scored) -> float:
    """Return the root mean squared difference, in the pictures' own unit."""
    squares = ((ours - theirs) ** 2 for ours, theirs in _plane_pairs(picture, reference))
    return math.sqrt(known_mean(squares))


def psnr(picture: Scored, reference: Scored, *, data_range: float) -> float:
    """Return the peak signal-to-noise ratio 20·log₁₀(data_range / RMSE), in dB."""
    _check_range(data_range)
    error = rmse(picture, reference)
    return 20 * math.log10(data_range / error) if error else math.inf


def ssim(picture: Scored, reference: Scored, *, data_range: float) -> float:
    """Return scikit-image's structural similarity, averaged over colours or bands."""
    _check_range(data_range)
    pairs = _plane_pairs(picture, reference)
    return known_mean(_similarity(ours, theirs, data_range) for ours, theirs in pairs)


def spectral_angle(picture: Scored, reference: Scored) -> float:
    """Return the mean of `spectral_angle_map`, in degrees."""
    return known_mean([spectral_angle_map(picture, reference)])


def spectral_angle_map(picture: Scored, reference: Scored) -> np.ndarray:
    """Return the angle between each pixel's two spectra or colours, in degrees.

    A pixel that is black in the reference has no angle and is NaN; one that is black only in the
    picture is 90° off.
    """
    ours, theirs = matched(picture, reference)
    if len(planes(ours)) == 1:
        raise SpiError("A spectral angle needs cubes or colour pictures, not grey ones.")
    sums = np.zeros((3, *planes(ours).shape[1:]))
    for a, b in _plane_pairs(ours, theirs):
        sums += np.nan_to_num([a * b, a * a, b * b])
    dot, norm, reference_norm = sums[0], np.sqrt(sums[1]), np.sqrt(sums[2])
    lengths = norm * reference_norm
    cosine = np.divide(dot, lengths, out=np.zeros_like(dot), where=lengths > 0)
    return np.where(reference_norm > 0, np.degrees(np.arccos(cosine.clip(-1, 1))), np.nan)


def difference(picture: Scored, reference: Scored) -> np.ndarray:
    """Return picture − reference, as float32."""
    ours, theirs = matched(picture, reference)
    return np.subtract(ours.data, theirs.data, dtype=np.float32)


def by_band(
    metric: Callable[..., float], picture: Scored, reference: Scored, **options: Any
) -> np.ndarray:
    """Return `metric` for each band or colour; NaN for one that is wholly masked."""
    return np.array(
        [
            np.nan if np.isnan(ours).all() else metric(ours, theirs, **options)
            for ours, theirs in _plane_pairs(picture, reference)
        ]
    )


def fit_units(picture: Scored, reference: Scored) -> tuple[float, float]:
    """Return the one scale and offset that bring scale·picture + offset closest to `reference`."""
    centre, level = (
        known_mean(pair[side] for pair in _plane_pairs(picture, reference)) for side in (0, 1)
    )
    variance = known_mean((a - centre) ** 2 for a, _ in _plane_pairs(picture, reference))
    covariance = known_mean((a - centre) * (b - level) for a, b in _plane_pairs(picture, reference))
    scale = covariance / variance if variance else 0.0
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


def planes(picture: Picture) -> np.ndarray:
    """Return a view of any picture as (bands or colours, rows, cols)."""
    if picture.kind == "colour":
        return np.moveaxis(picture.data, -1, 0)
    return picture.data.reshape(-1, *picture.data.shape[-2:])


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


def same_wavelengths(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    """Whether two equally long lists agree as far as files keep them; unknown ones fit any."""
    return first is None or second is None or np.allclose(first, second, rtol=1e-4)


def _plane_pairs(picture: Scored, reference: Scored) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield one band of each at a time, in double precision and with one mask for both."""
    for pair in zip(*map(planes, matched(picture, reference)), strict=True):
        both = np.array(pair, np.float64)
        both[:, ~np.isfinite(both).all(axis=0)] = np.nan
        yield both[0], both[1]


def known_mean(arrays: Iterable[np.ndarray]) -> float:
    """Return the mean of all values in `arrays` that are not NaN."""
    total, count = 0.0, 0
    for array in arrays:
        known = ~np.isnan(array)
        total, count = total + float(array.sum(where=known)), count + int(known.sum())
    if not count:
        raise SpiError("There is nothing to score: every value is masked or undefined.")
    return total / count


def _similarity(ours: np.ndarray, theirs: np.ndarray, data_range: float) -> np.ndarray:
    """Return the SSIM of every window inside the picture; NaN where it holds a masked value."""
    from scipy.ndimage import maximum_filter
    from skimage.metrics import structural_similarity

    if min(ours.shape) < SSIM_WINDOW:
        raise SpiError(f"SSIM needs pictures of at least {SSIM_WINDOW} pixels a side.")
    _, local = structural_similarity(
        np.nan_to_num(theirs), np.nan_to_num(ours), data_range=data_range, full=True
    )
    if (masked := np.isnan(ours)).any():
        local[maximum_filter(masked, SSIM_WINDOW)] = np.nan
    edge = SSIM_WINDOW // 2
    return local[edge:-edge, edge:-edge]


def _check_range(data_range: float) -> None:
    if not 0 < data_range < math.inf:
        raise SpiError(f"The data range must be a number above 0, not {data_range}.")
