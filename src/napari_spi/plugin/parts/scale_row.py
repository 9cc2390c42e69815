"""The row in which a user says how large a picture is on the sample."""

from collections.abc import Callable
from typing import Any

import numpy as np
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox, QLineEdit

from napari_spi.data.lengths import length_text, parse_length, size_text
from napari_spi.errors import SpiError
from napari_spi.plugin import layers, scale
from napari_spi.plugin.parts.panel import Column, Panel, Paragraph, SideBySide
from napari_spi.plugin.regions import pixel_map, start_drawing

WIDTH, PIXEL, LINE = "Picture width", "Pixel size", "Drawn line"
_EXAMPLES = {WIDTH: "such as 12 mm", PIXEL: "such as 50 µm", LINE: "its length, such as 5 mm"}
_DRAW = "Drag a line over something of known length, then type that length."


def _is_added(event: Any) -> bool:
    return bool(event.action == "added")


class ScaleRow(Column):
    """Shows and sets the pixel size of the layer that `layer_getter` returns, which may be None.

    Call `refresh` when that has become another layer, and `commit` before using the size.
    `changed` tells of a new size, whichever row it was typed in.
    """

    changed = Signal()

    def __init__(self, panel: Panel, layer_getter: Callable[[], Any]) -> None:
        self._panel, self._layer = panel, layer_getter
        self.kind = QComboBox(toolTip="Which length on the sample you know.")
        self.kind.addItems([WIDTH, PIXEL, LINE])
        self.field = QLineEdit(toolTip="In m, cm, mm, µm or nm. Empty it to forget the size.")
        self.note = Paragraph()
        super().__init__(SideBySide(self.kind, self.field, stretch=(0, 1)), self.note)
        self._shown = self._said = ""
        self.kind.activated.connect(panel.guard(self._choose))
        self.field.editingFinished.connect(panel.guard(self.commit))
        scale.show_scale(panel.viewer)
        panel.listen(panel.viewer.layers.events, self._resized, self._concerns_layer)
        self.refresh()

    def refresh(self) -> None:
        layer, kind = self._layer(), self.kind.currentText()
        content = None if layer is None else scale.sized_content(layer)
        side = content.geometry.pixel_size_mm if content is not None else None
        self._shown, self._said = "", "" if content is None else f"{size_text(content)}."
        if content is not None and side and kind != LINE:
            self._shown = length_text(side * (content.image_shape[1] if kind == WIDTH else 1))
        self.setEnabled(content is not None)
        self.field.setText(self._shown)
        self.field.setPlaceholderText(_EXAMPLES[kind])
        self.note.setText(_DRAW if kind == LINE else self._said)

    def commit(self) -> None:
        """Apply what has been typed, if anything, or raise `SpiError`."""
        layer, text, kind = self._layer(), self.field.text().strip(), self.kind.currentText()
        if layer is None or text == self._shown:
            return
        side = parse_length(text) / self._pixels(layer, kind) if text else None
        self._panel.say("")
        if kind == LINE:
            self.kind.setCurrentText(PIXEL)
            self._choose()
            self._panel.viewer.layers.selection.active = layer
        scale.set_pixel_size(self._panel.viewer, layer, side)
        self.refresh()

    def _pixels(self, layer: Any, kind: str) -> float:
        """Return how many pixels the typed length spans."""
        if kind != LINE:
            return scale.sized_content(layer).image_shape[1] if kind == WIDTH else 1
        drawing = self._drawing()
        if drawing is None or drawing.shape_type[-1:] != ["line"]:
            raise SpiError("There is no line yet; drag one over the picture.")
        if layers.is_measurement(layer):
            raise SpiError("A line needs a picture to lie on; reconstruct first.")
        start, end = pixel_map(drawing, layer)(drawing.data[-1][:, -2:])
        if (pixels := float(np.linalg.norm(end - start))) < 1:
            raise SpiError("That line is shorter than a pixel; drag a longer one.")
        return pixels

    def _drawing(self) -> Any:
        found = (one for one in self._panel.viewer.layers if scale.KNOWN_LENGTH in one.metadata)
        return next(found, None)

    def _choose(self) -> None:
        viewer = self._panel.viewer
        if (drawing := self._drawing()) is not None:  # or it would count as a region
            viewer.layers.remove(drawing)
        if self.kind.currentText() == LINE:
            drawing = start_drawing(viewer, "known length")
            drawing.metadata[scale.KNOWN_LENGTH], drawing.mode = True, "add_line"
            self._panel.listen(drawing.events.data, self.field.setFocus, _is_added)
        self.refresh()

    def _concerns_layer(self, event: Any) -> bool:
        return event.type in ("metadata", "data") and event.sources[0] is self._layer()

    def _resized(self) -> None:
        if f"{size_text(scale.sized_content(self._layer()))}." != self._said:
            self.refresh()
            self.changed.emit()
