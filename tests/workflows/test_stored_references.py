"""The dark and the white that a spectrometer stores beside its spectra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import napari_spi as spi
from napari_spi.workflows.importing import ImportSettings, import_capture

DARK, LAMP = np.array([100.0, 120, 90]), np.array([3000.0, 5000, 4000])
ALBEDO = np.random.default_rng(0).uniform(0.2, 0.8, (3, 4, 4))


@pytest.fixture
def readings():
    lit = spi.Patterns.hadamard(4, order="natural").to_array() > 0
    light = np.einsum("mrc,brc->mb", lit, ALBEDO) * LAMP / 16
    return spi.Readings(light + DARK, [500, 600, 700], dark=DARK, white=LAMP + DARK)


def imported(readings, **given):
    layout = {"size": 4, "order": "natural", "encoding": "single"}
    plain = {"correct_drift": False, "correct_faults": False}
    return import_capture(readings, ImportSettings(**layout, **plain, **given))


def test_they_survive_a_save_and_give_the_reflectance(readings, tmp_path):
    spi.save(tmp_path / "a.spi", readings)
    picture = spi.reconstruct(imported(spi.read(tmp_path / "a.spi")), "pinv")
    assert_allclose(picture.data / picture.white[:, None, None], ALBEDO, atol=1e-4)


def test_they_follow_the_chosen_column(readings):
    measurement = imported(readings, channel="2")
    assert_allclose([measurement.dark, measurement.white], [[120], [5000 / 16]])


def test_the_users_own_come_first(readings, tmp_path):
    np.savetxt(tmp_path / "white.txt", 2 * LAMP + 7)
    measurement = imported(readings, dark="7", white=str(tmp_path / "white.txt"))
    assert_allclose([measurement.dark, measurement.white], [[7] * 3, LAMP / 8])
