"""Cuts an oscilloscope trace into one reading per exposure."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from napari_spi.calibration.alignment import active_part, find_start, is_inverted
from napari_spi.calibration.encodings import find_repeats
from napari_spi.calibration.traces.clock import FEWEST_SAMPLES, NoClock, covering, edges_from_steps
from napari_spi.calibration.traces.levels import Channel, settled_levels
from napari_spi.calibration.traces.sync import edges_from_gaps, edges_from_sync, is_pulse_train
from napari_spi.data import Correction, Readings, Trace
from napari_spi.errors import SpiError


def cut_trace(
    trace: Trace,
    exposures: int | None = None,
    *,
    channel: int | str | None = None,
    sync_channel: int | str | None = None,
    markers: int = 0,
    inverted: bool | None = None,
) -> Readings:
    """Return the settled level of each exposure in `trace`.

    Without a sync channel, the signal's own steps give the timing. The lead-in, ripple and slow
    settling are removed.

    Parameters
    ----------
    exposures
        How many there are; a pair is two. By default, as many as the trace shows.
    channel, sync_channel
        A name, or an index from 0. The detector is by default the first channel that holds no
        sync pulses. Another that does is used where the signal's steps fail.
    markers
        How many black or white exposures come before the run, counted from the first that differs
        from the lead-in. Not needed with `exposures`.
    inverted
        Whether more light gives a lower voltage, so that the readings must be negated. By default
        the trace decides.

    Returns
    -------
    Readings
        (exposures,) in volts, with their `times` in s and what was done in `calibration`.

    Examples
    --------
    >>> volts = np.random.default_rng(0).random(32).repeat(10)
    >>> len(spi.cut_trace(spi.Trace(volts, np.arange(320) * 1e-3, metadata={"segments": 32})))
    32
    """
    return find_cut(trace, exposures, channel, sync_channel, markers, inverted).readings


@dataclass(frozen=True, eq=False)
class Cut:
    """The `readings` of a trace's `channel`, between the `edges` of its exposures, in samples."""

    trace: Trace
    channel: int
    edges: np.ndarray
    readings: Readings

    @property
    def times(self) -> np.ndarray:
        """The edges in seconds."""
        return _in_seconds(self.trace, self.edges)

    def levels_of(self, channel: int | str) -> np.ndarray:
        """Return another channel's level in each exposure."""
        samples = self.trace.data[channel_index(self.trace.channels, channel)]
        return Channel(samples).cores(self.edges)


_Run = tuple[np.ndarray, np.ndarray, bool, list[Correction]]  # edges, levels, inverted, notes


def find_cut(
    trace: Trace,
    exposures: int | None,
    channel: int | str | None,
    sync_channel: int | str | None,
    markers: int,
    inverted: bool | None,
) -> Cut:
    """As `cut_trace`, but also say where the cuts lie."""
    if not isinstance(trace, Trace):
        raise SpiError(f"Only a Trace can be cut, not {type(trace).__name__}.")
    if exposures is not None and not (isinstance(exposures, Integral) and exposures >= 1):
        raise SpiError(
            f"The number of exposures must be a whole number from 1 up, not {exposures}."
        )
    sync = None if sync_channel is None else channel_index(trace.channels, sync_channel)
    others = [number for number in range(len(trace.data)) if number != sync] or [0]
    index = others[0] if channel is None else channel_index(trace.channels, channel)
    if channel is None and len(others) > 1:
        index = next((one for one in others if not is_pulse_train(trace.data[one])), index)
    skipped = channel is None and index != others[0]
    notes = [Correction("channel", detail=trace.channels[index])] if skipped else []
    if sync is None and (count := _ready_cut(trace, trace.data[index], exposures)):
        edges = np.linspace(0, len(trace.time), count + 1)
        levels = trace.data[index]
        levels = levels if count == len(levels) else Channel(levels).cores(edges)
        flip = is_inverted(levels, slice(0, count))
    else:
        trace = _evenly_timed(trace)
        edges, levels, flip, done = _cut_somehow(trace, index, sync, exposures, markers)
        notes += done
    if flip := flip if inverted is None else inverted:
        notes.append(Correction("negated"))
    times = _in_seconds(trace, edges[:-1])
    levels = -levels if flip else levels
    readings = Readings(
        levels, metadata=trace.metadata, times=times, channel=index, calibration=tuple(notes)
    )
    return Cut(trace, index, edges, readings)


def channel_index(names: Sequence[str], channel: int | str) -> int:
    """Return the index of a channel given by index, by name, or as text by its number from 1."""
    found: object = channel
    if isinstance(channel, str):
        text, folded = channel.strip().casefold(), [name.strip().casefold() for name in names]
        found = folded.index(text) if text in folded else int(text) - 1 if text.isdecimal() else -1
    if not (isinstance(found, int | np.integer) and 0 <= found < len(names)):
        listed = ", ".join(names[:8]) + ", …" * (len(names) > 8)
        raise SpiError(f"There is no channel {channel!r}; the channels are {listed}.")
    return int(found)


def _in_seconds(trace: Trace, edges: np.ndarray) -> np.ndarray:
    return np.interp(edges, np.arange(len(trace.time)), trace.time)


def _ready_cut(trace: Trace, samples: np.ndarray, exposures: int | None) -> int | None:
    """Return the number of exposures if each is one sample, or one segment of the record."""
    segments = trace.metadata.get("segments", 1)
    if segments > 1 and exposures in (None, segments):
        return segments
    # A logger's first value is the all-on reading, which its second is nothing like.
    logged = exposures is None and np.ptp(samples[:2]) > 0.3 * np.ptp(samples)
    return len(samples) if logged or exposures == len(samples) else None


def _evenly_timed(trace: Trace) -> Trace:
    """Resample a trace whose times are uneven by more than a file's rounding explains."""
    time = trace.time
    even = np.linspace(time[0], time[-1], len(time))
    if len(time) < 3 or np.abs(time - even).max() <= even[1] - even[0] or np.diff(time).min() <= 0:
        return trace
    data = np.stack([np.interp(even, time, samples) for samples in trace.data])
    return Trace(data, even, trace.channels, trace.metadata)


def _cut_somehow(
    trace: Trace, index: int, sync: int | None, exposures: int | None, markers: int
) -> _Run:
    """Cut by the `sync` channel; without one by the signal's steps, or else by any pulses."""
    signal = Channel(trace.data[index])
    try:
        return _cut(signal, None if sync is None else trace.data[sync], exposures, markers)
    except NoClock:
        for number, pulses in enumerate(trace.data):
            if sync is None and number != index and is_pulse_train(pulses):
                with suppress(SpiError):
                    edges, levels, flip, notes = _cut(signal, pulses, exposures, markers)
                    notes.append(Correction("timing", detail=trace.channels[number]))
                    return edges, levels, flip, notes
        raise


def _cut(signal: Channel, sync: np.ndarray | None, exposures: int | None, markers: int) -> _Run:
    if len(signal) < FEWEST_SAMPLES * (exposures or 16):
        raise SpiError(
            f"The trace has only {len(signal)} samples, too few for {exposures or 'its'} "
            "exposures; record about ten for each, or exactly one."
        )
    if np.ptp(signal.samples) == 0:
        raise SpiError("The detector's channel never changes; choose another channel.")
    marked = None if sync is None else edges_from_sync(sync, signal, exposures)
    gaps, lit = edges_from_gaps(signal, exposures), 1.0
    if gaps and (marked is None or len(gaps[0]) > 0.7 * len(marked)):
        edges, lit, marked = covering(gaps[0], len(signal)), gaps[1], None
    elif marked is not None:
        edges = covering(marked, len(signal))
    else:
        edges = edges_from_steps(signal, exposures)
    rough, _ = settled_levels(signal, edges, lit)
    if marked is None:
        run, notes = _find_run(rough, exposures, markers)
        _check_count(rough[run], exposures)
    else:
        run, notes = _marked_run(edges, marked, rough, exposures, markers), []
    if run.start >= len(rough):
        raise SpiError(f"The trace holds nothing after its {markers} markers; check that number.")
    # A slow detector starts from the level of the slot before the run.
    before = min(run.start, 1)
    levels, flaws = settled_levels(signal, edges[run.start - before : run.stop + 1], lit)
    edges = edges[run.start : run.stop + 1]
    return edges, levels[before:], is_inverted(rough, run), notes + flaws


def _find_run(
    levels: np.ndarray, exposures: int | None, markers: int
) -> tuple[slice, list[Correction]]:
    """Return the slots after the lead-in and the markers, and a record of any surplus."""
    if len(levels) < 4:
        raise SpiError("The trace holds too few exposures to find a run in it.")
    active = active_part(levels)
    start, stop = active.start + markers, active.stop
    if not markers:
        start = find_start(-levels if is_inverted(levels, active) else levels, exposures)
    if exposures is None:
        grey = np.minimum(levels - levels.min(), levels.max() - levels) > 0.15 * np.ptp(levels)
        stop -= int(grey[:stop][::-1].argmax()) if markers else 0
        return slice(start, max(start + 1, stop)), []
    surplus = stop - start - exposures - markers
    if start + exposures > len(levels) or (stop < len(levels) and surplus < -4 - markers):
        raise SpiError(
            f"The trace holds {stop - max(start, active.start)} exposures, not {exposures}; check "
            "that number, and that the record covers the whole run."
        )
    return slice(start, start + exposures), [Correction("tail", surplus)] * (surplus > 1)


def _check_count(levels: np.ndarray, exposures: int | None) -> None:
    """Refuse a count so high that it has cut every exposure into several."""
    count = (len(levels) - 1) // 60 * 60
    if exposures and count > 0:
        pieces = max(find_repeats(levels[first : first + count]) for first in (0, 1))
        if pieces > 1:
            raise SpiError(
                f"The signal steps too seldom for {exposures} exposures, at only one in {pieces} "
                "of the cuts; check that number."
            )


def _marked_run(
    edges: np.ndarray, marked: np.ndarray, levels: np.ndarray, exposures: int | None, markers: int
) -> slice:
    """Return the slots that the sync channel marks, or the run within them if it never rests."""
    start, stop = int(np.searchsorted(edges, marked[0])), int(np.searchsorted(edges, marked[-1]))
    stop = min(stop, len(levels))
    count = stop - start
    if start <= 1 and stop >= len(levels) - 1 and count != exposures:
        with suppress(SpiError):
            run, surplus = _find_run(levels, exposures, markers)
            if not surplus:
                return run
    start += markers
    if exposures is None:
        return slice(start, max(start + 1, stop - markers))
    if count not in (exposures + markers, exposures + 2 * markers, exposures + exposures % 2):
        raise SpiError(f"The sync channel marks {count} exposures, not {exposures}.")
    return slice(start, start + exposures)
