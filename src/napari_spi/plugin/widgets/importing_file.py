"""The part of Import that shows how a file was read, and lets the user correct that."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from napari_spi.io.settings import ReadSettings
from napari_spi.io.text.format import table_format
from napari_spi.plugin.parts.controls import Fold
from napari_spi.plugin.parts.fillers import Choices
from napari_spi.plugin.parts.panel import Paragraph

READING = tuple(field.name for field in fields(ReadSettings))
_LONGEST_LIST = 200


def reading_part(settings: ReadSettings) -> ReadSettings:
    """Return only those settings that change what a file reads as."""
    return ReadSettings(**{name: getattr(settings, name) for name in READING})


class FileFold(Fold):
    """The format that was found, above the `rows` of the reading settings."""

    def __init__(self, rows: dict[str, Any]) -> None:
        super().__init__("File format")
        self.found, self._rows = self.content.add(Paragraph()), rows
        for row in rows.values():
            self.content.add(row)

    def show_format(self, content: object, readable: bool) -> None:
        """Show the rows for a table only if `content` is one, or if the file was not `readable`."""
        form = table_format(content)
        self.found.show_text(str(form or ""))
        self.found.setVisible(form is not None)
        self.toggle.setToolTip(str(form or ""))
        for name, row in self._rows.items():
            row.setVisible(name in ("variable", "column") or form is not None or not readable)


class FileChoices(Choices):
    """Offers the names that a file holds, and is hidden while there are none."""

    def __init__(self, field: Any) -> None:
        super().__init__(field.native, "▾", "Choose from what the file holds.")
        self.hide()

    def offer_names(self, names: Sequence[str]) -> None:
        self.offer({name: name for name in names[:_LONGEST_LIST]})
        self.setVisible(bool(names))
