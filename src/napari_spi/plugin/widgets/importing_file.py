"""The part of Import that shows how a file was read, and lets the user correct that."""

from collections.abc import Iterable
from dataclasses import fields
from functools import partial
from typing import Any

from qtpy.QtWidgets import QMenu, QToolButton

from napari_spi.io.settings import ReadSettings
from napari_spi.io.text.format import table_format
from napari_spi.plugin.parts.controls import Fold
from napari_spi.plugin.parts.panel import paragraph, set_text

READING = tuple(field.name for field in fields(ReadSettings))
_LONGEST_LIST = 200


def reading_part(settings: ReadSettings) -> ReadSettings:
    """Return only those settings that change what a file reads as."""
    return ReadSettings(**{name: getattr(settings, name) for name in READING})


class FileFold(Fold):
    """The format that was found, above the `rows` of the reading settings."""

    def __init__(self, rows: dict[str, Any]) -> None:
        super().__init__("File format")
        self.found, self._rows = self.content.add(paragraph("")), rows
        for row in rows.values():
            self.content.add(row)

    def show_format(self, content: object, readable: bool) -> None:
        """Show the rows for a table only if `content` is one, or if the file was not `readable`."""
        form = table_format(content)
        set_text(self.found, str(form or ""))
        self.found.setVisible(form is not None)
        self.toggle.setToolTip(str(form or ""))
        for name, row in self._rows.items():
            row.setVisible(name in ("variable", "column") or form is not None or not readable)


class Choices(QToolButton):
    """A list beside a text box, from which to fill it in."""

    def __init__(self, field: Any) -> None:
        super().__init__(text="▾", toolTip="Choose from what the file holds.", visible=False)
        self._box = field.native
        self._box.parent().layout().addWidget(self)
        self.setMenu(QMenu(self))
        self.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.setStyleSheet("QToolButton::menu-indicator { image: none; }")

    def offer(self, names: Iterable[str]) -> None:
        self.menu().clear()
        for name in [*names][:_LONGEST_LIST]:
            self.menu().addAction(name.replace("&", "&&"), partial(self._choose, name))
        self.setVisible(not self.menu().isEmpty())

    def _choose(self, name: str) -> None:
        self._box.setText(name)
        self._box.editingFinished.emit()
