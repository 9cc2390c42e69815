"""How raw readings map to patterns, and how they become signals."""

from dataclasses import dataclass
from numbers import Integral
from typing import Literal, get_args

import numpy as np

from napari_spi.errors import SpiError, check_known
from napari_spi.patterns.patterns import Patterns

Encoding = Literal["pairs", "pairs-reversed", "blocks", "single", "signed"]
ENCODINGS: tuple[Encoding, ...] = get_args(Encoding)


def exposures_per_pattern(encoding: str) -> int:
    check_known("encoding", encoding, ENCODINGS)
    return 1 if encoding in ("single", "signed") else 2


@dataclass(frozen=True)
class Layout:
    """The patterns of a run and the way they were shown.

    Parameters
    ----------
    patterns
        In the order shown.
    encoding
        "pairs" (pattern, then complement), "pairs-reversed", "blocks" (all patterns, then all
        complements), "single" (0/1 patterns alone) or "signed" (already subtracted).
    runs, repeats
        The whole sequence was shown `runs` times, and each exposure read `repeats` times in a row.

    Examples
    --------
    >>> spi.Layout(spi.Patterns.hadamard(8, rate=0.5), "pairs", repeats=3).exposures
    192
    """

    patterns: Patterns
    encoding: Encoding
    runs: int = 1
    repeats: int = 1

    def __post_init__(self) -> None:
        exposures_per_pattern(self.encoding)
        if not all(isinstance(n, Integral) and n >= 1 for n in (self.runs, self.repeats)):
            raise SpiError("The numbers of runs and repeats must be whole numbers from 1 up.")

    @property
    def exposures(self) -> int:
        """The number of readings in all."""
        return len(self.patterns) * exposures_per_pattern(self.encoding) * self.runs * self.repeats

    @property
    def adjacent(self) -> bool:
        """Whether each complement is shown next to its pattern."""
        return self.encoding in ("pairs", "pairs-reversed")

    @property
    def pair_slices(self) -> tuple[slice, slice] | None:
        """Where the patterns and their complements lie within one run, if they are paired."""
        even, odd, half = slice(0, None, 2), slice(1, None, 2), len(self.patterns)
        if self.encoding == "blocks":
            return slice(0, half), slice(half, None)
        return {"pairs": (even, odd), "pairs-reversed": (odd, even)}.get(self.encoding)

    def split(self, readings: np.ndarray) -> np.ndarray:
        """Return `readings` (exposures, ...) as (runs, exposures of one run, repeats, ...)."""
        if len(readings) != self.exposures:
            times = self.runs * self.repeats
            raise SpiError(
                f"There are {len(readings)} readings, but {len(self.patterns)} patterns in the "
                f"{self.encoding!r} encoding{f', read {times} times,' if times > 1 else ''} "
                f"need {self.exposures}."
            )
        return readings.reshape(self.runs, -1, self.repeats, *readings.shape[1:])

    def all_off(self, readings: np.ndarray) -> np.ndarray | None:
        """Return the mean reading of the all-on pattern's complement, which is a dark reading."""
        if not (self.pair_slices and self.patterns.all_on.any()):
            return None
        complements = self.split(readings)[:, self.pair_slices[1]]
        return complements[:, self.patterns.all_on].mean(axis=(0, 1, 2))

    def per_exposure(self, which: np.ndarray) -> np.ndarray:
        """Turn a value for each pattern into one for each exposure of a run."""
        if self.encoding == "blocks":
            return np.concatenate([which, which])
        return which.repeat(exposures_per_pattern(self.encoding), axis=0)

    def decode(self, light: np.ndarray) -> np.ndarray:
        """Return the signals (M, ...) in one run's readings above dark, (exposures, ...)."""
        if self.pair_slices:
            return light[self.pair_slices[0]] - light[self.pair_slices[1]]
        if self.encoding == "signed" or self.patterns.sequencies is None:
            return light
        if not self.patterns.all_on.any():
            raise SpiError("The 'single' encoding needs the all-on pattern among the patterns.")
        return 2 * light - light[self.patterns.all_on].mean(axis=0)


def is_binary(stack: np.ndarray) -> bool:
    """Whether a stack has two levels, of which the lower is 0 or minus the higher."""
    low, high = stack.min().item(), stack.max().item()
    two_levels = high > 0 and low in (0, -high)
    return two_levels and all(((part == low) | (part == high)).all() for part in stack)
