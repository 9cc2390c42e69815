"""From whatever a file held to a measurement, for the Import widget and the command line."""

from dataclasses import dataclass
from typing import Literal

from napari_spi.errors import SpiError
from napari_spi.io.base import Thing
from napari_spi.measurement.cutting import cut_trace
from napari_spi.measurement.layout import Encoding, exposures_per_pattern
from napari_spi.measurement.measurement import Measurement
from napari_spi.measurement.raw import Readings, Trace
from napari_spi.options import Settings, option
from napari_spi.patterns.bayer import Bayer
from napari_spi.patterns.patterns import MAX_SIDE, Patterns

Order = Literal[
    "circular", "cake-cutting", "zigzag", "haar", "walsh", "natural", "colour", "random"
]


@dataclass(frozen=True, kw_only=True)
class ImportSettings(Settings):
    """How a capture was made. A file that holds its own patterns needs none of this."""

    size: int | None = option(
        None, "Rows of a pattern, in pixels.", low=1, high=MAX_SIDE, main=True, unset="not given"
    )
    order: Order | None = option(
        None, "The order in which the Hadamard patterns were shown.", main=True, unset="not given"
    )
    encoding: Encoding | None = option(
        None,
        "pairs: pattern, then complement; pairs-reversed: complement first; blocks: all patterns, "
        "then all complements; single: 0/1 patterns alone; signed: already subtracted.",
        main=True,
        unset="not given",
    )
    columns: int | None = option(
        None, "Columns of a pattern, in pixels.", low=1, high=MAX_SIDE, unset="as the size"
    )
    order_seed: int = option(0, "The seed of the random order.", low=0, high=2**31 - 1)
    patterns: str | None = option(
        None, "An index list, or a file or folder of patterns, instead of an order.", unset="none"
    )
    exposures: int | None = option(
        None, "How many exposures a trace holds; a pair is two.", low=1, high=2**24
    )
    channel: str | None = option(
        None, "The detector's channel or column: its name, or its number from 1."
    )
    sync_channel: str | None = option(
        None, "A channel with an edge at each new pattern.", unset="none"
    )
    bayer: Literal[1, 2, 4, 8] | None = option(
        None, "Cell size of the Bayer mosaic over the patterns, in pixels.", unset="no colour"
    )
    bayer_phase: Literal["RGGB", "GRBG", "GBRG", "BGGR"] = option(
        "RGGB", "The mosaic's top-left four cells as shown, row by row."
    )


def to_measurement(thing: Thing, settings: ImportSettings | None = None) -> Measurement:
    """Return the measurement in whatever `read` returned."""
    settings = settings or ImportSettings()
    if isinstance(thing, Measurement):
        return thing
    if not isinstance(thing, Trace | Readings):
        raise SpiError(f"This is a {type(thing).__name__}, not a capture of detector readings.")
    if not (settings.size and settings.order and settings.encoding):
        raise SpiError("Raw readings do not say how they were made; give size, order and encoding.")
    if isinstance(thing, Trace):
        thing = cut_trace(
            thing, settings.exposures, channel=settings.channel, sync_channel=settings.sync_channel
        )
    shape = (settings.size, settings.columns or settings.size)
    bayer = Bayer(settings.bayer, settings.bayer_phase) if settings.bayer else None
    patterns = Patterns.hadamard(shape, 1, settings.order, bayer=bayer, seed=settings.order_seed)
    count = max(1, len(thing) // exposures_per_pattern(settings.encoding))
    return Measurement.from_readings(thing, patterns[:count], settings.encoding)
