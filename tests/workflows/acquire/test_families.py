"""Every family of patterns, from the command that exports it and on the simulated rig."""

from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import napari_spi as spi
from napari_spi.cli import main
from napari_spi.data import Picture
from napari_spi.hardware.frames import Placement, frames_of
from napari_spi.hardware.rig import Rig
from napari_spi.hardware.simulated import SimulatedModulator
from napari_spi.scenes.catalogue import make_scene
from napari_spi.workflows.acquire.acquisition import Acquisition
from napari_spi.workflows.acquire.plan import Plan
from napari_spi.workflows.acquire.run_file import RunFile
from tests.hardware.rigs import cube, error, grey, quick_settings, record, with_device
from tests.workflows.acquire.test_export import shown

SCENE = make_scene("photograph", (9, 11)).data
SCALE = 12


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def export(flags):
    size = f"--size 9x11 --width {11 * SCALE} --height {9 * SCALE}"
    return run(f"patterns -o out {size} {flags}")


@pytest.mark.parametrize(
    ("flags", "encoding", "tolerance"),
    [
        ("--family hadamard --rate 1", "pairs", 1e-4),
        ("--family hadamard --rate 1 --order triangle", "pairs", 1e-4),
        ("--family haar --rate 1 --bits 8", "pairs", 0.01),
        ("--family scan", "single", 1e-4),
        ("--family fourier --rate 1 --bits 8", "4-step", 0.01),
        ("--family fourier --rate 1 --bits 8 --encoding 3-step --order raster", "3-step", 0.015),
        ("--family fourier --rate 1 --order square", "4-step", 0.04),
        ("--family dct --rate 1 --bits 8", "pairs", 0.03),
        ("--family dct --rate 1 --bits 8 --dither yes", "pairs", 0.05),
    ],
)
def test_summing_the_exported_frames_gives_the_scene(tmp_path, flags, encoding, tolerance):
    assert f"in the {encoding} encoding" in export(flags).output
    frames = shown(tmp_path / "out")[..., 0]
    assert np.isin(frames, (0, 1)).all() == ("--bits 8" not in flags or "--dither" in flags)
    enlarged = np.kron(SCENE, np.ones((SCALE, SCALE))) / SCALE**2
    np.savetxt("run.txt", (frames * enlarged).sum(axis=(1, 2)))
    run(f"reconstruct run.txt --patterns out --encoding {encoding} -m pinv -o a.npy")
    assert_allclose(np.load("a.npy"), SCENE, atol=tolerance)


def test_listed_waves_are_exported_as_the_textbook_has_them(tmp_path):
    waves = np.array([(0, 0), (2, -3), (1, 0), (0, 4)])
    np.savetxt("waves.txt", waves, "%d")
    export("--family fourier --encoding 3-step --bits 8 --indices waves.txt")
    r, c = np.indices((9, 11))
    phases = [2 * np.pi * (a * r / 9 + b * c / 11 + k / 3) for a, b in waves for k in range(3)]
    frames = shown(tmp_path / "out")[:, ::SCALE, ::SCALE, 0]
    assert_allclose(frames, 0.5 + 0.5 * np.cos(phases), atol=0.51 / 255)
    assert spi.read("out") == spi.Patterns.fourier((9, 11), indices=waves)


@pytest.mark.parametrize("size", [(8, 8), (2, 16), (7, 9)])
@pytest.mark.parametrize("encoding", ["pairs", "single"])
@pytest.mark.parametrize("family", ["hadamard", "fourier", "dct", "haar"])
def test_no_grey_is_ever_thresholded(family, size, encoding):
    layout = spi.Layout(spi.Patterns.of(family, size), encoding)
    assert_array_equal(frames_of(layout), layout.light())


@pytest.mark.parametrize("encoding", ["pairs", "single"])
def test_the_frames_of_masks_are_their_light(encoding):
    for patterns in (spi.Patterns.s_matrix((3, 5)), spi.Patterns.hadamard(4, bayer=1)):
        layout = spi.Layout(patterns, encoding)
        assert_array_equal(frames_of(layout), layout.light())


def test_dithered_colour_stays_in_its_own_cells(tmp_path):
    run("patterns -o out --family dct --size 4 --rate 1 --bayer 1 --width 64 --height 64")
    means = shown(tmp_path / "out").reshape(32, 4, 16, 4, 16, 3).mean(axis=(2, 4))
    light = spi.Layout(spi.read("out"), "pairs").light()
    assert_allclose(means, light, atol=0.05)
    assert not means[light == 0].any()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--family fourier --dither no", "One bit holds no grey"),
        ("--family dct --scale 1", "at least 2×2"),
        ("--encoding 3-step", "fourier only"),
        ("--family scan --encoding pairs", "no complements"),
        ("--family fourier --order zigzag", "circular, square, raster"),
    ],
)
def test_what_cannot_be_shown_is_refused(tmp_path, flags, cause):
    assert cause in export(flags).output
    assert not any(tmp_path.iterdir())


def settings(**placement):
    return replace(quick_settings({"noise": 0}), placement=Placement(**placement))


@pytest.mark.parametrize(
    "plan",
    [
        {"family": "fourier"},
        {"family": "fourier", "encoding": "3-step", "order": "square", "repeats": 2},
        {"family": "dct"},
        {"family": "haar"},
        {"family": "scan"},
        {"family": "s-matrix", "size": 7, "columns": 9},
        {"family": "s-matrix", "size": 7, "columns": 9, "encoding": "pairs"},
        {"size": 5, "columns": 7},
    ],
    ids=str,
)
def test_a_run_resumes_and_gives_the_scene(plan):
    plan, scene = Plan(**{"size": 8, "rate": 0.5} | plan), grey(16)
    rows, cols = plan.shape
    # Each pattern pixel covers one of the scene, counted from its top left corner.
    placed = settings(scale=64, shift_y=32 * (rows - 16), shift_x=32 * (cols - 16), dither=False)
    with Rig(placed, scene) as rig:
        Acquisition(rig, plan, "run.spi").run()
        acquisition = Acquisition.resume(rig, RunFile("run.spi").earlier(), 1)
        measurement = acquisition.run()
    truth = scene.data[:rows, :cols]
    assert (acquisition.repeated, measurement.layout.encoding) == (0, plan.layout().encoding)
    assert error(measurement, truth) < 1e-3
    preview = acquisition.preview.picture().data
    assert_allclose(preview * truth.mean() / preview.mean(), truth, atol=1e-3)


@pytest.mark.parametrize("timing", ["step", "trigger", "trace"])
def test_a_binary_modulator_gets_waves_dithered(monkeypatch, timing):
    class Mirrors(SimulatedModulator):
        shape, grey = (128, 128), False

        def load(self, frames, area):
            assert frames.dtype == bool
            super().load(frames, area)

    timed = {"timing": timing, "exposure_ms": 2, "readout_ms": 1}
    rig = quick_settings({"saturation_ms": 4}, **timed)
    rig, scene = with_device(monkeypatch, rig, "modulator", Mirrors), grey(4)
    assert error(record(rig, "a.spi", scene, 4, family="fourier").measurement, scene.data) < 0.03
    with pytest.raises(spi.SpiError, match="shows no grey"):
        record(replace(rig, placement=Placement(dither=False)), "b.spi", scene, 4, family="dct")


def test_a_dithered_cube():
    scene = cube(4)
    assert error(record(settings(), "a.spi", scene, 4, family="dct").measurement, scene.data) < 0.03


def test_a_killed_run_keeps_whole_waves(monkeypatch):
    monkeypatch.setattr(RunFile, "finish", lambda self: self._journal.close())
    with pytest.raises(spi.SpiError, match="Stopped"):
        record(settings(dither=False), "a.spi", grey(), family="fourier", encoding="3-step")
    journal = RunFile("a.spi").earlier().measurement
    assert journal.patterns == spi.Patterns.fourier(8)
    assert error(journal, grey().data) < 1e-3


@pytest.mark.parametrize("family", ["fourier", "scan"])
def test_a_moved_scene_cannot_be_resumed(family):
    record(settings(dither=False), "a.spi", grey(), family=family, rate=0.5)
    with (
        Rig(settings(), Picture(grey().data[::-1])) as rig,
        pytest.raises(spi.SpiError, match="has changed"),
    ):
        Acquisition.resume(rig, RunFile("a.spi").earlier(), 1).run()


def test_a_triangle_does_not_grow():
    first = record(settings(), "a.spi", grey(), order="triangle", rate=10 / 64).measurement
    assert_array_equal(first.patterns.indices[:5], [(0, 0), (1, 0), (2, 0), (3, 0), (0, 1)])
    with Rig(settings(), grey()) as rig, pytest.raises(spi.SpiError, match="keep the rate"):
        Acquisition.resume(rig, RunFile("a.spi").earlier(), 0.5)
