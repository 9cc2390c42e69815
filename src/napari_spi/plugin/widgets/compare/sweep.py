"""One thing to sweep, and its values."""

from collections.abc import Mapping
from typing import Any

from qtpy.QtCore import QSignalBlocker, Signal
from qtpy.QtWidgets import QComboBox, QLineEdit, QVBoxLayout, QWidget

from napari_spi.options import Option, parse_values
from napari_spi.plugin.parts.form import narrow
from napari_spi.plugin.parts.panel import labelled

_NOTHING = "nothing"
_SUGGESTED = {
    "rate": "0.05 0.1 0.2",
    "percent": "25 50 100",
    "order": "star cake-cutting random",
    "snr_db": "10 20 30",
    "photons": "1e4 1e6 1e8",
    "size": "32 64 128",
    "seed": "0 1 2",
    "picture_noise": "0 0.05 0.1",
    "weight": "0.003 0.01 0.03 0.1",
    "learning_rate": "0.0001 0.001 0.01",
}


class Sweep(QWidget):
    """A list of options, and a box for the chosen one's values. `changed`: another is chosen."""

    changed = Signal()

    def __init__(self, label: str) -> None:
        super().__init__()
        self._options: Mapping[str, Option] = {}
        self.name = QComboBox(toolTip="A setting of the simulation, or an option of a method.")
        self.values = QLineEdit()
        self._values_row = labelled("Values", self.values)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(3)
        column.addWidget(labelled(label, self.name))
        column.addWidget(self._values_row)
        narrow(self.name)
        self.name.currentTextChanged.connect(self._suggest_values)
        self.name.currentTextChanged.connect(self.changed)

    @property
    def option(self) -> Option | None:
        return self._options.get(self.name.currentText())

    def swept(self) -> dict[str, list[Any]]:
        """Return the values under the option's name, if one is chosen."""
        option = self.option
        return {option.name: parse_values(option, self.values.text())} if option else {}

    def offer(self, options: Mapping[str, Option]) -> None:
        """List these options, keeping the choice and its values if it is among them."""
        self._options, chosen = options, self.name.currentText()
        with QSignalBlocker(self.name):
            self.name.clear()
            self.name.addItems([_NOTHING, *options])
            self.name.setCurrentText(chosen)
        self._values_row.setVisible(self.option is not None)

    def _suggest_values(self) -> None:
        if option := self.option:
            values = option.choices or ((True, False) if option.type is bool else [option.default])
            listed = " ".join(str(value).lower() for value in values)
            self.values.setText(_SUGGESTED.get(option.name, listed))
            self.values.setCursorPosition(0)
            self.values.setToolTip(f"{option.help} Separate the values by spaces.")
        self._values_row.setVisible(option is not None)
