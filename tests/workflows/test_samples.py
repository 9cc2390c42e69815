import numpy as np
import pytest

import napari_spi as spi
from napari_spi.scenes.catalogue import make_scene
from napari_spi.workflows.samples import CAPTURES


@pytest.mark.parametrize("name", CAPTURES)
def test_a_sample_capture_shows_its_scene(name):
    capture = CAPTURES[name]
    picture = spi.reconstruct(capture.measurement(), "pinv")
    scene = make_scene(capture.scene, capture.settings.size)
    ours, truth = picture.data, scene.data
    if scene.kind == "cube":
        assert picture.wavelengths[20] == pytest.approx(scene.wavelengths[160:168].mean(), abs=0.01)
        ours, truth = ours[20], truth[164]
    assert np.corrcoef(ours.ravel(), truth.ravel())[0, 1] > 0.9
