"""Figures for a paper: scores against the swept value, and the pictures side by side."""

import textwrap
from collections.abc import Callable, Sequence
from io import BytesIO
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.io.atomic import atomic_path
from napari_spi.workflows.compare.engine import Row
from napari_spi.workflows.compare.layout import axis_for, evenly, tile_lines
from napari_spi.workflows.compare.tables import (
    SCORE_TITLES,
    caption,
    curves,
    group_by,
    score_names,
    swept_names,
)

FIGURE_SUFFIXES = (".pdf", ".svg", ".png")

Draw = Callable[[Any, Sequence[Row]], None]

_DPI = 300
_PLOTTED = ("psnr", "ssim", "expected", "withheld", "seconds")
_STYLE: Any = {
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.fonttype": "none",
}


def save_curves(path: Path, rows: Sequence[Row]) -> None:
    """Draw the main scores of one grid, two columns wide, averaged over its scenes."""
    _save(path, rows, _draw_curves)


def save_pictures(path: Path, rows: Sequence[Row]) -> None:
    """Draw the results of one grid; of a long one, an even choice of its lines."""
    _save(path, rows, _draw_pictures)


def render_pictures(rows: Sequence[Row]) -> np.ndarray:
    """Return the figure of `save_pictures` as 8-bit RGB."""
    from PIL import Image

    side = max((len(row.image) for row in rows if row.image is not None), default=0)
    buffer = BytesIO()
    _write(buffer, "tiff", rows, _draw_pictures, dpi=min(max(160, side), _DPI))
    return np.asarray(Image.open(buffer).convert("RGB"))


def _save(path: Path, rows: Sequence[Row], draw: Draw) -> None:
    if path.suffix.lower() not in FIGURE_SUFFIXES:
        raise SpiError(f"A figure's extension must be one of {', '.join(FIGURE_SUFFIXES)}.")
    try:
        with atomic_path(path) as partial:
            _write(partial, path.suffix[1:].lower(), rows, draw)
    except OSError as error:
        raise SpiError(f"Cannot save {path.name}: {error.strerror}.") from error


def _write(target: Any, kind: str, rows: Sequence[Row], draw: Draw, dpi: int = _DPI) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    if not any(row.scores for row in rows):
        raise SpiError("There is no finished row to draw.")
    with rc_context(_STYLE):
        figure = Figure()
        draw(figure, rows)
        figure.savefig(target, format=kind, dpi=dpi, bbox_inches="tight")


def _draw_curves(figure: Any, rows: Sequence[Row]) -> None:
    scores = [name for name in score_names(rows) if name in _PLOTTED]
    others = swept_names(rows)[1:]
    groups = group_by(rows, lambda row: ", ".join(caption(row, name) for name in others))
    titles = evenly(list(groups))
    figure.set(size_inches=(7.1, 0.4 + 2.2 * len(titles)), layout_engine="constrained")
    panels = figure.subplots(len(titles), len(scores), squeeze=False)
    for title, line in zip(titles, panels, strict=True):
        line[0].set_title(title, loc="left", fontsize=8)
        for axes, score in zip(line, scores, strict=True):
            _draw_score(axes, groups[title], score)
    labels = list(group_by(rows, lambda row: row.case.label))
    figure.legend(panels[0, 0].lines, labels, loc="outside upper center", ncols=4, frameon=False)


def _draw_score(axes: Any, rows: Sequence[Row], score: str) -> None:
    lines = curves(rows, score)
    axis = axis_for(x for points in lines.values() for x in points)
    for points, marker in zip(lines.values(), cycle("osD^vP*X<")):
        axes.plot(*axis.place(points), marker=marker, markersize=4, lw=0 if axis.ticks else 1)
    axes.set(xlabel=(swept_names(rows) or ["scene"])[0], ylabel=SCORE_TITLES[score])
    if axis.ticks:
        axes.set_xticks(range(len(axis.ticks)), axis.ticks, rotation=30, ha="right")
        axes.set_xlim(-0.5, len(axis.ticks) - 0.5)
    if axis.logarithmic:
        _make_logarithmic(axes.set_xscale, axes.xaxis)
    if score == "seconds" and axis.places:
        _make_logarithmic(axes.set_yscale, axes.yaxis)


def _make_logarithmic(set_scale: Callable[[str], None], axis: Any) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    set_scale("log")
    axis.set_major_formatter("{x:g}")  # the default labels are written in mathtext
    axis.set_minor_formatter(NullFormatter())
    low, high = axis.get_view_interval()
    if high < 30 * low:  # too short for two powers of ten
        axis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))


def _draw_pictures(figure: Any, rows: Sequence[Row]) -> None:
    lines = list(tile_lines(rows).items())
    titles = list(dict.fromkeys(tile.title for _, tiles in lines for tile in tiles))
    figure.set_size_inches(1.1 * len(titles), 1.3 * len(lines))
    spacing = {"left": 0, "right": 1, "bottom": 0, "top": 1, "wspace": 0.05, "hspace": 0.2}
    places = figure.add_gridspec(len(lines), len(titles), **spacing)
    for line, (names, tiles) in enumerate(lines):
        name = "\n".join(part if len(part) <= 20 else f"…{part[-19:]}" for part in names)
        for tile in tiles:
            axes = figure.add_subplot(places[line, titles.index(tile.title)], frameon=False)
            axes.set(xticks=[], yticks=[], ylabel=name if tile is tiles[0] else "")
            axes.set_xlabel(tile.note, labelpad=2)
            if tile.image is not None:
                axes.imshow(tile.image, cmap="gray", vmin=0, vmax=1, interpolation="none")
            if line == 0:
                axes.set_title(textwrap.fill(tile.title, 18), fontsize=8)
