import numpy as np
import pytest
from click.testing import CliRunner

import napari_spi as spi
from napari_spi.cli import main


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return CliRunner().invoke(main, line.split())


def test_simulating_and_reconstructing_returns_the_scene():
    assert run("simulate chart -o run.spi --size 32 --rate 1 --truth truth.tif").exit_code == 0
    assert run("reconstruct run.spi -o result.tif --method pinv").exit_code == 0
    np.testing.assert_allclose(spi.read("result.tif").data, spi.read("truth.tif").data, atol=1e-5)


def test_an_existing_truth_stops_the_measurement_from_being_written(tmp_path):
    (tmp_path / "truth.tif").write_text("mine")
    assert "--overwrite" in run("simulate coffee -o run.spi --truth truth.tif").output
    assert not (tmp_path / "run.spi").exists()
    assert run("simulate coffee -o run.spi --truth truth.tif --overwrite").exit_code == 0


@pytest.mark.parametrize(
    "line",
    [
        "simulate in.spi -o run.spi --truth in.spi",
        "simulate in.spi -o in.spi",
        "simulate in.img -o run.spi --truth in.hdr",
        "acquire --simulate --scene in.spi --size 8 -o in.spi",
        "compare in-pictures.png -m pinv -o .",
    ],
)
def test_no_command_replaces_its_own_input(tmp_path, line):
    for name in ("in.spi", "in.hdr", "in-pictures.png"):
        spi.save(name, spi.Cube(np.arange(128.0).reshape(2, 8, 8)))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "would replace the input" in run(f"{line} --overwrite").output
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_cube_file_keeps_its_wavelengths():
    spi.save("cube.spi", spi.Cube(np.ones((2, 20, 30)), [700, 600]))
    run("simulate cube.spi -o run.spi --size 16 --order zigzag --snr-db 20")
    measurement = spi.read("run.spi")
    assert measurement.wavelengths.tolist() == [700, 600]
    assert measurement.patterns == spi.Patterns.hadamard(16, 0.1, "zigzag")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--rate 0", "rate must be above 0"),
        ("--rate 10", "rate must"),
    ],
)
def test_bad_input_gets_one_sentence_and_no_file(tmp_path, flags, cause):
    result = run(f"simulate text -o run.spi {flags}")
    assert result.exit_code == 1
    assert cause in result.output and result.output.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_a_simulated_rig_in_doubt_exits_with_3():
    result = run("simulate camera -o run.spi --rate 0.25 --flaw stall")
    assert result.exit_code == 3 and "out of step" in result.output
    assert spi.read("run.spi").doubts
