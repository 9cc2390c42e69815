"""The named layouts that a run could have, which the verdict and the search for a layout try."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np

from napari_spi.data import Encoding, Layout
from napari_spi.data.layout import PHASE_STEPS
from napari_spi.errors import SpiError
from napari_spi.patterns.bayer import Bayer
from napari_spi.patterns.families import FAMILIES
from napari_spi.patterns.orders import KNOWN_ORDERS, wave_indices
from napari_spi.patterns.patterns import Patterns

_MOST_OBLONG = 3  # one side over the other
_LONGEST_KEPT = 2**14  # patterns of a sequence that is worth its memory


def first_groups(patterns: Patterns, encoding: Encoding, count: int) -> Patterns:
    """Return the first `count` patterns or, with phase steps, those of the first `count` waves."""
    return patterns[Layout(patterns, encoding).groups < count]


def named_patterns(
    family: str,
    shape: tuple[int, int],
    order: str | None,
    encoding: Encoding,
    count: int,
    bayer: Bayer | None = None,
    seed: int = 0,
) -> Patterns:
    """Return a run of `count` patterns or waves in a named order, or as many as there are.

    A run of more waves than the independent half of them covers the whole plane of frequencies.
    """
    share = 1 if encoding in PHASE_STEPS else count / math.prod(FAMILIES[family].grid(shape))
    whole = Patterns.of(family, shape, min(share, 1), order, bayer=bayer, seed=seed)
    if not (layout := Layout(whole, encoding)).steps:
        return whole
    if count > layout.groups[-1] + 1:
        whole = replace(whole, table=wave_indices(whole.order, shape, conjugates=True))
    return first_groups(whole, encoding, count)


def known_sequences(
    family: str,
    shape: tuple[int, int],
    count: int,
    bayer: Bayer | None,
    orders: Iterable[str] | None = None,
    encoding: Encoding = "signed",
) -> Iterator[Patterns]:
    """Yield each distinct run of `count` patterns or waves in `orders`, by default the family's."""
    seen: list[Patterns] = []
    build = _kept_patterns if count <= _LONGEST_KEPT else named_patterns
    for order in FAMILIES[family].orders if orders is None else orders:
        with suppress(SpiError):  # a mosaic, an order or an S-matrix that this shape cannot have
            mosaic = bayer or (Bayer() if order == "colour" else None)
            patterns = build(family, shape, order, encoding, count, mosaic)
            fits = Layout(patterns, encoding).groups[-1] + 1 == count
            transposes_raster = order == "triangle" and patterns.rate == 1
            if fits and not (transposes_raster or any(_same(patterns, one) for one in seen)):
                seen.append(patterns)
                yield patterns


def _same(one: Patterns, other: Patterns) -> bool:
    return one.sequence is None and np.array_equal(one.table, other.table)


_kept_patterns = lru_cache(maxsize=4 * len(KNOWN_ORDERS))(named_patterns)


def rectangles(pixels: int) -> list[tuple[int, int]]:
    """Return the usual shapes that have so many pixels, or else one row of them."""
    sides = range(math.isqrt(pixels // _MOST_OBLONG) or 1, math.isqrt(pixels * _MOST_OBLONG) + 1)
    return [(rows, pixels // rows) for rows in sides if pixels % rows == 0] or [(1, pixels)]


def similar_patterns(patterns: Patterns) -> Iterator[Patterns]:
    """Yield what `patterns` are easily mistaken for: another order, or another shape."""
    if patterns.indices is None or patterns.rate > 1:
        return
    count, bayer = len(patterns), patterns.bayer
    rivals = [*known_sequences(patterns.family, patterns.shape, count, bayer)]
    shapes = rectangles(patterns.pixels) if patterns.kind.is_sliding else [patterns.shape[::-1]]
    for shape in shapes if patterns.order in patterns.kind.orders else ():
        if shape != patterns.shape:
            rivals += known_sequences(patterns.family, shape, count, bayer, [patterns.order])
    signed = patterns.levels[0] < 0
    rivals = [one.less_complements() if signed else one for one in rivals]
    yield from (one for one in rivals if one != patterns)


def other_families(patterns: Patterns, all_of_them: bool) -> Iterator[Patterns]:
    """Yield the patterns of the family that looks alike, or of any that gives the same signals.

    Each keeps the order, if it has that one.
    """
    count, kind = len(patterns), patterns.kind
    if kind.look_alike and not patterns.cropped:
        yield replace(patterns, family=kind.look_alike)
    for name, other in FAMILIES.items() if all_of_them and patterns.indices is not None else ():
        if other is not kind and name != kind.look_alike and other.has_scales == kind.has_scales:
            order = patterns.order if patterns.order in other.orders else other.orders[0]
            orders = [order] if other.has_scales else other.orders
            if other.has_scales or patterns.rate == 1:  # or a scan would leave most rows empty
                yield from known_sequences(name, patterns.shape, count, patterns.bayer, orders)
