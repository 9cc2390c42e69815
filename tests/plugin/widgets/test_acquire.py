import json
import threading
from concurrent.futures import Future

import numpy as np
import pytest
from qtpy.QtWidgets import QFileDialog
from scipy.ndimage import map_coordinates

import napari_spi as spi
from napari_spi.hardware.rig import Rig
from napari_spi.plugin import layers
from napari_spi.plugin.widgets.acquire import AcquireWidget, _watch
from napari_spi.plugin.widgets.cubes import CompositeWidget, MontageWidget
from napari_spi.plugin.widgets.reconstruct import ReconstructWidget
from napari_spi.workflows.acquire import run_file
from napari_spi.workflows.acquire.acquisition import Acquisition
from napari_spi.workflows.acquire.plan import Plan
from napari_spi.workflows.acquire.preview import UNCHECKED, Preview
from tests.hardware.rigs import blobs, cube, error, grey, hurry_rig_test, quick_settings, view_of


@pytest.fixture
def widget(open_widget, viewer, tmp_path):
    """Set for a quick, full run of a layer's 8×8 scene."""
    scene = viewer.add_image(grey().data, name="scene")
    widget = open_widget(AcquireWidget)
    widget.show_settings(quick_settings())
    widget.source.layer = scene
    widget.plan.set_values({"size": 8, "rate": 1})
    widget.file.setText(str(tmp_path / "run"))
    return widget


@pytest.fixture
def press(widget, finish):
    def press_and_wait(button):
        button.click()
        finish(widget.job)
        return widget.status.text()

    return press_and_wait


@pytest.fixture
def start_slow_run(widget, viewer, qtbot):
    """Press Start, and return at the first picture of a run that would take seconds more."""

    def start():
        widget.timing.set_values({"settle_ms": 20})
        widget.start_button.click()
        qtbot.waitUntil(lambda: "run picture" in viewer.layers and not doubts(), timeout=60_000)

    def doubts():
        return viewer.layers["run picture"].metadata[layers.KEY].doubts

    return start


def names(viewer):
    return [layer.name for layer in viewer.layers]


def test_start_alone_gives_a_picture_a_measurement_and_a_file(widget, viewer, press, tmp_path):
    widget.source.layer = layers.show(viewer, cube(), "cube")
    assert "Saved 64 patterns" in press(widget.start_button)
    assert error(layers.content_of(viewer.layers["run"]), cube().data) < 0.005
    picture = layers.content_of(viewer.layers["run picture"])
    assert np.allclose(picture.data, spi.reconstruct(spi.read(tmp_path / "run.spi"), "pinv").data)
    assert "run-2.spi" in press(widget.start_button)


def test_a_glimpse_comes_before_the_rigs_check_and_goes_if_that_fails(
    widget, viewer, press, monkeypatch
):
    glimpses, shown = [], threading.Event()

    def note(event):
        glimpses.append(event.value.metadata[layers.KEY])
        shown.set()

    def refuse(*_, **__):
        shown.wait(60)
        raise spi.SpiError("The readings lag.")

    viewer.layers.events.inserted.connect(note)
    monkeypatch.setattr(f"{Acquisition.__module__}.CheckedMeasurer", refuse)
    assert press(widget.start_button) == "The readings lag."
    (glimpse,) = glimpses
    coarsest = spi.Patterns.hadamard(8, indices=[(u, v) for u in range(4) for v in range(4 - u)])
    expected = spi.reconstruct(spi.simulate(grey(), coarsest), "pinv").data
    assert np.corrcoef(glimpse.data.ravel(), expected.ravel())[0, 1] > 0.99
    assert (glimpse.doubts, names(viewer)) == ((UNCHECKED,), ["scene"])


def test_the_gamma_curve_is_measured_used_kept_and_forgotten(widget, viewer, press, tmp_path):
    widget.modulator.form.set_values({"gamma": 2.2})
    widget.plan.set_values({"family": "fourier"})
    assert "Measured the gamma curve" in press(widget.gamma_button)
    assert widget.gamma_note.text() == "Gamma curve: measured, about 2.20."
    press(widget.start_button)
    assert not widget.connection.rig.dithers
    assert error(layers.content_of(viewer.layers["run"]), grey().data) < 0.015
    remembered = run_file.load_rig(run_file.remembered_path())
    assert remembered.gamma_curve == widget.gamma_curve
    widget.modulator.name.value = "projector"
    assert widget.settings().gamma_curve == []
    widget.show_settings(remembered)
    assert widget.settings().gamma_curve == remembered.gamma_curve
    widget.forget_gamma_button.click()
    press(widget.dark_button)
    assert widget.connection.rig.dithers


def test_the_rig_test_names_a_flaw_and_saves_a_log(widget, viewer, press, tmp_path, monkeypatch):
    hurry_rig_test(monkeypatch)
    press(widget.connect_button)
    widget.timing.set_values({"exposure_ms": 0.03})
    assert "Needs attention: Saturation." in press(widget.test_button)
    assert "Set the exposure to 0.016" in widget.test_findings.text()
    assert "White saturates" in (tmp_path / "rig-test.txt").read_text("utf-8")
    assert viewer.layers["rig test"].data.shape == (16, 16)
    assert widget.connection.rig is None


def test_a_stopped_rig_test_still_saves_its_log(widget, press, qtbot, tmp_path):
    widget.test_button.click()
    qtbot.waitUntil(lambda: "Saturation" in widget.status.text(), timeout=20_000)
    assert "Not tested:" in press(widget.job.cancel_button)
    assert "Connect: ok" in (tmp_path / "rig-test.txt").read_text("utf-8")


def test_watch_pause_stop_and_continue(widget, viewer, start_slow_run, press, qtbot, tmp_path):
    start_slow_run()
    widget.pause_button.click()
    qtbot.waitUntil(lambda: "Paused" in widget.status.text(), timeout=20_000)
    assert " of 64 patterns" in press(widget.job.cancel_button)
    assert 0 < len(spi.read(tmp_path / "run.spi")) < 64
    widget.timing.set_values({"settle_ms": 0})
    assert "Saved 64 patterns" in press(widget.resume_button)
    assert names(viewer) == ["scene", "run picture", "run"]
    assert error(layers.content_of(viewer.layers["run"]), grey().data) < 0.005
    assert "raise it" in press(widget.resume_button)


def test_two_clicks_on_start_make_one_run(widget, press, tmp_path):
    widget.start_button.click()
    assert "Saved 64 patterns" in press(widget.start_button)
    assert [one.name for one in tmp_path.glob("run*")] == ["run.spi"]


def test_a_deleted_live_picture_stays_away_until_the_end(widget, viewer, start_slow_run, finish):
    start_slow_run()
    viewer.layers.clear()
    added = []
    viewer.layers.events.inserted.connect(lambda event: added.append(widget.job.running))
    finish(widget.job)
    assert (names(viewer), added) == (["run picture", "run"], [False, False])
    assert error(layers.content_of(viewer.layers["run"]), grey().data) < 0.005


def test_a_preview_that_fails_does_not_end_the_run(widget, press, monkeypatch):
    tried = []

    def fail(preview):
        tried.append(widget._run.done)
        raise MemoryError

    monkeypatch.setattr(Preview, "picture", fail)
    widget.timing.set_values({"settle_ms": 5})
    assert "Saved 64 patterns" in press(widget.start_button)
    assert tried[0] < 64


@pytest.mark.parametrize("how", ["closed", "destroyed"])
def test_closing_mid_run_saves_and_frees_with_no_help_from_qt(
    widget, start_slow_run, tmp_path, how
):
    before = set(threading.enumerate())
    start_slow_run()
    rig = widget.connection.rig
    getattr(widget, how).emit()
    for thread in set(threading.enumerate()) - before:  # a closed viewer handles no more events
        thread.join(30)
        assert not thread.is_alive()
    assert not rig.is_open
    assert [one.name for one in tmp_path.glob("*run*")] == ["run.spi"]
    assert 0 < len(spi.read(tmp_path / "run.spi")) < 64


def test_after_a_crash_continue_is_all_it_takes(widget, press, open_widget, finish, monkeypatch):
    def crash(*_, **__):
        raise OSError("power cut")

    widget.source.layer = None
    widget.plan.set_values({"order": "zigzag", "rate": 0.5})
    with monkeypatch.context() as patch:
        patch.setattr("h5py.File", crash)
        assert "safe in run.spi.journal" in press(widget.start_button)
    second = open_widget(AcquireWidget)
    assert "run.spi was interrupted" in second.status.text()
    second.plan.set_values({"rate": 1})
    second.resume_button.click()
    finish(second.job)
    saved = spi.read(second.file.text())
    assert saved.patterns == spi.Patterns.hadamard(8, order="zigzag")


def test_another_scene_offers_to_connect_again(widget, viewer, press, qtbot):
    press(widget.connect_button)
    qtbot.waitUntil(lambda: widget.connect_button.text() == "Disconnect")
    widget.source.layer = layers.show(viewer, cube(), "cube")
    qtbot.waitUntil(lambda: widget.connect_button.text() == "Connect")
    press(widget.connect_button)
    assert len(widget.connection.rig.detector.wavelengths) == 16


def test_the_live_signal_warns_until_the_exposure_is_found(widget, press, qtbot):
    widget.timing.set_values({"exposure_ms": 0.05})
    assert "Connected" in press(widget.connect_button)
    widget.pattern.value = "white"
    qtbot.waitUntil(lambda: "Saturated" in widget.live.level.text())
    assert widget.live.plot.curves["signal"].yData[-1] == 65535
    press(widget.exposure_button)
    assert widget.timing.settings().exposure_ms == pytest.approx(0.016, rel=0.01)
    press(widget.settling_button)
    assert widget.timing.settings().settle_ms == 0.5
    press(widget.connect_button)
    assert widget.live.level.text() == "Not connected."


def test_references_reach_the_file(widget, press, tmp_path):
    for button in (widget.dark_button, widget.white_button):
        press(button)
    press(widget.start_button)
    picture = spi.reflectance(spi.reconstruct(spi.read(tmp_path / "run.spi"), "pinv"))
    assert np.allclose(picture.data, grey().data, atol=0.01)


def test_refusals_are_sentences(widget, viewer, press):
    assert not widget.resume_button.isEnabled()
    widget.modulator.form.set_values({"colour": False})
    widget.plan.set_values({"bayer": 1})
    assert "monochrome" in press(widget.start_button)
    widget.plan.set_values({"rate": 0.001, "bayer": None})
    assert "no pattern at all" in widget.duration.text()
    assert "no pattern at all" in press(widget.start_button)
    assert len(viewer.layers) == 1


def test_the_duration_follows_the_settings(widget):
    widget.timing.set_values({"exposure_ms": 400, "settle_ms": 100})
    widget.plan.set_values({"size": 64})
    assert widget.duration.text().startswith("8192 exposures in a fixed order take 69 min")
    widget.plan.set_values({"exposures": 200})
    assert widget.duration.text() == "200 planned exposures take 2 min or more."
    widget.plan.set_values({"seconds": 30})
    assert widget.duration.text() == "Up to 60 planned exposures fit in 30 s."


def test_settings_are_remembered_saved_and_loaded(
    widget, press, open_widget, monkeypatch, tmp_path
):
    widget.placement.set_values({"scale": 7})
    press(widget.connect_button)
    second = open_widget(AcquireWidget)
    assert second.settings() == widget.settings()
    name = str(tmp_path / "bench.json")
    monkeypatch.setattr(widget, "ask_save_path", lambda *_: name)
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (name, ""))
    widget.detector.choose("scope", {"channel": 3})
    widget.save_rig_button.click()
    second.load_rig_button.click()
    assert second.settings() == widget.settings()
    assert second.settings().detector_options["channel"] == 3


def test_opening_a_run_restores_its_plan_and_layers(widget, viewer, press, monkeypatch, tmp_path):
    widget.plan.set_values({"rate": 0.5, "order": "zigzag"})
    press(widget.start_button)
    widget.plan.set_values({"size": 32, "order": None})
    assert "Only the rate" in press(widget.resume_button)
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(tmp_path / "run.spi"), ""))
    viewer.layers.clear()
    assert "holds 32 patterns" in press(widget.open_button)
    assert len(layers.content_of(viewer.layers["run"])) == 32
    assert widget.plan.settings().patterns() == spi.Patterns.hadamard(8, 0.5, "zigzag")


def test_export(widget, press, monkeypatch, tmp_path):
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "out"))
    widget.export_form.set_values({"width": 16, "height": 16})
    assert "as 128 images in the pairs encoding" in press(widget.export_button)
    assert spi.read(tmp_path / "out") == spi.Patterns.hadamard(8)


def test_a_run_ends_with_its_noise(widget, press):
    widget.plan.set_values({"size": 32, "rate": 0.25})
    press(widget.start_button)
    assert "measured from the scatter of the pair sums" in widget.findings.noise.text()
    assert widget.findings.doubts.isHidden()


def test_a_picture_that_the_window_was_not_ready_for_is_offered_again(tmp_path):
    with Rig(quick_settings()) as rig:
        run = Acquisition(rig, Plan(size=8, rate=0.5), tmp_path / "run.spi")
        run.run()
    steps = _watch(run, Future())
    assert next(steps).preview is not None
    np.testing.assert_array_equal(next(steps).preview().data, run.preview.picture().data)


@pytest.fixture
def planned(widget, viewer):
    """Set for a planned run of a smooth scene."""
    widget.source.layer = layers.show(viewer, blobs(), "blobs")
    widget.detector.form.set_values({"noise": 0.02})
    widget.plan.set_values({"size": 32, "exposures": 300})


def test_a_new_user_gets_a_planned_run_and_an_earlier_one_keeps_the_rate(open_widget):
    form = open_widget(AcquireWidget).plan
    assert form.settings() == Plan()
    assert form.fields["exposures"].native.placeholderText() == "820"
    remembered = run_file.remembered_path().with_name("run.json")
    remembered.parent.mkdir()
    remembered.write_text(json.dumps({"file": "a.spi", "plan": {"size": 32, "rate": 0.1}}))
    form = open_widget(AcquireWidget).plan
    assert form.settings() == Plan(size=32, rate=0.1)
    assert form.unit.currentData() == "rate"


def test_only_the_chosen_limit_is_in_force(widget):
    form = widget.plan
    form.fields["exposures"].value = "many"
    form.unit.setCurrentText("seconds")
    assert form.settings() == Plan(size=8, seconds=60)
    assert [form.fields[name].native.isHidden() for name in ("seconds", "rate")] == [False, True]
    form.set_values({"family": "scan"})
    assert form.settings() == Plan(size=8, seconds=60, family="scan")
    form.unit.setCurrentText("exposures")
    assert "must be a whole number" in widget.duration.text()


def test_a_planned_run_shows_its_choice_and_curve_and_goes_on(
    widget, planned, viewer, press, qtbot, tmp_path
):
    widget.timing.set_values({"settle_ms": 8})
    widget.start_button.click()
    qtbot.waitUntil(lambda: "and chose" in widget.duration.text(), timeout=60_000)
    qtbot.waitUntil(lambda: " of 300 exposures" in widget.status.text() or not widget.job.running)
    assert " exposures in " in press(widget.start_button)
    assert "and chose" in widget.findings.notes.text()
    assert widget.duration.text().startswith("300 planned exposures")
    first = len(spi.read(tmp_path / "run.spi").readings)
    qtbot.waitUntil(lambda: not widget.curve.isHidden(), timeout=60_000)
    began = widget.curve.plot.curves["expected"].xData[0]
    widget.plan.set_values({"exposures": 500, "target_db": 99})
    press(widget.resume_button)
    assert 280 < first <= 300 < len(spi.read(tmp_path / "run.spi").readings) <= 500
    curves = lambda: widget.curve.plot.curves  # noqa: E731
    qtbot.waitUntil(lambda: curves()["expected"].xData[-1] > 460 * 0.008, timeout=60_000)
    assert curves()["expected"].xData[0] == began
    assert curves()["expected"].yData[-1] > curves()["expected"].yData[0]
    assert list(curves()["target"].yData) == [99, 99]
    widget.tabs.setCurrentIndex(1)
    assert (widget.curve.isHidden(), widget.live.isHidden()) == (True, False)


def test_a_target_ends_the_run(widget, planned, press, tmp_path):
    widget.plan.set_values({"exposures": 1000, "target_db": 20})
    assert "Stopped at the target of 20 dB" in press(widget.start_button)
    assert len(spi.read(tmp_path / "run.spi").readings) < 500
    assert "reached its target already" in press(widget.resume_button)


def test_a_run_at_a_rate_continues_to_a_number_of_exposures(widget, press, tmp_path):
    widget.plan.set_values({"rate": 0.25})
    press(widget.start_button)
    widget.plan.set_values({"exposures": 64})
    assert "Saved 32 patterns" in press(widget.resume_button)
    assert spi.read(tmp_path / "run.spi").patterns == spi.Patterns.hadamard(8, 0.5)


def test_export_keeps_to_the_exposures(widget, press, monkeypatch, tmp_path):
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "out"))
    widget.export_form.set_values({"width": 16, "height": 16})
    widget.plan.set_values({"seconds": 5})
    assert "pace is unknown" in press(widget.export_button)
    widget.plan.set_values({"exposures": 33, "adaptive": True})
    assert "as 32 images in the pairs encoding" in press(widget.export_button)
    assert spi.read(tmp_path / "out") == spi.Patterns.hadamard(8, 0.25)


def draw(widget, viewer, top, left, bottom, right):
    widget.draw_button.click()
    viewer.layers["box"].add_rectangles([[top, left], [bottom, right]])


def misfit(layer, turn):
    """How far a box's picture is from the scene at the same places of the 16×16 overview."""
    scene = np.kron(blobs().data, np.ones((8, 8)))[32:992, 41:1001]
    scene = scene.T[::-1] if any(turn) else scene
    places = np.array([layer.data_to_world(one) for one in np.ndindex(layer.data.shape)])
    below = map_coordinates(scene, 60 * (places.T + 0.5) - 0.5, order=1)
    return np.abs(layer.data.ravel() / layer.data.mean() - below / below.mean()).mean()


@pytest.mark.parametrize("turn", [(0, 0, 0), (1, 1, 0)], ids=["upright", "turned"])
def test_a_box_lies_on_its_overview(
    widget, planned, viewer, press, open_widget, finish, tmp_path, turn
):
    widget.plan.set_values({"size": 16, "rate": 1})
    widget.placement.set_values({"scale": 60, "shift_x": 9})
    press(widget.white_button)
    press(widget.start_button)
    aligned, viewer.layers["run picture"].visible = widget.settings(), False
    turned = spi.read(tmp_path / "run.spi").oriented(*map(bool, turn))
    layers.show(viewer, spi.reconstruct(turned, "pinv"), "overview")
    draw(widget, viewer, 7.5, 1.5, 13.5, 7.5)
    widget.plan.set_values({"rate": 0.5})
    assert "run-2.spi" in press(widget.box_button)
    widget.plan.set_values({"rate": 1})
    assert "Saved 256 patterns" in press(widget.resume_button)
    live = viewer.layers["run-2 picture"]
    assert np.allclose(live.extent.world, [(7.6, 1.6), (13.4, 7.4)], atol=0.1)
    assert misfit(live, turn) < 0.025
    assert widget.settings() == aligned == run_file.load_rig(run_file.remembered_path())

    draw(widget, viewer, 9, 3, 11, 5)
    press(widget.box_button)
    inner = viewer.layers["run-3 picture"]
    assert np.allclose(inner.extent.world, [(9, 3), (11, 5)], atol=0.1)
    assert misfit(inner, turn) < 0.025

    layers.show(viewer, saved := spi.read(tmp_path / "run-2.spi"), "reopened")
    finish(open_widget(ReconstructWidget).job, click=True)
    assert np.allclose(viewer.layers["reopened learned"].extent.world, live.extent.world)
    reflectance = spi.reflectance(spi.reconstruct(saved, "pinv")).data
    assert np.allclose(reflectance, view_of(blobs(), saved), atol=0.02)


@pytest.mark.parametrize("kind", ["cube", "colour"])
def test_a_box_has_bands_or_colours_too(widget, viewer, press, open_widget, finish, kind):
    if kind == "cube":
        widget.source.layer = layers.show(viewer, cube(), "cube")
    widget.plan.set_values({"rate": 0.5, "bayer": 1 if kind == "colour" else None})
    press(widget.start_button)
    draw(widget, viewer, 1.5, 3.5, 5.5, 7.5)
    press(widget.box_button)
    layer = viewer.layers["run-2 picture"]
    assert layers.content_of(layer).kind == kind
    assert np.allclose(layer.extent.world[:, -2:], [(1.75, 3.75), (5.25, 7.25)])
    if kind == "cube":
        for tool, left in ((CompositeWidget, 3.75), (MontageWidget, 7.65)):
            (opened := open_widget(tool)).source.layer = layer
            finish(opened.job, click=True)
            assert np.allclose(opened.result.extent.world[0], (1.75, left))
            assert np.allclose(opened.result.extent.step, 0.5)


def test_opening_a_box_leaves_the_alignment(widget, planned, viewer, press, monkeypatch, tmp_path):
    widget.plan.set_values({"size": 16, "rate": 0.1})
    press(widget.start_button)
    draw(widget, viewer, 2, 2, 6, 6)
    press(widget.box_button)
    aligned, name = widget.settings(), str(tmp_path / "run-2.spi")
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (name, ""))
    assert "holds 26 patterns" in press(widget.open_button)
    assert widget.settings() == aligned


def test_a_box_that_cannot_be_measured_gets_a_sentence(widget, viewer, press):
    assert "no box yet" in press(widget.box_button)
    draw(widget, viewer, 20, 20, 30, 30)
    assert "No picture of a run" in press(widget.box_button)
    press(widget.start_button)
    assert "covers no part" in press(widget.box_button)
    draw(widget, viewer, -1, -1, 9, 9)
    assert "smaller box or a larger size" in press(widget.box_button)
