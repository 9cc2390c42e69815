"""Turns a raw capture into a measurement, showing at every step what it would give."""

from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from napari.layers import Image
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QFileDialog

from napari_spi.calibration.traces.period import NoClock
from napari_spi.data.measurement import Measurement
from napari_spi.data.raw import Readings, Trace
from napari_spi.errors import SpiError
from napari_spi.io.dispatch import read
from napari_spi.plugin import layers
from napari_spi.plugin.arrival import open_widget
from napari_spi.plugin.parts.job import Job
from napari_spi.plugin.parts.panel import Panel, sentence, side_by_side
from napari_spi.plugin.parts.picker import LayerPicker
from napari_spi.plugin.regions import is_drawing, regions
from napari_spi.plugin.widgets.importing.draft import Draft
from napari_spi.plugin.widgets.importing.form import ImportForm
from napari_spi.plugin.widgets.importing.gallery import PLACES, Gallery
from napari_spi.plugin.widgets.importing.results import IMPORTED, ImportLayers
from napari_spi.workflows.importing import ImportSettings
from napari_spi.workflows.importing.references import gains_from_region

Wish = Literal["import", "reconstruct"] | None  # what to do after the next update

_PAUSE_MS = 40  # after an edit, so that a burst of them is worked out once
_MOST_NOTES = 8
_NO_CAPTURE = "Drop a capture file on napari, or press Open."


class ImportWidget(Panel):
    """Guesses how a capture was made, lets the user correct that, and adds a measurement layer."""

    slow_imports = ("pyqtgraph", "scipy.fft")

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self._draft: Draft | None = None
        self._layers = ImportLayers(self.viewer)
        self._stale = False  # whether there was an edit after the latest update began
        self._wish: Wish = None
        self._offered: list[dict[str, Any]] = []  # the settings behind each thumbnail
        self.source = LayerPicker(
            self, self._is_capture, missing=_NO_CAPTURE, tooltip="A trace or a table of readings."
        )
        row = self.add(side_by_side(self.source, self.button("Open…", self._ask_for_capture)))
        row.layout().setStretch(0, 3)
        self._plot_row = self.add(side_by_side())
        self.gallery = self.add(Gallery())
        self.verdict = self.add(sentence(""))
        self.form = self.add(ImportForm())
        self.notes = self.form.notes
        self.region = LayerPicker(self, is_drawing, missing="Draw a shape on a white area first.")
        self.balance_button = self.button(
            "Balance", self._balance, "Make the region drawn in this layer white."
        )
        self.form.add_region_row(side_by_side(self.region, self.balance_button))
        self.job = self.add(Job(self), fixed=True)
        self.errand = self.add(Job(self), fixed=True)  # opening a file, or balancing the white
        self.reconstruct_button = self.button(
            "Reconstruct", lambda: self.run("reconstruct"), "Import, and make the final picture."
        )
        self.import_button = self.button("Import only", self.run, "Add the measurement as a layer.")
        self.add(side_by_side(self.reconstruct_button, self.import_button), fixed=True)

        self._timer = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._timer.timeout.connect(self.guard(self._update))
        self.closed.connect(self._timer.stop)
        self.source.changed.connect(self.guard(self._start_afresh))
        self.form.edited.connect(self._edited)
        self.gallery.chosen.connect(self._choose)
        self._start_afresh()

    @cached_property
    def plot(self) -> Any:
        """Made on first use, since loading pyqtgraph would double the time to open the widget."""
        from napari_spi.plugin.widgets.importing.plot import CapturePlot

        plot = CapturePlot(self)
        self._plot_row.layout().addWidget(plot)
        return plot

    @property
    def busy(self) -> bool:
        """Whether the picture on show has yet to catch up with the settings."""
        return self.job.running or self.errand.running or self._timer.isActive()

    def open(self, path: str | Path) -> None:
        """Read a file or folder into a layer, and start on it."""
        self.errand.start(lambda: read(path), lambda thing: self._opened(thing, Path(path).stem))

    def run(self, wish: Wish = "import") -> None:
        """Import, as soon as the latest edit has been worked out."""
        self._wish = wish
        self._timer.start()

    def _is_capture(self, layer: Any) -> bool:
        imported = layer.metadata.get(IMPORTED)
        return layers.holds(layer, Trace, Readings, Measurement) and not imported

    def _ask_for_capture(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Open a capture")[0]:
            self.open(path)

    def _opened(self, thing: Any, name: str) -> None:
        if not isinstance(thing, Trace | Readings | Measurement):
            raise SpiError(f"{name} holds no readings; a pattern file goes under More options.")
        self.source.layer = layers.show(self.viewer, thing, name)

    def _start_afresh(self) -> None:
        layer, self._layers.result, self._wish = self.source.layer, None, None
        self._draft = None if layer is None else Draft(layers.thing_of(layer), layer.name)
        self.form.reset(None if self._draft is None else self._draft.thing)
        self.gallery.show_pictures([], None)
        self.reconstruct_button.setEnabled(layer is not None)
        self.import_button.setEnabled(layer is not None)
        self.verdict.setText("" if layer else _NO_CAPTURE)
        self._plot_row.setVisible(False)
        self.say("")
        if layer is not None:
            self._edited(set())

    def _edited(self, names: set[str]) -> None:
        if self._draft:
            self._draft.fixed |= names
            self._draft.fixed -= self.form.emptied(names)
            self._stale = True
            self._timer.start()

    def _choose(self, place: int) -> None:
        if self._draft and place < len(self._offered):
            values = self._offered[place]
            self.form.fill(values)
            self._edited({"order", "encoding"} & values.keys())

    def _update(self) -> None:
        if self.job.running:
            self._timer.start()
            return
        wish, self._wish = self._wish, None
        if (draft := self._draft) is None:
            return
        if isinstance(draft.thing, Measurement):  # a run in progress keeps replacing it
            draft.thing = self.source.thing()
        settings, self._stale = self.form.settings(), False
        steps = draft.update(settings, frozenset(draft.fixed), importing=bool(wish))
        self.job.start(steps, lambda made: self._updated(draft, made, wish))

    def _updated(self, draft: Draft, made: list[Measurement], wish: Wish) -> None:
        if draft is not self._draft:
            return
        self.form.fill({n: value for n, value in draft.filled.items() if n not in draft.fixed})
        draft.filled = {}
        if self._stale:
            self._wish = self._wish or wish
            return
        self.plot.show_capture(draft.thing, draft.capture)
        self._plot_row.setVisible(True)
        self._show_pictures(draft)
        if wish != "reconstruct":
            self._show_preview(draft)
        notes = draft.measurement.corrections if draft.measurement else ()
        more = [f"… and {len(notes) - _MOST_NOTES} more."] * (len(notes) > _MOST_NOTES)
        self.notes.setText("\n".join([*notes[:_MOST_NOTES], *more]))
        if draft.problem:
            if isinstance(draft.problem, NoClock):  # what the trace needs lies under the fold
                self.form.fold.toggle.setChecked(True)
            raise draft.problem
        if made:
            self._import(draft.name, made, wish)

    def _show_pictures(self, draft: Draft) -> None:
        """Show the guesses; the picture of the present settings takes one's place."""
        settings = draft.settings
        self._offered = [suggestion.values for suggestion in draft.suggestions]
        pictures = [(_caption(s.values), _turned(s.picture, settings)) for s in draft.suggestions]
        same = [all(getattr(settings, n) == v for n, v in one.items()) for one in self._offered]
        current = same.index(True) if any(same) else min(len(same), PLACES - 1)
        if draft.picture is not None:
            caption = pictures[current][0] if any(same) else _own_caption(settings)
            pictures[current : current + 1] = [(caption, draft.picture)]
            self._offered = self._offered if any(same) else self._offered[:current]
        self.gallery.show_pictures(pictures, None if draft.picture is None else current)
        sure = "The likeliest layout is first. If it looks right, press Reconstruct." * bool(same)
        self.verdict.setText(" ".join(draft.doubts) or sure)

    def _show_preview(self, draft: Draft) -> None:
        if self.visibleRegion().isEmpty():  # another tab is in front, and the user's mind on that
            return
        if draft.capture and draft.measurement and draft.picture is not None:
            shape = draft.measurement.patterns.shape
            self._layers.show_preview(draft.picture, shape, self.source.layer)
        else:
            self._layers.remove_preview()

    def _import(self, name: str, made: list[Measurement], wish: Wish) -> None:
        if wish == "reconstruct":
            self._layers.remove_preview()
        self._layers.show_measurements(name, made)
        patterns = made[0].patterns
        self.say(f"Imported {len(patterns)} patterns ({100 * patterns.rate:.3g} %).")
        if wish == "reconstruct":
            QTimer.singleShot(0, self.guard(self._hand_over))  # the window may draw in between

    def _hand_over(self) -> None:
        if self.viewer_open and self._layers.result in self.viewer.layers:
            widget = open_widget(self.viewer, "Reconstruct")
            widget.source.layer = self._layers.result
            widget.job.button.click()

    def _balance(self) -> None:
        drawing, measurement = self.region.required(), self._draft and self._draft.measurement
        if not measurement:
            raise SpiError("Choose a capture and its layout first.")
        masks = regions(drawing, Image(np.zeros(measurement.patterns.shape, np.uint8))).values()
        if not masks:
            raise SpiError(f"Nothing drawn in {drawing.name} lies on the picture.")
        region = np.any(list(masks), axis=0)
        self.errand.start(lambda: gains_from_region(measurement, region), self._balanced)

    def _balanced(self, gains: np.ndarray) -> None:
        self.form.fill({"colour_gains": ":".join(f"{gain:.4g}" for gain in gains), "white": None})
        self._edited(set())
        self._wish = None if self._layers.result is None else "import"


def _caption(values: dict[str, Any]) -> str:
    rows, cols = values["size"], values["columns"] or values["size"]
    return f"{values['order']}\n{rows}×{cols}\n{values['encoding']}"


def _own_caption(settings: ImportSettings) -> str:
    named = settings.size and settings.order and not settings.patterns
    return _caption(asdict(settings)) if named else "as given"


def _turned(picture: np.ndarray, settings: ImportSettings) -> np.ndarray:
    picture = picture.swapaxes(0, 1) if settings.transpose else picture
    return picture[:: 1 - 2 * settings.flip_vertical, :: 1 - 2 * settings.flip_horizontal]
