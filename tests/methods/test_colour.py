import numpy as np
import pytest

import napari_spi as spi
from napari_spi.patterns.bayer import CELLS, PHASES, Bayer, malvar
from napari_spi.scenes.photographs import photograph
from tests.cases import psnr


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("method", ["pinv", "gd", "tv"])
def test_malvar_recovers_a_flat_colour(method, cell, phase):
    scene = np.broadcast_to([0.9, 0.5, 0.2], (32, 32, 3))
    measurement = spi.simulate(scene, spi.Patterns.hadamard(32, bayer=Bayer(cell, phase)))
    result = spi.reconstruct(measurement, method, demosaic="malvar", noise=0)
    assert result.kind == "colour"
    np.testing.assert_allclose(result.data, scene, atol=1e-4)


def test_malvar_has_the_published_weights():
    mosaic = np.zeros((1, 12, 12))
    mosaic[0, 6, 6] = 8  # one red sample
    red, green, blue = malvar(mosaic, Bayer())[0]
    assert red[6, 4:9].tolist() == [0, 4, 8, 4, 0] and red[5, 5] == 2
    assert green[6, 4:9].tolist() == [-1, 0, 4, 0, -1]
    assert blue[6, 4:9].tolist() == [-1.5, 0, 6, 0, -1.5]


def test_the_colour_order_beats_extended_bayer_and_joint_tv_beats_malvar():
    scene = photograph("coffee", 64, colour=True)

    def score(cell, order=None, **options):
        measurement = spi.simulate(scene, spi.Patterns.hadamard(64, 0.05, order, bayer=cell))
        return psnr(spi.reconstruct(measurement, "tv", **options).data, scene)

    extended = max(score(cell, "cake-cutting") for cell in CELLS)
    classical = max(score(cell, "cake-cutting", demosaic="malvar") for cell in CELLS)
    assert score(1) > extended + 0.5
    assert extended > classical


@pytest.mark.parametrize("method", ["dgi", "pinv", "gd", "tv"])
@pytest.mark.parametrize("phase", PHASES)
def test_every_classical_method_gives_the_right_hues(method, phase):
    scene = np.zeros((32, 32, 3))
    scene[:, :16, 0] = scene[:, 16:, 2] = 1
    patterns = spi.Patterns.hadamard(32, 0.2, bayer=Bayer(1, phase))
    result = spi.reconstruct(spi.simulate(scene, patterns), method)
    np.testing.assert_allclose(
        result.data[:, np.r_[:12, 20:32]], scene[:, np.r_[:12, 20:32]], atol=0.1
    )
