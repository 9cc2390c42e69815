"""Photographs that ship with scikit-image. They are for testing; nothing is trained on them."""

import numpy as np

from napari_spi.scenes.resize import fit_scene

SIX_PICTURES = ("camera", "astronaut", "coffee", "chelsea", "rocket", "stereo_motorcycle")
# Kept apart to confirm settings that were tuned on the six.
HELD_OUT = ("coins", "moon", "brick", "immunohistochemistry", "retina", "cell", "page", "clock")


def photograph(name: str, size: int, *, colour: bool = False) -> np.ndarray:
    """Return the centre of a scikit-image picture as `size`×`size`, from 0 to 1."""
    from skimage import data

    picture = getattr(data, name)()
    if isinstance(picture, tuple):  # a stereo pair
        picture = picture[0]
    return fit_scene(picture, (size, size), colour=colour) / 255
