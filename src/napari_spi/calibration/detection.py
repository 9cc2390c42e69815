"""Guesses how raw readings were made: the encoding from their sums, the order from the picture."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from napari_spi.calibration.calibrate import calibrate
from napari_spi.calibration.encodings import (
    find_repeats,
    find_runs,
    first_towers,
    is_split,
    likely_encodings,
)
from napari_spi.calibration.plausibility import CLEAR_LEAD, coherence, plausibility
from napari_spi.calibration.rivals import known_sequences, rectangles
from napari_spi.calibration.verdict import COHERENT, lead_over
from napari_spi.data import Encoding, Layout, Readings, exposures_per_pattern, over_bands
from napari_spi.data.layout import PHASE_STEPS
from napari_spi.errors import SpiError, finite_array, warn_of
from napari_spi.patterns.bayer import Bayer
from napari_spi.patterns.families import FAMILIES
from napari_spi.patterns.orders import KNOWN_ORDERS, ORDERS
from napari_spi.patterns.patterns import MAX_SIDE, Patterns, Size, checked_shape

FEWEST_READINGS = 16
_LONG_RUN = 2**12  # past which only the likeliest orders are tried at further shapes
# What these must win by, in units of `plausibility`.
_RARE_ORDER, _RARE_SHAPE, _RARE_FAMILY = 0.5, 3.0, 1.0


@dataclass(frozen=True)
class Guesses:
    """Layouts, the likeliest first, and a sentence for each doubt about that one.

    `fitting` are those that fit about as well as the first; there are none if it fits badly too.
    """

    layouts: list[Layout]
    fitting: list[Layout]
    doubts: tuple[str, ...]


def detect_layouts(readings: Readings | ArrayLike, size: Size | None = None) -> list[Layout]:
    """Guess how raw readings were made: their family, size, order and encoding.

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
    readings: Readings | ArrayLike,
    size: Size | None = None,
    bayer: Bayer | None = None,
    family: str | None = None,
) -> Guesses:
    """As `detect_layouts`, with the doubts returned; `family` narrows the search."""
    if not isinstance(readings, Readings):
        readings = Readings(finite_array(readings, "readings"))
    values = over_bands(readings.data)
    if len(values) < FEWEST_READINGS or np.ptp(values) == 0:
        raise SpiError(
            f"Guessing a layout needs at least {FEWEST_READINGS} readings that are not all alike; "
            "give the size, order and encoding."
        )
    shape = None if size is None else checked_shape(size)
    repeats = find_repeats(values)
    values = values.reshape(-1, repeats).mean(axis=1)
    runs = find_runs(values)
    values = values.reshape(runs, -1).mean(axis=0)
    families = [family] if family else list(FAMILIES)
    search = partial(_search, values, runs, repeats, shape, bayer, families)
    guesses = search(waves=any(FAMILIES[one].has_phases for one in families))
    if guesses.layouts[0].steps and not (guesses.fitting or family):
        with suppress(SpiError):
            plain = search(waves=False)  # those of a symmetric scene can balance by chance
            return plain if plain.fitting and plain.layouts[0].patterns.rate == 1 else guesses
    return guesses


def first_guess(values: np.ndarray) -> Layout | None:
    """Return the likeliest Hadamard order on the smallest square, if one fits, quickly."""
    (encoding, *_), _ = likely_encodings(values)
    side = _side_for(len(values) // exposures_per_pattern(encoding))
    with suppress(SpiError):
        return next(iter(guess_layouts(values, side, family="hadamard").fitting), None)
    return None


def _search(
    values: np.ndarray,
    runs: int,
    repeats: int,
    shape: tuple[int, int] | None,
    bayer: Bayer | None,
    families: list[str],
    waves: bool,
) -> Guesses:
    """Rank the layouts of one run's `values`, with phase steps only if they may be `waves`."""
    encodings, sure = likely_encodings(values, waves)
    most = MAX_SIDE**2 if shape is None else math.prod(FAMILIES[families[0]].grid(shape))
    possible = [one for one in encodings if len(values) <= most * exposures_per_pattern(one)]
    if not possible:
        (rows, cols), count = shape or (MAX_SIDE, MAX_SIDE), len(values) * runs * repeats
        raise SpiError(f"There are {count} readings, too many for {rows}×{cols} patterns.")
    # A single point reads all or nothing, and so would a point elsewhere in another encoding.
    low, high = np.quantile(values, [0.2, 0.8])
    sure = sure and possible[0] == encodings[0] and high - low < 0.7 * np.ptp(values)
    encodings = possible
    signals = {encoding: _signals(values, encoding) for encoding in encodings[: 1 if sure else 2]}
    scored = [
        (score, Layout(patterns, encoding, runs, repeats))
        for encoding, decoded in signals.items()
        for score, patterns in _scored_patterns(decoded, encoding, shape, bayer, families)
    ]
    # Another encoding has to win clearly against what the sums suggest.
    scored = [(score - CLEAR_LEAD * (one.encoding != encodings[0]), one) for score, one in scored]
    scored.sort(key=lambda entry: -entry[0])

    def smoothness(layout: Layout, decoded: np.ndarray | None = None) -> float:
        decoded = signals[layout.encoding] if decoded is None else decoded
        return coherence(layout.patterns, _for(layout.patterns, decoded, layout.encoding))

    # Other kinds of reading have no sizes in common with those, so only their coherence counts.
    top, smoothest = (scored[0][0], smoothness(scored[0][1])) if scored else (CLEAR_LEAD, 0.0)
    for patterns, encoding, decoded in _others(
        values, shape, bayer, families, not (sure and encodings[0] not in ("single", "signed"))
    ):
        layout = Layout(patterns, encoding, runs, repeats)
        own = smoothness(layout, decoded)
        # Read one by one, split patterns give lines along two edges, which are coherent too.
        rival = max(smoothest / 4, COHERENT) if layout.parts else smoothest
        scored.append((top + lead_over(own, rival), layout))
        if scored[-1][0] > scored[0][0]:
            scored, sure, signals[encoding] = [scored[-1], *scored[:-1]], True, decoded
    if not scored:
        raise SpiError("No named layout fits these readings; give the size, order and encoding.")
    scored.sort(key=lambda entry: -entry[0])
    (score, best), layouts = scored[0], [layout for _, layout in scored]
    fitting = [layout for other, layout in scored if other > score - CLEAR_LEAD / 2]
    if score < CLEAR_LEAD or smoothness(best) < COHERENT:
        fitting = []
    doubts = _doubts(best, fitting, sure, shape is not None)
    if shape is None and best.patterns.scales is None and fitting:
        # A scan has no coarse patterns that would fix its size, and its rows resemble repeats.
        shapes = [one for one in layouts if one.patterns.shape != best.patterns.shape]
        near = [one for one in shapes if one.patterns.scales is None][:1]
        if runs * repeats > 1 or any(
            smoothness(best) < smoothness(one, values) * 1.04 + COHERENT for one in near
        ):
            doubts += ("The size is unsure; set it if you know it.",)
    return Guesses(layouts, fitting, doubts)


def _scored_patterns(
    signals: np.ndarray,
    encoding: Encoding,
    shape: tuple[int, int] | None,
    bayer: Bayer | None,
    families: list[str],
) -> Iterator[tuple[float, Patterns]]:
    """Yield the sequences of each family that has scales, with their scores."""
    steps, best = encoding in PHASE_STEPS, dict[str, list[Patterns]]()
    count = len(signals) // (1 + steps)
    for family in families:
        kind = FAMILIES[family]
        if not kind.has_scales or (steps and not kind.has_phases):
            continue
        if family == families[0] and kind.is_binary:
            scored = list(_scored_orders(family, signals, shape, bayer))
        else:
            orders = best.get(kind.look_alike or "")  # whose best orders are this one's too
            names = orders and list(dict.fromkeys(one.order for one in orders))[:2]
            scored = [
                (plausibility(one, _for(one, signals, encoding)), one)
                for tried in ([shape] if shape else _squares(count, steps))
                for one in known_sequences(family, tried, count, bayer, names or None, encoding)
            ]
        best[family] = [one for _, one in sorted(scored, key=lambda entry: -entry[0])]
        rare = _RARE_FAMILY * (family != families[0])
        yield from ((score - rare, one) for score, one in scored)


def _squares(count: int, steps: bool) -> list[tuple[int, int]]:
    """Return the square of which `count` patterns or waves are a whole set, or else a usual one."""
    # The independent waves are half of all, and of the one or four that are their own opposites.
    totals = (count, 2 * count - 4, 2 * count - 1) if steps else (count,)
    sides = [math.isqrt(total) for total in totals if math.isqrt(total) ** 2 == total]
    return [(side, side) for side in sides or [_side_for(totals[-1])]]


def _for(patterns: Patterns, signals: np.ndarray, encoding: Encoding) -> np.ndarray:
    """Return the signals of `patterns`; those of phase steps hold a sine for every wave."""
    if encoding not in PHASE_STEPS:
        return signals
    return signals[2 * Layout(patterns, encoding).groups + patterns.table[:, 2]]


def _others(
    values: np.ndarray,
    shape: tuple[int, int] | None,
    bayer: Bayer | None,
    families: list[str],
    masks: bool,
) -> Iterator[tuple[Patterns, Encoding, np.ndarray]]:
    """Yield whole point scans and S-matrices, and patterns split on black, with their signals."""
    count = len(values)
    shapes = [shape] if shape else rectangles(count)
    masks = masks and not first_towers(values)
    split = count % 2 == 0 and is_split(values[::2], values[1::2])
    for family in families:
        kind = FAMILIES[family]
        orders = [order for order in kind.orders if order not in ("random", "colour")]
        for tried in () if kind.has_scales or not masks else shapes:
            if math.prod(tried) == count:
                for patterns in known_sequences(family, tried, count, bayer, orders):
                    yield patterns, "single", values
        if split and not kind.is_binary:
            tried = shape or _squares(count // 2, False)[0]
            for patterns in known_sequences(family, tried, count // 2, bayer, orders):
                yield patterns, "pairs", values[::2] - values[1::2]


def _scored_orders(
    family: str, signals: np.ndarray, shape: tuple[int, int] | None, bayer: Bayer | None
) -> Iterator[tuple[float, Patterns]]:
    """Yield each distinct sequence of patterns with its score; the usual choice comes first."""
    count, orders, seen = len(signals), KNOWN_ORDERS, list[np.ndarray]()
    for shape_tried, handicap in _shapes(count, shape):
        scores = {}
        for patterns in known_sequences(family, shape_tried, count, bayer, orders):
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
    indices = np.column_stack(np.divmod(np.arange(count), side))
    if encoding in PHASE_STEPS:
        indices = np.column_stack([indices.repeat(2, axis=0), np.arange(2 * count) % 2])
        places = Patterns.fourier(min(2 * side, MAX_SIDE), indices=indices)
    else:
        places = Patterns.hadamard(side, indices=indices)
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
    family = best.patterns.family
    if others := [one.patterns.family for one in fitting if one.patterns.family != family]:
        doubts.append(f"The family is unsure: {others[0]} fits about as well as {family}.")
    if not fitting:
        doubts.append("The order is unsure: none of these fits, so load an index list.")
    elif rivals:
        doubts.append(f"The order is unsure: {rivals[0]} fits about as well as {order}.")
    if not sure:
        doubts.append("The encoding is unsure.")
    if not size_given and best.patterns.rate < 1:
        doubts.append("A short run does not reveal its size; set it if you know it.")
    return tuple(doubts)
