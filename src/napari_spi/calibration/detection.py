"""Guesses how raw readings were made: the encoding from their sums, the order from their sizes."""

import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from napari_spi.calibration.encodings import find_repeats, find_runs, likely_encodings
from napari_spi.calibration.naturalness import naturalness
from napari_spi.data.layout import Encoding, Layout, exposures_per_pattern
from napari_spi.data.measurement import Measurement
from napari_spi.data.raw import Readings, over_bands
from napari_spi.errors import SpiError, finite_array
from napari_spi.patterns.bayer import Bayer
from napari_spi.patterns.orders import KNOWN_ORDERS, ORDERS
from napari_spi.patterns.patterns import MAX_SIDE, Patterns, Size

FEWEST_READINGS = 16
_MOST_SIGNALS = 2**14  # to score, from the run's two ends; more add time but no certainty
_LONG_RUN = 2**12  # past which only the likeliest orders are tried at further shapes
_CLEAR_LEAD = 8.0  # in log-likelihood
_RARE_ORDER = 3.0
_CLEAR_PICTURE = 0.04  # log-likelihood per signal


@dataclass(frozen=True)
class Guesses:
    """Layouts, the likeliest first, and a sentence for each doubt about that one.

    `fitting` are those that fit about as well as the first; there are none if it fits badly too.
    """

    layouts: list[Layout]
    fitting: list[Layout]
    doubts: tuple[str, ...]


def detect_layouts(readings: Readings | ArrayLike, size: Size | None = None) -> list[Layout]:
    """Return the Hadamard layouts that may have given `readings`, the likeliest first.

    A `UserWarning` says when the first is in doubt. Readings never reveal whether the picture is
    flipped or transposed, and a short run does not reveal its `size`.
    """
    guesses = guess_layouts(readings, size)
    if guesses.doubts:
        warnings.warn(" ".join(guesses.doubts), stacklevel=2)
    return guesses.layouts


def guess_layouts(
    readings: Readings | ArrayLike, size: Size | None = None, bayer: Bayer | None = None
) -> Guesses:
    """As `detect_layouts`, with the doubts returned."""
    if not isinstance(readings, Readings):
        readings = Readings(finite_array(readings, "readings"))
    values = over_bands(readings.data)
    if len(values) < FEWEST_READINGS or np.ptp(values) == 0:
        raise SpiError(
            f"Guessing a layout needs at least {FEWEST_READINGS} readings that are not all alike; "
            "give the size, order and encoding."
        )
    shape = None if size is None else Patterns.hadamard(size, indices=[(0, 0)]).shape
    repeats = find_repeats(values)
    values = values.reshape(-1, repeats).mean(axis=1)
    runs = find_runs(values)
    values = values.reshape(runs, -1).mean(axis=0)
    encodings, sure = likely_encodings(values)
    scored = [
        (score, Layout(patterns, encoding, runs, repeats))
        for encoding in encodings[: 1 if sure else 2]
        for score, patterns in _scored_orders(values, encoding, shape, bayer)
    ]
    if not scored:
        most = "{}×{}".format(*shape or (MAX_SIDE, MAX_SIDE))
        raise SpiError(f"There are {len(readings)} readings, too many for {most} patterns.")
    scored.sort(key=lambda entry: (entry[1].encoding != encodings[0], -entry[0]))
    layouts, fitting = [layout for _, layout in scored], _fitting(scored)
    return Guesses(layouts, fitting, _doubts(layouts[0], fitting, sure, shape is not None))


def _scored_orders(
    values: np.ndarray, encoding: Encoding, shape: tuple[int, int] | None, bayer: Bayer | None
) -> Iterator[tuple[float, Patterns]]:
    """Yield each distinct sequence of patterns with its score; the usual choice comes first."""
    count = len(values) // exposures_per_pattern(encoding)
    if count > MAX_SIDE**2:
        return
    signals = _signals(values, encoding, count)
    half = _MOST_SIGNALS // 2
    chosen = np.r_[: min(half, count), max(half, count - half) : count]
    seen: list[np.ndarray] = []
    orders = list(KNOWN_ORDERS)
    for shape_tried, handicap in _shapes(count, shape):
        scores = {}
        for order in orders:
            mosaic = bayer or (Bayer() if order == "colour" else None)
            with suppress(SpiError):  # a mosaic that this shape cannot hold
                patterns = Patterns.hadamard(shape_tried, 1, order, bayer=mosaic)[:count]
                if not any(np.array_equal(patterns.table, table) for table in seen):
                    seen.append(patterns.table)
                    scores[order] = naturalness(patterns[chosen], signals[chosen])
                    yield scores[order] - handicap - _RARE_ORDER * (order not in ORDERS), patterns
        if count > _LONG_RUN and len(orders) == len(KNOWN_ORDERS):
            # These two change from their very start with the shape, so they always stay.
            kept = {"natural", "walsh", *sorted(scores, key=scores.__getitem__)[-2:]}
            orders = [order for order in orders if order in kept]


def _signals(values: np.ndarray, encoding: Encoding, count: int) -> np.ndarray:
    """Return the signals with drift removed, which no order changes, and 0 for faulty ones."""
    side = _side_for(count)
    places = Patterns.hadamard(side, indices=np.column_stack(np.divmod(np.arange(count), side)))
    measurement = Measurement.from_readings(values, places, encoding)
    signals = np.zeros(count)
    signals[measurement.patterns.table @ (side, 1)] = measurement.signals
    return signals


def _side_for(count: int) -> int:
    """Return the side of the smallest square that has this many patterns."""
    return 2 ** math.ceil(math.log2(count) / 2)


def _shapes(count: int, given: tuple[int, int] | None) -> list[tuple[tuple[int, int], float]]:
    """Return the shapes worth trying, each with the score that it must win by."""
    if given:
        return [(given, 0.0)] if count <= given[0] * given[1] else []
    side = _side_for(count)
    if count == side**2:
        shapes = [((side, side), 0.0), ((2 * side, 2 * side), 10.0)]
        shapes += [((side // 2, 2 * side), 10.0), ((2 * side, side // 2), 10.0)]
    else:
        shapes = [((side * 2**doubled,) * 2, 1.0 * doubled) for doubled in range(3)]
        if 2 * count == side**2:
            shapes += [((side // 2, side), 0.0), ((side, side // 2), 0.0)]
    return [entry for entry in shapes if max(entry[0]) <= MAX_SIDE]


def _fitting(scored: list[tuple[float, Layout]]) -> list[Layout]:
    score, best = scored[0]
    each = {(layout.encoding, layout.patterns.order): other for other, layout in scored[::-1]}
    lead = score - np.median([*each.values()])
    if lead < 2 * _CLEAR_LEAD or score < _CLEAR_PICTURE * min(len(best.patterns), _MOST_SIGNALS):
        return []
    return [layout for other, layout in scored if other > score - _CLEAR_LEAD]


def _doubts(best: Layout, fitting: list[Layout], sure: bool, size_given: bool) -> tuple[str, ...]:
    order, doubts = best.patterns.order, []
    rivals = [layout.patterns.order for layout in fitting if layout.patterns.order != order]
    if not fitting:
        doubts.append("The order is unsure; if no guess looks right, load an index list.")
    elif rivals:
        doubts.append(f"The order is unsure: {rivals[0]} fits about as well as {order}.")
    if not sure:
        doubts.append("The encoding is unsure.")
    if not size_given and best.patterns.rate < 1:
        doubts.append("A short run does not reveal its size; set it if you know it.")
    return tuple(doubts)
