"""The controls of the Import widget: its settings, and thumbnails of the likely layouts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from qtpy.QtCore import QSignalBlocker, QSize, Qt, Signal
from qtpy.QtGui import QIcon, QImage, QPixmap
from qtpy.QtWidgets import QFileDialog, QHBoxLayout, QToolButton, QWidget

from napari_spi.data.measurement import Measurement
from napari_spi.data.raw import Readings, Trace
from napari_spi.io.base import Content
from napari_spi.options import describe
from napari_spi.plugin.parts.controls import SettingsForm
from napari_spi.plugin.parts.panel import labelled, paragraph, side_by_side
from napari_spi.plugin.widgets.importing_state import THUMBNAILS
from napari_spi.workflows.importing import ImportSettings
from napari_spi.workflows.importing.capture import CAPTURE_SETTINGS, column_names

_DEFAULTS = {option.name: option.default for option in describe(ImportSettings)}
_FLIPS = {"flip_vertical": "Flip ↕", "flip_horizontal": "Flip ↔", "transpose": "Transpose"}
_FILES = ("patterns", "dark", "white", "white_dark")
_LAYOUT = ("size", "order", "encoding", "columns", "patterns", "runs", "repeats")
_FIRST = ("exposures", "channel", "sync_channel")  # what a trace that cannot be cut needs
_CHANNELS = ("channel", "sync_channel", "reference_channel")
_SIDE = 86
_STYLE = """
QToolButton { font-size: 8pt; padding: 2px; border: 2px solid transparent; }
QToolButton:checked { border-color: #3d9be9; }
"""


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
        self._decoded = False
        self._region_row = QWidget()
        self.notes = paragraph("")
        for name, text in _FLIPS.items():
            self.show_row(name, False)
            self.fields[name].text = text
        for row in (side_by_side(*map(self.fields.get, _FLIPS)), self.notes):
            self.rows.insertWidget(self.rows.indexOf(self.fold), row)
        for index, name in enumerate(_FIRST):
            self.fold.content.rows.insertWidget(index, self._rows[name])
        for name in _FILES:
            browse = QToolButton(text="…", toolTip="Choose a file.")
            browse.clicked.connect(lambda _=False, name=name: self._browse(name))
            self.fields[name].native.parent().layout().addWidget(browse)
        self._known = self._typed()
        self.changed.connect(self._compare)

    def add_region_row(self, controls: QWidget) -> None:
        self._region_row = self.fold.content.add(labelled("White region", controls))

    def reset(self, content: Content | None) -> None:
        """Go back to the defaults for a new capture."""
        self._decoded = isinstance(content, Measurement)
        self.fill(_DEFAULTS)
        self.notes.setText("")
        self.setEnabled(content is not None)
        names = content.channels if isinstance(content, Trace) else ()
        if isinstance(content, Readings) and content.wavelengths is None:
            names = column_names(content)
        for name in (*_LAYOUT, *CAPTURE_SETTINGS):
            self.show_row(name, not self._decoded and (name not in _CHANNELS or len(names) > 1))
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
        colour, several = bool(typed["bayer"]), typed["runs"] > 1 or self._decoded
        shown = {
            "order_seed": typed["order"] == "random",
            "time_series": several,
            "only_run": several,
            "white_dark": bool(typed["white"]),
            "exposure_ratio": bool(typed["white"]),
            "bayer_phase": colour,
            "colour_gains": colour or self._decoded,
        }
        for name, applies in shown.items():
            self.show_row(name, applies or typed[name] not in (_DEFAULTS[name], "", "1"))
        self._region_row.setVisible(shown["colour_gains"])

    def _browse(self, name: str) -> None:
        if path := QFileDialog.getOpenFileName(self, "Choose a file")[0]:
            self.set_values({name: path})
            self._compare()


class Gallery(QWidget):
    """Emits `chosen` with the index of the thumbnail that was clicked."""

    chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__(styleSheet=_STYLE)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.setSpacing(2)
        self.buttons = [QToolButton(checkable=True, visible=False) for _ in range(THUMBNAILS)]
        for index, button in enumerate(self.buttons):
            button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
            button.setIconSize(QSize(_SIDE, _SIDE))
            button.setFixedWidth(_SIDE + 10)
            button.clicked.connect(lambda _=False, index=index: self._clicked(index))
            row.addWidget(button)

    def show_pictures(
        self, pictures: Sequence[tuple[str, np.ndarray]], current: int | None
    ) -> None:
        """Show (caption, picture from 0 to 1) on each button, and mark the `current` one."""
        for index, button in enumerate(self.buttons):
            button.setVisible(index < len(pictures))
            button.setChecked(index == current)
        for button, (caption, picture) in zip(self.buttons, pictures, strict=False):
            button.setText(caption)
            button.setToolTip(caption)
            button.setIcon(QIcon(_pixmap(picture)))

    def _clicked(self, chosen: int) -> None:
        for index, button in enumerate(self.buttons):
            button.setChecked(index == chosen)
        self.chosen.emit(chosen)


def _pixmap(picture: np.ndarray) -> QPixmap:
    rows, cols = picture.shape[:2]
    rgb = np.broadcast_to(np.atleast_3d(picture * 255), (rows, cols, 3)).astype(np.uint8)
    data = rgb.tobytes()
    image = QImage(data, cols, rows, 3 * cols, QImage.Format.Format_RGB888)
    modes = Qt.TransformationMode
    mode = modes.SmoothTransformation if max(rows, cols) > 32 else modes.FastTransformation
    return QPixmap.fromImage(
        image.scaled(2 * _SIDE, 2 * _SIDE, Qt.AspectRatioMode.KeepAspectRatio, mode)
    )
