"""What to compare: scenes, method variants, and the values to sweep."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

from napari_spi.data.measurement import Measurement
from napari_spi.data.pictures import Picture
from napari_spi.errors import SpiError
from napari_spi.methods.registry import DEFAULT_METHOD
from napari_spi.options import Option, describe
from napari_spi.workflows.compare.scenes import SceneSettings
from napari_spi.workflows.typed import options_of, parse_assignments

Source = Picture | Measurement
Scenes = Sequence[str] | Mapping[str, Source | None]

DEFAULT_METHODS = ("pinv", "tv", DEFAULT_METHOD)
SETTING_NAMES = frozenset(entry.name for entry in describe(SceneSettings))


@dataclass(frozen=True)
class Variant:
    """A method with its own options, under a label.

    `options` may also hold settings of the simulation, such as the order that suits this method.
    """

    label: str
    method: str
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return the variant typed as "tv" or "tv:weight=0.1,iterations=20"."""
        method, _, rest = (part.strip() for part in text.partition(":"))
        typed = re.split(r",\s*(?=[\w-]+\s*=)", rest) if rest else []
        options = [*options_of(method), *describe(SceneSettings)]
        return cls(" ".join([method, *typed]), method, parse_assignments(typed, options))


@dataclass(frozen=True)
class Grid:
    """Every variant on every scene, for every combination of the swept values.

    Attributes
    ----------
    scenes
        Names of built-in scenes, or pictures and measurements by name.
    sweep
        Values by name: a field of `SceneSettings`, or an option of any of the methods. The first
        is the x axis of the curves. A method without that option runs once, as a flat line.
    fixed
        One value by name, likewise. A variant's own options win over these, and `sweep` over both.
    """

    name: str
    scenes: Scenes
    variants: Sequence[Variant]
    sweep: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    fixed: Mapping[str, Any] = field(default_factory=dict)

    @property
    def sources(self) -> dict[str, Source | None]:
        """The scenes by name; None stands for a built-in one."""
        return dict(self.scenes) if isinstance(self.scenes, Mapping) else dict.fromkeys(self.scenes)


@dataclass(frozen=True)
class Study:
    """Grids that belong together. A case that several of them share runs once."""

    summary: str
    grids: Sequence[Grid]

    @property
    def options(self) -> dict[str, Option]:
        """All that can be swept or fixed in this study, by name."""
        return heeded_options(variant for grid in self.grids for variant in grid.variants)

    def only(
        self,
        *,
        grids: Collection[str] = (),
        variants: Collection[str] = (),
        scenes: Scenes = (),
    ) -> Self:
        """Return the study with just these grids and variants, on these scenes; empty means all.

        A variant is named by its label or, if no label matches, by its method.
        """
        _check_known("grid", grids, [grid.name for grid in self.grids])
        chosen = [grid for grid in self.grids if not grids or grid.name in grids]
        offered = [variant for grid in chosen for variant in grid.variants]
        labels = [variant.label for variant in offered]
        _check_known("variant", variants, labels + [variant.method for variant in offered])
        methods = set(variants).difference(labels)

        def wanted(variant: Variant) -> bool:
            return not variants or variant.label in variants or variant.method in methods

        narrowed = (
            _narrow(grid, scenes or grid.scenes, [*filter(wanted, grid.variants)])
            for grid in chosen
        )
        return replace(self, grids=[grid for grid in narrowed if grid.variants])

    def with_values(self, fixed: Mapping[str, Any], sweep: Mapping[str, Sequence[Any]]) -> Self:
        """Return the study with these values in every grid, in place of its own."""
        grids = []
        for grid in self.grids:
            kept = {name: values for name, values in grid.sweep.items() if name not in fixed}
            grids.append(replace(grid, sweep={**kept, **sweep}, fixed={**grid.fixed, **fixed}))
        return replace(self, grids=grids)


def heeded_options(variants: Iterable[Variant]) -> dict[str, Option]:
    """Return by name all that can be swept or fixed for at least one of `variants`."""
    found: dict[str, Option] = {}
    for entry in chain(describe(SceneSettings), *(options_of(one.method) for one in variants)):
        found.setdefault(entry.name, entry)
    return found


def _narrow(grid: Grid, scenes: Scenes, variants: list[Variant]) -> Grid:
    """Return `grid` without the values that were meant only for its other variants."""
    idle = heeded_options(grid.variants).keys() - heeded_options(variants)
    sweep = {name: values for name, values in grid.sweep.items() if name not in idle}
    fixed = {name: value for name, value in grid.fixed.items() if name not in idle}
    return Grid(grid.name, scenes, variants, sweep, fixed)


def _check_known(what: str, names: Collection[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            listed = "; ".join(dict.fromkeys(known))
            raise SpiError(f"The study has no {what} {name!r}; choose from: {listed}.")
