"""The part of a measurement that a reconstruction uses: its first patterns, and some bands."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from napari_spi.data.measurement import Measurement, unbroadcast
from napari_spi.errors import SpiError


class Selection(NamedTuple):
    """The first `percent` of the patterns, and a range of bands, binned. By default, all."""

    percent: float = 100.0
    wavelength_min: float | None = None
    wavelength_max: float | None = None
    binning: int = 1

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Return the selection among a method's options."""
        return cls(**{name: options[name] for name in cls._fields if name in options})

    def apply(self, measurement: Measurement) -> Measurement:
        """Keep the bands within the range, in nm, and average each `binning` neighbours.

        Bands keep their order, except that binning sorts wavelengths that turn back on themselves.
        The last bin may hold fewer bands.
        """
        if self.percent < 100:
            measurement = measurement[: max(1, round(len(measurement) * self.percent / 100))]
        shortest, longest, binning = self.wavelength_min, self.wavelength_max, self.binning
        if not measurement.spectral or (shortest is None and longest is None and binning == 1):
            return measurement
        wavelengths, kept = measurement.wavelengths, np.arange(measurement.bands)
        if wavelengths is not None:
            low = -np.inf if shortest is None else shortest
            high = np.inf if longest is None else longest
            kept = kept[(wavelengths >= low) & (wavelengths <= high)]
            if not len(kept):
                raise SpiError(
                    f"No band lies from {low:g} to {high:g} nm; the measurement covers "
                    f"{wavelengths.min():g} to {wavelengths.max():g} nm."
                )
            if binning > 1 and (np.diff(wavelengths[kept]) > 0).any():
                kept = kept[np.argsort(wavelengths[kept], kind="stable")]
        elif shortest is not None or longest is not None:
            raise SpiError("The measurement has no wavelengths, so no range of them can be chosen.")
        starts = np.arange(0, len(kept), binning)
        sizes = np.diff(starts, append=len(kept))

        def binned(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values[..., kept], starts, axis=-1) / sizes

        dark, white, noise = measurement.dark, measurement.white, measurement.noise
        if noise is not None:
            noise = unbroadcast(noise)
            noise = np.broadcast_to(noise, (*noise.shape[:-1], measurement.bands))
        return replace(
            measurement,
            signals=binned(measurement.signals),
            noise=None if noise is None else np.sqrt(binned(noise**2) / sizes),
            wavelengths=None if wavelengths is None else binned(wavelengths),
            dark=None if dark is None else binned(dark),
            white=None if white is None else binned(white),
        )
