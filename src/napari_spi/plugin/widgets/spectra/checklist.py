"""The list of cubes to plot."""

from typing import Any
from weakref import WeakKeyDictionary

from qtpy.QtCore import QSignalBlocker, Qt, Signal
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from napari_spi.measurement.pictures import Picture
from napari_spi.plugin import layers
from napari_spi.plugin.parts.panel import Panel

_MOST_ROWS = 4


class CubeChecklist(QListWidget):
    """Every cube layer with a tick box. Those of ours, or with wavelengths, arrive ticked."""

    changed = Signal()

    def __init__(self, panel: Panel) -> None:
        super().__init__(toolTip="The cubes whose spectra are plotted together.")
        self._all = panel.viewer.layers
        self._ticked: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()
        self._listed: list[Any] = []
        self.itemChanged.connect(self._note_tick)
        events = self._all.events
        for emitter in (events.inserted, events.removed, events.reordered, events.renamed):
            panel.listen(emitter, self._refresh)
        self._refresh()

    def ticked(self) -> list[Any]:
        """Return the ticked layers, topmost first."""
        return [layer for layer in self._listed if self._ticked[layer]]

    def _refresh(self) -> None:
        self._listed = [layer for layer in reversed(self._all) if layers.is_cube(layer)]
        with QSignalBlocker(self):
            self.clear()
            for layer in self._listed:
                spectral = layers.holds(layer, Picture) or layers.wavelengths_of(layer) is not None
                ticked = self._ticked.setdefault(layer, spectral and layer.visible)
                state = Qt.CheckState.Checked if ticked else Qt.CheckState.Unchecked
                QListWidgetItem(layer.name, self).setCheckState(state)
        self.setFixedHeight(min(self.count(), _MOST_ROWS) * max(self.sizeHintForRow(0), 20) + 8)
        self.changed.emit()

    def _note_tick(self, item: QListWidgetItem) -> None:
        self._ticked[self._listed[self.row(item)]] = item.checkState() == Qt.CheckState.Checked
        self.changed.emit()
