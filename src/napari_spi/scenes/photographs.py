"""Photographs that ship with scikit-image. They are for testing; nothing is trained on them."""

import numpy as np

from napari_spi.scenes.resize import fit_scene

SIX_PICTURES = ("camera", "astronaut", "coffee", "chelsea", "rocket", "stereo_motorcycle")
# Kept apart to confirm settings that were tuned on the six.
HELD_OUT = ("coins", "moon", "brick", "immunohistochemistry", "retina", "cell", "page", "clock")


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
