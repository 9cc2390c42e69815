import numpy as np
import pytest
from click.testing import CliRunner

import napari_spi as spi
from napari_spi.cli.simulate import command
from napari_spi.data.layout import PLAIN_ENCODINGS
from napari_spi.scenes.catalogue import make_scene
from napari_spi.workflows.simulate import SimulateSettings, simulate_scene


@pytest.mark.parametrize("encoding", PLAIN_ENCODINGS)
@pytest.mark.parametrize("family", ["hadamard", "fourier"])
def test_a_flawless_rig_gives_the_scene(encoding, family):
    settings = SimulateSettings(size=16, rate=1, family=family, encoding=encoding)
    truth, measurement = simulate_scene(make_scene("photograph", 16), settings)
    assert measurement.layout.encoding == encoding
    np.testing.assert_allclose(spi.reconstruct(measurement, "pinv").data, truth.data, atol=1e-4)


@pytest.mark.parametrize(
    "flags",
    [
        "--size 9x13 --rate 1 --order triangle --encoding pairs",
        "--size 9x13 --rate 1 --family fourier --encoding 3-step --order square",
        "--size 9x13 --rate 1 --family fourier --flaw dark-offset",
        "--size 9x13 --rate 1 --family dct --encoding pairs",
        "--size 9x13 --rate 1 --family haar --encoding pairs",
        "--size 9x13 --family scan --encoding single",
        "--size 11x13 --family s-matrix",
    ],
)
def test_the_command_measures_a_rectangle_with_every_family(tmp_path, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    CliRunner().invoke(command, f"coffee -o run.spi --truth truth.npy {flags}".split())
    found = spi.reconstruct(spi.read("run.spi"), "pinv").data
    assert found.shape[1] == 13
    np.testing.assert_allclose(found, np.load("truth.npy"), atol=1e-4)


def test_a_study_sweeps_families_at_one_rate():
    families = ["hadamard", "fourier", "dct", "haar", "s-matrix", "scan"]
    rows = spi.compare(["camera"], ["pinv"], {"family": families}, size=31, columns=33)
    assert {row.case.settings.rate for row in rows} == {0.1}
    scores = [row.scores["psnr"] for row in rows]
    assert min(scores[:4]) > max(scores[4:]) + 3


def test_the_command_says_what_became_of_a_flaw(tmp_path):
    flags = ["photograph", "--size", "32", "--rate", "1", "--snr-db", "40", "--overwrite"]
    flags += ["-o", str(tmp_path / "run.spi")]
    assert "lamp drift" in CliRunner().invoke(command, [*flags, "--flaw", "gain-drift"]).stdout
    doubted = CliRunner().invoke(command, [*flags, "--flaw", "stall", "--encoding", "pairs"])
    assert f"Doubt: {spi.read(tmp_path / 'run.spi').doubts[0]}" in doubted.stderr


def test_a_study_sweeps_flaws():
    rows = spi.compare(["chart"], ["pinv"], {"flaw": [None, "rounding"]}, size=16, rate=1)
    assert rows[0].scores["psnr"] > rows[1].scores["psnr"] + 20


def test_a_spectral_series_is_scored_in_its_binned_bands():
    scene = spi.Cube(np.random.default_rng(0).random((2, 4, 8, 8)), [1, 2, 3, 4], times=[0, 1])
    (row,) = spi.compare({"series": scene}, ["pinv:binning=2"], size=8, rate=1)
    assert row.scores["psnr"] > 80
