import numpy as np
import pytest

from napari_spi.errors import SpiError
from napari_spi.scenes.catalogue import SCENES, make_scene


@pytest.mark.parametrize("name", SCENES)
def test_a_scene_has_the_size_asked_for_and_fills_the_unit_range(name):
    data = make_scene(name, (32, 64)).data
    assert (data.shape[-2:], data.dtype) == ((32, 64), np.float32)
    assert 0 <= data.min() < 0.2
    assert 0.7 < data.max() <= 1


def test_the_colour_photograph_has_colour():
    data = make_scene("colour-photograph", 16, colour=True).data
    assert np.abs(data[..., 0] - data[..., 2]).mean() > 0.1


def test_the_infrared_scene_has_a_white_tile_and_absorbing_water():
    cube = make_scene("infrared", 64)
    assert (len(cube.data), *cube.wavelengths[[0, -1]]) == (512, 880, 1600)
    np.testing.assert_array_equal(cube.data[:, 14, 14], 1)
    assert cube.wavelengths[cube.data[:, 18, 44].argmin()] == pytest.approx(1450, abs=3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("moon", 8), "no scene"),
        (("text", 0), "pixels a side"),
        (("infrared", 1024), "up to 512"),
        (("infrared", 8, True), "cube"),
    ],
)
def test_an_impossible_scene_is_refused(arguments, cause):
    with pytest.raises(SpiError, match=cause):
        make_scene(*arguments)
