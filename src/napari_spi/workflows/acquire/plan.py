"""What a run measures, and how long that takes."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from napari_spi.hardware.registry import ROLES, device_class
from napari_spi.hardware.settings import RigSettings
from napari_spi.hardware.timings import PROBE_EXPOSURES
from napari_spi.options import option
from napari_spi.workflows.choice import PatternChoice

Side = Literal[2, 4, 8, 16, 32, 64, 128, 256, 512, 1024]


@dataclass(frozen=True, kw_only=True)
class ModulatorPatterns(PatternChoice):
    """Hadamard patterns, which a binary modulator can show."""

    size: Side = option(64, "Side of the image, in pixels.", main=True)
    columns: Side | None = option(None, "Width of an image that is not square.", unset="square")

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.columns or self.size


@dataclass(frozen=True, kw_only=True)
class Plan(ModulatorPatterns):
    """What a run measures. Each pattern is followed by its complement.

    Parameters
    ----------
    size, columns : rows and columns of the image, in pixels; powers of two
    rate, order, bayer, seed : as in `Patterns.hadamard`; the rate is patterns per pixel
    repeats : readings to average for each frame

    Examples
    --------
    >>> Plan(size=16, columns=32, rate=0.25).count
    128
    """

    repeats: int = option(1, "Readings to average for each frame.", low=1, high=1000, main=True)


def expected_seconds(plan: Plan, settings: RigSettings) -> float:
    """Return the least that a run takes; the devices' transfers come on top."""
    modulator, detector = (device_class(role, getattr(settings, role)) for role in ROLES)
    seconds = partial(settings.timing.seconds, modulator, detector)
    return 2 * plan.count * plan.repeats * seconds(plan.repeats) + PROBE_EXPOSURES * seconds()


def duration_text(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
