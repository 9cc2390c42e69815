"""Refuses a result that would not fit in memory, before any work starts."""

import math

from napari_spi.data.measurement import Measurement
from napari_spi.errors import SpiError

_ALWAYS_FITS = 2**26  # bytes
_PEAK_PER_RESULT = 2


def check_memory(measurement: Measurement, binning: int) -> None:
    """Raise if the cube, already binned by `binning`, is too large; name a binning that fits."""
    per_band = _PEAK_PER_RESULT * 4 * measurement.patterns.pixels
    needed = per_band * measurement.bands
    if needed <= _ALWAYS_FITS:
        return
    import psutil

    free = psutil.virtual_memory().available
    if needed > free:
        fitting = binning * math.ceil(measurement.bands / max(1, free // per_band))
        raise SpiError(
            f"This cube needs {needed / 1e9:.1f} GB of memory, but {free / 1e9:.1f} GB is free; "
            f"set binning to {fitting}, or narrow the wavelength range."
        )
