"""Guesses how raw readings were made: the encoding from their sums, the order from the picture."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from napari_spi.calibration.calibrate import calibrate
from napari_spi.calibration.encodings import find_repeats, find_runs, likely_encodings
from napari_spi.calibration.plausibility import CLEAR_LEAD, coherence, plausibility
from napari_spi.calibration.verdict import COHERENT, known_sequences
from napari_spi.data import Encoding, Layout, Readings, exposures_per_pattern, over_bands
from napari_spi.errors import SpiError, finite_array, warn_of
from napari_spi.patterns.bayer import Bayer
from napari_spi.patterns.orders import KNOWN_ORDERS, ORDERS
from napari_spi.patterns.patterns import MAX_SIDE, Patterns, Size

FEWEST_READINGS = 16
_LONG_RUN = 2**12  # past which only the likeliest orders are tried at further shapes
_RARE_ORDER, _RARE_SHAPE = 0.5, 3.0  # what these must win by, in units of `plausibility`


@dataclass(frozen=True)
class Guesses:
    """Layouts, the likeliest first, and a sentence for each doubt about that one.

    `fitting` are those that fit about as well as the first; there are none if it fits badly too.
    """

    layouts: list[Layout]
    fitting: list[Layout]
    doubts: tuple[str, ...]


def detect_layouts(readings: Readings | ArrayLike, size: Size | None = None) -> list[Layout]:
    """Guess how raw readings of Hadamard patterns were made.

    Readings never reveal whether the picture is flipped or transposed.

    Parameters
    ----------
    readings
        (exposures,) or (exposures, bands).
    size
        The side or (rows, cols) of the patterns, which a short run does not reveal.

    Returns
    -------
    list of Layout
        The likeliest first. A `SpiWarning` says when that one is in doubt, or none fits.

    Examples
    --------
    >>> disc = np.hypot(*np.mgrid[-12:20, -17:15]) < 9
    >>> signals = spi.simulate(disc, spi.Patterns.hadamard(32, order="zigzag")).signals
    >>> best = spi.detect_layouts(signals)[0]
    >>> best.patterns.order, best.encoding
    ('zigzag', 'signed')
    """
    guesses = guess_layouts(readings, size)
    warn_of([" ".join(guesses.doubts)] if guesses.doubts else [])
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
    most = MAX_SIDE**2 if shape is None else shape[0] * shape[1]
    possible = [one for one in encodings if len(values) <= most * exposures_per_pattern(one)]
    if not possible:
        rows, cols = shape or (MAX_SIDE, MAX_SIDE)
        raise SpiError(f"There are {len(readings)} readings, too many for {rows}×{cols} patterns.")
    # A single point reads all or nothing, and so would a point elsewhere in another encoding.
    low, high = np.quantile(values, [0.2, 0.8])
    sure = sure and possible[0] == encodings[0] and high - low < 0.7 * np.ptp(values)
    encodings = possible
    signals = {encoding: _signals(values, encoding) for encoding in encodings[: 1 if sure else 2]}
    scored = [
        (score, Layout(patterns, encoding, runs, repeats))
        for encoding, decoded in signals.items()
        for score, patterns in _scored_orders(decoded, shape, bayer)
    ]
    # Another encoding has to win clearly against what the sums suggest.
    scored = [(score - CLEAR_LEAD * (one.encoding != encodings[0]), one) for score, one in scored]
    scored.sort(key=lambda entry: -entry[0])
    (score, best), layouts = scored[0], [layout for _, layout in scored]
    fitting = [layout for other, layout in scored if other > score - CLEAR_LEAD / 2]
    if score < CLEAR_LEAD or coherence(best.patterns, signals[best.encoding]) < COHERENT:
        fitting = []
    return Guesses(layouts, fitting, _doubts(best, fitting, sure, shape is not None))


def _scored_orders(
    signals: np.ndarray, shape: tuple[int, int] | None, bayer: Bayer | None
) -> Iterator[tuple[float, Patterns]]:
    """Yield each distinct sequence of patterns with its score; the usual choice comes first."""
    count, orders, seen = len(signals), KNOWN_ORDERS, list[np.ndarray]()
    for shape_tried, handicap in _shapes(count, shape):
        scores = {}
        for patterns in known_sequences(shape_tried, count, bayer, orders):
            if not any(np.array_equal(patterns.table, table) for table in seen):
                seen.append(patterns.table)
                score = scores[patterns.order] = plausibility(patterns, signals)
                # Evidence grows as the square of the score, so the prior odds shrink against it.
                against = handicap + _RARE_ORDER * (patterns.order not in ORDERS)
                yield score - against * 30 / max(score, 30), patterns
        if count > _LONG_RUN and orders == KNOWN_ORDERS:
            # These two change from their very start with the shape, so they always stay.
            kept = {"natural", "walsh", *sorted(scores, key=scores.__getitem__)[-2:]}
            orders = tuple(order for order in orders if order in kept)


def _signals(values: np.ndarray, encoding: Encoding) -> np.ndarray:
    """Return the signals with drift removed, which no order changes much."""
    count = len(values) // exposures_per_pattern(encoding)
    side = _side_for(count)
    places = Patterns.hadamard(side, indices=np.column_stack(np.divmod(np.arange(count), side)))
    return calibrate(values, Layout(places, encoding), faults=False, verdict=False).signals


def _side_for(count: int) -> int:
    """Return the side of the smallest square that has this many patterns."""
    return 2 ** math.ceil(math.log2(count) / 2)


def _shapes(count: int, given: tuple[int, int] | None) -> list[tuple[tuple[int, int], float]]:
    """Return the shapes worth trying, each with the score that it must win by."""
    if given:
        return [(given, 0.0)]
    side = _side_for(count)
    if count == side**2:
        shapes = [((side, side), 0.0), ((2 * side, 2 * side), _RARE_SHAPE)]
        shapes += [((side // 2, 2 * side), _RARE_SHAPE), ((2 * side, side // 2), _RARE_SHAPE)]
    else:
        shapes = [((side * 2**doubled,) * 2, _RARE_ORDER * doubled) for doubled in range(3)]
        if 2 * count == side**2:
            shapes += [((side // 2, side), 0.0), ((side, side // 2), 0.0)]
    return [entry for entry in shapes if max(entry[0]) <= MAX_SIDE]


def _doubts(best: Layout, fitting: list[Layout], sure: bool, size_given: bool) -> tuple[str, ...]:
    order, doubts = best.patterns.order, []
    rivals = [layout.patterns.order for layout in fitting if layout.patterns.order != order]
    if not fitting:
        doubts.append("The order is unsure: none of these fits, so load an index list.")
    elif rivals:
        doubts.append(f"The order is unsure: {rivals[0]} fits about as well as {order}.")
    if not sure:
        doubts.append("The encoding is unsure.")
    if not size_given and best.patterns.rate < 1:
        doubts.append("A short run does not reveal its size; set it if you know it.")
    return tuple(doubts)
