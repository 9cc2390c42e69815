import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import napari_spi as spi
from napari_spi.cli import main
from napari_spi.measurement.pictures import Picture

SCENE = 0.1 + np.random.default_rng(0).random((8, 8))
PATTERNS = spi.Patterns.hadamard(8, order="zigzag")
RAW = "--size 8 --order zigzag --encoding signed -m pinv"


@pytest.fixture(autouse=True)
def campaign(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for level in (1, 2, 3):
        spi.save(f"día 1/run{level}.spi", spi.simulate(level * SCENE, PATTERNS))


def run(line):
    return CliRunner().invoke(main, f"reconstruct {line}", catch_exceptions=False)


def names(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*.*"))


def test_options_as_flags_or_assignments():
    run("'día 1/run1.spi' -o a.spi -m tv --weight 0,1 --no-isotropic --set percent=50")
    options = {"weight": 0.1, "isotropic": False, "percent": 50}
    expected = spi.reconstruct(spi.read("día 1/run1.spi"), "tv", **options)
    np.testing.assert_array_equal(spi.read("a.spi").data, expected.data)


def test_a_batch_carries_on_past_bad_files_and_resumes():
    Path("día 1/cut.spi").write_bytes(Path("día 1/run1.spi").read_bytes()[:500])
    Path("día 1/empty.spi").touch()
    Path("día 1/notes.md").write_text("lamp warm")
    spi.save("día 1/photo.png", Picture(SCENE))
    result = run("'día 1' -o out -m pinv")
    assert result.exit_code == 1
    assert "3 reconstructed into out, 0 skipped as finished, 1 ignored" in result.stdout
    assert "cut off" in result.stderr
    assert "empty" in result.stderr
    assert names("out") == ["run1.spi", "run2.spi", "run3.spi"]
    np.testing.assert_allclose(spi.read("out/run3.spi").data, 3 * SCENE, atol=1e-5)
    for name in ("día 1/cut.spi", "día 1/empty.spi", "out/run2.spi"):
        Path(name).unlink()
    result = run("'día 1' -o out -m pinv")
    assert (result.exit_code, result.stdout[:36]) == (0, "1 reconstructed into out, 2 skipped ")


def test_a_stale_output_is_neither_taken_for_finished_nor_replaced():
    run("'día 1' -o out -m pinv")
    spi.save("día 1/run1.spi", spi.simulate(7 * SCENE, PATTERNS), overwrite=True)
    assert "2 skipped as finished, 1 failed" in run("'día 1' -o out -m pinv").stdout
    assert "other settings" in run("'día 1/run2.spi' -o out -m dgi").stderr
    np.testing.assert_allclose(spi.read("out/run1.spi").data, SCENE, atol=1e-5)
    assert run("'día 1' -o out -m pinv --overwrite").exit_code == 0
    np.testing.assert_allclose(spi.read("out/run1.spi").data, 7 * SCENE, atol=1e-5)


def test_namesakes_and_subfolders_stay_apart():
    spi.save("día 2/Run1.spi", spi.simulate(9 * SCENE, PATTERNS))
    np.savetxt("día 1/run2.txt", spi.simulate(8 * SCENE, PATTERNS).signals)
    run(f"'día 1/run1.spi' 'día 2/Run1.spi' -o flat --format npy {RAW}")
    assert names("flat") == ["día 1/run1.npy", "día 2/Run1.npy"]
    np.testing.assert_allclose(np.load("flat/día 2/Run1.npy"), 9 * SCENE, atol=1e-5)
    for _ in range(2):  # the second run must not take the results for captures
        assert run(f"'día 1' -o 'día 1/out' {RAW}").exit_code == 0
    assert names("día 1/out") == ["run1.spi", "run2.spi.spi", "run2.txt.spi", "run3.spi"]


def test_a_folder_of_single_exposures_is_one_capture():
    Path("frames").mkdir()
    for number, signal in enumerate(spi.simulate(SCENE, PATTERNS).signals):
        Path(f"frames/{number}.txt").write_text(f"{signal}\n")
    run(f"frames -o a.npy {RAW}")
    np.testing.assert_allclose(np.load("a.npy"), SCENE, atol=1e-5)


def test_numbered_columns_are_one_capture_only_when_told():
    Path("spectra").mkdir()
    cube = SCENE * np.reshape([1, 2, 3, 5], (4, 1, 1))
    for number, spectrum in enumerate(spi.simulate(cube, PATTERNS).signals):
        np.savetxt(f"spectra/{number}.txt", spectrum)
    assert "need an output folder" in run(f"spectra -o a.npy {RAW}").stderr
    run(f"spectra -o a.npy --file-per-exposure {RAW}")
    np.testing.assert_allclose(np.load("a.npy"), cube, atol=1e-4)


def test_absorbance_against_a_white_target():
    run("'día 1' -o out -m pinv --quantity absorbance --white-target 'día 1/run3.spi'")
    assert names("out") == ["run1.spi", "run2.spi"]
    np.testing.assert_allclose(spi.read("out/run1.spi").data, np.log10(3), atol=1e-4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("'día 1/run1.spi' -o 'día 1/run1.spi' --overwrite", "would replace the input"),
        ("'día 1/run1.spi' -o 'día 1/run2.spi'", "exists already"),
        ("'día 1' -o 'día 1'", "folder of their own"),
        ("'día 1' -o all.tif", "need an output folder"),
        ("'día 1/run1.spi' -o a.docx", "extension must be"),
        ("'día 1' -o out --format csv", "extension must be"),
        ("missing.spi -o a.spi", "no such file"),
        ("'día 1' -o out -m pinv --weight 1", "no option --weight"),
        ("'día 1' -o out -m tv --iterations many", "whole number"),
        ("'día 1' -o out -m magic", "no method 'magic'"),
        ("'día 1/run1.spi' -o a.spi -m pinv --quantity reflectance", "no white reference"),
        ("'día 1' -o out --workers 2 --scheduler inproc://none", "not both"),
    ],
)
def test_mistakes_get_a_sentence_and_change_nothing(line, message):
    before = {name: Path(name).read_bytes() for name in names(".")}
    result = run(line)
    assert result.exit_code == 1
    assert message in result.stderr
    assert {name: Path(name).read_bytes() for name in names(".")} == before


def test_help_loads_nothing_slow():
    code = (
        "import sys, napari_spi.cli.reconstruct, napari_spi.cli.compare;"
        "print(sorted({'torch', 'dask', 'matplotlib', 'qtpy', 'pandas'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
