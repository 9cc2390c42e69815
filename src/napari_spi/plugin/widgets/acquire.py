"""The Acquire widget: records a run on the rig, or exports its patterns for another."""

import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtWidgets import QFileDialog, QLineEdit

from napari_spi.data import Measurement, Picture, Reconstruction
from napari_spi.errors import SpiError
from napari_spi.hardware.rig import Rig
from napari_spi.options import typed_path
from napari_spi.plugin import layers
from napari_spi.plugin.parts.controls import SettingsForm
from napari_spi.plugin.parts.findings import Findings
from napari_spi.plugin.parts.job import Cancelled, Progress
from napari_spi.plugin.parts.loading import load
from napari_spi.plugin.parts.panel import Column, Paragraph, SideBySide
from napari_spi.plugin.regions import drawn_box, start_drawing
from napari_spi.plugin.stage import take_stage
from napari_spi.plugin.widgets.acquire_rig import RigPanel
from napari_spi.workflows.acquire import run_file
from napari_spi.workflows.acquire.acquisition import Acquisition
from napari_spi.workflows.acquire.box import Box
from napari_spi.workflows.acquire.export import ExportSettings, export_patterns
from napari_spi.workflows.acquire.forecast import Forecast
from napari_spi.workflows.acquire.plan import LIMITS, duration_text
from napari_spi.workflows.acquire.preview import UNCHECKED, quick_picture
from napari_spi.workflows.acquire.run_file import EarlierRun, RunFile, free_name

# A summary, the measurement and its quick picture, and what ended the run if it failed.
RunResult = tuple[str, Measurement | None, Reconstruction | None, BaseException | None]

_TABS = ("Rig", "Align", "Run", "Export")
_RUN_TAB = _TABS.index("Run")
_POLL_S = (0.01, 0.05)  # until the first picture, and afterwards
# Between pictures. Each repaint takes time from the devices, and later patterns change less.
_REST_S = (1.0, 2.0)
_LIVE_MS = 100
_LIVE_WHILE_BUSY_MS = 2500  # unless a preview comes first; drawing takes time from the devices


class AcquireWidget(RigPanel):
    """Any button that needs the rig connects it first, so Start alone gives a picture.

    It opens with the rig, plan and file of the last run, so that Continue works after a crash.
    """

    slow_imports = ("skimage.io", "skimage.transform:resize")
    keeps_settings = False  # they are the rig's, and it remembers them by itself

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        path, plan = run_file.remembered_run()
        self.plan.set_values(asdict(plan))
        self._path, self._paused = path, threading.Event()
        self._layers: dict[str, Any] = {}  # the "picture" and "measurement" of the run at that path
        self._run: Acquisition | None = None  # while it lasts
        self._forecast: Forecast | None = None  # of the run at that path
        self._pages = (self.rig_page, self.align_page, self._run_page(path), self._export_page())
        self.tabs = self.add_pages(dict(zip(_TABS, self._pages, strict=True)))
        self.tabs.currentChanged.connect(self._show_curve)
        self.findings = self.add(Findings(), fixed=True)
        self.add(self.findings.corrections)
        self.start_button = self.button("Start", self._start, "Record a new run.")
        tooltip = "Add to the Run tab's file, up to the limit set there."
        self.resume_button = self.button("Continue", self._resume, tooltip)
        self.pause_button = self.button("Pause", lambda: self._pause(not self._paused.is_set()))
        buttons = SideBySide(self.start_button, self.resume_button, self.pause_button)
        for row in (self.duration, buttons, self.job):
            self.add(row, fixed=True)
        self.job.cancel_button.setText("Stop")
        for signal in (self.job.started, self.job.ended):
            signal.connect(self.guard(self._show_busy))
        self.file.textChanged.connect(self._offer_resume)
        self.job.ended.connect(self._end_run)
        self._timer = self.timer(_LIVE_MS, self._show_live, repeat=True)
        self._timer.start()
        self._show_busy()
        with suppress(SpiError):  # there are none yet, or they name a device that has gone
            self.show_settings(run_file.load_rig(run_file.remembered_path()))
        self._describe()
        if (run := self._existing_run()) and not run.path.exists():  # only its journal does
            self.say(f"{run.path.name} was interrupted, and its readings are safe. Press Continue.")

    def _run_page(self, path: Path) -> Column:
        page = Column(self.plan, top=True)
        tooltip = "Start takes the next free name if this one is in use."
        self.file = page.add(QLineEdit(str(path), toolTip=tooltip), "File")
        self.open_button = self.button("Open a run…", self._open_run, "To continue it.")
        page.add(SideBySide(self.button("Save as…", self._choose_file), self.open_button))
        tooltip = "Then drag over the picture of a run."
        self.draw_button = self.button("Draw a box", self._draw_box, tooltip)
        tooltip = "Record a new run of that part, with finer pixels, at the size and limit above."
        self.box_button = self.button("Acquire the box", self._start_box, tooltip)
        page.add(SideBySide(self.draw_button, self.box_button))
        return page

    def _export_page(self) -> Column:
        about = Paragraph(
            "Writes the Run tab's patterns as images, placed as on the Align tab. "
            "They come in a fixed order, since no readings are there to adapt to."
        )
        self.export_form = SettingsForm(ExportSettings)
        self.export_button = self.button("Export to an empty folder…", self._export)
        return Column(about, self.export_form, self.export_button, top=True)

    def _show_curve(self) -> None:
        """On the Run tab, it takes the place of the live signal."""
        forecast = self._forecast
        shown = bool(forecast and forecast.points) and self.tabs.currentIndex() == _RUN_TAB
        if forecast and shown:
            self.curve.show_forecast(forecast.points, forecast.target_db)
        self.live.setVisible(not shown)
        self.curve.setVisible(shown)

    def _end_run(self) -> None:
        self._run = None
        self._describe()

    def _show_live(self) -> None:
        if self._timer.isActive():
            self._timer.start()  # the next turn is a whole interval from now
        self.connect_button.setText("Disconnect" if self.connected else "Connect")
        if rig := self.connection.rig:
            self.live.show_latest(rig)
        self._show_curve()
        if self._run and self._run.planner.choice:
            self.duration.setText(self._run.planner.choice)
        if self.connection.faults and not self.job.running:
            self.fail(self.connection.faults.pop())

    def _show_busy(self) -> None:
        for control in (*self._pages, self.connect_button, self.start_button):
            control.setEnabled(not self.job.running)
        self._offer_resume()
        self.pause_button.setEnabled(False)
        self._pause(False)
        self._timer.setInterval(_LIVE_WHILE_BUSY_MS if self.job.running else _LIVE_MS)
        if self.connection.rig is None:
            self.live.clear()

    def _offer_resume(self) -> None:
        self.resume_button.setEnabled(not self.job.running and bool(self._existing_run()))

    def _pause(self, paused: bool) -> None:
        (self._paused.set if paused else self._paused.clear)()
        self.pause_button.setText("Go on" if paused else "Pause")

    def _run_file(self) -> RunFile:
        if not self.file.text().strip(' "'):
            raise SpiError("Give the run a file name, on the Run tab.")
        path = typed_path(self.file.text()).absolute()
        return RunFile(path if path.suffix.lower() in (".spi", ".journal") else f"{path}.spi")

    def _existing_run(self) -> RunFile | None:
        with suppress(SpiError, OSError):
            if (file := self._run_file()).exists():
                return file
        return None

    def _start(self, box: Box | None = None) -> None:
        plan, path = self.plan.settings(), free_name(self._run_file().path)
        self._path, self._layers, self._forecast = path, {}, None
        self._begin(
            partial(Acquisition, plan=plan, path=path, box=box, glimpse=True, **self.references)
        )

    def _draw_box(self) -> None:
        start_drawing(self.viewer, "box")
        self.say("Drag over the picture, and then press Acquire the box.")

    def _start_box(self) -> None:
        layer, bounds = drawn_box(self.viewer)
        self._start(Box.within(layers.content_of(layer), bounds, self.plan.settings()))

    def _resume(self) -> None:
        plan, file = self.plan.settings(), self._run_file()

        def resumed(rig: Rig) -> Acquisition:
            earlier = file.earlier()
            asked = earlier.box.plan(plan) if earlier.box else plan
            if asked.is_free and not earlier.plan.is_free:  # it goes on down its fixed order
                asked = replace(asked, encoding="pairs")
            earlier.require_same_patterns(asked)
            limits = {name: getattr(plan, name) for name in LIMITS}
            return Acquisition.resume(rig, earlier, **limits, **plan.aims)

        self._switch_run(file.path)
        self._begin(resumed)

    def _switch_run(self, path: Path) -> None:
        """Keep the layers that are this run's and still there."""
        kept = list(self.viewer.layers) if path == self._path else []
        self._path, self._forecast = path, self._forecast if path == self._path else None
        self._layers = {role: layer for role, layer in self._layers.items() if layer in kept}

    def _begin(self, make: Callable[[Rig], Acquisition]) -> None:
        path, plan, ready = self._path, self.plan.settings(), self.connector()

        def prepared() -> tuple[Acquisition, Forecast]:
            acquisition = make(ready())
            acquisition.paused = self._paused
            with suppress(OSError):  # now, since the run may end in a crash
                run_file.save_rig(run_file.remembered_path(), acquisition.rig.settings)
                run_file.remember_run(path, plan)
            self._forecast = Forecast(acquisition, self._forecast.points if self._forecast else ())
            self._run = acquisition
            return acquisition, self._forecast

        self.file.setText(str(path))
        self.findings.report(None)
        self.tabs.setCurrentIndex(_RUN_TAB)
        self.job.start(_follow(prepared), self._show_result, self._show_preview)
        self.pause_button.setEnabled(True)

    def _show_preview(self, picture: Picture) -> None:
        layer = self._layers.get("picture")
        if layer is None or layer in self.viewer.layers:  # the user has not deleted it
            self._show_picture(picture)
        if layer is not None:  # the first does not wait for the plot to be made
            self._show_live()  # in the same repaint

    def _show_picture(self, picture: Picture) -> None:
        name, earlier = f"{self._path.stem} picture", self._layers.get("picture")
        self._layers["picture"] = layers.show(self.viewer, picture, name, earlier)
        if earlier is None and not (picture.geometry.overview and len(self.viewer.layers) > 1):
            take_stage(self.viewer, self._layers["picture"])

    def _show_result(self, result: RunResult) -> None:
        summary, measurement, picture, failure = result
        if picture:
            self._show_picture(picture)
        elif (layer := self._layers.get("picture")) and layer in self.viewer.layers:
            last = layer.metadata[layers.KEY]  # which is all that there will be
            last.metadata.pop(layers.PREVIEW, None)
            if UNCHECKED in last.doubts:
                self.viewer.layers.remove(layer)
        if measurement is not None:
            shown = layers.layer_data(measurement, self._path.stem)
            shown[1]["visible"] = picture is None
            layer = layers.place(self.viewer, shown, self._layers.get("measurement"))
            self.viewer.layers.selection.active = self._layers["measurement"] = layer
        self.findings.report(picture or measurement)
        if failure:
            raise failure
        self.say(summary)

    def _choose_file(self) -> None:
        # Nothing is replaced, so the dialog must not say that it will be.
        quiet = QFileDialog.Option.DontConfirmOverwrite
        name, _ = QFileDialog.getSaveFileName(self, "Run", self.file.text(), "*.spi", options=quiet)
        self.file.setText(name or self.file.text())

    def _open_run(self) -> None:
        name, _ = QFileDialog.getOpenFileName(self, "Run", self.file.text(), "*.spi *.journal")
        if not name:
            return
        file = RunFile(name)
        self._switch_run(file.path)

        def read() -> tuple[EarlierRun, RunResult]:
            earlier = file.earlier()
            summary = f"It holds {earlier.plan.extent(earlier.shown)} {earlier.plan.unit}s. "
            advice = "Press Continue to finish it, or to go on to a higher limit."
            return earlier, _result(summary + advice, earlier)

        self.job.start(read, lambda found: self._show_earlier(*found))

    def _show_earlier(self, earlier: EarlierRun, result: RunResult) -> None:
        self._show_result(result)
        self.file.setText(str(earlier.path))
        self.plan.set_values(asdict(earlier.plan))
        if settings := earlier.settings:
            placement = self.placement.settings() if earlier.box else settings.placement
            self.show_settings(replace(settings, placement=placement))

    def _export(self) -> None:
        placement, settings = self.placement.settings(), self.export_form.settings()
        layout = settings.layout(self.plan.settings())
        if name := QFileDialog.getExistingDirectory(self, "Export patterns"):
            steps = export_patterns(Path(name), layout, settings, placement)
            self.job.start(steps, self.say)


def _result(summary: str, run: Acquisition | EarlierRun, failure: Any = None) -> RunResult:
    picture = None
    if run.measurement is not None:
        for finding in (*run.measurement.corrections, *run.measurement.doubts):  # shown apart
            summary = summary.replace(f" {finding}", "")
        with suppress(SpiError, MemoryError):  # Reconstruct can bin a cube that is too large
            picture = quick_picture(run.measurement)
    return summary, run.measurement, picture, failure


def _follow(
    make: Callable[[], tuple[Acquisition, Forecast]],
) -> Generator[Progress, None, RunResult]:
    """Watch a run on a thread of its own, so that it never waits for a picture."""
    acquisition, forecast = make()
    with ThreadPoolExecutor(1, "acquisition") as pool:  # every wait inside has a timeout
        outcome = pool.submit(acquisition.run)
        outcome.add_done_callback(lambda _: forecast.end())
        try:
            with suppress(Cancelled):
                yield from _watch(acquisition, outcome)
        finally:
            if not outcome.done():
                acquisition.rig.stop.set()
    advice = "Next," if acquisition.complete else "Press Continue, or"
    summary = f"{acquisition.summary()} {advice} open Reconstruct."
    return _result(summary, acquisition, outcome.exception())


def _watch(run: Acquisition, outcome: Future[Any]) -> Generator[Progress]:
    began, due, drawn = time.monotonic(), 0.0, -1
    pending: list[Picture] = []  # offered until the window is ready for it
    while not outcome.done():
        elapsed, paused = time.monotonic() - began, run.paused.is_set()
        if pending or elapsed >= due or paused:
            # The picture is made first, so that it shares one repaint with the progress.
            if not pending and (preview := run.preview) and run.done > drawn:
                drawn = run.done
                with suppress(SpiError, MemoryError):  # which must not end the run
                    pending = [replace(preview.picture(), metadata={layers.PREVIEW: True})]
            yield Progress(run.done / run.total, _state(run), pending.pop if pending else None)
            due = elapsed + np.clip(elapsed / 4, *_REST_S) if drawn >= 0 and not paused else 0
        if run.done:  # for the plots, which the first picture does not wait for
            load(("pyqtgraph",))
        wait([outcome], _POLL_S[drawn >= 0])


def _state(run: Acquisition) -> str:
    if run.complete:
        state = "Saving…"
    elif run.paused.is_set():
        state = "Paused."
    elif (left := run.seconds_left) is None:
        state = UNCHECKED if run.preview and not run.done else "Checking the rig…"
    else:
        state = f"{duration_text(left)} to go."
    return f"{run.done} of {run.total} {run.unit}s. {state}"
