"""Whether new readings would belong with those of an earlier run."""

import numpy as np

from napari_spi.data.raw import same_wavelengths
from napari_spi.errors import SpiError
from napari_spi.hardware.checks import CheckedMeasurer, halves
from napari_spi.hardware.rig import Rig
from napari_spi.workflows.acquire.run_file import EarlierRun

_COMPARED_PATTERNS = 12
_ALLOWED_CHANGE = 0.005  # of all the light


def require_same_devices(rig: Rig, earlier: EarlierRun) -> None:
    before = earlier.measurement
    if tuple(rig.area(earlier.plan.shape).bounds) != before.geometry.area:
        raise SpiError("The modulator has another resolution than when the run began.")
    then, now = before.wavelengths, rig.detector.wavelengths
    if rig.bands != before.bands or not same_wavelengths(then, now):
        raise SpiError("The detector has other bands than when the run began.")


def require_same_scene(measurer: CheckedMeasurer, earlier: EarlierRun) -> None:
    """Measure the first patterns again; only the lamp's brightness may have changed."""
    plan, count = earlier.plan, min(earlier.done, _COMPARED_PATTERNS)
    if count < 2 or not measurer.sequencer.rig.timing.check:
        return
    # The all-on pattern is left out, since it may have clipped.
    old = halves(earlier.readings.data[: 2 * plan.repeats * count].reshape(count, -1))[1:]
    new = halves(measurer.measure(plan.patterns()[1:count], 1).reshape(count - 1, -1))
    dark = earlier.measurement.dark
    old_light = np.median(old.sum(axis=1)) - 2 * (measurer.dark if dark is None else dark).mean()
    new_light = np.median(new.sum(axis=1)) - 2 * measurer.dark.mean()
    change = np.abs(np.diff(new) - np.diff(old) * new_light / old_light).max()
    if change > _ALLOWED_CHANGE * new_light + 1.5 * measurer.tolerance:
        raise SpiError(
            "The scene or the alignment has changed since the run began, "
            "so new readings would not fit the old ones."
        )
