"""What every widget in the manifest must put up with."""

import threading
from pkgutil import resolve_name

import pytest
from npe2 import PluginManifest

import napari_spi as spi
from napari_spi.methods.registry import method_names
from napari_spi.plugin import layers
from napari_spi.plugin.parts import job as job_module
from napari_spi.plugin.parts.job import Job
from napari_spi.scenes.catalogue import make_scene

CONTRIBUTIONS = PluginManifest.from_distribution("napari-spi").contributions
COMMANDS = {command.id: command.python_name for command in CONTRIBUTIONS.commands}
WIDGETS = {one.command.partition(".")[2]: COMMANDS[one.command] for one in CONTRIBUTIONS.widgets}
# The methods share one widget, so two of them stand in for the slow ones.
DISTURBED = [name for name in WIDGETS if name not in set(method_names()) - {"gd", "tv"}]

INFRARED = make_scene("infrared", 8)
TRUTH = spi.Cube(INFRARED.data[::64], INFRARED.wavelengths[::64])
MEASUREMENT = spi.simulate(TRUTH, spi.Patterns.hadamard(8, 0.75))
THINGS = {"truth": TRUTH, "signals": MEASUREMENT, "result": spi.reconstruct(MEASUREMENT, "pinv")}


def test_every_method_has_its_entry():
    fixed = {getattr(resolve_name(name), "fixed_method", None) for name in WIDGETS.values()}
    assert fixed - {None} == set(method_names())


@pytest.mark.parametrize("name", WIDGETS)
def test_it_opens_without_complaint_and_fits_a_small_screen(open_widget, name):
    widget = open_widget(resolve_name(WIDGETS[name]))
    assert not widget.status.styleSheet(), widget.status.text()
    assert widget.minimumSizeHint().height() < 600
    assert not widget.grab().isNull()


@pytest.fixture
def gate(monkeypatch):
    """Holds back every job's work until it is set, so that a test acts in mid-run."""
    opened, run = threading.Event(), job_module._Worker.run
    monkeypatch.setattr(job_module._Worker, "run", lambda worker: opened.wait() and run(worker))
    yield opened
    opened.set()


def rename_and_reorder(widget):
    for layer in widget.viewer.layers:
        layer.name += " é"
    widget.viewer.layers.reverse()


def delete_the_layers(widget):
    widget.viewer.layers.clear()


def close_the_dock(widget):
    widget.closed.emit()


def close_the_viewer(widget):
    widget.viewer_open = False
    widget.closed.emit()
    widget.viewer.layers.clear()


@pytest.mark.parametrize(
    "disturb", [rename_and_reorder, delete_the_layers, close_the_dock, close_the_viewer]
)
@pytest.mark.parametrize("name", DISTURBED)
def test_a_double_click_and_a_disturbance_leave_nothing_behind(
    viewer, open_widget, gate, qtbot, name, disturb
):
    threads = set(threading.enumerate())
    for title, thing in THINGS.items():
        layers.show(viewer, thing, title)
    widget = open_widget(resolve_name(WIDGETS[name]))
    jobs = widget.findChildren(Job)
    for job in 2 * jobs:
        job.button.click()
    disturb(widget)
    gate.set()
    qtbot.waitUntil(lambda: not any(job.running for job in jobs), timeout=60_000)
    assert widget.viewer_open or not viewer.layers
    assert not any(layers.is_preview(layer.metadata) for layer in viewer.layers)
    assert not any(layer.name.endswith("[1]") for layer in viewer.layers)
    qtbot.waitUntil(lambda: all(one.daemon for one in set(threading.enumerate()) - threads))
