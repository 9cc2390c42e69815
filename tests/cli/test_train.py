from pathlib import Path

import numpy as np
import platformdirs
import pytest
from click.testing import CliRunner

import napari_spi as spi
from napari_spi.cli import main
from napari_spi.data.pictures import Picture
from napari_spi.scenes.photographs import photograph
from tests.tiny_model import save_tiny_model

SCENE = photograph("brick", 32)
MEASUREMENT = spi.simulate(SCENE, spi.Patterns.hadamard(32, 0.2))


@pytest.fixture(autouse=True)
def in_folder_with_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "cache")
    spi.save("run.spi", MEASUREMENT)
    spi.save("full.spi", spi.simulate(SCENE, spi.Patterns.hadamard(32)))
    for name, data in {"cube": [SCENE, SCENE.T], "blank": 0 * SCENE, "small": SCENE[:8]}.items():
        spi.save(f"{name}.tif", Picture(np.array(data)))


def run(line):
    return CliRunner().invoke(main, f"train {line}", catch_exceptions=False)


def test_finetuning_writes_a_folder_that_apd_loads_and_does_better_with():
    save_tiny_model(Path("tiny"))
    result = run("apd full.spi cube.tif --model tiny --steps 40 --learning-rate 0.01 -o tuned")
    assert '--method apd --model "tuned"' in result.output
    before, after = (
        np.std(spi.reconstruct(MEASUREMENT, "apd", model=model, steps=6).data - SCENE)
        for model in ("tiny", "tuned")
    )
    assert after < 0.99 * before
    assert "tiny" not in Path("tuned", "config.json").read_text()
    assert {path.suffix for path in Path("tuned").iterdir()} == {".json", ".safetensors"}


def test_pidl_goes_to_the_cache_where_reconstruction_finds_it():
    assert run("pidl --patterns run.spi --minutes 0.001").exit_code == 0
    assert not spi.reconstruct(MEASUREMENT, "pidl", minutes=0.001).history


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("apd full.spi -o run.spi", "exists already"),
        ("apd full.spi -o missing/tuned", "Cannot write missing"),
        ("apd missing.png -o tuned", "no file or folder"),
        ("apd run.spi -o tuned", "fully sampled"),
        ("apd blank.tif -o tuned", "not blank"),
        ("apd small.tif -o tuned", "not 8×32"),
        ("pidl --patterns cube.tif", "needs patterns or a measurement"),
        ("pidl --patterns run.spi --minutes 0", "minutes must lie"),
    ],
)
def test_a_bad_job_is_refused_before_any_training(line, message):
    before = sorted(Path().iterdir())
    result = run(line)
    assert result.exit_code == 1
    assert message in result.stderr
    assert sorted(Path().iterdir()) == before
