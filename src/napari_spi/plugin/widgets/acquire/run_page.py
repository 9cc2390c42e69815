"""The Run tab, and the run itself with its live picture."""

import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs
from qtpy.QtWidgets import QFileDialog, QLineEdit

from napari_spi.errors import SpiError
from napari_spi.hardware.rig import Rig
from napari_spi.measurement.pictures import Picture
from napari_spi.plugin import layers
from napari_spi.plugin.parts.form import SettingsForm
from napari_spi.plugin.parts.job import Cancelled, Progress
from napari_spi.plugin.parts.panel import side_by_side
from napari_spi.plugin.widgets.acquire.page import Page
from napari_spi.workflows.acquire.acquisition import Acquisition
from napari_spi.workflows.acquire.plan import Plan, duration_text
from napari_spi.workflows.acquire.preview import quick_picture
from napari_spi.workflows.acquire.run_file import EarlierRun, RunFile, free_name

if TYPE_CHECKING:
    from napari_spi.plugin.widgets.acquire.widget import AcquireWidget

_WATCH_S = 0.6  # every repaint of the window takes a little time from the devices

Outcome = tuple[Acquisition, Picture | None, Exception | None]


class RunPage(Page):
    def __init__(self, widget: "AcquireWidget") -> None:
        super().__init__()
        self._widget = widget
        self.paused = threading.Event()
        self._layers: dict[str, Any] = {}
        self._shown_run: Path | None = None
        self.form = self.add(SettingsForm(Plan))
        self.file = QLineEdit(str(platformdirs.user_documents_path() / "napari-spi" / "run.spi"))
        self.file.setToolTip("Start takes the next free name if this one is in use.")
        self.add(self.file, "File")
        self.choose_button = widget.button("Save as…", self._choose_file)
        self.open_button = widget.button("Open a run…", self._open_run, "To continue it.")
        self.add(side_by_side(self.choose_button, self.open_button))

    def start(self) -> None:
        plan, align = self.form.settings(), self._widget.align_page
        path, dark, white = free_name(self._path()), align.dark, align.white
        plan.patterns()  # a wrong plan is refused before any device is touched
        self._layers = {}
        self._begin(path, lambda rig: Acquisition(rig, plan, path, dark=dark, white=white))

    def resume(self) -> None:
        plan, file = self.form.settings(), RunFile(self._path())
        if not file.exists():
            raise SpiError(f"There is no {file.path.name} to continue; open a run on the Run tab.")

        def resumed(rig: Rig) -> Acquisition:
            earlier = file.earlier()
            earlier.require_same_patterns(plan)
            if earlier.done >= plan.count and file.path.exists():
                raise SpiError(f"{file.path.name} has reached that rate; raise it to go on.")
            return Acquisition.resume(rig, earlier, plan.rate)

        if file.path != self._shown_run:
            self._layers = {}
        self._begin(file.path, resumed)

    def _path(self) -> Path:
        if not (text := self.file.text().strip().strip('"')):
            raise SpiError("Give the run a file name, on the Run tab.")
        path = Path(text).expanduser().absolute()
        return RunFile(path if path.suffix.lower() in (".spi", ".journal") else f"{path}.spi").path

    def _choose_file(self) -> None:
        # Nothing is replaced, so the dialog must not say that it will be.
        quiet = QFileDialog.Option.DontConfirmOverwrite
        name, _ = QFileDialog.getSaveFileName(self, "Run", self.file.text(), "*.spi", options=quiet)
        self.file.setText(name or self.file.text())

    def _open_run(self) -> None:
        name, _ = QFileDialog.getOpenFileName(self, "Run", self.file.text(), "*.spi *.journal")
        if name:
            self._widget.start(RunFile(name).earlier, self._show_earlier)

    def _show_earlier(self, earlier: EarlierRun) -> None:
        self.file.setText(str(earlier.path))
        self.form.set_values(asdict(earlier.plan))
        self._widget.show_settings(earlier.settings)
        self._widget.say(f"It holds {earlier.done} patterns. Set the rate, and press Continue.")

    def _begin(self, path: Path, make: Callable[[Rig], Acquisition]) -> None:
        ready = self._widget.connector()
        self.file.setText(str(path))
        self._shown_run = path
        self._widget.start(self._follow(lambda: make(ready())), self._end, self._show_picture)
        self._widget.pause_button.setEnabled(True)

    def _follow(self, make: Callable[[], Acquisition]) -> Generator[Progress, None, Outcome]:
        """Watch a run on a thread of its own, so that it never waits for a picture."""
        acquisition = make()
        acquisition.paused = self.paused
        failures: list[Exception] = []

        def run() -> None:
            try:
                acquisition.run()
            except Exception as error:
                failures.append(error)

        thread = threading.Thread(target=run, name="acquisition")
        thread.start()
        try:
            with suppress(Cancelled):
                yield from self._watch(acquisition, thread)
        finally:
            if thread.is_alive():
                acquisition.rig.stop.set()
            thread.join()  # every wait inside it has a timeout
        picture = None
        if acquisition.measurement is not None:
            with suppress(SpiError):  # a cube too large for memory can be binned in Reconstruct
                picture = quick_picture(acquisition.measurement)
        return acquisition, picture, next(iter(failures), None)

    def _watch(self, run: Acquisition, thread: threading.Thread) -> Generator[Progress]:
        drawn = [0]

        def picture() -> Picture:
            assert run.preview is not None
            drawn[0] = len(run.preview)
            return replace(run.preview.picture(), metadata={layers.PREVIEW: True})

        while thread.is_alive():
            left = run.seconds_left
            state = "Checking the rig…" if left is None else f"{duration_text(left)} to go."
            state = "Paused." if run.paused.is_set() else state
            text = f"{run.done} of {run.total} patterns. {state}"
            fresh = len(run.preview or ()) > drawn[0]
            yield Progress(run.done / run.total, text, picture if fresh else None)
            thread.join(_WATCH_S)

    def _show_picture(self, picture: Picture) -> None:
        first = "picture" not in self._layers
        self._show("picture", picture, " picture")
        if first:
            self._widget.viewer.reset_view()

    def _show(self, role: str, thing: Any, suffix: str = "") -> Any:
        name = f"{self._shown_run.stem if self._shown_run else 'run'}{suffix}"
        self._layers[role] = layers.show(self._widget.viewer, thing, name, self._layers.get(role))
        return self._layers[role]

    def _end(self, outcome: Outcome) -> None:
        acquisition, picture, failure = outcome
        viewer, forming = self._widget.viewer, self._layers.get("picture")
        if picture is not None:
            self._show_picture(picture)
        elif forming is not None and forming in viewer.layers:
            forming.metadata[layers.KEY].metadata.pop(layers.PREVIEW, None)
        if acquisition.measurement is not None:
            layer = self._show("measurement", acquisition.measurement)
            layer.visible = picture is None
            viewer.layers.selection.active = layer
        if failure:
            raise failure
        self._widget.say(f"{acquisition.summary()} Next, open Reconstruct.")
