"""Arranges the rows of one grid for display, alike in figures and in the viewer."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from napari_spi.data.measurement import Measurement
from napari_spi.workflows.compare.engine import Row
from napari_spi.workflows.compare.scenes import measure
from napari_spi.workflows.compare.scoring import shown_image
from napari_spi.workflows.compare.tables import caption, cell_text, group_by

Item = TypeVar("Item")

MOST_LINES = 24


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


def tile_lines(rows: Sequence[Row]) -> dict[tuple[str, ...], list[Tile]]:
    """Return a line of tiles per scene and swept values: any ground truth, then each variant.

    The tiles of a line share one grey scale.
    """
    groups = group_by(
        rows, lambda row: (row.case.scene, *(caption(row, n) for n in row.case.values))
    )
    finished = [name for name, group in groups.items() if any(row.scores for row in group)]
    return {name: _tiles(groups[name]) for name in evenly(finished)}


def evenly(items: Sequence[Item]) -> list[Item]:
    """Return all of `items`, or an even choice of as many as a figure has room for."""
    count = min(len(items), MOST_LINES)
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
        truth = shown_image(measure(case.source or case.scene, case.settings)[0])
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
