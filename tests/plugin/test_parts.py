import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytest
from qtpy.QtWidgets import QWidget

from napari_spi.errors import SpiError
from napari_spi.options import Settings, option
from napari_spi.plugin import layers
from napari_spi.plugin.parts.controls import LayerPicker, SettingsForm
from napari_spi.plugin.parts.findings import LossPlots, loss_curves
from napari_spi.plugin.parts.job import Cancelled, Job, Progress
from napari_spi.plugin.parts.panel import Panel
from napari_spi.plugin.parts.plot import Plot


@dataclass(frozen=True, kw_only=True)
class Example(Settings):
    preset: Literal["default", "slow"] = option("default", "Preset.", main=True)
    gain: float = option(1e-4, "Step size.", low=0, main=True)
    steps: int = option(5000, "Steps.", low=1)
    rank: int | None = option(None, "Rank.", low=1)
    cell: Literal[1, 2] | None = option(None, "Cell.")
    loud: bool = option(True, "Loud.")
    folder: str | None = option(None, "Folder.")


@pytest.fixture
def panel(open_widget):
    return open_widget(Panel)


@pytest.fixture
def form(panel):
    return panel.add(SettingsForm(Example, {"slow": {"gain": 3e-7, "steps": 9}}))


def test_an_untouched_form_gives_the_defaults(form):
    assert form.settings() == Example()


def test_a_preset_fills_its_rows_and_leaves_the_others(form):
    form.set_values({"rank": 3, "cell": 2, "preset": "slow"})
    assert form.settings() == Example(preset="slow", gain=3e-7, steps=9, rank=3, cell=2)
    form.set_values({"preset": "default", "cell": None})
    assert form.settings() == Example(rank=3)


def test_going_back_to_the_unset_choice_counts_as_an_edit(form, qtbot):
    form.set_values({"cell": 2})
    with qtbot.waitSignal(form.changed):
        form.fields["cell"].native.setCurrentIndex(0)
    assert form.settings().cell is None


@pytest.mark.parametrize(("typed", "value"), [("2e-9", 2e-9), (" 0,125 ", 0.125), ("1,5", 1.5)])
def test_numbers_are_read_as_typed(form, typed, value):
    form.fields["gain"].value = typed
    assert form.settings().gain == value


@pytest.mark.parametrize("typed", ["", "fast", "nan", "-1", "1,000"])
def test_a_bad_number_names_its_row(form, typed):
    form.fields["gain"].value = typed
    with pytest.raises(SpiError, match=r"[Gg]ain"):
        form.settings()


def count_until_cancelled(cleaned):
    count = 0
    try:
        with suppress(Cancelled):
            while not cleaned.wait(0.001):
                count += 1
                yield Progress(0.5, "Counting.", lambda count=count: count)
        return count
    finally:
        cleaned.set()


def test_cancel_returns_the_partial_result_and_a_second_start_is_ignored(panel, qtbot, finish):
    job, cleaned, seen, results = panel.add(Job(panel)), threading.Event(), [], []
    job.start(count_until_cancelled(cleaned), results.append, seen.append)
    job.start(lambda: "second", results.append)
    qtbot.waitUntil(lambda: len(seen) >= 2)
    assert panel.status.text() == "Counting."
    job.cancel_button.click()
    finish(job)
    assert cleaned.is_set()
    assert len(results) == 1
    assert results[0] >= seen[1] > seen[0]


def test_closing_the_dock_cancels_and_stops_listening(panel, viewer, finish):
    dock, cleaned, heard = QWidget(), threading.Event(), []
    panel.setParent(dock)
    panel.listen(viewer.layers.events.inserted, lambda: heard.append(True))
    job = panel.add(Job(panel))
    job.start(count_until_cancelled(cleaned))
    panel.setParent(None)
    finish(job)
    viewer.add_image(np.eye(4))
    assert cleaned.is_set()
    assert not heard


@pytest.mark.parametrize("error", [SpiError("No light."), RuntimeError("No light.")])
def test_a_failure_becomes_a_sentence(panel, finish, caplog, error):
    def work():
        yield 0.5
        raise error

    job = panel.add(Job(panel, "Go", lambda: job.start(work())))
    finish(job, click=True)
    assert panel.status.text().endswith("No light.")
    assert job.button.isEnabled()
    assert len(caplog.records) == isinstance(error, RuntimeError)
    caplog.clear()


def test_the_picker_follows_arrival_renaming_and_removal(panel, viewer):
    picker = panel.add(LayerPicker(panel, layers.is_picture))
    first, second = viewer.add_image(np.eye(4)), viewer.add_image(np.eye(4))
    viewer.add_points()
    assert (picker.count(), picker.layer) == (2, second)
    second.name = "renamed"
    assert picker.currentText() == "renamed"
    viewer.layers.remove(second)
    assert picker.layer is first
    viewer.layers.clear()
    with pytest.raises(SpiError, match="no suitable layer"):
        picker.content()


def test_the_plot_follows_the_theme(panel, viewer):
    plot = panel.add(Plot(panel))
    plot.show_curves({"<b>": ([0, 1], [2, 3])})
    viewer.theme = "light"
    assert plot.backgroundBrush().color().lightness() > 200
    assert plot.curves["<b>"].yData.tolist() == [2, 3]


def test_each_loss_fills_its_own_plot(panel):
    losses = panel.add(LossPlots(panel))
    history = {"generator": np.geomspace(10, 1, 50), "discriminator": np.geomspace(1, 1e-9, 50)}
    losses.show_curves(loss_curves(history))
    bounds = [plot.getViewBox().childrenBounds()[1] for plot in losses.plots.values()]
    np.testing.assert_allclose(bounds, [(0, 1), (-9, 0)], atol=0.2)


def test_a_long_history_is_plotted_as_means():
    steps, means = loss_curves({"loss": list(range(1, 398))})["loss"]
    np.testing.assert_array_equal(steps, np.arange(2, 397, 2))
    np.testing.assert_array_equal(means, steps - 0.5)


def test_the_window_has_a_turn_at_each_step_of_adding(panel, finish):
    job, log = panel.add(Job(panel)), []

    def adding(count):
        for step in range(count):
            log.append(step)
            panel.soon(lambda: log.append("turn"))
            yield

    job.start(lambda: 2, lambda count: log.append(f"done {count}"), adding=adding)
    finish(job)
    assert log == [0, "turn", 1, "turn", "done 2"]


def test_a_failure_while_adding_ends_the_job_with_its_sentence(panel, finish):
    job, results = panel.add(Job(panel)), []

    def adding(_):
        yield
        raise SpiError("No room.")

    job.start(lambda: 1, results.append, adding=adding)
    finish(job)
    assert (panel.status.text(), results) == ("No room.", [])


def test_a_job_imports_what_its_widget_needs_on_its_own_thread(
    panel, finish, monkeypatch, tmp_path
):
    (tmp_path / "slow.py").write_text("import threading\nthread = threading.current_thread()")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(Panel, "slow_imports", ("slow",))
    job, threads = panel.add(Job(panel)), []
    job.start(lambda: sys.modules.pop("slow").thread, threads.append)
    finish(job)
    assert [thread.name for thread in threads] == ["napari-spi job"]
