"""Many small tables that are written alike, read in one go."""

import re
from collections import deque
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_spi.data import Readings, Trace
from napari_spi.errors import SpiError
from napari_spi.io.text.columns import to_content
from napari_spi.io.text.lines import load_text
from napari_spi.io.text.roles import header_bands
from napari_spi.io.text.table import Table, read_table

_BATCH_CHARACTERS = 2**21
_DIGITS = re.compile(r"\d+")


class Template:
    """One file's table, after which others differ only in their numbers."""

    def __init__(self, table: Table, text: str) -> None:
        self.table, (start, end) = table, table.format.rows
        around = (
            r"\d+".join(map(re.escape, _DIGITS.split(part))) for part in (text[:start], text[end:])
        )
        self._header, self._footer = (re.compile(pattern) for pattern in around)
        self._footer_lines = text.count("\n", end) + (end < len(text) and text[-1] != "\n")
        self._ending = text[end - 1] == "\n"
        # Wavelengths in the header are numbers that must not differ.
        self._usable = not (table.flawed or header_bands(table.format)[0])

    def take(self, waiting: deque[Path]) -> dict[Path, str]:
        """Take the next files that fit, and return their rows."""
        batch: dict[Path, str] = {}
        size = 0
        with suppress(SpiError, OSError):  # Read alone, the file will name the cause.
            while self._usable and waiting and size < _BATCH_CHARACTERS:
                if not (rows := self._rows_of(load_text(waiting[0]))):
                    break
                batch[waiting.popleft()], size = rows, size + len(rows)
        return batch

    def _rows_of(self, text: str) -> str | None:
        """Return the rows of `text`, if they are as many and the text around them is the same."""
        end = len(text)
        for _ in range(self._footer_lines):
            end = text.rfind("\n", 0, max(0, end - 1)) + 1
        if not ((header := self._header.match(text)) and self._footer.fullmatch(text, end)):
            return None
        rows = text[header.end() : end] + "\n" * (not self._ending)
        fits = rows.endswith("\n") and rows.count("\n") == self.table.values.shape[1]
        return rows if fits else None

    def contents(self, batch: dict[Path, str]) -> list[Trace | Readings] | None:
        """Return what each file holds, or None if any has a flaw."""
        with suppress(SpiError):
            text = "".join(batch.values())
            joined = read_table(text, replace(self.table.format, rows=(0, len(text))))
            if not joined.flawed and joined.values.size == len(batch) * self.table.values.size:
                parts = np.hsplit(joined.values, len(batch))
                return [to_content(replace(self.table, values=part)) for part in parts]
        return None
