"""Kinds of ordinary file that users have reported, each with the right result."""

import json
import os
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import napari_spi as spi
from napari_spi.cli import main

LIST = Path(os.environ.get("NAPARI_SPI_TEST_DATA", ""), "reported", "cases.json")
CASES = json.loads(LIST.read_text(encoding="utf-8")) if LIST.is_file() else []
# Where a refusal is right, the cause that it must name.
REFUSALS = {
    "empty_spectrum_column_a.csv": "Column 3",
    "overload_marker_a.csv": "line 9.*over range",
    "settings_sidecar_a.txt": "settings",
    "time_descending_a.csv": "backwards",
    "time_unit_changes_a.csv": "backwards",
    "wavelength_in_metres_a.txt": r"wavelength \(m\)",
}


def reconstructed(call, folder):
    words = shlex.split(call)[1:-1]
    words = [str(path) if (path := LIST.parent / word).is_file() else word for word in words]
    result = CliRunner().invoke(main, [*words, str(folder / "o.npy")])
    assert result.exit_code == 0, result.output
    return np.load(folder / "o.npy")


@pytest.mark.parametrize("case", CASES, ids=[case["file"] for case in CASES])
def test_a_reported_file_gives_the_right_result(case, tmp_path):
    path, right = LIST.parent / case["file"], case["right"]
    if path.name in REFUSALS:
        assert right["type"] == "refusal or warning" or right["clear_refusal_also_right"]
        with pytest.raises(spi.SpiError, match=REFUSALS[path.name]):
            spi.read(path)
        return
    if right["type"] == "picture":
        data = reconstructed(case["call"], tmp_path)
    else:
        content = spi.read(path)
        assert type(content).__name__ == right["type"]
        data = content.data * (1000 if "in volts" in right.get("note", "") else 1)
    assert list(data.shape) == right["shape"]
    assert data.ravel()[:4] == pytest.approx(right["first"], rel=1e-4)
    if "dt" in right:
        start, second = content.time[:2]
        assert [start, second - start] == pytest.approx([right["t0"], right["dt"]], rel=1e-4)
    if "wavelengths" in right:
        ends = None if content.wavelengths is None else content.wavelengths[[0, -1]].tolist()
        assert ends == (right["wavelengths"] and pytest.approx(right["wavelengths"]))
