"""The import settings as a form, showing only the rows that apply to the capture."""

from collections.abc import Mapping
from typing import Any

from qtpy.QtCore import QSignalBlocker, Signal
from qtpy.QtWidgets import QFileDialog, QToolButton, QWidget

from napari_spi.data.measurement import Measurement
from napari_spi.data.raw import Readings, Trace
from napari_spi.io.base import Content
from napari_spi.options import describe
from napari_spi.plugin.parts.form import SettingsForm
from napari_spi.plugin.parts.panel import labelled, sentence, side_by_side
from napari_spi.workflows.importing import ImportSettings
from napari_spi.workflows.importing.capture import CAPTURE_SETTINGS, column_names

_DEFAULTS = {option.name: option.default for option in describe(ImportSettings)}
_TURNS = {"flip_vertical": "Flip ↕", "flip_horizontal": "Flip ↔", "transpose": "Transpose"}
_FILES = ("patterns", "dark", "white", "white_dark")
_LAYOUT = ("size", "order", "encoding", "columns", "patterns", "runs", "repeats")
_FIRST = ("exposures", "channel", "sync_channel")  # what a trace that cannot be cut needs
_CHANNELS = ("channel", "sync_channel", "reference_channel")


class ImportForm(SettingsForm[ImportSettings]):
    """Emits `edited` with the names of the rows that the user, and not `fill`, has changed.

    Attributes
    ----------
    notes
        A label above the fold, for the corrections.
    """

    edited = Signal(object)

    def __init__(self) -> None:
        super().__init__(ImportSettings)
        self._ready_made = False
        self._region_row = QWidget()
        self.notes = sentence("")
        for name, text in _TURNS.items():
            self.show_row(name, False)
            self.fields[name].text = text
        column = self.layout()
        column.insertWidget(column.indexOf(self.fold), side_by_side(*map(self.fields.get, _TURNS)))
        column.insertWidget(column.indexOf(self.fold), self.notes)
        for place, name in enumerate(_FIRST):
            self.fold.rows.insertWidget(place, self._rows[name])
        for name in _FILES:
            browse = QToolButton(text="…", toolTip="Choose a file.")
            browse.clicked.connect(lambda _=False, name=name: self._browse(name))
            self.fields[name].native.parent().layout().addWidget(browse)
        self._known = self._typed()
        self.changed.connect(self._compare)

    def add_region_row(self, controls: QWidget) -> None:
        self._region_row = labelled("White region", controls)
        self.fold.rows.addWidget(self._region_row)

    def reset(self, thing: Content | None) -> None:
        """Go back to the defaults for a new capture."""
        self._ready_made = isinstance(thing, Measurement)
        self.fill(_DEFAULTS)
        self.notes.setText("")
        self.setEnabled(thing is not None)
        names = thing.channels if isinstance(thing, Trace) else ()
        if isinstance(thing, Readings) and thing.wavelengths is None:
            names = column_names(thing)
        for name in (*_LAYOUT, *CAPTURE_SETTINGS):
            self.show_row(name, not self._ready_made and (name not in _CHANNELS or len(names) > 1))
        listed = ", ".join(names[:8])
        for name in _CHANNELS:
            self.fields[name].native.setPlaceholderText(f"one of {listed}")

    def fill(self, values: Mapping[str, Any]) -> None:
        """Set some rows without counting that as an edit."""
        with QSignalBlocker(self):
            self.set_values(values)
        self._known |= {name: self.fields[name].value for name in values}
        self._adapt()

    def emptied(self, names: set[str]) -> set[str]:
        """Return those of `names` whose rows are unset."""
        return {name for name in names if self.fields[name].value in (None, "")}

    def _typed(self) -> dict[str, Any]:
        return {name: field.value for name, field in self.fields.items()}

    def _compare(self) -> None:
        known, self._known = self._known, self._typed()
        self._adapt()
        if names := {name for name, value in self._known.items() if value != known[name]}:
            self.edited.emit(names)

    def _adapt(self) -> None:
        typed = self._typed()
        colour, several = bool(typed["bayer"]), typed["runs"] > 1 or self._ready_made
        shown = {
            "order_seed": typed["order"] == "random",
            "time_series": several,
            "only_run": several,
            "white_dark": bool(typed["white"]),
            "exposure_ratio": bool(typed["white"]),
            "bayer_phase": colour,
            "colour_gains": colour or self._ready_made,
        }
        for name, applies in shown.items():
            self.show_row(name, applies or typed[name] not in (_DEFAULTS[name], "", "1"))
        self._region_row.setVisible(shown["colour_gains"])

    def _browse(self, name: str) -> None:
        if path := QFileDialog.getOpenFileName(self, "Choose a file")[0]:
            self.set_values({name: path})
            self._compare()
