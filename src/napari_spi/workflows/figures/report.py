"""A result with all that is known about it, as one PDF on A4 pages."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from napari_spi.io.atomic import saving
from napari_spi.workflows.figures import facts
from napari_spi.workflows.figures.compose import Pins, Shown, parts_of
from napari_spi.workflows.figures.layout import Part, lettered, rows_of
from napari_spi.workflows.figures.maps import MaterialMap, three_digits
from napari_spi.workflows.figures.pictures import View
from napari_spi.workflows.figures.sheet import (
    LARGE,
    NORMAL,
    SMALL,
    Sheet,
    line_height,
    paper_style,
    wrap,
)

_PAGE, _LEFT, _TOP, _BOTTOM = (210.0, 297.0), 20.0, 18.0, 20.0  # mm
_WIDTH = _PAGE[0] - 2 * _LEFT
_LABELS, _COLUMN = 32.0, 24.0  # the widths of a fact's label, and of a column of numbers
_TITLE, _HEADING = 15, 10.5  # points
_TOGETHER = 16  # blocks at the start of a section, which no page break parts
_GREY = "#555555"


class _Block(NamedTuple):
    """A line or a row of a figure. One that `leads` stays on the page of the next."""

    height: float
    draw: Callable[[Sheet, float, float], None] | None = None
    leads: bool = False


def save_report(
    path: str | PathLike[str],
    *shown: Shown,
    pins: Pins = (),
    title: str = "",
    notes: str = "",
    source: str = "",
    overwrite: bool = False,
) -> None:
    """Save a PDF with the figure of a result, and its doubts, corrections, method and citations.

    Parameters
    ----------
    path, *shown, pins, overwrite
        As for `save_figure`: a reconstruction, and whatever was made from it.
    title, notes
        Your own words, for the top of the first page.
    source
        The name of the capture's file, if the result does not record it.

    Examples
    --------
    >>> result = spi.reconstruct(spi.simulate(np.eye(8), spi.Patterns.hadamard(8)), "pinv")
    >>> spi.save_report("report.pdf", result, title="A diagonal", notes="Simulated.")
    """
    title = title.strip() or "Single-pixel imaging report"
    with saving(Path(path), [".pdf"], overwrite=overwrite) as unfinished:
        parts = parts_of(shown, pins)
        pictures = [one.picture for one in parts if isinstance(one, View | MaterialMap)]
        sections = facts.sections(pictures, source)  # which may take long, for error bars
        with paper_style():
            blocks = [*_opening(title, notes, facts.doubts(pictures)), *_figure(parts)]
            for heading, listed in sections.items():
                blocks += _section(heading, listed)
            cited = [(f"[{n}]", one) for n, one in enumerate(facts.references(pictures), 1)]
            _write(unfinished, title, _pages([*blocks, *_section("References", cited, 7)]))


def _opening(title: str, notes: str, doubts: Sequence[str]) -> Iterator[_Block]:
    yield from _text(title, _TITLE, weight="bold")
    yield from _text(date.today().isoformat(), color=_GREY)
    if notes.strip():
        yield _Block(2.5)
        yield from _text(notes.strip())
    if doubts:
        yield from _section("Doubts", [("•", doubt) for doubt in doubts], 4)
    else:
        yield _Block(1.5)
        yield from _text("No doubts are on record for this result.")


def _figure(parts: Sequence[Part]) -> Iterator[_Block]:
    yield _Block(5)
    alone = len(parts) == 1 and type(parts[0]) in (View, MaterialMap)
    rows = rows_of(parts, _WIDTH * (0.65 if alone else 1))
    yield from (_Block(row.height, row.draw, row is rows[-1]) for row in rows)
    captions = (f"{letter} {part.caption}" for letter, part in lettered(parts) if part.caption)
    yield from _text(" ".join(captions), NORMAL)
    for part in parts:
        if isinstance(part, MaterialMap):
            yield from _areas(part.table)


def _areas(table: dict[str, Sequence[Any]]) -> Iterator[_Block]:
    def row(name: str, numbers: Sequence[str], sheet: Sheet, x: float, y: float) -> None:
        sheet.write(x, y, [name], LARGE)
        for column, number in enumerate(numbers, 1):
            sheet.write(x + 2 * _LABELS + column * _COLUMN, y, [number], LARGE, ha="right")

    def rule(sheet: Sheet, x: float, y: float) -> None:
        end = x + 2 * _LABELS + (len(table) - 1) * _COLUMN
        sheet.line([x, end], [y + 0.5] * 2, color="black", lw=0.5)

    yield from _heading("Areas")
    for index, (name, *values) in enumerate([[*table], *zip(*table.values(), strict=True)]):
        numbers = [three_digits(one) if isinstance(one, float) else str(one) for one in values]
        for line in wrap(name, 2 * _LABELS, LARGE) or [""]:
            yield _Block(line_height(LARGE), partial(row, line, numbers), index == 0)
            numbers = []
        if index in (0, len(table["material"])):
            yield _Block(1, rule, index == 0)


def _section(heading: str, listed: facts.Facts, indent: float = _LABELS) -> Iterator[_Block]:
    def draw(label: str, line: str, sheet: Sheet, x: float, y: float) -> None:
        sheet.write(x, y, [label], LARGE, color=_GREY)
        sheet.write(x + indent, y, [line], LARGE)

    blocks = [*_heading(heading)]
    for label, text in listed:
        for line in wrap(text, _WIDTH - indent, LARGE):
            blocks.append(_Block(line_height(LARGE), partial(draw, label, line)))
            label = ""
        blocks.append(_Block(0.6))
    together = min(_TOGETHER, len(blocks) - 2)
    yield from (block._replace(leads=index < together) for index, block in enumerate(blocks))


def _heading(text: str) -> Iterator[_Block]:
    blocks = [_Block(3.5), *_text(text, _HEADING, weight="bold"), _Block(0.8)]
    return (block._replace(leads=True) for block in blocks)


def _text(text: str, size: float = LARGE, **style: Any) -> Iterator[_Block]:
    for line in wrap(text, _WIDTH, size, style.get("weight", "normal")):
        yield _Block(line_height(size), partial(Sheet.write, lines=[line], size=size, **style))


def _pages(blocks: Sequence[_Block]) -> list[list[_Block]]:
    pages: list[list[_Block]] = [[]]
    group: list[_Block] = []
    for block in blocks:
        group.append(block)
        if not block.leads:
            if pages[-1] and block.draw and _needed([*pages[-1], *group]) > _PAGE[1]:
                pages.append([])
            pages[-1] += group
            group = []
    return pages


def _needed(blocks: Sequence[_Block]) -> float:
    return _TOP + sum(block.height for block in blocks) + _BOTTOM


def _write(path: Path, title: str, pages: Sequence[Sequence[_Block]]) -> None:
    from matplotlib.backends.backend_pdf import PdfPages

    with PdfPages(path, metadata={"Title": title, "Creator": "napari-spi"}) as file:
        for number, blocks in enumerate(pages, 1):
            # A legend of hundreds of pins lengthens its page, rather than being cut off.
            sheet, y = Sheet(_PAGE[0], max(_PAGE[1], _needed(blocks) - _BOTTOM / 4)), _TOP
            for block in blocks:
                if block.draw:
                    block.draw(sheet, _LEFT, y)
                y += block.height
            foot = partial(sheet.write, y=sheet.height - 13, size=SMALL, color=_GREY)
            foot(_LEFT, lines=wrap(title, _WIDTH - _COLUMN, SMALL)[:1])
            foot(_LEFT + _WIDTH, lines=[f"Page {number} of {len(pages)}"], ha="right")
            file.savefig(sheet.figure, dpi=300)
