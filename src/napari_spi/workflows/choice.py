"""The choice of patterns, which simulations, studies, exports and runs share."""

from dataclasses import dataclass

from napari_spi.options import Settings, option
from napari_spi.patterns.bayer import Cell
from napari_spi.patterns.orders import Order
from napari_spi.patterns.patterns import MAX_SIDE, Patterns, pattern_count


@dataclass(frozen=True, kw_only=True)
class PatternChoice(Settings):
    size: int = option(64, "Side of the image, in pixels.", low=2, high=MAX_SIDE, main=True)
    order: Order | None = option(
        None, "Order of the Hadamard patterns.", main=True, unset="default"
    )
    rate: float = option(0.1, "Patterns per pixel: 0.1 is 10 %.", low=0, high=1, main=True)
    bayer: Cell | None = option(
        None, "For colour: the cell size of the mosaic, in pixels.", main=True, unset="grey"
    )
    seed: int = option(0, "Seed of random patterns, and of simulated noise.", low=0, high=2**31 - 1)

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size

    @property
    def count(self) -> int:
        return pattern_count(self.rate, self.shape)

    def patterns(self) -> Patterns:
        return Patterns.hadamard(
            self.shape, self.rate, self.order, bayer=self.bayer, seed=self.seed
        )
