"""Turns a raw capture into a measurement, showing at every step what it would give."""

from collections.abc import Generator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QFileDialog

from napari_spi.errors import SpiError
from napari_spi.io.dispatch import read
from napari_spi.measurement.measurement import Measurement
from napari_spi.measurement.raw import Readings, Trace
from napari_spi.plugin import layers
from napari_spi.plugin.arrival import open_widget
from napari_spi.plugin.parts.job import Job
from napari_spi.plugin.parts.panel import Panel, sentence, side_by_side
from napari_spi.plugin.parts.picker import LayerPicker
from napari_spi.plugin.regions import is_drawing, regions
from napari_spi.plugin.widgets.importing.draft import Draft
from napari_spi.plugin.widgets.importing.form import ImportForm
from napari_spi.plugin.widgets.importing.gallery import PLACES, Gallery
from napari_spi.workflows.importing import ImportSettings, to_measurement
from napari_spi.workflows.importing.references import gains_from_region

_PAUSE_MS = 40  # after an edit, so that a burst of them is worked out once
_MOST_NOTES = 8
_NO_CAPTURE = "Drop a capture file on napari, or press Open."


class ImportWidget(Panel):
    """Guesses how a capture was made, lets the user correct that, and adds a measurement layer."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self._draft: Draft | None = None
        self._result: Image | None = None
        self._stale = self._import_wanted = False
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
        self.import_button = self.button("Import", self.run, "Add the measurement as a layer.")
        self.next_button = self.button("Reconstruct…", self._go_on, "Go on to the picture.")
        self.add(side_by_side(self.import_button, self.next_button), fixed=True)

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

    def run(self) -> None:
        """Import, as soon as the latest edit has been worked out."""
        self.source.required()
        self._import_wanted = True
        self._timer.start()

    def _is_capture(self, layer: Any) -> bool:
        imported = layer.metadata.get("imported")
        return layers.holds(layer, Trace, Readings, Measurement) and not imported

    def _ask_for_capture(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Open a capture")[0]:
            self.open(path)

    def _opened(self, thing: Any, name: str) -> None:
        if not isinstance(thing, Trace | Readings | Measurement):
            raise SpiError(f"{name} holds no readings; a pattern file goes under More options.")
        self.source.layer = layers.show(self.viewer, thing, name)

    def _start_afresh(self) -> None:
        layer, self._result, self._import_wanted = self.source.layer, None, False
        self._draft = None if layer is None else Draft(layers.thing_of(layer), layer.name)
        self.form.reset(None if self._draft is None else self._draft.thing)
        self.gallery.show_pictures([], None)
        self.verdict.setText("" if layer else _NO_CAPTURE)
        self._plot_row.setVisible(False)
        self.next_button.setEnabled(False)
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
        wanted, self._import_wanted = self._import_wanted, False
        if (draft := self._draft) is None:
            return
        if isinstance(draft.thing, Measurement):  # a run in progress keeps replacing it
            draft.thing = self.source.thing()
        settings, self._stale = self.form.settings(), False
        steps = _worked_out(draft, settings, frozenset(draft.fixed), wanted)
        self.job.start(steps, lambda made: self._updated(draft, made, wanted))

    def _updated(self, draft: Draft, made: list[Measurement], wanted: bool) -> None:
        if draft is not self._draft:
            return
        self.form.fill({n: value for n, value in draft.filled.items() if n not in draft.fixed})
        draft.filled = {}
        if self._stale:
            self._import_wanted |= wanted
            return
        self.plot.show_capture(draft.thing, draft.capture)
        self._plot_row.setVisible(True)
        self._show_pictures(draft)
        notes = draft.measurement.corrections if draft.measurement else ()
        more = [f"… and {len(notes) - _MOST_NOTES} more."] * (len(notes) > _MOST_NOTES)
        self.notes.setText("\n".join([*notes[:_MOST_NOTES], *more]))
        if draft.problem:
            raise draft.problem
        if made:
            self._add_layers(draft.name, made)

    def _show_pictures(self, draft: Draft) -> None:
        """Show the guesses; the picture of the present settings takes one's place."""
        settings = draft.settings
        self._offered = [suggestion.values for suggestion in draft.suggestions]
        pictures = [(_caption(s.values), _turned(s.picture, settings)) for s in draft.suggestions]
        same = [all(getattr(settings, n) == v for n, v in one.items()) for one in self._offered]
        current = same.index(True) if any(same) else min(len(same), PLACES - 1)
        if draft.picture is not None:
            caption = pictures[current][0] if any(same) else "your\nown\nsettings"
            pictures[current : current + 1] = [(caption, draft.picture)]
            self._offered = self._offered if any(same) else self._offered[:current]
        self.gallery.show_pictures(pictures, None if draft.picture is None else current)
        sure = "The likeliest layout is first; click another if it looks better." * bool(same)
        self.verdict.setText(" ".join(draft.doubts) or sure)

    def _add_layers(self, name: str, made: list[Measurement]) -> None:
        for number, measurement in enumerate(made, 1):
            title = f"{name} measurement" if len(made) == 1 else f"{name} run {number}"
            data, settings, _ = layers.layer_data(measurement, title)
            settings["metadata"]["imported"] = True
            if len(made) == 1 and self._result is not None and self._result in self.viewer.layers:
                layers.show(self.viewer, measurement, title, self._result)
            else:
                self._result = self.viewer.add_image(data, **settings)
        self.viewer.layers.selection.active = self._result
        self.viewer.reset_view()
        self.next_button.setEnabled(True)
        patterns = made[0].patterns
        self.say(
            f"Imported {len(patterns)} patterns ({100 * patterns.rate:.3g} %). Next, Reconstruct."
        )

    def _go_on(self) -> None:
        if self._result is not None and self._result in self.viewer.layers:
            self.viewer.layers.selection.active = self._result
        open_widget(self.viewer, "Reconstruct")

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
        self._import_wanted = self._result is not None


def _worked_out(
    draft: Draft, settings: ImportSettings, fixed: frozenset[str], wanted: bool
) -> Generator[None, None, list[Measurement]]:
    """Update `draft`, and return the measurements to add, if any are `wanted`."""
    thing = draft.thing
    raw = thing.readings if isinstance(thing, Measurement) else thing
    # Runs of spectra or of colour pictures cannot share a layer.
    apart = settings.time_series and not settings.only_run and not _is_grey(raw, settings)
    yield from draft.update(replace(settings, only_run=1) if apart else settings, fixed)
    if not (wanted and draft.measurement):
        return []
    made = [draft.measurement]
    for number in range(2, draft.settings.runs + 1) if apart else ():
        made.append(
            to_measurement(draft.capture or thing, replace(draft.settings, only_run=number))
        )
        yield
    return made


def _is_grey(raw: Any, settings: ImportSettings) -> bool:
    spectra = isinstance(raw, Readings) and raw.data[0].size > 1 and not settings.channel
    return not settings.bayer and not (spectra and raw.wavelengths is not None)


def _caption(values: dict[str, Any]) -> str:
    rows, cols = values["size"], values["columns"] or values["size"]
    return f"{values['order']}\n{rows}×{cols}\n{values['encoding']}"


def _turned(picture: np.ndarray, settings: ImportSettings) -> np.ndarray:
    picture = picture.swapaxes(0, 1) if settings.transpose else picture
    return picture[:: 1 - 2 * settings.flip_vertical, :: 1 - 2 * settings.flip_horizontal]
