"""Parts of a figure in rows, with their letters, as a PDF, SVG or PNG file."""

from collections.abc import Sequence
from io import BytesIO
from os import PathLike
from pathlib import Path
from string import ascii_lowercase
from typing import Any, Protocol

from napari_spi.errors import SpiError
from napari_spi.io.atomic import saving
from napari_spi.workflows.figures.sheet import (
    LARGE,
    MM_PER_INCH,
    NORMAL,
    Sheet,
    line_height,
    paper_style,
    wrap,
)

SUFFIXES = (".pdf", ".svg", ".png")
ONE_COLUMN, TWO_COLUMNS = 85.0, 175.0  # mm
NARROWEST, WIDEST = 50.0, 600.0
_DPI = 600
_MARGIN, _GAP, _LETTER = 1.0, 5.0, 6.5
_PART_WIDTH = 70.0  # parts stand side by side if each gets as much


class Part(Protocol):
    """A picture, a map or a graph. Lengths are in mm."""

    @property
    def title(self) -> str: ...

    @property
    def caption(self) -> str: ...

    def height(self, width: float) -> float: ...

    def draw(self, sheet: Sheet, x: float, y: float, width: float) -> None: ...


class Row:
    """Parts side by side, each under its letter and title."""

    def __init__(self, parts: Sequence[tuple[str, Part]], width: float) -> None:
        self._parts, self._width = parts, (width + _GAP) / len(parts) - _GAP
        self._titles = [
            wrap(part.title, self._width - _LETTER * bool(letter)) for letter, part in parts
        ]
        lines = max(*map(len, self._titles), bool(parts[0][0]))
        self._heading = lines * line_height(NORMAL) + bool(lines)
        self.height = self._heading + max(part.height(self._width) for _, part in parts) + _GAP / 2

    def draw(self, sheet: Sheet, x: float, y: float) -> None:
        for (letter, part), title in zip(self._parts, self._titles, strict=True):
            sheet.write(x, y - 0.35, [letter] * bool(letter), LARGE, weight="bold")
            sheet.write(x + _LETTER * bool(letter), y, title, NORMAL)
            part.draw(sheet, x, y + self._heading, self._width)
            x += self._width + _GAP


def lettered(parts: Sequence[Part]) -> list[tuple[str, Part]]:
    """Return each part after its letter; a lone part has none."""
    if not 0 < len(parts) <= len(ascii_lowercase):
        raise SpiError(f"A figure has 1 to {len(ascii_lowercase)} parts, not {len(parts)}.")
    letters = [f"({letter})" * (len(parts) > 1) for letter in ascii_lowercase]
    return list(zip(letters, parts, strict=False))


def rows_of(parts: Sequence[Part], width: float) -> list[Row]:
    named, across = lettered(parts), max(1, int((width + _GAP) // (_PART_WIDTH + _GAP)))
    return [Row(named[first : first + across], width) for first in range(0, len(named), across)]


def write_figure(
    path: str | PathLike[str],
    parts: Sequence[Part],
    width_mm: float | None = None,
    *,
    overwrite: bool = False,
) -> None:
    """Save `parts` as one figure, one column wide for a lone part and otherwise two."""
    with saving(Path(path), SUFFIXES, overwrite=overwrite) as partial:
        _write(partial, partial.suffix[1:].lower(), parts, width_mm)


def preview_png(parts: Sequence[Part], width_mm: float | None, pixels: int) -> bytes:
    """Return the figure of `write_figure` as a PNG file that is so many pixels wide."""
    _write(file := BytesIO(), "png", parts, width_mm, pixels)
    return file.getvalue()


def _write(
    file: Any, kind: str, parts: Sequence[Part], width: float | None, pixels: int | None = None
) -> None:
    if width is None:
        width = ONE_COLUMN if len(parts) == 1 else TWO_COLUMNS
    if not NARROWEST <= width <= WIDEST:
        raise SpiError(f"A figure is {NARROWEST:g} to {WIDEST:g} mm wide, not {width:g}.")
    with paper_style():
        rows = rows_of(parts, width - 2 * _MARGIN)
        sheet, y = Sheet(width, sum(row.height for row in rows) + 2 * _MARGIN - _GAP / 2), _MARGIN
        for row in rows:
            row.draw(sheet, _MARGIN, y)
            y += row.height
        dpi = pixels * MM_PER_INCH / width if pixels else _DPI
        sheet.figure.savefig(file, format=kind, dpi=dpi)
