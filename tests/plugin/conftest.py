"""Fixtures for widget tests: `widget = open_widget(SomeWidget)`, then `finish(widget.job)`."""

import logging

import pytest
from napari.components import ViewerModel

from napari_spi.plugin.parts.job import Job
from napari_spi.workflows.acquire import run_file


@pytest.fixture
def viewer(qapp):
    """A viewer with no window or canvas. Use `make_napari_viewer` where one is needed."""
    return ViewerModel()


@pytest.fixture
def finish(qtbot):
    """Wait until a job has ended and shown its result; with `click`, press its button first."""

    def wait(job, *, click=False):
        if click:
            job.button.click()
        qtbot.waitUntil(lambda: not job.running, timeout=120_000)

    return wait


@pytest.fixture
def open_widget(viewer, finish, monkeypatch, tmp_path):
    """Build a widget on `viewer`, and close it after the test as its dock would."""
    monkeypatch.setattr(run_file, "remembered_path", lambda: tmp_path / "config" / "rig.json")
    opened = []

    def build(widget_class):
        opened.append(widget_class(viewer))
        return opened[-1]

    yield build
    for widget in opened:
        widget.closed.emit()
        for job in widget.findChildren(Job):
            finish(job)
        widget.deleteLater()


@pytest.fixture(autouse=True)
def no_unexpected_failure(caplog):
    """A widget shows a bug as a sentence too, which must not let a test pass."""
    yield
    for record in caplog.get_records("call"):
        if record.name == "napari_spi" and record.levelno >= logging.ERROR and record.exc_info:
            raise record.exc_info[1]
