"""Fits pictures to the patterns' size. scikit-image's are for tests; nothing is trained on them."""

import numpy as np

from napari_spi.data import Kind, kind_of

SIX_PICTURES = ("camera", "astronaut", "coffee", "chelsea", "rocket", "stereo_motorcycle")
# Kept apart to confirm settings that were tuned on the six.
HELD_OUT = ("coins", "moon", "brick", "immunohistochemistry", "retina", "cell", "page", "clock")
_LUMINANCE = np.array([0.2125, 0.7154, 0.0721], np.float32)


def photograph(name: str, size: int, *, colour: bool = False) -> np.ndarray:
    """Return the central square of a scikit-image picture, resized.

    Parameters
    ----------
    name : a picture in `skimage.data`, such as one of `SIX_PICTURES`
    size : the side, in pixels
    colour : whether to give red, green and blue

    Returns
    -------
    float32 array (size, size[, 3]), from 0 to 1

    Examples
    --------
    >>> photograph("coffee", 32, colour=True).shape
    (32, 32, 3)
    """
    from skimage import data

    picture = getattr(data, name)()
    if isinstance(picture, tuple):  # a stereo pair
        picture = picture[0]
    return fit_scene(picture, (size, size), colour=colour) / 255


def fit_scene(
    picture: np.ndarray, shape: tuple[int, int], *, colour: bool = False, kind: Kind | None = None
) -> np.ndarray:
    """Centre-crop and resize `picture` with anti-aliasing, as float32 in its own units.

    A colour picture becomes grey unless `colour` is set, which makes a grey one colour.
    """
    from skimage.transform import resize

    kind = kind or kind_of(picture)
    if kind == "colour":
        picture = np.moveaxis(picture, -1, 0) if colour else picture @ _LUMINANCE
    rows, cols = picture.shape[-2:]
    zoom = min(rows / shape[0], cols / shape[1])
    height, width = (max(1, round(side * zoom)) for side in shape)
    top, left = (rows - height) // 2, (cols - width) // 2
    fitted = picture[..., top : top + height, left : left + width].astype(np.float32)
    if (height, width) != shape:
        planes = fitted.reshape(-1, height, width)
        resized = [resize(plane, shape, anti_aliasing=zoom > 1) for plane in planes]
        fitted = np.reshape(resized, (*fitted.shape[:-2], *shape))
    if colour and kind != "cube":
        return np.ascontiguousarray(np.moveaxis(np.broadcast_to(fitted, (3, *shape)), 0, -1))
    return fitted
