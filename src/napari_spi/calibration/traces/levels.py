"""The settled level of each slot of a trace, free of ripple and of the slot before it.

A slot is the time of one exposure. Places are in samples, and sample i covers i to i + 1.
"""

import numpy as np

from napari_spi.calibration.robust import scatter
from napari_spi.data import Correction

_PHASES = np.linspace(0.05, 0.95, 19)  # bounds of the slices of a slot
_CORE = slice(3, 15)  # the central 60 %
_FEWEST_SLOTS = 32  # to tell ripple or settling from the signal
_MEMORY = 8  # slots that a slow detector may remember


class Channel:
    """One channel of a trace, which gives the mean of any stretch at once."""

    def __init__(self, samples: np.ndarray) -> None:
        self.samples = samples
        self._sums = np.zeros(len(samples) + 1)
        np.cumsum(samples, dtype=np.float64, out=self._sums[1:])

    def __len__(self) -> int:
        return len(self.samples)

    def means(self, bounds: np.ndarray) -> np.ndarray:
        """Return the means between neighbours along the last axis; the ends continue outwards."""
        whole = np.clip(bounds, 0, len(self) - 1).astype(np.intp)
        return np.diff(self._sums[whole] + (bounds - whole) * self.samples[whole]) / np.diff(bounds)

    def blocks(self, width: int) -> np.ndarray:
        """Return the means of every `width` samples."""
        return np.diff(self._sums[::width]) / width

    def slices(self, edges: np.ndarray, phases: np.ndarray) -> np.ndarray:
        """Return (slots, slices): the means between these fractions of each slot."""
        return self.means(edges[:-1, None] + np.diff(edges)[:, None] * phases)

    def cores(self, edges: np.ndarray) -> np.ndarray:
        """Return the mean of the central 60 % of each slot."""
        return self.slices(edges, np.array([0.2, 0.8]))[:, 0]


def settled_levels(
    channel: Channel, edges: np.ndarray, lit: float = 1.0
) -> tuple[np.ndarray, list[Correction]]:
    """Return the level in the first `lit` of each slot, and a record of each flaw removed."""
    slices = channel.slices(edges, lit * _PHASES)
    notes: list[Correction] = []
    if len(slices) < _FEWEST_SLOTS:
        return slices[:, _CORE].mean(axis=1), notes
    period = np.diff(edges).mean()
    times = (edges[:-1, None] - edges[0]) / period + lit * (_PHASES[:-1] + _PHASES[1:]) / 2
    sizes: list[float] = []
    while len(sizes) < 4 and (ripple := _ripple(slices, times, settling=True)) is not None:
        # At first the steps may be mostly ripple themselves, which would hide part of it.
        if not sizes and (whole := _ripple(slices, times, settling=False)) is not None:
            ripple = whole
        slices -= ripple
        sizes.append(np.abs(ripple).max())
    if sizes:
        notes.append(Correction("ripple", max(sizes)))
    if (lag := _lag(slices[:, _CORE])) is not None:
        notes.append(Correction("settling"))
        return slices[:, _CORE].mean(axis=1) - lag, notes
    # Slices outside the core count too, if they differ from it by noise alone.
    spread = np.sqrt(np.mean((slices - slices[:, _CORE].mean(axis=1, keepdims=True)) ** 2, axis=0))
    flat = spread < 1.2 * np.median(spread[_CORE])
    flat[_CORE] = True
    return slices[:, flat].mean(axis=1), notes


def _from_steps(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the part of `values` (slots, k) that follows from the latest steps of `levels`."""
    steps = np.diff(levels, prepend=np.full(_MEMORY, levels[0]))
    recent = np.lib.stride_tricks.sliding_window_view(steps, _MEMORY)
    return recent @ np.linalg.lstsq(recent.T @ recent, recent.T @ values, rcond=1e-12)[0]


def _lag(core: np.ndarray) -> np.ndarray | None:
    """Return how far each slot's mean lies from the level that it approaches exponentially."""
    levels, thirds = core.mean(axis=1), core.reshape(len(core), 3, -1).mean(axis=2)
    falls = -np.diff(thirds, axis=1)
    early, late = _from_steps(falls, levels).T
    expected = early + late
    surprise = falls.sum(axis=1) - expected
    noise = scatter(surprise) + 1e-6 * np.ptp(levels)
    if expected @ expected <= max(100 * noise**2, 25 * surprise.var()):
        return None
    ratio = np.clip(early @ late / (early @ early or np.inf), 0, 0.85)
    fall = expected + surprise**3 / (surprise**2 + (4 * noise) ** 2)
    return fall * (1 + ratio + ratio**2) / (3 * (1 - ratio**2))


def _ripple(slices: np.ndarray, times: np.ndarray, *, settling: bool) -> np.ndarray | None:
    """Return the strongest sine that shows within the slots, if any; `times` are in slots."""
    from scipy.fft import next_fast_len, rfft
    from scipy.optimize import minimize_scalar

    count, levels = len(slices), slices[:, _CORE].mean(axis=1)
    within, at = (part[:, _CORE].reshape(count, 6, -1).mean(axis=2) for part in (slices, times))
    within -= levels[:, None]
    if settling:
        within -= _from_steps(within, levels)
    limit = 5 * np.quantile(np.abs(within), 0.9)  # the largest steps must not pass for ripple
    if limit < 1e-7 * np.ptp(levels):
        return None
    within = np.clip(within, -limit, limit)
    length = next_fast_len(2 * count)
    power = np.sum(np.abs(rfft(within - within.mean(axis=0), length, axis=0)) ** 2, axis=1)
    peak = 6 + int(power[6:].argmax())  # fewer than three cycles are a drift
    if power[peak] <= 12 * np.median(power[max(0, peak - 100) : peak + 100]):
        return None

    def fit(frequency: float) -> tuple[float, complex]:
        wave = np.exp(2j * np.pi * frequency * at)
        wave -= wave.mean(axis=1, keepdims=True)
        basis = wave.view(np.float64).reshape(-1, 2)
        overlap = within.ravel() @ basis
        cosine, sine = np.linalg.lstsq(basis.T @ basis, overlap, rcond=1e-6)[0]
        return -float(overlap @ (cosine, sine)), cosine - 1j * sine

    # From slot to slot, all these frequencies look alike.
    aliases = (abs(whole + peak / length) for whole in range(-5, 5))
    rough = min(aliases, key=lambda frequency: fit(frequency)[0])
    bins = minimize_scalar(lambda bins: fit(rough + bins / length)[0], bounds=(-1, 1)).x
    frequency = rough + bins / length
    amplitude = fit(frequency)[1] / np.cos(np.pi * frequency * (times[0, 1] - times[0, 0]))
    return (amplitude * np.exp(2j * np.pi * frequency * times)).real
