"""Finds the slots of a trace from the signal's own steps, which keep time with the patterns.

The period comes from the beat of the steps, or from the trace's two ends; then the clock's drift.
"""

from typing import Self

import numpy as np

from napari_spi.calibration.robust import jitter, running_median, scatter
from napari_spi.calibration.traces.levels import Channel
from napari_spi.errors import SpiError

_LARGEST_ENERGY = 10  # that the steps of one slot count for, in units of the noise's
_BEAT_NOISE = 0.5  # what noise alone adds to the beat of one slot
_MOST_SLIP, _MOST_BEND = 4, 3  # of the clock over the whole trace, in slots
FEWEST_SAMPLES = 2.5  # per slot
_CLEAR_BEAT = 4.5  # times the spectrum's usual height
_NEAR_BINS = 4
_MOST_BLOCKS = 2**20  # to search for a finer beat once one is found
_PHASES = 16  # per slot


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


class _Beat:
    """The spectrum of a trace's step energy, seen in blocks of `width` samples."""

    def __init__(self, channel: Channel, width: int) -> None:
        from scipy.fft import next_fast_len, rfft

        # Capped, since a few large steps would raise the whole spectrum.
        energy = np.minimum(over_noise(steps_between(channel, width)), 16)
        length = next_fast_len(4 * len(energy), real=True)
        self.heights = np.abs(rfft(energy - energy.mean(), length)) + 1e-30
        self._span = length * width  # a period of n samples lies at span / n

    def clearest(self, shortest: float, longest: float) -> tuple[float, float]:
        """Return how far the clearest line among these periods stands out, and its period."""
        first, last = int(self._span / longest) + 1, int(self._span / shortest)
        clearness = (self.heights / between_lines(self.heights))[first:last]
        if not len(clearness):
            return 0.0, longest
        return float(clearness.max()), self._span / (first + int(clearness.argmax()))

    def near(self, period: float) -> tuple[float, float]:
        """Return the height and the period of the highest point around `period`."""
        first = max(1, round(self._span / period) - _NEAR_BINS)
        heights = self.heights[first : first + 2 * _NEAR_BINS + 1]
        if not len(heights):
            return 0.0, period
        return float(heights.max()), self._span / (first + int(heights.argmax()))

    def is_unrivalled(self, period: float) -> bool:
        """Whether no similar period fits about as well, as many do if the steps are few."""
        place = self._span / period
        gap = 0.01 * place + 16
        bounds = np.clip([0.7 * place, place - gap, place + gap, 1.4 * place], 0, None).astype(int)
        rivals = np.concatenate(np.split(self.heights, bounds)[1::2])
        return not len(rivals) or self.near(period)[0] > rivals.max() + 0.5 * np.median(rivals)


class NoClock(SpiError):
    """The signal's steps do not fix the timing."""

    @classmethod
    def given(cls, exposures: int | None) -> Self:
        if exposures is None:
            return cls(
                "The trace shows no regular steps; check the channel, or give the number of "
                "exposures or a sync channel."
            )
        return cls(
            f"The trace shows no regular steps for {exposures} exposures; check that number and "
            "the channel. Faint steps need a sync channel, or a record that outlasts the run."
        )


def find_period(channel: Channel, exposures: int | None) -> float:
    """Return about how many samples a slot lasts."""
    longest = len(channel) / (0.98 * exposures if exposures else 16)
    known = _period_from_ends(channel, exposures) if exposures else None
    periods = _clear_periods(channel, longest, known)
    period = _best_period(channel, periods, longest, known) if periods else known
    if period is None:
        raise NoClock.given(exposures)
    return period


def _best_period(
    channel: Channel, periods: list[float], longest: float, known: float | None
) -> float | None:
    """Choose among clear `periods`, their multiples and the `known` one, if any stands out."""
    width = max(1, int(min(periods) / 12))
    beat = _Beat(channel, width)
    related = {period * factor for period in periods for factor in (4, 3, 2, 1, 1 / 2, 1 / 4)}
    lines = [beat.near(each) for each in related if FEWEST_SAMPLES <= each <= 1.01 * longest]
    highest = max(height for height, _ in lines)
    if known and beat.near(known)[0] > 0.4 * highest:
        return known
    pulse = _first_pulse(channel, width)
    fitting = [line for line in lines if 0.8 * pulse < line[1] < 1.7 * pulse]
    if not fitting or max(fitting)[0] < 0.6 * highest:
        # Overtones of the true beat are no higher than it, and those of pairs or rows are lower.
        period = max(period for height, period in lines if height >= 0.85 * highest)
        fitting = [line for line in lines if abs(line[1] / period - 1) < 0.02]
    period = max(fitting)[1]
    return period if period < 3 * pulse and beat.is_unrivalled(period) else known


def _clear_periods(channel: Channel, longest: float, known: float | None) -> list[float]:
    """Return the clearest beat at each scale that has one, from coarse to fine."""
    periods: list[float] = []
    width, finest = max(1, int(longest / 8)), known / 24 if known else len(channel) / _MOST_BLOCKS
    while width and (width >= finest or not periods):
        shortest = 4 * width if width > 1 else FEWEST_SAMPLES
        clearness, period = _Beat(channel, width).clearest(shortest, min(longest, 12 * width))
        if clearness > _CLEAR_BEAT:
            periods.append(period)
            if 0.8 < period / _first_pulse(channel, max(1, width // 2)) < 1.7:
                break  # that is about the length of one exposure, so none is finer
        width //= 2
    return periods


def _first_pulse(channel: Channel, width: int) -> float:
    """Return how long the first large excursion lasts: the all-on exposure, in most runs."""
    blocks = channel.blocks(width)
    away = np.abs(blocks - blocks[0])
    high = away > 0.75 * away.max()
    return float(np.append(high[high.argmax() :], False).argmin() * width)


def _period_from_ends(channel: Channel, exposures: int) -> float | None:
    """Return the period of a run that lasts from the first large step to the last."""
    width = max(1, len(channel) // (16 * exposures))
    blocks = channel.blocks(width)
    if len(blocks) < 4 or np.ptp(blocks) <= 10 * jitter(blocks):
        return None
    blocks = running_median(blocks, 3)
    begun, going = (np.abs(blocks - end) > 0.2 * np.ptp(blocks) for end in blocks[[0, -1]])
    first, last = int(begun.argmax()), int(going[::-1].argmax())
    stop = len(blocks) - last
    # Unless the level before it is a different one, the trace ends with patterns and not idle.
    too_short = (stop - first) * width < FEWEST_SAMPLES * exposures
    if too_short or going[(first + stop) // 2 : stop].mean() < 0.4:
        return None if len(channel) % exposures else len(channel) / exposures
    period = (stop - first) * width / exposures
    if first * width < 1.5 * period:  # that may be the step after the first exposure
        period = stop * width / exposures
    return period if period >= FEWEST_SAMPLES else None


def steps_between(channel: Channel, width: int) -> np.ndarray:
    """Return the steps between blocks of `width` samples, less any ripple."""
    from scipy.fft import irfft, next_fast_len, rfft

    steps = np.diff(channel.blocks(width)).astype(np.float32)
    limit = max(np.quantile(np.abs(steps), 0.98), 1e-4 * np.abs(steps).max())
    length = next_fast_len(len(steps), real=True)
    spectrum = rfft(np.clip(steps, -limit, limit), length)
    height = np.abs(spectrum) + 1e-30
    excess = np.maximum(height - 4 * between_lines(height), 0) / height
    return steps - irfft(spectrum * excess, length)[: len(steps)]


def over_noise(steps: np.ndarray) -> np.ndarray:
    """Return the squares of `steps`, in units of their noise."""
    return (steps / max(scatter(steps), 1e-4 * np.abs(steps).max(), 1e-30)) ** 2


def between_lines(heights: np.ndarray) -> np.ndarray:
    """Return the level of a spectrum without its lines."""
    width = max(1, min(len(heights) // 8, max(64, len(heights) // 64)))
    parts = heights[: len(heights) // width * width].reshape(-1, width)
    levels = np.median(parts[:, :: width // 1024 + 1], axis=1).repeat(width)
    return np.pad(levels, (0, len(heights) - len(levels)), "edge")


def step_energies(channel: Channel, edges: np.ndarray) -> np.ndarray:
    """Return how much the signal changes at each of the evenly spaced phases of a slot."""
    reach = max(1 / _PHASES, 1 / np.diff(edges).mean())
    phases = np.arange(_PHASES)[:, None] / _PHASES + np.array([-reach, 0, reach])
    return np.array([np.sum(np.diff(channel.slices(edges, each)) ** 2) for each in phases])


def step_phase(channel: Channel, edges: np.ndarray) -> float:
    """Return where in a slot the signal steps, from −0.3 to 0.7; 0 if it does not show."""
    energies = step_energies(channel, edges)
    energies -= energies.min()
    peak = int(energies.argmax())
    if energies[peak] <= 2 * np.median(energies):
        return 0.0
    left, middle, right = energies.take([peak - 1, peak, peak + 1], mode="wrap")
    return ((peak + (right - left) / (left + middle + right)) / _PHASES + 0.3) % 1 - 0.3


def clear_steps(channel: Channel, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the slot of each clear step, and whether it falls inside that, away from the edges."""
    from scipy.ndimage import maximum_filter1d

    period = np.median(np.diff(edges))
    width = max(1, int(period / 10))
    energy = over_noise(steps_between(channel, width))
    # A slow detector's approach to its level is no step of its own.
    highest = maximum_filter1d(energy, 2 * round(0.35 * period / width) + 1)
    far = maximum_filter1d(energy, 2 * round(3 * period / width) + 1)
    found = np.flatnonzero((energy == highest) & (energy > 36 + 0.01 * far))
    slots, phases = np.divmod(np.interp((found + 1) * width, edges, np.arange(len(edges))), 1)
    return slots.astype(int), np.minimum(phases, 1 - phases) > 0.2 + 0.5 / period
