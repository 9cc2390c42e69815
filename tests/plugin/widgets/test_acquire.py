import numpy as np
import pytest
from qtpy.QtWidgets import QFileDialog

import napari_spi as spi
from napari_spi.plugin import layers
from napari_spi.plugin.widgets.acquire import AcquireWidget
from napari_spi.workflows.acquire import rig_file
from tests.hardware.rigs import cube, error, grey, quick_settings


@pytest.fixture
def widget(open_widget, viewer, tmp_path, monkeypatch):
    """Set for a quick, full run of a layer's 8×8 scene."""
    monkeypatch.setattr(rig_file, "remembered_path", lambda: tmp_path / "config" / "rig.json")
    scene = viewer.add_image(grey().data, name="scene")
    widget = open_widget(AcquireWidget)
    widget.show_settings(quick_settings())
    widget.rig_page.source.layer = scene
    widget.run_page.form.set_values({"size": 8, "rate": 1})
    widget.run_page.file.setText(str(tmp_path / "run"))
    return widget


@pytest.fixture
def press(widget, finish):
    def press_and_wait(button):
        button.click()
        finish(widget.job)
        return widget.status.text()

    return press_and_wait


def slow_down(widget):
    widget.align_page.timing.set_values({"settle_ms": 20})


def test_start_alone_gives_a_picture_a_measurement_and_a_file(widget, viewer, press, tmp_path):
    widget.rig_page.source.layer = layers.show(viewer, cube(), "cube")
    assert "Saved 64 patterns" in press(widget.start_button)
    assert error(layers.thing_of(viewer.layers["run"]), cube().data) < 0.005
    picture = layers.thing_of(viewer.layers["run picture"])
    assert np.allclose(picture.data, spi.reconstruct(spi.read(tmp_path / "run.spi"), "pinv").data)
    assert "run-2.spi" in press(widget.start_button)


def test_watch_pause_stop_and_continue(widget, viewer, press, qtbot, tmp_path):
    slow_down(widget)
    widget.start_button.click()
    qtbot.waitUntil(lambda: "run picture" in viewer.layers, timeout=20_000)
    widget.pause_button.click()
    qtbot.waitUntil(lambda: "Paused" in widget.status.text())
    assert " of 64 patterns" in press(widget.job.cancel_button)
    assert 0 < len(spi.read(tmp_path / "run.spi")) < 64
    widget.align_page.timing.set_values({"settle_ms": 0})
    assert "Saved 64 patterns" in press(widget.resume_button)
    assert [layer.name for layer in viewer.layers] == ["scene", "run picture", "run"]
    assert error(layers.thing_of(viewer.layers["run"]), grey().data) < 0.005
    assert "raise it" in press(widget.resume_button)


def test_closing_the_dock_saves_the_run_and_frees_the_rig(widget, viewer, qtbot, tmp_path):
    slow_down(widget)
    widget.start_button.click()
    qtbot.waitUntil(lambda: "run picture" in viewer.layers, timeout=20_000)
    rig = widget.connection.rig
    widget.closed.emit()
    qtbot.waitUntil(lambda: not rig.is_open, timeout=20_000)
    assert (tmp_path / "run.spi").exists()


def test_the_live_signal_warns_until_the_exposure_is_found(widget, press, qtbot):
    align = widget.align_page
    align.timing.set_values({"exposure_ms": 0.05})
    assert "Connected" in press(widget.connect_button)
    align.pattern.value = "white"
    qtbot.waitUntil(lambda: "Saturated" in widget.live.level.text())
    assert widget.live.plot.curves["signal"].yData[-1] == 65535
    press(align.exposure_button)
    assert align.timing.settings().exposure_ms == pytest.approx(0.016, rel=0.01)
    press(align.settling_button)
    assert align.timing.settings().settle_ms == 0.5
    press(widget.connect_button)
    assert widget.live.level.text() == "Not connected."


def test_references_reach_the_file(widget, press, tmp_path):
    for button in (widget.align_page.dark_button, widget.align_page.white_button):
        press(button)
    press(widget.start_button)
    picture = spi.reflectance(spi.reconstruct(spi.read(tmp_path / "run.spi"), "pinv"))
    assert np.allclose(picture.data, grey().data / grey().data.mean(), atol=0.01)


def test_refusals_are_sentences(widget, viewer, press):
    assert "no run.spi to continue" in press(widget.resume_button)
    widget.rig_page.modulator.form.set_values({"colour": False})
    widget.run_page.form.set_values({"bayer": 1})
    assert "monochrome" in press(widget.start_button)
    widget.run_page.form.set_values({"size": 12})
    assert "power of two" in widget.duration.text()
    assert "power of two" in press(widget.start_button)
    assert len(viewer.layers) == 1


def test_the_duration_follows_the_settings(widget):
    widget.align_page.timing.set_values({"exposure_ms": 400, "settle_ms": 100})
    widget.run_page.form.set_values({"size": 64})
    assert widget.duration.text().startswith("4096 patterns: 69 min")


def test_settings_are_remembered_saved_and_loaded(
    widget, press, open_widget, monkeypatch, tmp_path
):
    widget.align_page.placement.set_values({"scale": 7})
    press(widget.connect_button)
    second = open_widget(AcquireWidget)
    assert second.settings() == widget.settings()
    name = str(tmp_path / "bench.json")
    monkeypatch.setattr(widget, "ask_save_path", lambda *_: name)
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (name, ""))
    widget.rig_page.detector.choose("scope", {"channel": 3})
    widget.rig_page.save_button.click()
    second.rig_page.load_button.click()
    assert second.settings() == widget.settings()
    assert second.settings().detector_options["channel"] == 3


def test_opening_a_run_restores_its_plan(widget, press, monkeypatch, tmp_path):
    widget.run_page.form.set_values({"rate": 0.5, "order": "zigzag"})
    press(widget.start_button)
    widget.run_page.form.set_values({"size": 32, "order": None})
    assert "Only the rate" in press(widget.resume_button)
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(tmp_path / "run.spi"), ""))
    assert "holds 32 patterns" in press(widget.run_page.open_button)
    assert widget.plan().patterns() == spi.Patterns.hadamard(8, 0.5, "zigzag")


def test_export(widget, press, monkeypatch, tmp_path):
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "out"))
    widget.export_page.form.set_values({"width": 16, "height": 16})
    assert "Wrote 128 images" in press(widget.export_page.button)
    assert spi.read(tmp_path / "out") == spi.Patterns.hadamard(8)
