"""What a run measures, and how long that takes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from napari_spi.data import Layout
from napari_spi.hardware.registry import ROLES, device_class
from napari_spi.hardware.settings import RigSettings
from napari_spi.hardware.timings import PROBE_EXPOSURES
from napari_spi.options import option
from napari_spi.patterns.patterns import Patterns
from napari_spi.workflows.choice import PatternChoice, usual_encoding


@dataclass(frozen=True, kw_only=True)
class ModulatorPatterns(PatternChoice):
    """Patterns, and how a modulator shows them."""

    encoding: Literal["pairs", "single", "3-step", "4-step"] | None = option(
        None,
        "pairs: pattern, then complement; single: patterns alone, as usual for s-matrix and scan; "
        "3-step, 4-step: the phase steps of each wave, with 4 as usual for fourier.",
        main=True,
        unset="the family's usual",
    )

    def patterns(self) -> Patterns:
        """Phase steps measure a wave's sine along with its cosine, so the last wave is whole."""
        chosen = super().patterns()
        if self.indices or not Layout(chosen, self.encoding or usual_encoding(chosen)).steps:
            return chosen
        return replace(chosen, table=chosen.table[chosen.table[:, 2] == 0, :2])

    def layout(self) -> Layout:
        """Return the patterns in their encoding, each exposure once."""
        return Layout(patterns := self.patterns(), self.encoding or usual_encoding(patterns))


@dataclass(frozen=True, kw_only=True)
class Plan(ModulatorPatterns):
    """What a run measures.

    Parameters
    ----------
    family, order, rate, bayer, seed : as in `Patterns.of`
    size, columns : rows and columns of the image, in pixels
    indices : a file that lists the patterns or waves, instead of an order and a rate
    encoding : "pairs", "single", "3-step" or "4-step"; by default the family's usual one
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
    exposures = plan.layout().exposures * plan.repeats
    return exposures * seconds(plan.repeats) + PROBE_EXPOSURES * seconds()


def duration_text(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
