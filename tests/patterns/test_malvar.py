import numpy as np
import pytest
from scipy import ndimage
from skimage.transform import rescale

from napari_spi.patterns.bayer import PHASES, Bayer, malvar

MOSAIC = np.random.default_rng(0).random((6, 8))


def filtered(corner):
    """The mosaic under the 5×5 filter with this top-left 3×3, given in eighths."""
    return ndimage.correlate(MOSAIC, np.pad(corner, (0, 2), mode="reflect") / 8, mode="mirror")


@pytest.mark.parametrize("phase", PHASES)
def test_equals_the_published_filters(phase):
    along = np.array([[0, 0, 0.5], [0, -1, 0], [-1, 4, 5]])
    diagonal = filtered([[0, 0, -1.5], [0, 2, 0], [-1.5, 0, 6]])
    red, green, blue = Bayer(1, phase).mask(MOSAIC.shape)
    colour = malvar(MOSAIC[None], Bayer(1, phase))[0]
    expected = np.where(green, MOSAIC, filtered([[0, 0, -1], [0, 0, 2], [-1, 2, 4]]))
    np.testing.assert_allclose(colour[1], expected)
    for own, channel in (red, colour[0]), (blue, colour[2]):
        at_green = np.where(own.any(axis=1, keepdims=True), filtered(along), filtered(along.T))
        np.testing.assert_allclose(channel, np.select([own, green], [MOSAIC, at_green], diagonal))


def test_wide_cells_are_demosaiced_small_and_enlarged_linearly():
    wide = malvar(np.kron(MOSAIC, np.ones((4, 4)))[None], Bayer(4))[0]
    small = malvar(MOSAIC[None], Bayer(1))[0]
    np.testing.assert_allclose(wide, rescale(small, 4, order=1, mode="edge", channel_axis=0))
