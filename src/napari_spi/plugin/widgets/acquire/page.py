"""The base of the Acquire widget's tabs."""

from typing import Any

from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_spi.plugin.parts.panel import labelled


class Page(QWidget):
    """A column of rows that keeps to the top."""

    def __init__(self) -> None:
        super().__init__()
        self._rows = QVBoxLayout(self)
        self._rows.setContentsMargins(0, 2, 0, 0)
        self._rows.setSpacing(3)
        self._rows.addStretch()

    def add(self, widget: Any, label: str = "") -> Any:
        self._rows.insertWidget(
            self._rows.count() - 1, labelled(label, widget) if label else widget
        )
        return widget
