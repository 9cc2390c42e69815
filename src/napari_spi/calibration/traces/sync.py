"""Finds the slots of a trace from pulses: on a sync channel, or of a signal that goes dark."""

import numpy as np

from napari_spi.calibration.traces.clock import clear_steps, step_energies, step_phase
from napari_spi.calibration.traces.levels import Channel
from napari_spi.errors import SpiError


def edges_from_sync(sync: np.ndarray, channel: Channel, exposures: int | None) -> np.ndarray | None:
    """Return the edges of the slots that `sync` marks, or None if it only marks the whole run.

    It may pulse either way, toggle at each exposure, or pulse once for each pair.
    """
    rising, falling = _crossings(sync, sync.min(), sync.max())
    if len(rising) + len(falling) == 0:
        raise SpiError("The sync channel never changes; choose another channel, or none.")
    if len(rising) <= 1 and (exposures or 3) > 2:
        return None
    downwards = _rests_high(rising, falling, len(sync))
    starts, ends = (falling, rising) if downwards else (rising, falling)
    if len(starts) < 2:
        raise SpiError("The sync channel holds too few pulses to tell how long an exposure lasts.")
    period = np.median(np.diff(starts))
    if ends[0] < starts[0] and 0.7 * period < starts[0] < 1.3 * period:
        starts = np.insert(starts, 0, starts[0] - period)  # the record begins inside a pulse
    edges = np.append(starts, starts[-1] + period)
    if _two_per_pulse(channel, edges, exposures):
        edges = np.interp(np.arange(2 * len(edges) - 1) / 2, np.arange(len(edges)), edges)
        period /= 2
    if np.diff(edges).min() < 0.25 * period:
        raise SpiError("The sync channel's pulses are irregular; choose another channel, or none.")
    edges += period * step_phase(channel, edges)
    if len(long := np.flatnonzero(np.diff(edges) > 1.6 * period)):
        slots, astray = clear_steps(channel, edges)
        if len(missed := np.intersect1d(long, slots[astray])):
            raise SpiError(
                f"The sync channel misses a pulse after exposure {missed[0]}; record more samples "
                "per second, or cut without it."
            )
    return edges


def is_pulse_train(samples: np.ndarray) -> bool:
    """Whether a channel switches steadily between two levels, as a sync signal does."""
    low, high = samples.min(), samples.max()
    some = samples[:: len(samples) // 100_000 + 1]
    if np.mean(np.abs(some - (low + high) / 2) < 0.25 * (high - low)) > 0.15:
        return False
    gaps = np.diff(_crossings(samples, low, high)[0])
    if len(gaps) < 15:
        return False
    period = np.median(gaps)
    return bool(np.mean(np.abs(gaps - period) <= 0.1 * period + 1) >= 0.9)


def edges_from_gaps(channel: Channel, exposures: int | None) -> tuple[np.ndarray, float] | None:
    """Return the slots, and their lit part, of a signal that goes dark between exposures."""
    samples = channel.samples
    sample = samples[:: len(samples) // 100_000 + 1]
    low, high = np.quantile(sample, [0.02, 0.98])
    if high - low < 0.3 * np.ptp(sample):
        return None
    if abs(low) > abs(high):
        samples, low, high = -samples, -high, -low
    rising, falling = _crossings(samples, low, low + 0.6 * (high - low))
    falling = falling[falling > rising[0]] if len(rising) >= 32 else falling[:0]
    if not len(falling):
        return None
    gaps, widths = np.diff(rising), falling - rising[: len(falling)]
    period = np.mean(gaps[gaps < 1.4 * np.quantile(gaps, 0.2)])
    slots, lit = np.round(gaps / period), np.median(widths) / period  # dark patterns make no pulse
    numbers = np.concatenate([[0], np.cumsum(slots)])
    off_beat = np.abs(gaps - slots * period) > 0.1 * period + 1
    too_wide = widths > period
    if off_beat.mean() > 0.1 or too_wide.mean() > 0.02 or slots.min() < 1 or lit * period < 3:
        return None
    if numbers[-1] < 0.7 * (exposures or 0):
        return None
    return np.interp(np.arange(numbers[-1] + 1), numbers, rising), float(lit)


def _crossings(samples: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """Return where `samples` rise and fall between two levels; noise in between is ignored."""
    above, below = samples > low + 0.6 * (high - low), samples < low + 0.4 * (high - low)
    entries = np.flatnonzero((above[1:] & ~above[:-1]) | (below[1:] & ~below[:-1])) + 1
    states = above[entries]
    first = above[0] if above[0] or below[0] else states[:1]
    real = np.diff(states, prepend=first)
    return entries[real & states].astype(float), entries[real & ~states].astype(float)


def _rests_high(rising: np.ndarray, falling: np.ndarray, samples: int) -> bool:
    """Whether the pulses go down: the channel is high while idle, or else most of the time."""
    changes = np.sort(np.concatenate([[0], rising, falling, [samples]]))
    stretches = np.diff(changes)
    starts_high = len(rising) == 0 or (len(falling) > 0 and falling[0] < rising[0])
    if len(stretches) > 4 and stretches.max() < 1.5 * np.median(stretches[1:] + stretches[:-1]):
        return starts_high and stretches[::2].sum() > 0.6 * samples and len(falling) >= len(rising)
    return starts_high == (stretches.argmax() % 2 == 0)


def _two_per_pulse(channel: Channel, edges: np.ndarray, exposures: int | None) -> bool:
    if exposures:
        return exposures > 2 and 0 <= 2 * (len(edges) - 1) - exposures <= 1
    energies = step_energies(channel, edges)
    energies -= np.median(energies)
    halfway = np.roll(energies, len(energies) // 2)[energies.argmax()]
    levels = channel.slices(edges, np.array([0.1, 0.4, 0.6, 0.9]))[:, ::2]
    first, second = np.median(levels, axis=0)
    return halfway > 0.2 * energies.max() > 0 and abs(first - second) < 0.2 * np.ptp(levels)
