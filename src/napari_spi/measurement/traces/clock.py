"""Finds the slots of a trace from the signal's own steps, which keep time with the patterns."""

from bisect import bisect

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.measurement.traces.levels import Channel
from napari_spi.measurement.trends import jitter, running_median

FEWEST_SAMPLES = 2.5  # per slot
_CLEAR_BEAT = 4.5  # times the spectrum's usual height
_SLICES = 16
_DRIFT_SLOTS = 60
_MOST_BLOCKS = 2**20  # to search for a finer beat once one is found


def edges_from_steps(channel: Channel, exposures: int | None) -> np.ndarray:
    """Return the edges of slots that cover the whole trace, idle stretches included."""
    period = _period(channel, exposures)
    edges = _followed(channel, period)
    edges += period * step_phase(channel, edges)
    return covering(edges, len(channel))


def covering(edges: np.ndarray, samples: int) -> np.ndarray:
    """Continue or trim `edges` to the slots whose middles lie within a trace."""
    period = np.median(np.diff(edges))
    before = edges[0] - period * np.arange(max(0, edges[0] // period) + 1, 0, -1)
    after = edges[-1] + period * np.arange(1, max(0, (samples - edges[-1]) // period) + 2)
    edges = np.concatenate([before, edges, after])
    return edges[(edges > -0.4 * period) & (edges < samples + 0.4 * period)]


def step_energies(channel: Channel, edges: np.ndarray) -> np.ndarray:
    """Return how much the signal changes at each of the evenly spaced phases of a slot."""
    reach = max(1 / _SLICES, 1 / np.diff(edges).mean())
    phases = np.arange(_SLICES)[:, None] / _SLICES + np.array([-reach, 0, reach])
    return np.array([np.sum(np.diff(channel.slices(edges, each)) ** 2) for each in phases])


def step_phase(channel: Channel, edges: np.ndarray) -> float:
    """Return where in a slot the signal steps, from −0.3 to 0.7; 0 if it does not show."""
    energies = step_energies(channel, edges)
    energies -= energies.min()
    peak = int(energies.argmax())
    if energies[peak] <= 2 * np.median(energies):
        return 0.0
    left, middle, right = energies.take([peak - 1, peak, peak + 1], mode="wrap")
    return ((peak + (right - left) / (left + middle + right)) / _SLICES + 0.3) % 1 - 0.3


def _steps(channel: Channel, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the steps between blocks of `width` samples, less ripple: as they are, and clipped."""
    from scipy.fft import irfft, next_fast_len, rfft

    steps = np.diff(channel.blocks(width))
    limit = max(np.quantile(np.abs(steps), 0.98), 1e-4 * np.abs(steps).max())
    clipped = np.clip(steps, -limit, limit)
    length = next_fast_len(len(steps), real=True)
    spectrum = rfft(clipped, length)
    height = np.abs(spectrum) + 1e-100
    excess = np.maximum(1 - 4 * _usual(height) / height, 0)
    ripple = irfft(spectrum * excess, length)[: len(steps)]
    return steps - ripple, clipped - ripple


def _usual(heights: np.ndarray) -> np.ndarray:
    """Return the level of a spectrum between its lines."""
    width = max(1, min(len(heights) // 8, max(64, len(heights) // 64)))
    parts = heights[: len(heights) // width * width].reshape(-1, width)
    places = (np.arange(len(heights)) + 0.5) / width - 0.5
    return np.interp(places, np.arange(len(parts)), np.median(parts, axis=1))


class _Beat:
    """The spectrum of a trace's step energy, seen in blocks of `width` samples."""

    def __init__(self, channel: Channel, width: int) -> None:
        from scipy.fft import next_fast_len, rfft

        energy = _steps(channel, width)[1] ** 2
        length = next_fast_len(4 * len(energy), real=True)
        self.heights = np.abs(rfft((energy - energy.mean()).astype(np.float32), length)) + 1e-30
        self._span = length * width  # a period of n samples lies at span / n

    def clearest(self, shortest: float, longest: float) -> tuple[float, float]:
        """Return how far the clearest line among these periods stands out, and its period."""
        first, last = int(self._span / longest) + 1, int(self._span / shortest)
        clearness = (self.heights / _usual(self.heights))[first:last]
        if not len(clearness):
            return 0.0, longest
        return float(clearness.max()), self._span / (first + int(clearness.argmax()))

    def near(self, period: float, bins: int = 4) -> tuple[float, float]:
        """Return the height and the period of the highest point around `period`."""
        first = max(1, round(self._span / period) - bins)
        heights = self.heights[first : first + 2 * bins + 1]
        if not len(heights):
            return 0.0, period
        return float(heights.max()), self._span / (first + int(heights.argmax()))


def _period(channel: Channel, exposures: int | None) -> float:
    longest = len(channel) / (0.98 * exposures if exposures else 16)
    known = _period_from_ends(channel, exposures) if exposures else None
    periods = _clear_periods(channel, longest, known)
    if not periods:
        if known is None:
            raise SpiError(
                "The trace shows no regular steps; check the channel, or give the number of "
                "exposures or a sync channel."
            )
        return known
    # Overtones of the true beat are no higher than it, and the beats of pairs or rows are lower.
    beat = _Beat(channel, max(1, int(min(periods) / 12)))
    related = {period * factor for period in periods for factor in (4, 3, 2, 1, 1 / 2, 1 / 4)}
    related |= {known} if known else set()
    lines = [beat.near(each) for each in related if FEWEST_SAMPLES <= each <= 1.01 * longest]
    highest = max(height for height, _ in lines)
    if known is not None:
        close = [line for line in lines if abs(line[1] / known - 1) < 0.02]
        if close and max(close)[0] > 0.4 * highest:
            # The run's two ends fix the period best, if the beat bears them out.
            height, period = max(close)
            margin = max(0.2 * height, 3 * float(np.median(beat.heights)))
            return known if beat.near(known, 0)[0] > height - margin else period
    pulse = _first_pulse(channel, max(1, int(min(periods) / 12)))
    fitting = [line for line in lines if 0.8 * pulse < line[1] < 1.7 * pulse]
    if fitting and max(fitting)[0] > 0.6 * highest:
        return max(fitting)[1]
    period = max(period for height, period in lines if height >= 0.85 * highest)
    return max(line for line in lines if abs(line[1] / period - 1) < 0.02)[1]


def _clear_periods(channel: Channel, longest: float, known: float | None) -> list[float]:
    """Return the clearest beat at each scale that has one, from coarse to fine."""
    periods: list[float] = []
    width, finest = max(1, int(longest / 8)), known / 24 if known else len(channel) / _MOST_BLOCKS
    while width and (width >= finest or not periods):
        shortest = 4 * width if width > 1 else FEWEST_SAMPLES
        clearness, period = _Beat(channel, width).clearest(shortest, min(longest, 12 * width))
        if clearness > _CLEAR_BEAT:
            periods.append(period)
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
    if (stop - first) * width < FEWEST_SAMPLES * exposures or going[
        (first + stop) // 2 : stop
    ].mean() < 0.4:
        last = 0
    period = (len(blocks) - last - first) * width / exposures
    if first * width < 1.5 * period:  # that may be the step after the first exposure
        period = (len(blocks) - last) * width / exposures
    return period if period >= FEWEST_SAMPLES else None


def _followed(channel: Channel, period: float) -> np.ndarray:
    """Return edges about `period` apart that follow the steps as the two clocks drift apart."""
    from scipy.ndimage import uniform_filter1d

    width = max(1, int(period / 6))
    steps, clipped = _steps(channel, width)
    places = (np.arange(len(steps)) + 1.0) * width
    turns = np.exp(2j * np.pi * places / period)
    # Each step counts against its neighbours, so that small ones keep time as well as large ones.
    energy = clipped**2
    energy /= uniform_filter1d(energy, round(2 * period / width)) + 1e-7 * energy.max() + 1e-100
    starts = np.arange(0, len(steps), max(round(4 * period / width), len(steps) // 4096))
    sums = np.column_stack(
        [
            np.add.reduceat(part, starts)
            for part in (
                energy * turns,
                turns,
                energy,
                energy**2,
                energy * places,
                np.ones(len(steps)),
            )
        ]
    )
    at, phases = _beat_phases(sums, places[starts], _DRIFT_SLOTS * period)
    if not at:
        at, phases = [0.0], [np.angle(steps**2 @ turns)]
    edges = np.arange(-2, len(channel) / period + 2) * period
    return edges + np.interp(edges, at, np.array(phases) * period / (2 * np.pi))


def _beat_phases(
    sums: np.ndarray, places: np.ndarray, reach: float
) -> tuple[list[float], list[float]]:
    """Gather rows of `sums` until their beat is clear, and return where that is and its phase.

    Faint steps take many slots to gather, in which the clocks could slip by a whole one. So the
    phase is measured against the drift seen over the last `reach` samples.
    """
    at: list[float] = []
    phases: list[float] = []
    gathered, origin, phase, drift = np.zeros(6, complex), 0.0, 0.0, 0.0
    for row, place in zip(sums, places, strict=True):
        gathered[:2] += row[:2] * np.exp(-1j * (phase + drift * (place - origin)))
        gathered[2:] += row[2:]
        total, squares, moment, count = gathered[2:].real
        beat = gathered[0] - gathered[1] * total / count
        if abs(beat) ** 2 > 11 * (squares - total**2 / count) + 1:
            phase += drift * (moment / total - origin) + np.angle(beat)
            origin = moment / total
            if earlier := bisect(at, origin - reach):
                drift = (phase - phases[earlier - 1]) / (origin - at[earlier - 1])
            at.append(origin)
            phases.append(phase)
            gathered[:] = 0
    return at, phases
