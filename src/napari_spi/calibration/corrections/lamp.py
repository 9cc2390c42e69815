"""Corrections of a lamp whose changes show in the readings themselves.

Every fine pattern passes half of all the light, so whatever runs smoothly through the readings is
either the lamp's or comes from a small part of the scene. The picture tells which.
"""

import numpy as np

from napari_spi.calibration import trends
from napari_spi.calibration.corrections.run import RunState, bridged, drift_note
from napari_spi.calibration.corrections.sines import Sines

_FEWEST_READINGS = 64
_MOST_SINES = 8


def remove_ripple(run: RunState) -> None:
    """Divide out the steady sines, such as mains hum, that make the picture rougher."""
    if not _shows_the_lamp(run):
        return
    fit, gain = Sines(run.brightness), np.ones(len(run.light))
    for _ in range(_MOST_SINES):
        if not fit.add_clearest() or fit.drift.min() < 2 * np.abs(fit.ripple).max():
            break
        trial = 1 + fit.ripple / fit.drift
        if not _is_better(run, fit.drift * trial, fit.drift * gain):
            break
        gain = trial
    if np.ptp(gain) > 0:
        run.light /= gain[:, None]
        run.notes.append(f"Removed a ripple of {50 * np.ptp(gain):.2g} % from the readings.")


def remove_drift(run: RunState) -> bool:
    """Divide out a slow trend, back to its level at the start; return whether there was one."""
    levels = _levels(run)
    trend = trends.polynomial_trend(levels)
    if trend.min() <= 0 or np.ptp(trend) <= 4 * trends.scatter(levels - trend):
        return False
    # An object in the top-left corner also leaves a trend, but one that needs no negative light.
    picture = _picture(run)
    if picture.min() > -0.15 * picture.max():
        return False
    run.light /= (trend / trend[0])[:, None]
    run.notes.append(drift_note(trend, "the level of the readings"))
    return True


def remove_wander(run: RunState) -> bool:
    """Divide out irregular changes that put negative light into the picture, if there are any."""
    if not _shows_the_lamp(run):
        return False
    picture = _picture(run)
    darkest, brightest = np.quantile(picture, [0.002, 0.99])
    if darkest > -0.3 * brightest:
        return False
    walk = trends.random_walk(_levels(run))
    if walk is None or walk.min() <= 0:
        return False
    gain = np.where(run.exposures_of(run.layout.patterns.all_on), 1, walk / np.median(walk))
    if not _is_better(run, gain, 1.0):
        return False
    run.light /= gain[:, None]
    run.notes.append(
        f"Reduced a lamp wander of {100 * gain.std():.2g} % rms; only pairs or a reference "
        "channel can remove all of it."
    )
    return True


def _shows_the_lamp(run: RunState) -> bool:
    brightness = run.brightness
    usual = np.median(brightness)
    enough = len(brightness) >= _FEWEST_READINGS and run.layout.patterns.family != "dense"
    bright = usual > 3 * trends.scatter(brightness - usual)
    return bool(enough and bright and run.usable.mean() > 0.5)


def _levels(run: RunState) -> np.ndarray:
    """Return the brightness of each exposure, bridging faulty ones and the all-on pattern's."""
    return bridged(run.brightness, run.exposures_of(run.usable & ~run.layout.patterns.all_on))


def _picture(run: RunState, lamp: np.ndarray | float = 1.0) -> np.ndarray:
    patterns, signals = run.layout.decode(run.brightness / lamp)
    return patterns.operator.pinv(np.where(run.usable, signals, 0).astype(np.float32))


def _is_better(run: RunState, lamp: np.ndarray, other: np.ndarray | float) -> bool:
    """Whether `lamp` gives a smoother picture than `other`, and steadier sums of any pairs."""
    if run.layout.encoding in ("pairs", "pairs-reversed"):
        sums = [(run.brightness / each).reshape(-1, 2).sum(axis=1) for each in (lamp, other)]
        if _roughness(sums[0]) >= _roughness(sums[1]):
            return False
    return _roughness(_picture(run, lamp)) < _roughness(_picture(run, other))


def _roughness(values: np.ndarray) -> float:
    return float(sum(np.abs(np.diff(values, axis=axis)).sum() for axis in range(values.ndim)))
