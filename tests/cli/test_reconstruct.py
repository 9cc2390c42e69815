import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import napari_spi as spi
from napari_spi.cli import main
from napari_spi.data.pictures import Picture
from napari_spi.io.formats.journal import Batch, Header, Journal
from napari_spi.scenes.photographs import photograph
from napari_spi.workflows.batch.recipe import Recipe
from napari_spi.workflows.importing import ImportSettings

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


def test_a_killed_run_is_reconstructed_by_its_name_and_its_traces_are_no_captures():
    signals = spi.simulate(SCENE, PATTERNS).signals
    readings = (SCENE.sum() + np.outer(signals, [1, -1])).reshape(-1, 1) / 2
    header = Header(PATTERNS, 1, 1, None, None, None, None, {})
    Journal(Path("lab/run.spi.journal"), header, Batch(header.patterns, readings)).close()
    spi.save("lab/run.spi.traces/0000000-0.spi", spi.Trace(np.arange(9.0), np.arange(9.0)))
    assert run("lab/run.spi -o a.spi -m pinv").output == "Wrote a.spi.\n"
    np.testing.assert_allclose(spi.read("a.spi").data, SCENE, atol=1e-5)
    assert run("lab -o out -m pinv").exit_code == 0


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


@pytest.mark.parametrize("suffix", ["npy", "png", "tif", "hdr"])
def test_every_format_tells_a_finished_output_from_a_stale_one(suffix):
    run(line := f"'día 1' -o out -m pinv --format {suffix}")
    spi.save("día 1/run1.spi", spi.simulate(SCENE.T, PATTERNS), overwrite=True)
    spi.save(f"out/run2.{suffix}", Picture(SCENE), overwrite=True)
    result = run(line)
    assert "1 skipped as finished, 2 failed" in result.stdout
    assert "other data" in result.stderr and "exists already" in result.stderr


def test_a_result_replaces_no_file_of_its_own_capture():
    for number, signal in enumerate(spi.simulate(SCENE, PATTERNS).signals):
        spi.save(f"each/{number}.npy", spi.Readings(np.full(5, signal)))
    assert (
        "replace the input"
        in run(f"each -o each/3.npy --overwrite --file-per-exposure {RAW}").stderr
    )
    assert np.load("each/3.npy").shape == (5,)


def test_a_channel_number_is_not_taken_for_a_folder_to_pass_over():
    spi.save("1/run.spi", spi.simulate(SCENE, PATTERNS))
    assert Recipe("pinv", importing=ImportSettings(channel="1", dark="1/run.spi")).side_files == [
        Path("1/run.spi").resolve()
    ]


def test_a_misremembered_order_is_pointed_out():
    shown = spi.simulate(photograph("camera", 32), spi.Patterns.hadamard(32, 0.3, "cake-cutting"))
    np.savetxt("raw.txt", shown.signals)
    line = "raw.txt -o a.spi --overwrite -m pinv --size 32 --encoding signed --order"
    doubted = run(f"{line} walsh")
    assert doubted.exit_code == 3 and "--order cake-cutting" in doubted.stderr
    assert "--order cake-cutting" in spi.read("a.spi").doubts[0]
    assert run(f"{line} cake-cutting").stdout == "Wrote a.spi.\n"


def test_a_slash_makes_a_dotted_name_a_folder():
    run("'día 1/run1.spi' -o rate0.1/ -m pinv")
    assert names("rate0.1") == ["run1.spi"]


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
        ("'día 1/run1.spi' -o a.png --format tif", "is no .tif file"),
        ("missing.spi -o a.spi", "no such file"),
        ("'día 1' -o out -m pinv --weight 1", "no option --weight; it belongs to tv"),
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


def test_help_puts_the_flags_of_raw_captures_first_and_ends_with_the_methods():
    text = run("-h").stdout
    places = [text.index(part) for part in ("--encoding NAME", "Options of tv", "Methods:\n  apd")]
    assert places == sorted(places)


def test_output_survives_the_code_page_of_a_windows_pipe():
    arguments = ["reconstruct", "día 1/run1.spi", "-m", "pinv", "-o", "σ.spi"]
    result = CliRunner(charset="cp1252").invoke(main, arguments, catch_exceptions=False)
    assert (result.stdout, Path("σ.spi").exists()) == ("Wrote ?.spi.\n", True)


def test_a_plain_run_loads_nothing_slow_and_no_other_method():
    code = (
        "import sys; from napari_spi.cli import main;"
        "main(['reconstruct', sys.argv[1], '-o', 'a.spi', '-m', 'pinv'], standalone_mode=False);"
        "slow = {'torch', 'dask', 'matplotlib', 'qtpy', 'pandas', 'tqdm', 'scipy'};"
        "assert not {*slow, 'napari_spi.methods.builtin.gan'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, "día 1/run1.spi"], check=True)
