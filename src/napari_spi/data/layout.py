"""How raw readings map to patterns, and how they become signals."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Literal, get_args

import numpy as np

from napari_spi.data.raw import over_bands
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

    `encoding` is "pairs" (pattern, then complement), "pairs-reversed", "blocks" (all patterns,
    then all complements), "single" (0/1 patterns alone) or "signed" (already subtracted).
    Each exposure was read `repeats` times in a row, and the whole sequence shown `runs` times.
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
    def pair_slices(self) -> tuple[slice, slice] | None:
        """Where the patterns and their complements lie within one run, if they are paired."""
        even, odd, half = slice(0, None, 2), slice(1, None, 2), len(self.patterns)
        blocks = (slice(0, half), slice(half, None))
        return {"pairs": (even, odd), "pairs-reversed": (odd, even), "blocks": blocks}.get(
            self.encoding
        )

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

    def decode(
        self, readings: np.ndarray, dark: np.ndarray | float = 0.0
    ) -> tuple[Patterns, np.ndarray]:
        """Return the uncorrected signals in `readings`, and the patterns whose sums they are.

        Those differ from the patterns shown only for a dense set, where a 0/1 stack shown with
        its complements measures ±1 patterns, and a ±1 stack shown alone measures 0/1 ones.
        """
        patterns, runs = self.patterns, self.split(readings)
        # Spare a copy where there is nothing to average: spectra fill hundreds of megabytes.
        alone = self.runs == self.repeats == 1 and runs.dtype.kind == "f"
        readings = runs[0, :, 0] if alone else runs.mean(axis=(0, 2))
        dense = patterns.family == "dense"
        if self.encoding == "signed":
            # Patterns of 0 and 1 give no negative sums, unless complements were subtracted.
            subtracted = dense and has_both_signs(readings) and is_binary(patterns.table)
            return _with_complements(patterns) if subtracted else patterns, readings
        if self.pair_slices:
            shown, complement = self.pair_slices
            return _with_complements(patterns), readings[shown] - readings[complement]
        light = readings - dark
        if dense:
            if patterns.table.min() < 0:
                stack = patterns.table.astype(np.float32)
                patterns = replace(patterns, table=(stack + np.abs(stack).max()) / 2)
            return patterns, light
        if not patterns.all_on.any():
            raise SpiError("The 'single' encoding needs the all-on pattern among the patterns.")
        return patterns, 2 * light - light[patterns.all_on].mean(axis=0)


def is_binary(stack: np.ndarray) -> bool:
    """Whether a stack has two levels, of which the lower is 0 or minus the higher."""
    low, high = stack.min().item(), stack.max().item()
    two_levels = high > 0 and low in (0, -high)
    return two_levels and all(((part == low) | (part == high)).all() for part in stack)


def has_both_signs(readings: np.ndarray) -> bool:
    """Whether many readings are negative and many positive, as differences are and light is not."""
    return bool(0.2 < np.mean(over_bands(readings) < 0) < 0.8)


def _with_complements(patterns: Patterns) -> Patterns:
    """Return each pattern less its complement, which only a dense set is not already."""
    if patterns.family != "dense" or patterns.table.min() < 0:
        return patterns
    stack = patterns.table.astype(np.float32)
    return replace(patterns, table=2 * stack - stack.max())
