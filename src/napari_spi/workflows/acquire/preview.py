"""The picture of a run so far."""

import math
from typing import Any

import numpy as np

from napari_spi.calibration.scheduled import decode_frame
from napari_spi.data import Geometry, Layout, Measurement, Reconstruction, Schedule, Shown
from napari_spi.hardware.base import Glitch
from napari_spi.hardware.frames import frames_of
from napari_spi.hardware.rig import Rig
from napari_spi.hardware.timings import sequencer_for
from napari_spi.io.formats.journal import Header
from napari_spi.patterns.patterns import Patterns

UNCHECKED = "Checking the rig; until it has passed, this first glimpse may be wrong."
_GLIMPSE_SIDE, _MOST_GLIMPSE_S = 4, 0.5  # in blocks; and what it may add to a run
_MOST_VALUES = 2**22  # of a cube; a larger one is previewed with its bands binned


def quick_picture(measurement: Measurement) -> Reconstruction:
    """Return the least-norm picture, which takes an instant."""
    from napari_spi.methods.run import Run  # slow to import

    return Run(measurement, "pinv", joint=False).finish()


class Preview:
    """One thread may `add` readings, cheaply, while another asks for the `picture`."""

    def __init__(self, header: Header, doubts: tuple[str, ...] = ()) -> None:
        self.doubts = doubts
        bands, wavelengths, pixels = header.bands, header.wavelengths, header.patterns.pixels
        self._starts = np.arange(0, bands, math.ceil(bands * pixels / _MOST_VALUES))
        self._sizes, self._repeats = np.diff(self._starts, append=bands), header.repeats
        self._so_far: tuple[Shown | Schedule | None, tuple[np.ndarray, ...]] = None, ()
        self._dark = 0 if header.dark is None else self._binned(np.asarray(header.dark))
        self._wavelengths = None if wavelengths is None else self._binned(wavelengths)
        self._is_cube = bands > 1 or wavelengths is not None
        self._geometry, self._series = header.geometry, bool(header.frame)

    def add(self, shown: Shown | Schedule, readings: np.ndarray) -> None:
        """Take the layout of the run so far, and the readings (exposures, bands) that are new.

        Of a time series, it takes the latest frame alone.
        """
        binned = self._binned(readings)
        light = binned.reshape(-1, self._repeats, binned.shape[1]).mean(axis=1) - self._dark
        earlier = () if self._series else self._so_far[1]
        self._so_far = shown, (*earlier, light.astype(np.float32))

    def picture(self) -> Reconstruction:
        shown, light = self._so_far
        assert shown is not None
        if isinstance(shown, Schedule):
            frame = decode_frame(shown.order[0], light[0], np.zeros(len(light[0]), bool))
            numbers, first = np.unique(frame.patterns, return_index=True)
            signals, patterns = frame.signals[first], shown.patterns[numbers]
        else:
            signals, patterns = shown.decode(np.concatenate(light)), shown.patterns
        if isinstance(shown, Layout) and shown.pair_slices:
            patterns = patterns.less_complements()
        signals = signals if self._is_cube else signals[:, 0]
        known: dict[str, Any] = {"geometry": self._geometry, "doubts": self.doubts, "judged": True}
        return quick_picture(Measurement(patterns, signals, self._wavelengths, **known))

    def _binned(self, values: np.ndarray) -> np.ndarray:
        if len(self._starts) == values.shape[-1]:
            return values
        return np.add.reduceat(values, self._starts, axis=-1) / self._sizes


def take_glimpse(
    rig: Rig, like: Patterns, wavelengths: np.ndarray | None, geometry: Geometry
) -> Preview | None:
    """Measure a black frame and the coarsest patterns alone, if the rig does that in a moment."""
    coarsest = np.argwhere(np.ones(np.minimum(like.shape, _GLIMPSE_SIDE)))
    coarsest = coarsest[coarsest.sum(axis=1) < _GLIMPSE_SIDE]  # the others hold little light
    seconds = (1 + len(coarsest)) * rig.timing.seconds(rig.modulator, rig.detector)
    if rig.timing.timing != "step" or seconds > _MOST_GLIMPSE_S:
        return None
    layout = Layout(Patterns.hadamard(like.shape, indices=coarsest), "single")
    frames = frames_of(layout)
    try:
        readings = sequencer_for(rig).measure(np.insert(frames, 0, 0, axis=0))
    except Glitch:  # the check tries again, and names the cause
        return None
    header = Header(
        layout.patterns, 1, rig.bands, wavelengths, None, readings[0], None, {}, geometry
    )
    glimpse = Preview(header, (UNCHECKED,))
    glimpse.add(layout, readings[1:])
    return glimpse
