"""Where the signal of a trace steps, and how that sits with the edges of its slots."""

import numpy as np

from napari_spi.calibration.robust import scatter
from napari_spi.calibration.traces.levels import Channel

_PHASES = 16  # per slot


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
