import csv

import numpy as np
import pytest
from click.testing import CliRunner

import napari_spi as spi
from napari_spi.cli import main
from napari_spi.methods.registry import method_names
from napari_spi.scenes.photographs import photograph
from napari_spi.workflows.compare.engine import compare
from napari_spi.workflows.compare.presets import PRESETS
from napari_spi.workflows.compare.study import Grid, Study, Variant, list_cases


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return CliRunner().invoke(main, f"compare {line}", catch_exceptions=False)


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_sweep_leaves_tables_and_figures_and_survives_a_failure(tmp_path):
    result = run("camera -m pinv --sweep rate=1,0.001 --sweep order=haar --size 16 -o out")
    assert result.exit_code == 1
    assert "no pattern at all" in result.stderr
    good, bad = table(tmp_path / "out" / "results.csv")
    assert float(good["psnr"]) > 100
    assert (bad["rate"], bad["psnr"]) == ("0.001", "")
    assert (tmp_path / "out" / "compare-curves.pdf").read_bytes().startswith(b"%PDF")
    assert spi.read("out/compare-pictures.png").data.std() > 10


def test_methods_between_commas_and_repeated_sweeps_give_one_plain_table():
    sweeps = "--sweep snr-db=none --sweep snr_db=10"
    result = run(f"camera -m pinv,dgi -m pinv --size 8 --rate 0,5 --order Zigzag {sweeps}")
    header, *lines = (line.split() for line in result.stdout.splitlines())
    assert header == ["method", "snr_db", "psnr", "ssim", "seconds", "rmse", "fit"]
    assert [line[:2] for line in lines] == [[m, s] for s in ("none", "10") for m in ("pinv", "dgi")]
    (row,) = compare(["camera"], ["pinv"], size=8, rate=0.5, order="zigzag")
    assert lines[0][2] == f"{row.scores['psnr']:.2f}"


def test_all_means_every_method():
    assert f"variants: {'; '.join(method_names())}" in run("camera -m all --list").stdout


def test_a_raw_capture_can_be_in_an_order_that_only_import_knows():
    np.savetxt("run.txt", np.arange(64.0, 0, -1))
    assert "1 cases" in run("run.txt --size 8 --order raster --encoding signed -m tv --list").stdout


def test_a_raw_capture_gets_advice():
    patterns = spi.Patterns.hadamard(32, 0.3, "zigzag")
    np.savetxt("run.txt", spi.simulate(photograph("camera", 32), patterns).signals)
    result = run("run.txt --size 32 --order zigzag --encoding signed -m pinv -m tv")
    assert "Recommended for run.txt: tv. More patterns would clearly help" in result.stdout


def test_a_preset_can_be_listed_and_narrowed(monkeypatch):
    variants = [Variant("plain", "pinv"), Variant("smooth", "tv")]
    study = Study("Tiny.", [Grid("rates", ["camera", "text"], variants, {"rate": [0.1, 0.2]})])
    monkeypatch.setitem(PRESETS, "tiny", study)
    assert "Tiny. 8 cases" in run("--preset tiny --list").stdout
    assert "Tiny. 1 cases" in run("--preset tiny chart -m smooth --rate 0.5 --list").stdout
    assert "-o FOLDER" in run("--preset tiny").stderr


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_is_a_valid_study(name):
    assert list_cases(PRESETS[name])


def test_a_strangers_results_are_not_overwritten(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    assert "from no study" in run("camera -m pinv -o .").stderr
    assert "name a folder" in run("camera -m pinv -o table.csv").stderr
    assert (tmp_path / "results.csv").read_text() == "mine"
