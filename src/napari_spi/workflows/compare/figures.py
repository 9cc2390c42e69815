"""A study's figures, arranged alike for a paper and for the viewer, and its report folder."""

import math
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from io import BytesIO
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from napari_spi.data import Measurement
from napari_spi.errors import SpiError, file_errors
from napari_spi.io.atomic import saving
from napari_spi.io.saving import protect_inputs
from napari_spi.io.tables import write_csv
from napari_spi.workflows.compare import tables
from napari_spi.workflows.compare.engine import Row, display_image
from napari_spi.workflows.compare.scenes import truth_of
from napari_spi.workflows.compare.tables import SCORE_TITLES, caption, cell_text, group_by
from napari_spi.workflows.figures.graphs import MARKERS, make_logarithmic
from napari_spi.workflows.figures.layout import SUFFIXES
from napari_spi.workflows.figures.sheet import paper_style

Item = TypeVar("Item")
Draw = Callable[[Any, Sequence[Row]], None]

_MOST_LINES = 24
_DPI = 300
_TILE_PITCH = (1.1, 1.3)  # inches across and down, for a picture of one inch and its note
_NAME_WIDTH = 0.8
_PLOTTED = ("psnr", "ssim", "expected", "withheld", "seconds")
_REPORT_FILES = ("results.csv", "means.csv", "*-curves.*", "*-pictures.*")


class Tile(NamedTuple):
    """An image from 0 to 1, or None where the case failed, with what to write beside it."""

    image: np.ndarray | None
    title: str
    note: str


class Axis(NamedTuple):
    """Where each swept value lies; `ticks` names the places unless the values are numbers."""

    places: dict[Any, float]
    ticks: list[str]
    logarithmic: bool

    def place(self, points: dict[Any, float]) -> tuple[list[float], list[float]]:
        """Return the x and y of a curve, from left to right."""
        ordered = sorted(points, key=self.places.__getitem__)
        return [self.places[x] for x in ordered], [points[x] for x in ordered]


def _tile_lines(rows: Sequence[Row]) -> dict[tuple[str, ...], list[Tile]]:
    """Return per scene and swept values any ground truth and each variant, on one grey scale."""
    groups = group_by(
        rows, lambda row: (row.case.scene, *(caption(row, n) for n in row.case.values))
    )
    finished = [name for name, group in groups.items() if any(row.scores for row in group)]
    return {name: _tiles(groups[name]) for name in _subsample(finished)}


def _subsample(items: Sequence[Item]) -> list[Item]:
    """Return all of `items`, or an even choice of as many as a figure has room for."""
    count = min(len(items), _MOST_LINES)
    return [items[index * len(items) // count] for index in range(count)]


def axis_for(values: Iterable[Any]) -> Axis:
    values = list(dict.fromkeys(values))
    if values and all(type(value) in (int, float) for value in values):
        return Axis({value: value for value in values}, [], 0 < 100 * min(values) <= max(values))
    ticks = [cell_text("", value) for value in values]
    return Axis({value: place for place, value in enumerate(values)}, ticks, False)


def _tiles(rows: list[Row]) -> list[Tile]:
    tiles = [Tile(row.image, row.case.label, _note(row)) for row in rows]
    case = next(row.case for row in rows if row.scores)
    if case.settings and not isinstance(case.source, Measurement):
        truth = display_image(truth_of(case.source or case.scene, case.settings))
        tiles.insert(0, Tile(truth, "ground truth", ""))
        low, high = truth.min(), truth.max()
    else:
        ranges = [np.percentile(row.image, [0.1, 99.9]) for row in rows if row.image is not None]
        low, high = np.median(ranges, axis=0)
    span = high - low or 1
    return [
        tile if tile.image is None else tile._replace(image=((tile.image - low) / span).clip(0, 1))
        for tile in tiles
    ]


def _note(row: Row) -> str:
    if row.error:
        return "failed"
    if "psnr" in row.scores:
        return f"{row.scores['psnr']:.1f} dB"
    return f"error {row.scores['expected']:.3g}"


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
    with saving(path, SUFFIXES) as partial:
        _write(partial, path.suffix[1:].lower(), rows, draw)


def _write(target: Any, kind: str, rows: Sequence[Row], draw: Draw, dpi: int = _DPI) -> None:
    from matplotlib.figure import Figure

    if not any(row.scores for row in rows):
        raise SpiError("There is no finished row to draw.")
    with paper_style():
        figure = Figure()
        draw(figure, rows)
        figure.savefig(target, format=kind, dpi=dpi, bbox_inches="tight")


def _draw_curves(figure: Any, rows: Sequence[Row]) -> None:
    scores = [name for name in tables.score_names(rows) if name in _PLOTTED]
    groups = tables.charts(rows)
    titles = _subsample(list(groups))
    figure.set(size_inches=(7.1, 0.4 + 2.2 * len(titles)), layout_engine="constrained")
    panels = figure.subplots(len(titles), len(scores), squeeze=False)
    for title, line in zip(titles, panels, strict=True):
        line[0].set_title(title, loc="left", fontsize=8)
        for axes, score in zip(line, scores, strict=True):
            _draw_score(axes, groups[title], score)
    labels = list(dict.fromkeys(row.case.label for row in rows))
    figure.legend(panels[0, 0].lines, labels, loc="outside upper center", ncols=4, frameon=False)


def _draw_score(axes: Any, rows: Sequence[Row], score: str) -> None:
    lines = tables.curves(rows, score)
    axis = axis_for(x for points in lines.values() for x in points)
    for points, marker in zip(lines.values(), cycle(MARKERS)):
        axes.plot(*axis.place(points), marker=marker, markersize=4, lw=0 if axis.ticks else 1)
    axes.set(xlabel=tables.x_name(rows), ylabel=SCORE_TITLES[score])
    axes.spines[["top", "right"]].set_visible(False)
    if axis.ticks:
        axes.set_xticks(range(len(axis.ticks)), axis.ticks, rotation=30, ha="right")
        axes.set_xlim(-0.5, len(axis.ticks) - 0.5)
    if axis.logarithmic:
        make_logarithmic(axes, "x")
    if score == "seconds" and axis.places:
        make_logarithmic(axes, "y")


def _draw_pictures(figure: Any, rows: Sequence[Row]) -> None:
    """All tiles share one pair of axes, measured in inches: a pair for each is slow to draw."""
    lines = _tile_lines(rows)
    titles = list(dict.fromkeys(tile.title for tiles in lines.values() for tile in tiles))
    across, down = _TILE_PITCH
    block_width = across * len(titles) + _NAME_WIDTH
    # A long grid is folded into blocks side by side, so that it stays about square.
    blocks = max(1, round(math.sqrt(down * len(lines) / block_width)))
    per_block = math.ceil(len(lines) / blocks)
    width, height = block_width * math.ceil(len(lines) / per_block) - _NAME_WIDTH, down * per_block
    figure.set_size_inches(width, height)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    for index, (names, tiles) in enumerate(lines.items()):
        block, line = divmod(index, per_block)
        left, y = block * block_width, down * line + 0.5
        places = {title: left + across * column + 0.5 for column, title in enumerate(titles)}
        name = "\n".join(part if len(part) <= 20 else f"…{part[-19:]}" for part in names)
        axes.text(left - 0.05, y, name, rotation=90, ha="right", va="center", ma="center")
        for tile in tiles:
            x = places[tile.title]
            axes.text(x, y + 0.54, tile.note, ha="center", va="top")
            if tile.image is not None:
                dy, dx = np.divide(tile.image.shape[:2], 2 * max(tile.image.shape[:2]))
                extent = (x - dx, x + dx, y + dy, y - dy)
                axes.imshow(tile.image, "gray", vmin=0, vmax=1, interpolation="none", extent=extent)
        if line == 0:
            for title, x in places.items():
                axes.text(x, -0.05, textwrap.fill(title, 16), ha="center", va="bottom")


def open_store(folder: Path, *, overwrite: bool = False, inputs: Iterable[Path] = ()) -> Path:
    """Return the subfolder of finished rows. Refuses to report over files that are not ours."""
    if folder.suffix.lower() in (".csv", *SUFFIXES):
        raise SpiError(f"A study writes several files, so name a folder instead of {folder.name}.")
    store = folder / "rows"
    taken = [path for pattern in _REPORT_FILES for path in folder.glob(pattern)]
    protect_inputs(inputs, [*taken, *store.glob("*.spi")])
    if taken and not (store.is_dir() or overwrite):
        raise SpiError(
            f"The folder {folder} holds a {taken[0].name} that is from no study; "
            "choose another folder, or give --overwrite."
        )
    with file_errors(f"use the folder {folder}"):
        store.mkdir(parents=True, exist_ok=True)
    return store


def write_report(folder: Path, rows: Sequence[Row]) -> None:
    """Write every row, the means over scenes, and each grid's figures."""
    write_csv(folder / "results.csv", *tables.results_table(rows))
    write_csv(folder / "means.csv", *tables.means_table(rows))
    for name, members in group_by(rows, lambda row: row.case.grid).items():
        if any(row.scores for row in members):
            stem = re.sub(r"\W+", "-", name)
            for suffix in ("pdf", "png"):
                save_curves(folder / f"{stem}-curves.{suffix}", members)
                save_pictures(folder / f"{stem}-pictures.{suffix}", members)
