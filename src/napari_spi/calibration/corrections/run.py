"""One run of readings while it is being corrected."""

from dataclasses import dataclass, field

import numpy as np

from napari_spi.data.layout import Layout

FEWEST_PATTERNS = 16  # shorter runs do not show what is normal
_MOST_NAMED = 4  # stretches of exposures in one sentence


@dataclass(eq=False)
class RunState:
    """The corrections change `light` and `usable` in place, and add a sentence to `notes`.

    Attributes
    ----------
    light
        (exposures, bands): the readings above dark, or above the best guess of it.
    clipped, highest
        For each exposure, whether it reached the detector's known full scale, and whether it
        reached the highest value of the run.
    usable
        For each pattern, whether its signal goes into the fit.
    """

    layout: Layout
    light: np.ndarray
    dark_known: bool
    clipped: np.ndarray
    highest: np.ndarray
    usable: np.ndarray
    notes: list[str] = field(default_factory=list)

    @property
    def brightness(self) -> np.ndarray:
        """The light of each exposure, summed over the bands."""
        return self.light.sum(axis=1, dtype=np.float64)

    def exposures_of(self, patterns: np.ndarray) -> np.ndarray:
        """Turn a flag for each pattern into one for each exposure."""
        exposures = np.zeros(len(self.light), bool)
        for part in self.layout.pair_slices or [slice(None)]:
            exposures[part] = patterns
        return exposures

    def leave_out(self, which: np.ndarray, reason: str) -> None:
        """Take the patterns where `which` is true out of the fit."""
        which = which & self.usable
        if not which.any():
            return
        self.usable &= ~which
        count = int(which.sum())
        self.notes.append(
            f"Left out {count} pattern{'s' * (count > 1)} {reason}: "
            f"{named_exposures(self.exposures_of(which))}."
        )


def named_exposures(flags: np.ndarray) -> str:
    """Name those whose flag is true, counted from 0, as in "exposures 3, 10 to 14"."""
    bounds = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    named = [f"{a}" if b == a + 1 else f"{a} to {b - 1}" for a, b in bounds[:_MOST_NAMED]]
    more = f" and {len(bounds) - _MOST_NAMED} more" * (len(bounds) > _MOST_NAMED)
    return f"exposure{'s' * int(flags.sum() > 1)} {', '.join(named)}{more}"


def bridged(values: np.ndarray, good: np.ndarray) -> np.ndarray:
    """Return `values` with straight lines across the places that are not `good`."""
    return np.interp(np.arange(len(values)), np.flatnonzero(good), values[good])


def drift_note(gain: np.ndarray, source: str) -> str:
    return f"Corrected a lamp drift of {100 * np.ptp(gain) / gain.max():.3g} %, seen in {source}."
