"""Files from real instruments and labs."""

import json
import zipfile

import numpy as np
import pytest

import napari_spi as spi

KINDS = {"trace": spi.Trace, "spectra": spi.Readings, "cube": spi.Cube}


def check_against_reference(path, expected):
    thing = spi.read(path)
    assert isinstance(thing, KINDS[expected["kind"]])
    assert list(thing.data.shape) == expected["shape"]
    axis = thing.time if expected["kind"] == "trace" else thing.wavelengths
    ends = [expected["axis_first"], expected["axis_last"]]
    assert axis[[0, -1]] == pytest.approx(ends, abs=np.ptp(ends) / len(axis) / 10)
    values = np.ravel(thing.data if expected["kind"] == "cube" else thing.data[0]).astype(float)
    found = {"first": values[0], "last": values[-1], "mean": values.mean()}
    assert found == pytest.approx(
        {key: expected[key] for key in found}, abs=1e-5 * abs(values).max()
    )
    assert not any(user in str(thing.metadata) for user in ("Ladisk", "Valued", "prysm"))


@pytest.mark.filterwarnings("ignore:The header announces")
def test_every_instrument_file_matches_its_reference_values(real_data, subtests):
    folder = real_data / "formats"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        with subtests.test(name):
            check_against_reference(folder / name, expected)


def test_a_row_of_decimal_commas(real_data):
    readings = spi.read(real_data / "real/zigzag_hadamard/usaf1_271125.txt")
    assert readings.data.shape == (8192,)
    assert readings.data[[0, 1, -1]].tolist() == [1.635252, 0.031103, 0.548726]


def test_a_matlab_run_with_its_matrix_takes_the_fast_path(real_data, tmp_path):
    folder = real_data / "real/scheidt_car"
    with zipfile.ZipFile(folder / "runs.zip") as archive:
        measurement = spi.read(archive.extract("Car_boat_roi_33_data.mat", tmp_path))
    assert measurement.layout.patterns == spi.Patterns.hadamard(32, order="natural")
    picture = spi.reconstruct(measurement, "pinv").data
    reference = spi.read(folder / "Car_boat_roi_33_reference.png").data
    assert np.corrcoef(picture.ravel(), reference.ravel())[0, 1] > 0.99


def test_other_array_files_open_or_say_why_not(real_data):
    assert spi.read(real_data / "real/scheidt_car/all_runs.npz").data.shape == (1024, 99)
    assert spi.read(real_data / "real/cubes/rock.npz").wavelengths.shape == (450,)
    with pytest.raises(spi.SpiError, match=r"one of F .* W"):
        spi.read(real_data / "real/jaszczak_haar/Jaszczak_Haar_4_128x128.mat")
