"""The choice of patterns, which simulations, studies, exports and runs share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, cast

import numpy as np

from napari_spi.data import Encoding, Readings
from napari_spi.errors import SpiError
from napari_spi.options import Settings, option, typed_path
from napari_spi.patterns.bayer import Cell
from napari_spi.patterns.families import ALL_ORDERS, FAMILIES, FamilyName
from napari_spi.patterns.patterns import MAX_SIDE, Patterns

if TYPE_CHECKING:
    Order = str
else:
    Order = Literal[ALL_ORDERS]

FAMILY_HELP = (
    "The kind of patterns: hadamard, fourier, dct (cosines), haar (wavelets), s-matrix (cyclic "
    "masks) or scan (one lit pixel at a time)"
)


def usual_rate(family: str) -> float:
    """Return 10 %, or all of a set that has no coarse patterns to begin with."""
    return 1.0 if family in FAMILIES and not FAMILIES[family].has_scales else 0.1


def usual_encoding(patterns: Patterns) -> Encoding:
    """Return the way that labs show these patterns."""
    if patterns.kind.has_phases:
        return "4-step"
    return "pairs" if patterns.levels[0] < 0 else "single"


@dataclass(frozen=True, kw_only=True)
class PatternChoice(Settings):
    family: FamilyName = option("hadamard", f"{FAMILY_HELP}.", main=True)
    size: int = option(
        64,
        "Rows of the image, in pixels; a command also takes rows and columns, as 45x60.",
        low=1,
        high=MAX_SIDE,
        main=True,
    )
    columns: int | None = option(
        None,
        "Columns of the image, in pixels.",
        low=1,
        high=MAX_SIDE,
        main=True,
        unset="as the size",
    )
    order: Order | None = option(
        None,
        "The order of the patterns. raster goes through their indices row by row; for a point "
        "scan, choose the family scan.",
        main=True,
        unset="default",
    )
    rate: float | None = option(
        None,
        "The share of the whole set of patterns: 0.1 is 10 %.",
        low=0,
        high=1,
        main=True,
        unset="0.1, or 1 for s-matrix and scan",
    )
    bayer: Cell | None = option(
        None, "For colour: the cell size of the mosaic, in pixels.", main=True, unset="grey"
    )
    indices: str | None = option(
        None,
        "A file that lists the index (u, v) of each pattern or wave. All are shown, at any rate.",
        unset="none",
    )
    seed: int = option(0, "Seed of random patterns, and of simulated noise.", low=0, high=2**31 - 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rate is None:
            object.__setattr__(self, "rate", usual_rate(self.family))
        if self.indices:  # a run may resume from another folder
            object.__setattr__(self, "indices", str(typed_path(self.indices).absolute()))

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.columns or self.size

    @property
    def share(self) -> float:
        """The rate, which is never unset by now."""
        return cast(float, self.rate)

    @property
    def count(self) -> int:
        return len(self.patterns())

    def patterns(self) -> Patterns:
        if self.indices:
            return self._listed()
        return Patterns.of(
            self.family, self.shape, self.share, self.order, bayer=self.bayer, seed=self.seed
        )

    def _listed(self) -> Patterns:
        """Read the list as Import does, so that both mean the same patterns by it."""
        from napari_spi.workflows.importing import ImportSettings  # slow to import
        from napari_spi.workflows.importing.pattern_files import read_patterns

        shared = {name: getattr(self, name) for name in ("family", "size", "columns", "order")}
        settings = ImportSettings(patterns=self.indices, bayer=self.bayer, **shared)
        found = read_patterns(settings, Readings(np.ones(1)))
        if (found.family, found.shape) != (self.family, self.shape):
            rows, cols = self.shape
            raise SpiError(f"{self.indices} lists no {self.family} patterns of {rows}×{cols}.")
        return found
