"""Which reading belongs to which exposure: where a run starts, and where it falls out of step."""

from collections.abc import Iterable
from itertools import product

import numpy as np

from napari_spi.calibration.encodings import SPLIT_SUM
from napari_spi.calibration.plausibility import (
    CLEAR_LEAD,
    back_projection,
    coarse_part,
    plausibility,
    roughness,
)
from napari_spi.calibration.robust import jitter, running_median, without_overload
from napari_spi.calibration.verdict import FEWEST_SIGNALS
from napari_spi.data import Correction, Layout
from napari_spi.errors import SpiError
from napari_spi.patterns.patterns import Patterns

_LARGE = 0.2  # of the range of the levels
# What it costs to leave a reading unexplained: inside the run, outside it, and as a marker.
_MISFIT, _SKIPPED, _MARKER_BEFORE, _MARKER_AFTER = 1.0, 0.5, 0.1, 0.2
_NO_ALL_ON = 4.0  # the same for a run that does not begin at its brightest
_CLEAR_PARITY = 5  # standard errors
_PLACES = 12  # of a slip, to try at once


def align(levels: np.ndarray, layout: Layout, mend: bool) -> tuple[np.ndarray, list[Correction]]:
    """Return the reading of each exposure, or −1 if it has none, and what was skipped."""
    levels, count = without_overload(levels), layout.exposures
    start: int | None = 0
    if len(levels) > count >= FEWEST_SIGNALS:
        paired = layout.adjacent and layout.repeats == 1
        start = lead_in(levels, count, paired) if shows_its_start(layout.patterns) else None
    if start is None or len(levels) < count or count < FEWEST_SIGNALS:
        layout.split(levels)  # raises unless the numbers agree
    start = start or 0
    first = levels[start + (layout.encoding == "pairs-reversed")]
    if start and max(first, levels[start - 1]) < np.median(levels) - _LARGE * np.ptp(levels):
        raise SpiError(f"After their dark lead-in, the readings are too few for {count} exposures.")
    sources, records = np.arange(start, start + count), list[Correction]()
    means = levels[sources].reshape(-1, layout.repeats).mean(axis=1)
    steady = mend and has_steady_sums(layout, means)
    if steady and layout.adjacent and (at := _change(_parity_leads(means))) is not None:
        # If a reading was lost instead, `find_slip` now sees a lost pattern.
        sources[(2 * at + 1) * layout.repeats :] += layout.repeats
        records.append(Correction("extra", exposures=((2 * at + 1, 2 * at + 2),)))
    skipped = {"lead-in": start, "tail": len(levels) - 1 - sources[-1]}
    records[:0] = [Correction(kind, size) for kind, size in skipped.items() if size > 0]
    return np.where(sources < len(levels), sources, -1), records


def shows_its_start(patterns: Patterns) -> bool:
    """Whether the start of a run can be told, by its all-on pattern or its steady level."""
    return not patterns.kind.is_local if patterns.scales is None else bool(patterns.all_on[0])


def has_steady_sums(layout: Layout, levels: np.ndarray) -> bool:
    """Whether the readings of each pattern add up to all the light.

    Those of a grey or local pattern do not, if its positive and negative parts are shown on black.
    The all-on pair tells, since the first sums then fall well short of it.
    """
    patterns = layout.patterns
    if not layout.pair_slices or patterns.kind.is_binary or patterns.scales is None:
        return bool(layout.parts)
    on, off = (levels[: layout.exposures // layout.runs // layout.repeats][p] for p in layout.parts)
    if not patterns.all_on.any():
        return False
    first = int(patterns.all_on.argmax())
    near = np.median((on + off)[max(first - 16, 0) : first + 16])
    return bool(near - 2 * off[first] > SPLIT_SUM * (on[first] - off[first]))


def lead_in(levels: np.ndarray, count: int | None, paired: bool) -> int | None:
    """Return where a run begins in a table; None if what lies outside it looks like more of it."""
    start, span = find_start(levels, count, paired), np.ptp(levels)
    usual = np.median(levels[start:][:count])
    before, after = levels[:start], levels[start + (count or len(levels)) + 2 :]
    alike = [
        len(one) and np.mean(np.abs(one - usual) < _LARGE / 4 * span) > 0.5
        for one in (before, after)
    ]
    idle = start > 2 and jitter(before) < jitter(levels[start:][:count]) / 2
    return None if alike[1] or (alike[0] and not idle) else start


def active_part(levels: np.ndarray) -> slice:
    """Return the readings from the first change to the last, or to the end if it never rests."""
    noise, span = jitter(levels), np.ptp(levels)
    large = max(_LARGE * span, 4 * noise * (span > 20 * noise))
    start = int((np.abs(levels - levels[0]) > large).argmax())
    stop = len(levels) - int((np.abs(levels - levels[-1]) > large)[::-1].argmax())
    # Fine patterns also stay near one level, but it is the run's own.
    run, rest = levels[start:stop], levels[stop:]
    if (
        len(run) <= 12
        or not len(rest)
        or abs(np.median(run[-32:]) - np.median(rest)) < large
        or (len(rest) > 8 and np.std(rest[1:]) > 0.5 * large)
    ):
        stop = len(levels)
    return slice(start, stop)


def is_inverted(levels: np.ndarray, run: slice) -> bool:
    """Whether more light gives a lower reading."""
    usual, reach = np.median(levels[run]), np.ptp(levels)
    first, idle = levels[run.start] - usual, np.median(levels[: run.start or 1]) - usual
    if run.start > 1 and min(abs(first), abs(idle)) > _LARGE * reach and first * idle < 0:
        # A dark lead-in, then the all-on pattern; unless the other way round puts dark at 0 V.
        return bool(first < 0) != bool(abs(levels[run.start]) < 0.05 * reach)
    if abs(usual) < 0.1 * reach:  # a balanced detector, whose all-on signal is the largest
        return bool(levels.min() - usual < -0.6 * reach)
    return bool(levels.max() < 0.25 * reach and usual < -_LARGE * reach)


def find_start(levels: np.ndarray, count: int | None, paired: bool | None = None) -> int:
    """Return where a run of `count` exposures begins, among levels that rise with the light.

    It begins with the all-on pattern, and leaves the fewest readings unexplained: those inside it
    that break the pair sums or the usual level, and those outside it that are not idle.
    """
    active, total, span = active_part(levels), len(levels), np.ptp(levels)
    place, usual = np.arange(total), np.median(levels[active])
    brightest = levels >= levels.max() - _LARGE / 2 * span
    tops = np.flatnonzero(brightest & (place >= active.start - 1))
    starts = np.r_[tops, max(active.start - 1, 0), active.start]
    costs = np.r_[np.zeros(len(tops)), _NO_ALL_ON, _NO_ALL_ON]
    head = levels[int(tops[0]) if len(tops) else 0 : active.stop][:256]
    lead = _parity_leads(head)
    lead = lead.sum() / np.sqrt(len(lead) or 1)
    if paired or (paired is None and abs(lead) > _CLEAR_PARITY):
        means = np.r_[(levels[1:] + levels[:-1]) / 2, usual]
        starts, costs = np.r_[starts, tops - 1], np.r_[costs, costs[: len(tops)] + _MARKER_BEFORE]
        # For each parity, each reading's pair.
        local = np.stack([means[np.maximum(place - (place - n) % 2, 0)] for n in (0, 1)])
        misfit = np.abs(local - np.median(means[active])) > _LARGE / 2 * span
        if abs(lead) > _CLEAR_PARITY:
            costs = costs + _NO_ALL_ON * ((starts - tops[0]) % 2 != (lead < 0))
    else:
        limit = max(_LARGE * span, 2 * levels[active].std())
        misfit = np.tile(np.abs(running_median(levels, 9) - usual) > limit, (2, 1))
    marker = brightest | (levels <= levels.min() + _LARGE / 2 * span)
    busy = (place >= active.start) & (place < active.stop)
    before, after, inside = (
        np.pad(np.cumsum(each, axis=-1), [(0, 0)] * (each.ndim - 1) + [(1, 0)])
        for each in (
            busy * np.where(marker, _MARKER_BEFORE, _SKIPPED),
            busy * np.where(marker, _MARKER_AFTER, _SKIPPED),
            _MISFIT * (misfit | (place >= active.stop)),
        )
    )
    stops = np.full(len(starts), active.stop) if count is None else starts + count
    fits = (starts >= 0) & (stops <= total) & (stops > starts)
    starts, stops, costs = starts[fits], stops[fits], costs[fits]
    if not len(starts):
        return max(0, min(active.start, total - (count or 0)))
    costs = (
        costs
        + before[starts]
        - after[stops]
        + inside[starts % 2, stops]
        - inside[starts % 2, starts]
    )
    return int(starts[np.lexsort([starts, costs.round(6)])[0]])


def _change(leads: np.ndarray) -> int | None:
    """Return where a long stretch of `leads` begins to favour the other pairing, if one does."""
    totals = np.r_[0, np.cumsum(leads + 0.2)]  # where both are unsteady, neither wins
    falls = np.maximum.accumulate(totals) - totals
    end = int(falls.argmax())
    first = int(totals[: end + 1].argmax())
    # Of all stretches of a long run, chance makes some favour the other pairing a little.
    clear = falls[end] > _CLEAR_PARITY * np.sqrt(end - first) and end - first >= 16
    return first if clear else None


def unpaired(levels: np.ndarray, layout: Layout) -> list[Correction]:
    """Say where the complements or phase steps are out of step with their patterns, if they are."""
    span = np.ptp(levels)
    if layout.adjacent:
        evidence = [_parity_leads(levels)]
    elif layout.steps:
        own, *rivals = (
            np.roll(levels, n).reshape(-1, layout.steps).sum(axis=1) for n in (0, 1, -1)
        )
        evidence = [_leads(own, sums, span) for sums in rivals]
    else:
        shown, complement = np.split(levels, 2)
        rivals = [shown + np.roll(complement, lag) for lag in (1, -1, 2, -2)]
        evidence = [_leads(shown + complement, sums, span) for sums in rivals]
    for leads in evidence:
        if (pair := _change(leads)) is not None:
            at = pair * layout.stride
            return [Correction("unpaired", exposures=((at, at + 1),))]
    return []


def find_slip(
    patterns: Patterns, signals: np.ndarray, shifts: Iterable[int]
) -> tuple[int, int] | None:
    """Return where the signals fall out of step, and by which of `shifts`: below 0 if any are lost.

    It is None unless mending that makes them clearly more like a scene's.
    """
    if len(patterns) < FEWEST_SIGNALS or not patterns.without_level(signals).any():
        return None
    (coarse, kept), count = coarse_part(patterns), len(signals)

    def mended(place: int, shift: int) -> np.ndarray:
        return np.append(signals, 0)[slipped(count, place, shift)[kept]]

    def smoothest(slips: list[tuple[int, int]]) -> tuple[int, int]:
        tried = np.stack([mended(*slip) for slip in slips])
        sizes = np.linalg.norm(coarse.without_level(tried), axis=1) + 1e-100
        return slips[int(np.argmin(roughness(coarse, back_projection(coarse, tried)) / sizes))]

    places = np.geomspace(1, 0.7 * count, 5).astype(int).tolist()
    slip, low, high = smoothest([(0, 0), *product(places, shifts)]), 1, count
    if slip == (0, 0):
        return None
    while high > low:
        step = max(1, (high - low) // _PLACES)
        slip = smoothest([slip, *((at, slip[1]) for at in range(low, min(high, count), step))])
        low, high = (max(1, slip[0] - step), slip[0] + step) if step > 1 else (0, 0)
    lead = plausibility(coarse, mended(*slip)) - plausibility(coarse, signals[kept])
    return slip if lead > CLEAR_LEAD else None


def slipped(count: int, place: int, shift: int) -> np.ndarray:
    """Return the value that belongs at each of `count` places after such a slip, or else −1."""
    sources = np.arange(count)
    sources[place:] += shift
    sources[place : place + max(-shift, 0)] = -1
    return np.where(sources < count, sources, -1)


def _parity_leads(levels: np.ndarray) -> np.ndarray:
    """Return, pair by pair, the evidence that pairs start at even places and not at odd ones."""
    sums = (levels[1:] + levels[:-1])[: max(len(levels) - 1, 0) // 2 * 2]
    sizes = np.abs(np.diff(levels)[: len(sums) : 2])
    # Sums that vary far more than the signals do so for another reason.
    telling = np.abs(np.diff(sums[::2])) < 4 * (sizes[1:] + sizes[:-1]) + 1e-6 * np.ptp(levels)
    return _leads(sums[::2], sums[1::2], np.ptp(levels)) * telling


def _leads(sums: np.ndarray, rivals: np.ndarray, span: float) -> np.ndarray:
    """Return how much steadier each of `sums` is than its rival, with a spread of about 1."""
    moves = np.abs(np.diff([sums, rivals]))
    # Rounded sums often do not move at all, which says no more than their smallest step does.
    least = moves.min(initial=span, where=moves > 1e-6 * span) + 1e-100
    own, other = np.log(moves + least)
    return np.clip((other - own) / 1.5, -2, 2)
