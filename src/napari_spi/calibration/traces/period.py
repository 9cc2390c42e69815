"""Finds how long the slots of a trace last, from the beat of its steps or from its two ends."""

from typing import Self

import numpy as np

from napari_spi.calibration.robust import jitter, running_median
from napari_spi.calibration.traces.levels import Channel
from napari_spi.calibration.traces.steps import between_lines, over_noise, steps_between
from napari_spi.errors import SpiError

FEWEST_SAMPLES = 2.5  # per slot
_CLEAR_BEAT = 4.5  # times the spectrum's usual height
_NEAR_BINS = 4
_MOST_BLOCKS = 2**20  # to search for a finer beat once one is found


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
