"""A measurement: patterns and their signals, ready to reconstruct."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from napari_spi.calibration.corrections.corrector import Corrector
from napari_spi.data.layout import Encoding, Layout
from napari_spi.data.raw import Readings, band_count, checked_table, checked_wavelengths
from napari_spi.errors import SpiError, finite_array, frozen_copy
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
        What one pixel of a perfect white reads above dark, per band. For Bayer-coded patterns it
        holds three values: the gains of red, green and blue.
    corrections
        A sentence for each content done to the readings on their way to signals.
    metadata
        Device settings and provenance, as JSON values.
    reference
        A reference photodiode's value for each raw reading.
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
    reference: np.ndarray | None = None

    def __post_init__(self) -> None:
        signals = checked_table(self.signals, "signals")
        if len(signals) != len(self.patterns):
            raise SpiError(f"There are {len(signals)} signals for {len(self.patterns)} patterns.")
        object.__setattr__(self, "signals", signals)
        if self.patterns.bayer and self.bands > 1:
            raise SpiError(f"Bayer-coded patterns need one band, but there are {self.bands}.")
        object.__setattr__(self, "wavelengths", checked_wavelengths(self.wavelengths, self.bands))
        object.__setattr__(self, "dark", per_band(self.dark, self.bands, "dark reading"))
        channels = 3 if self.patterns.bayer else self.bands
        object.__setattr__(self, "white", per_band(self.white, channels, "white reference"))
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
        reference: ArrayLike | None = None,
        runs: int = 1,
        repeats: int = 1,
        series: bool = False,
        correct_drift: bool = True,
        correct_faults: bool = True,
    ) -> Self:
        """Turn raw readings into signals. See `Layout` for the encodings, runs and repeats.

        Clean readings pass unchanged; whatever else is done is listed in `corrections`.

        Parameters
        ----------
        readings
            If their metadata holds "full_scale", readings that reach it count as clipped.
        reference
            A reference photodiode's value for each reading, above its own dark level.
        series
            Keep the runs apart, as the bands of the result, instead of averaging them.
        correct_drift
            Divide out the lamp's drift and flicker, back to its level at the start.
        correct_faults
            Recover clipped readings from their complements, and leave out dropouts.
        """
        if not isinstance(readings, Readings):
            readings = Readings(finite_array(readings, "readings"))
        layout, bands = Layout(patterns, encoding, runs, repeats), band_count(readings.data)
        if series and (bands > 1 or patterns.bayer):
            raise SpiError("Only grey runs can form a time series; choose one run at a time.")
        dark = per_band(dark, bands, "dark reading")
        if reference is not None:
            reference = checked_table(reference, "reference")
            if reference.shape != (len(readings),):
                raise SpiError(
                    f"There are {reference.size} reference values for {len(readings)} readings."
                )
        corrector = Corrector(layout, dark, drift=correct_drift, faults=correct_faults)
        measured, signals = corrector.signals(readings, reference, series)
        return cls(
            measured,
            signals,
            None if series else readings.wavelengths,
            readings,
            layout,
            dark,
            None if white is None else np.asarray(white),
            (*readings.metadata.get("corrections", ()), *corrector.notes),
            reference=reference,
        )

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
