"""A measurement: patterns and their signals, ready to reconstruct."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from napari_spi.errors import SpiError, finite_array, frozen_copy
from napari_spi.measurement.layout import Encoding, Layout
from napari_spi.measurement.raw import Readings, band_count, checked_table, checked_wavelengths
from napari_spi.patterns.patterns import Patterns


@dataclass(frozen=True, eq=False)
class Measurement:
    """Patterns and their signals.

    Attributes
    ----------
    signals
        (M,) or (M, bands): the sum of each pattern times the scene.
    wavelengths
        One per band in nm, in any order, or None.
    readings, layout
        The raw readings, untouched, and how they map to the patterns shown.
    dark
        The detector's reading with no light, per band.
    white
        What one pixel of a perfect white reads above dark, per band.
    corrections
        A sentence for each thing done to the readings on their way to signals.
    metadata
        Device settings and provenance, as JSON values.
    """

    patterns: Patterns
    signals: np.ndarray
    wavelengths: np.ndarray | None = None
    readings: Readings | None = None
    layout: Layout | None = None
    dark: np.ndarray | None = None
    white: np.ndarray | None = None
    corrections: tuple[str, ...] = ()
    metadata: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        signals = checked_table(self.signals, "signals")
        if len(signals) != len(self.patterns):
            raise SpiError(f"There are {len(signals)} signals for {len(self.patterns)} patterns.")
        object.__setattr__(self, "signals", signals)
        if self.patterns.bayer and self.bands > 1:
            raise SpiError(f"Bayer-coded patterns need one band, but there are {self.bands}.")
        object.__setattr__(self, "wavelengths", checked_wavelengths(self.wavelengths, self.bands))
        object.__setattr__(self, "dark", per_band(self.dark, self.bands, "dark reading"))
        object.__setattr__(self, "white", per_band(self.white, self.bands, "white reference"))
        object.__setattr__(self, "corrections", tuple(self.corrections))

    @classmethod
    def from_readings(
        cls,
        readings: Readings | ArrayLike,
        patterns: Patterns,
        encoding: Encoding,
        *,
        dark: ArrayLike | None = None,
        white: ArrayLike | None = None,
    ) -> Self:
        """Turn raw readings into signals. See `Layout` for the encodings."""
        if not isinstance(readings, Readings):
            readings = Readings(finite_array(readings, "readings"))
        layout, bands = Layout(patterns, encoding), band_count(readings.data)
        dark = per_band(dark, bands, "dark reading")
        measured, signals = layout.decode(readings.data, 0.0 if dark is None else dark)
        white = per_band(white, bands, "white reference")
        return cls(measured, signals, readings.wavelengths, readings, layout, dark, white)

    def __len__(self) -> int:
        return len(self.patterns)

    def __getitem__(self, which: slice | np.ndarray) -> Self:
        """Return only these patterns' signals; the raw readings stay whole."""
        return replace(self, patterns=self.patterns[which], signals=self.signals[which])

    def __repr__(self) -> str:
        return f"<Measurement of {self.bands} band(s) with {self.patterns}>"

    @property
    def bands(self) -> int:
        return band_count(self.signals)

    @property
    def offset_known(self) -> bool:
        """Whether the signals fix the scene's mean level."""
        return bool(self.patterns.sums.any())


def per_band(values: ArrayLike | None, bands: int, what: str) -> np.ndarray | None:
    """Return one number, or a spectrum, as (bands,)."""
    if values is None:
        return None
    array = finite_array(values, what).reshape(-1)
    if array.size not in (1, bands):
        raise SpiError(f"The {what} has {array.size} values, but there are {bands} band(s).")
    return frozen_copy(np.broadcast_to(array, bands), np.float64)
