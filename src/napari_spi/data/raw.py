"""What instruments deliver, before any pattern is attached to it."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from napari_spi.data.records import Correction, as_corrections
from napari_spi.errors import SpiError, finite_array, frozen_copy


def one_each(values: ArrayLike | None, what: str, count: int, items: str) -> np.ndarray | None:
    """Return a number for each of `count` items, as given: uneven and unsorted ones are real."""
    if values is None:
        return None
    array = finite_array(values, what)
    if array.shape != (count,):
        raise SpiError(f"There are {array.size} {what} for {count} {items}.")
    return frozen_copy(array, np.float64)


def per_band(values: ArrayLike | None, bands: int, what: str) -> np.ndarray | None:
    """Return one number, or a spectrum, as (bands,)."""
    if values is None:
        return None
    array = finite_array(values, what).reshape(-1)
    if array.size not in (1, bands):
        raise SpiError(f"The {what} has {array.size} values, but there are {bands} band(s).")
    return frozen_copy(np.broadcast_to(array, bands), np.float64)


def same_wavelengths(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    """Whether two lists agree as far as text files keep them; unknown ones fit any."""
    if first is None or second is None:
        return True
    rounding = min(0.5, np.ptp(first) / len(first) / 4)  # in nm, and well within one band
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-5, atol=rounding)


def checked_table(values: ArrayLike, what: str) -> np.ndarray:
    """Return finite floats with one number, or one spectrum, per row."""
    table = finite_array(values, what)
    if table.ndim not in (1, 2):
        raise SpiError(
            f"The {what} must have the shape (count,) or (count, bands), not {table.shape}."
        )
    return frozen_copy(table, np.float32 if table.dtype == np.float32 else np.float64)


def band_count(table: np.ndarray) -> int:
    return 1 if table.ndim == 1 else table.shape[1]


def over_bands(table: np.ndarray) -> np.ndarray:
    """Return the sum of each row's bands."""
    return table.reshape(len(table), -1).sum(axis=1, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Trace:
    """An oscilloscope record.

    Parameters
    ----------
    data, time
        (channels, samples) or (samples,) in volts, and (samples,) in seconds.
    channels, metadata
        The channels' names, by default CH1 and so on, and JSON values from the file's header.

    Examples
    --------
    >>> spi.Trace([0.0, 1.2, 0.6], [0, 1e-3, 2e-3]).data.shape
    (1, 3)
    """

    data: np.ndarray
    time: np.ndarray
    channels: tuple[str, ...] = ()
    metadata: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        data = np.atleast_2d(finite_array(self.data, "trace"))
        time = finite_array(self.time, "times")
        if data.ndim != 2 or time.shape != data.shape[1:]:
            raise SpiError(f"A trace of shape {data.shape} does not fit {time.size} times.")
        channels = tuple(self.channels) or tuple(f"CH{n + 1}" for n in range(len(data)))
        if len(channels) != len(data):
            raise SpiError(f"There are {len(channels)} names for {len(data)} channel(s).")
        vars(self).update(data=data, time=time, channels=channels)


@dataclass(frozen=True, eq=False)
class Readings:
    """Raw detector values, one per exposure.

    Parameters
    ----------
    data, wavelengths, metadata
        (exposures,) or (exposures, bands); one wavelength per band in nm; JSON values.
    times
        (exposures,): when each began, in seconds.
    full_scale
        The value at which the detector clips.
    channel
        The index of the trace's channel that they were cut from.
    calibration
        What was done to obtain them.
    dark, white
        (bands,): the reading with no light, and a white target's all-on reading, as the
        instrument stored them. An import uses them unless it is given others.

    Examples
    --------
    >>> len(spi.Readings([[9, 8], [1, 1], [5, 4]], wavelengths=[900, 950]))
    3
    """

    data: np.ndarray
    wavelengths: np.ndarray | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    times: np.ndarray | None = None
    full_scale: float | None = None
    channel: int = 0
    calibration: tuple[Correction, ...] = ()
    dark: np.ndarray | None = None
    white: np.ndarray | None = None

    def __post_init__(self) -> None:
        data = checked_table(self.data, "readings")
        vars(self).update(
            data=data,
            wavelengths=one_each(self.wavelengths, "wavelengths", band_count(data), "band(s)"),
            times=one_each(self.times, "times", len(data), "readings"),
            calibration=as_corrections(self.calibration),
            dark=per_band(self.dark, band_count(data), "dark reading"),
            white=per_band(self.white, band_count(data), "white reading"),
        )

    @property
    def polarity(self) -> int:
        """−1 if the detector's own values were negated, since they fall with light; else 1."""
        return -1 if Correction("negated") in self.calibration else 1

    def with_bands(self, kept: np.ndarray) -> Self:
        """Return only the bands or columns with these indices."""
        spectra = {name: getattr(self, name) for name in ("wavelengths", "dark", "white")}
        spectra = {name: values[kept] for name, values in spectra.items() if values is not None}
        table = self.data.reshape(len(self), -1)
        return replace(self, data=table[:, kept[0] if len(kept) == 1 else kept], **spectra)

    def __getitem__(self, which: slice | np.ndarray) -> Self:
        times = None if self.times is None else self.times[which]
        return replace(self, data=self.data[which], times=times)

    def __len__(self) -> int:
        return len(self.data)
