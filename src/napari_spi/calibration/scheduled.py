"""The rig model of a planned time series, where a few pairs stand in for all complements.

A pair's sum is all the light, with twice any ambient light. Between two pairs it changes steadily,
and gives the complement of each pattern that was shown alone. How far a sum lies off the line
through its neighbours is therefore the noise, with any flicker and the scene's own unrest.
"""

from typing import NamedTuple

import numpy as np

from napari_spi.calibration.robust import ALL_CLIPPED, OVERLOAD, rounding_step, running_median
from napari_spi.calibration.verdict import doubts_about
from napari_spi.data import Correction, Measurement, Readings, Schedule, over_bands
from napari_spi.errors import SpiError

# The variance of a signal over that of an exposure: from a pair, and from a pattern alone.
PAIR_VARIANCE, SINGLE_VARIANCE = 2, 16 / 3
_OUT_OF_LINE = 5  # standard deviations
_STEP_NOISE = 1.2  # a step's scatter, over their median change; generous, as they are few
_SPIKE, _NEIGHBOURS = 5, 17  # times what a pattern, and so many like it, give otherwise
_NEIGHBOUR_FRAMES = 5  # share their estimates of the noise
_MUCH_LOST = 1 / 3  # of a frame's signals
_MOST_NAMED = 5


class Frame(NamedTuple):
    """One frame's signals, in the order shown."""

    patterns: np.ndarray  # (count,): their places among those of the run
    exposures: np.ndarray  # (count,): the first of each
    signals: np.ndarray  # (count, bands)
    sound: np.ndarray  # (count,)
    variance: np.ndarray  # (bands,): that of one exposure
    rise: np.ndarray  # (2, bands): of the pair sums from the start, to their mean and to the end


def decode_frame(order: np.ndarray, light: np.ndarray, clipped: np.ndarray) -> Frame:
    """Return the signals in the readings `light` (exposures, bands), of which some `clipped`."""
    second = np.r_[False, order[1:] == -order[:-1]]
    exposures = np.flatnonzero(~second)
    paired = np.r_[second[1:], False][exposures]
    sound = ~(clipped[exposures] | clipped[exposures + paired])
    # The all-on pattern is no reference, since a detector is least linear there.
    references = paired & sound & (exposures > 0)
    if not references.any():
        references, sound = paired & (exposures > 0), sound & (exposures == 0)
    first = exposures[references]
    sums = light[first] + light[first + 1]
    level = _between(first + 0.5, sums, exposures)
    complements = np.where(paired[:, None], light[exposures + paired], level - light[exposures])
    signals = np.sign(order[exposures])[:, None] * (light[exposures] - complements)
    all_on = level[0] - light[1] if clipped[0] else light[0]
    signals[0], sound[0] = all_on - light[1], not clipped[1]

    # Light that jumps between two pairs, or a fault in one, spoils the patterns that lean on them.
    gaps, jumps = np.diff(first), np.zeros(len(first) + 1, bool)
    if len(gaps) > 2:
        steps = np.diff(over_bands(sums))
        sizes = np.abs(steps - gaps * running_median(steps / gaps, 5))
        noise, typical = (
            np.median(np.abs(np.diff(steps))) * _STEP_NOISE,
            np.median(np.abs(over_bands(signals))),
        )
        jumps[1:-1] = sizes > max(_OUT_OF_LINE * noise, typical)
    gap = first.searchsorted(exposures, "right")
    around = np.r_[jumps[1], jumps[1:-1], jumps[-2]]
    sound &= ~np.where(paired, around[gap - 1] & around[gap] & (gap > 0), jumps[gap])
    steady = ~(jumps[1:-2] | jumps[2:-1])
    later = (gaps[:-1] / (gaps[:-1] + gaps[1:]))[steady, None]
    off = sums[1:-1][steady] - (1 - later) * sums[:-2][steady] - later * sums[2:][steady]
    variance = np.sum(off**2 / (2 + 2 * later**2 + 2 * (1 - later) ** 2), axis=0) / (len(off) or 1)
    sums = sums[kept] if (kept := sound[references]).any() else sums
    rise = np.stack([sums.mean(axis=0), sums[-1]]) - sums[0]
    return Frame(np.abs(order[exposures]) - 1, exposures, signals, sound, variance, rise)


def _between(places: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Interpolate `values` (places, bands) linearly."""
    index = np.interp(at, places, np.arange(len(places)))
    below = index.astype(int)
    steps = values[np.minimum(below + 1, len(places) - 1)] - values[below]
    return values[below] + (index - below)[:, None] * steps


def calibrate_scheduled(
    readings: Readings, layout: Schedule, dark: np.ndarray | None, white: np.ndarray | None
) -> Measurement:
    """Return the time series in `readings`, with its noise, its lost signals and any doubts."""
    from scipy.ndimage import uniform_filter1d  # slow to import

    if len(readings) != layout.exposures:
        raise SpiError(f"There are {len(readings)} readings for {layout.exposures} exposures.")
    table = readings.data.reshape(*layout.order.shape, layout.repeats, -1)
    ceiling = min(readings.full_scale or OVERLOAD, OVERLOAD)
    live = table[0, 1].max(axis=0) < ceiling  # a hot pixel is no clipped reading
    shown = np.unique(np.abs(layout.order)) - 1
    signals = np.zeros((layout.runs, len(shown), table.shape[3]), np.result_type(table, "f4"))
    counts, starts = np.zeros((2, *signals.shape[:2]), np.int32)
    variance = np.empty((layout.runs, table.shape[3]))
    factors, saturated, faulty = np.empty(layout.runs), *np.zeros((2, *layout.order.shape), bool)
    black = table[:, 1].mean(axis=1, dtype=np.float64)
    ambient = 2 * np.diff(over_bands(black), append=over_bands(black[-1:]))  # its rise in a frame
    for n, (order, raw) in enumerate(zip(layout.order, table, strict=True)):
        saturated[n] = (np.abs(raw[..., live]) >= ceiling).any(axis=(1, 2)) | ~live.any()
        frame = decode_frame(order, raw.mean(axis=1, dtype=np.float64), saturated[n])
        # The mean level is that of the whole frame, but not what the next black reading shares.
        foreign = np.clip(ambient[n] / (over_bands(frame.rise)[1] or np.inf), 0, 1)
        frame.signals[0] += (1 - foreign) * frame.rise[0]
        places, sound = shown.searchsorted(frame.patterns), frame.sound
        counts[n] = np.bincount(places[sound], minlength=len(shown))
        np.add.at(signals[n], places[sound], frame.signals[sound] / counts[n, places[sound], None])
        starts[n, places], variance[n] = frame.exposures, frame.variance
        faulty[n, frame.exposures[~sound]] = True
        singles = 2 * len(places) - len(order) > len(places) / 2
        showings = max(len(places) // len(shown), 1)
        factors[n] = (SINGLE_VARIANCE if singles else PAIR_VARIANCE) / showings
    sizes = np.abs(over_bands(signals.reshape(counts.size, -1))).reshape(counts.shape)
    spikes = _spikes(sizes, counts > 0)
    frames, places = np.nonzero(spikes)
    faulty[frames, starts[frames, places]], signals[spikes] = True, 0
    measured = (counts > 0) & ~spikes
    if not measured.any():
        raise SpiError(ALL_CLIPPED)
    spoiled = faulty.sum(axis=1) > _MUCH_LOST * measured.sum(axis=1)
    measured[~measured.any(axis=1), 0] = True  # which leaves such a frame black, and in doubt

    rounding = rounding_step(table[0].reshape(-1, table.shape[3])) ** 2 / 12 / layout.repeats
    variance = uniform_filter1d(variance, _NEIGHBOUR_FRAMES, axis=0).clip(rounding)
    noise = np.sqrt(factors[:, None] * variance)[:, None]
    all_on, saturated[:, 0] = saturated[:, 0].any(), False
    flags = {"saturated": saturated, "outlier": faulty & ~saturated & ~np.roll(saturated, -1, 1)}
    records = [Correction("all-on")] * bool(all_on)
    records += [
        Correction.at(kind, f.repeat(layout.repeats)) for kind, f in flags.items() if f.any()
    ]
    records += [Correction("repeats", layout.repeats)] * (layout.repeats > 1)
    times = np.arange(layout.runs)
    if readings.times is not None:
        times = readings.times[:: layout.exposures // layout.runs]
    flat = np.s_[..., 0] if readings.data.ndim == 1 else np.s_[...]
    measurement = Measurement(
        *(layout.patterns[shown], signals[flat], readings.wavelengths, readings, layout),
        np.median(black, axis=0) if dark is None else dark,
        white,
        noise=noise[flat],
        noise_source="pair sums",
        times=times - times[0],
        time_unit="frame" if readings.times is None else "s",
        measured=measured,
        calibration=(*readings.calibration, *records),
        judged=True,
    )
    doubts = _doubts(table, np.sqrt(over_bands(variance)), spoiled) or doubts_about(measurement)
    vars(measurement)["doubts"] = doubts  # in place, since a copy of the signals can be large
    return measurement


def _spikes(sizes: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Return which signals (frames, M) dwarf their neighbours, in the frame and in time.

    A sparse scene has a few large signals among zeros, but it has several.
    """
    from scipy.ndimage import rank_filter

    spikes, rivals = np.zeros(sizes.shape, bool), np.sort(sizes, axis=0)[-2:][0]
    rivals[measured.sum(axis=0) < 2], rivals[0] = 0, np.inf
    for n, own in enumerate(measured):
        if len(size := sizes[n, own]) > _NEIGHBOURS:
            around = np.maximum(rank_filter(size, -3, _NEIGHBOURS), rivals[own])
            spikes[n, own] = size > np.maximum(_SPIKE * around, 1.5 * np.sort(size)[-8])
    return spikes


def _doubts(table: np.ndarray, noise: np.ndarray, spoiled: np.ndarray) -> tuple[str, ...]:
    """Each frame starts all on, black and half lit twice, which shows if it is out of step."""
    on, off, *half = table[:, :4].mean(axis=2, dtype=np.float64).mean(axis=2).T
    slack = _OUT_OF_LINE * noise + 0.1 * np.ptp([on, off, *half], axis=0)
    astray = (off > np.minimum(*half) + slack) | (on < np.maximum(*half) - slack)
    if astray.any():
        return (
            f"The readings are out of step with the patterns in {_named(astray)}; give the "
            "modulator more time to settle, and discard stale readings.",
        )
    if spoiled.any():
        return (f"Many readings clipped or were faulty in {_named(spoiled)}, which may be wrong.",)
    return ()


def _named(flags: np.ndarray) -> str:
    frames = np.flatnonzero(flags)
    more = f" and {len(frames) - _MOST_NAMED} more" * (len(frames) > _MOST_NAMED)
    return f"frame{'s' * (len(frames) > 1)} {', '.join(map(str, frames[:_MOST_NAMED]))}{more}"
