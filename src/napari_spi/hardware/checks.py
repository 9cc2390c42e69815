"""Measures patterns so that readings which do not belong to their frames are never kept."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.hardware.base import Glitch
from napari_spi.hardware.frames import pair_frames
from napari_spi.hardware.rig import Rig
from napari_spi.hardware.timings import Sequencer, sequencer_for
from napari_spi.patterns.patterns import Patterns

T = TypeVar("T")

_BATCH_TRIES = 4
# Lit or black. No delayed copy of this sequence resembles it.
_CODE = np.array([0, 0, 0, 1, 0, 0, 1, 1, 0, 1, 0, 1, 1, 1, 1, 0], bool)
_STEADY_PAIRS = 12
_PAIRS_TO_SETTLE = 3
PROBE_EXPOSURES = len(_CODE) + 2 * _STEADY_PAIRS
_HISTORY = 256  # pair sums
_REMEDIES = {
    "step": "raise settle_ms or discard",
    "trigger": "raise the exposure, check the trigger mode, or choose the step timing",
    "trace": "raise settle_ms",
}


class NotFollowing(Glitch):
    """The readings do not follow the frames."""


def retried(attempt: Callable[[], T]) -> T:
    """Return the first of up to three results of `attempt` that comes without a `Glitch`."""
    for _ in range(2):
        with suppress(Glitch):
            return attempt()
    return attempt()


def probe(sequencer: Sequencer, like: Patterns) -> tuple[np.ndarray, np.ndarray]:
    """Check that a code of black and half-lit frames reads back; return dark and pair sums."""
    rows, cols = like.shape
    half = Patterns.hadamard(like.shape, indices=[(rows // 2, cols // 2)], bayer=like.bayer)
    pair = pair_frames(half)
    frames = np.concatenate([np.zeros_like(pair[:1]), pair])
    readings = sequencer.measure(frames[np.append(_CODE, [1, 2] * _STEADY_PAIRS)])
    coded, pairs = readings[: len(_CODE)], readings[len(_CODE) :]
    sums = pairs.mean(axis=1).reshape(-1, 2).sum(axis=1)[_PAIRS_TO_SETTLE:]
    if sequencer.rig.timing.check:
        _check_code(coded, np.diff(sums).std() / 2, sequencer.rig)
    return coded[~_CODE].mean(axis=0), sums


def _check_code(readings: np.ndarray, noise: float, rig: Rig) -> None:
    lit, black = readings[_CODE], readings[~_CODE]
    # A hot pixel is saturated in the dark too.
    clipped = (lit >= rig.detector.full_scale).any(axis=0)
    if clipped.all() or (clipped & (black.min(axis=0) < rig.detector.full_scale)).any():
        raise SpiError(
            f"The {rig.detector.title} saturates on half-lit patterns; "
            "lower the exposure, the light or the gain."
        )
    levels = readings.mean(axis=1)
    step = lit.mean() - black.mean()
    error = np.sqrt(np.mean((levels - black.mean() - step * _CODE) ** 2))
    if error > max(3.5 * noise, 0.005 * abs(step)):
        raise NotFollowing(
            "The readings lag behind the frames, so the picture would be wrong; "
            f"{_REMEDIES[rig.timing.timing]}."
        )
    if abs(step) <= 2 * max(noise, error):  # a long lag passes for noise
        raise NotFollowing(
            f"The {rig.detector.title} reads the same for lit and black frames; "
            "check the light and the alignment, or raise the exposure or settle_ms."
        )
    if step < 0:
        raise SpiError(
            f"The {rig.detector.title} reads less for lit frames than for black ones; invert its "
            "signal, or move it to the modulator's other beam."
        )


class CheckedMeasurer:
    """Measures patterns with their complements, whose sum is the same for every pattern.

    A dropped frame, a stale spectrum or a slipped trigger makes that sum jump. The batch is then
    measured again, until it comes out smooth or each of its signals has come out alike twice.
    `repeated` counts such batches, and `dark` is the reading of a black frame.
    """

    def __init__(self, rig: Rig, like: Patterns) -> None:
        self.sequencer, self._like, self.repeated = sequencer_for(rig), like, 0
        self.dark, sums = retried(lambda: probe(self.sequencer, like))
        self._steps, self._last = np.diff(sums), sums[-1]

    @property
    def tolerance(self) -> float:
        """How far noise can move a sum or a signal, averaged over the bands."""
        # 80 % of Gaussian noise lies within 1.28 σ, whatever a few outliers do.
        sigma = np.quantile(np.abs(self._steps - np.median(self._steps)), 0.8) / 1.28
        return float(max(6 * sigma, 1e-4 * abs(self._last - 2 * self.dark.mean())))

    def measure(self, patterns: Patterns, repeats: int) -> np.ndarray:
        """Return the readings (2·M·repeats, bands): each pattern's, then its complement's."""
        frames = pair_frames(patterns)
        earlier: list[np.ndarray] = []
        fault = Glitch("")
        for _ in range(_BATCH_TRIES):
            try:
                readings = self.sequencer.measure(frames, repeats)
            except Glitch as glitch:
                fault = glitch
            else:
                readings = readings.reshape(len(patterns), 2 * repeats, -1)
                if (kept := self._accepted(readings, earlier)) is not None:
                    return kept.reshape(-1, kept.shape[-1])
                earlier.append(readings)
                fault = Glitch(
                    "Patterns and their complements keep adding up to different amounts of light: "
                    "frames are dropped, readings are stale, or the light is unsteady."
                )
            self.repeated += 1
        raise fault

    def _accepted(self, readings: np.ndarray, earlier: list[np.ndarray]) -> np.ndarray | None:
        if not self.sequencer.rig.timing.check:
            return readings
        tolerance, sums = self.tolerance, halves(readings).sum(axis=1)
        if self._jumps(sums, tolerance):
            if (confirmed := _confirmed([*earlier, readings], tolerance)) is None:
                return None
            readings, sums = confirmed, halves(confirmed).sum(axis=1)
            if self._jumps(sums, tolerance):
                # It repeats, so it is the optics or the lamp, unless the rig has lost its step.
                traces = self.sequencer.traces
                retried(lambda: probe(self.sequencer, self._like))
                self.sequencer.traces = traces
        self._steps = np.append(self._steps, np.diff(sums, prepend=self._last))[-_HISTORY:]
        self._last = sums[-1]
        return readings

    def _jumps(self, sums: np.ndarray, tolerance: float) -> bool:
        steps = np.diff(sums, prepend=self._last)
        return bool((np.abs(steps - np.median(self._steps)) > tolerance).any())


def halves(readings: np.ndarray) -> np.ndarray:
    """Return the mean of each pattern and of its complement, from (M, 2·repeats, bands)."""
    return readings.reshape(len(readings), 2, -1).mean(axis=2)


def _confirmed(tries: list[np.ndarray], tolerance: float) -> np.ndarray | None:
    """Return each pattern's latest readings that another try confirms, unless one has none."""
    signals = [-np.diff(halves(readings))[:, 0] for readings in tries]
    best, confirmed = tries[-1].copy(), np.zeros(len(tries[0]), bool)
    for later, signal in enumerate(signals):
        for other in signals[:later]:
            alike = np.abs(signal - other) <= tolerance + 0.01 * np.abs(signal)
            best[alike] = tries[later][alike]
            confirmed |= alike
    return best if confirmed.all() else None
