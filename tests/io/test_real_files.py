"""Files from real instruments and labs."""

import json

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
