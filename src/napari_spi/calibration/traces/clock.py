"""Finds the slots of a trace from the signal's own steps, which keep time with the patterns."""

import numpy as np

from napari_spi.calibration.traces.levels import Channel
from napari_spi.calibration.traces.period import NoClock, find_period
from napari_spi.calibration.traces.steps import clear_steps, over_noise, step_phase, steps_between

_LARGEST_ENERGY = 10  # that the steps of one slot count for, in units of the noise's
_BEAT_NOISE = 0.5  # what noise alone adds to the beat of one slot
_MOST_SLIP, _MOST_BEND = 4, 3  # of the clock over the whole trace, in slots


def edges_from_steps(channel: Channel, exposures: int | None) -> np.ndarray:
    """Return the edges of slots that cover the whole trace, idle stretches included."""
    period = find_period(channel, exposures)
    if len(channel) < 4 * period:
        raise NoClock.given(exposures)
    places, beats = _beats(channel, period)
    noise = _BEAT_NOISE * np.sqrt(len(channel) / period)
    lags = _steady_drift(beats, noise)
    lags += _wander(beats * np.exp(-2j * np.pi * lags), noise / np.sqrt(len(beats)))
    slots = places / period - lags
    numbers = np.arange(np.floor(slots[0]), slots[-1] + 2)
    edges = covering((numbers + np.interp(numbers, slots, lags)) * period, len(channel))
    edges += period * step_phase(channel, edges)
    _, astray = clear_steps(channel, edges)
    if astray.sum() > 0.15 * len(astray) + 0.5:
        raise NoClock.given(exposures)
    return covering(edges, len(channel))


def covering(edges: np.ndarray, samples: int) -> np.ndarray:
    """Continue or trim `edges` to the slots whose middles lie within a trace."""
    period = np.median(np.diff(edges))
    before = edges[0] - period * np.arange(max(0, edges[0] // period) + 1, 0, -1)
    after = edges[-1] + period * np.arange(1, max(0, (samples - edges[-1]) // period) + 2)
    edges = np.concatenate([before, edges, after])
    return edges[(edges > -0.4 * period) & (edges < samples + 0.4 * period)]


def _beats(channel: Channel, period: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the middles of short stretches, and the beat of the steps in each.

    A beat is a complex number. Its angle says how far the steps lag behind a clock of `period`,
    and its size how clearly they show.
    """
    from scipy.ndimage import uniform_filter1d

    width = max(1, int(period / 8))
    blocks, half = period / width, round((period / width - 2) / 4) * 2 + 1
    # Smoothed twice, each step compares the half slots on its two sides.
    steps = uniform_filter1d(uniform_filter1d(steps_between(channel, width), half), half)
    energy = over_noise(steps).astype(np.float64)
    # A few large steps must not outvote the many small ones.
    energy /= 1 + uniform_filter1d(energy, round(2 * blocks)) / _LARGEST_ENERGY
    turns = np.exp(2j * np.pi * np.arange(1, len(energy) + 1) / blocks)
    length = max(round(2 * blocks), len(energy) // 4096)
    starts = np.arange(0, len(energy), length)
    beats = np.add.reduceat((energy - np.median(energy)) * turns, starts) / blocks
    return (starts + length / 2) * width, beats


def _steady_drift(beats: np.ndarray, noise: float) -> np.ndarray:
    """Return the lag of each beat, in slots, on the parabola that lines them up best.

    This carries the clock across stretches whose steps are too faint to follow.
    """
    place = np.linspace(-0.5, 0.5, len(beats))
    slips = np.arange(-_MOST_SLIP, _MOST_SLIP + 0.01, 1 / 16)
    bends = np.arange(-_MOST_BEND, _MOST_BEND + 0.01, 1 / 16)
    lines, parabolas = np.outer(slips, place), np.outer(bends, 1 - 4 * place**2)
    sums = (np.exp(-2j * np.pi * lines) * beats) @ np.exp(-2j * np.pi * parabolas).T
    # Most clocks are steady, so every departure has to stand clear of the noise.
    doubt = np.add.outer(np.sqrt(np.abs(slips)), 2 * np.sqrt(np.abs(bends)))
    slip, bend = np.unravel_index(np.argmax(np.abs(sums) - noise * doubt), sums.shape)
    return lines[slip] + parabolas[bend] + np.angle(sums[slip, bend]) / (2 * np.pi)


def _wander(beats: np.ndarray, noise: float) -> np.ndarray:
    """Return the lag of each beat, in slots, from the fewest around it whose sum is clear."""
    from scipy.ndimage import uniform_filter1d

    means = np.zeros_like(beats)
    for count in (243, 81, 27, 9, 3):
        mean = uniform_filter1d(beats, count, mode="constant")
        means = np.where(np.abs(mean) > 6 * noise / np.sqrt(count), mean, means)
    if not len(clear := np.flatnonzero(means)):
        return np.zeros(len(beats))
    lags = np.interp(np.arange(len(beats)), clear, np.unwrap(np.angle(means[clear])))
    return uniform_filter1d(lags, 5) / (2 * np.pi)
