"""Many small tables that are written alike, read in one go."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from napari_spi.data import Readings, Trace
from napari_spi.errors import SpiError
from napari_spi.io.text.columns import to_content
from napari_spi.io.text.lines import load_text
from napari_spi.io.text.roles import header_bands
from napari_spi.io.text.table import Table, read_table

_BATCH_CHARACTERS = 2**21


def read_alike(table: Table, text: str, waiting: deque[Path]) -> Iterator[Trace | Readings]:
    """Take from `waiting` the next files that differ from `text` only in their numbers.

    It stops before any other file, which read alone will name its own flaws.
    """
    form, count, (start, end) = table.format, table.values.shape[1], table.format.rows
    above = text[:start].splitlines(keepends=True)
    # Wavelengths in a column vouch for the rows, so then only the columns' names must agree.
    named = any(column.name for column in form.columns)
    free = max(0, len(above) - 2 * named) * (form.columns[0].role == "wavelength")
    exact = len(above) - bool(header_bands(form)[0])
    parts = (
        ".*\n" * free,
        _any_numbers("".join(above[free:exact])),
        re.escape("".join(above[exact:])),
    )
    header, footer = re.compile("".join(parts)), re.compile(_any_numbers(text[end:]) + r"\Z")

    def rows_of(other: str) -> str:
        head = header.match(other)
        foot = footer.search(other, max(0, len(other) - 2 * (len(text) - end)))
        rows = other[head.end() : foot.start()] if head and foot else ""
        rows += "\n" * (text[end - 1] != "\n")
        return rows if rows.endswith("\n") and rows.count("\n") == count and rows.strip() else ""

    used = [column.role != "skip" for column in form.columns]
    with suppress(SpiError, OSError):
        while waiting and not np.isnan(table.values[used]).any():
            files = islice(waiting, 1 + _BATCH_CHARACTERS // len(text))
            if not (batch := [*takewhile(bool, map(rows_of, map(load_text, files)))]):
                return
            rows = "".join(batch)
            joined = read_table(rows, replace(form, rows=(0, len(rows))))
            if joined.values.shape[1] != count * len(batch):
                return
            for own, part in zip(batch, np.hsplit(joined.values, len(batch)), strict=True):
                if np.isnan(part[used]).any():
                    return
                content = to_content(Table(replace(form, rows=(0, len(own))), part), own)
                waiting.popleft()
                yield content


def _any_numbers(text: str) -> str:
    return r"\d+".join(map(re.escape, re.split(r"\d+", text)))
