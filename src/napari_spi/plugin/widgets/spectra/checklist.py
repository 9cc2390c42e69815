"""The list of cubes to plot."""

from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QSizePolicy, QVBoxLayout, QWidget

from napari_spi.data.pictures import Picture
from napari_spi.plugin import layers
from napari_spi.plugin.parts.panel import Panel

_CHANGES = {"inserted", "removed", "reordered", "name", "visible"}


class CubeChecklist(QWidget):
    """A tick box for each cube layer, in `boxes`. At first, the visible ones are ticked."""

    changed = Signal()

    def __init__(self, panel: Panel) -> None:
        super().__init__(toolTip="The cubes whose spectra are plotted together.")
        self._all = panel.viewer.layers
        self._decided: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()
        self.boxes: dict[Any, QCheckBox] = {}
        QVBoxLayout(self).setContentsMargins(0, 0, 0, 0)
        self.layout().setSpacing(1)
        panel.listen(self._all.events, self._refresh, when=lambda event: event.type in _CHANGES)
        self._refresh()

    def ticked(self) -> list[Any]:
        """Return the ticked layers, topmost first."""
        return [layer for layer, box in self.boxes.items() if box.isChecked()]

    def _refresh(self) -> None:
        for box in self.boxes.values():
            box.hide()
            box.deleteLater()
        self.boxes = {one: self._box(one) for one in reversed(self._all) if layers.is_cube(one)}
        self.changed.emit()

    def _box(self, layer: Any) -> QCheckBox:
        # Somebody else's stack may be a huge lazy one, and no spectra at all.
        spectral = layers.holds(layer, Picture) or layers.wavelengths_of(layer) is not None
        box = QCheckBox(layer.name.replace("&", "&&"))
        box.setChecked(self._decided.get(layer, spectral and layer.visible))
        box.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        box.toggled.connect(partial(self._decide, layer))
        self.layout().addWidget(box)
        return box

    def _decide(self, layer: Any, ticked: bool) -> None:
        self._decided[layer] = ticked
        self.changed.emit()
