"""Corrections of readings without complements, which reveal less than pairs do."""

import numpy as np

from napari_spi.calibration import trends
from napari_spi.calibration.corrections import lamp
from napari_spi.calibration.corrections.run import FEWEST_PATTERNS, RunState
from napari_spi.patterns.patterns import Patterns

_FULL_SCALES = [2**bits - 1 for bits in (10, 12, 14, 15, 16)]
_UNKNOWN_LEVEL = "so the picture's mean level is unknown"


def correct_single(run: RunState, drift: bool, faults: bool) -> None:
    """Correct 0/1 patterns shown alone. Each fine one passes half of all the light."""
    patterns = run.layout.patterns
    all_on, brightness = patterns.all_on, run.brightness
    others = ~all_on & ~run.clipped
    if patterns.family == "dense" or not all_on.any() or others.sum() < 4 * FEWEST_PATTERNS:
        if faults:
            run.leave_out(run.clipped, "whose readings clipped")
            if patterns.family != "dense" and not run.usable[all_on].all():
                run.usable[:] = False  # every signal depends on the all-on reading
        return
    half = np.median(brightness[others])
    if half <= 0 or trends.scatter(brightness[others] - half) == 0:
        return
    if faults:
        run.leave_out(run.clipped & ~all_on, "whose readings clipped")
        run.leave_out(_dropouts(brightness / half, all_on), "where the light dropped out")
    others &= run.usable
    drifted = drift and any([lamp.remove_drift(run), lamp.remove_wander(run)])
    brightness = run.brightness
    half = np.median(brightness[others])
    mismatch = np.abs(brightness[all_on] / 2 - half).max()
    wrong = mismatch > 2 * trends.scatter(brightness[others] - half) or run.clipped[all_on].any()
    if not (drifted or (faults and wrong)):
        return
    # Any error of the all-on reading would enter every signal, and pile up in one pixel.
    run.light[all_on] = 2 * _usual_spectrum(run.light[others], brightness[others], half)
    if not wrong or mismatch < 0.01 * half:
        return
    if run.highest[all_on].any():
        run.leave_out(run.highest & ~all_on, "whose readings clipped")
    if run.dark_known:
        run.notes.append("Recovered the clipped or faulty all-on reading from the other readings.")
    else:
        run.usable[all_on] = False
        run.notes.append(
            "Left out the all-on reading, which is not twice the others, as when it clips or the "
            f"dark reading is missing, {_UNKNOWN_LEVEL}; give a dark reading to recover it."
        )


def correct_signed(run: RunState) -> None:
    """Leave out signals that clipped. Nothing can recover the all-on one."""
    patterns, signals = run.layout.patterns, run.brightness
    all_on = patterns.all_on
    run.leave_out(run.clipped & ~all_on, "whose readings clipped")
    if not all_on.any() or len(patterns) < FEWEST_PATTERNS:
        return
    total = signals[all_on].min()
    if run.clipped[all_on].any() or (
        0 < signals[~all_on].max(initial=0) <= total
        and (_at_full_scale(patterns, total, signals) or _needs_negative_light(patterns, signals))
    ):
        run.usable[all_on] = False
        run.notes.append(f"Left out the all-on reading, which clipped, {_UNKNOWN_LEVEL}.")


def _dropouts(level: np.ndarray, all_on: np.ndarray) -> np.ndarray:
    """Return three or more dark readings in a row, and the one on either side."""
    # A small object also gives dark readings, but then as many that hold all the light.
    if np.mean(level < 0.3) > 0.2 or (level[~all_on] > 1.7).any():
        return np.zeros(len(level), bool)
    middles = np.convolve(level < 0.3, np.ones(3), "same") == 3
    return (np.convolve(middles, np.ones(5), "same") > 0) & ~all_on


def _usual_spectrum(light: np.ndarray, brightness: np.ndarray, usual: float) -> np.ndarray:
    distance = np.abs(brightness - usual)
    spectrum = light[distance <= np.median(distance)].mean(axis=0, dtype=np.float64)
    return spectrum * (usual / spectrum.sum())


def _at_full_scale(patterns: Patterns, total: float, signals: np.ndarray) -> bool:
    """Whether measured counts stop at a converter's limit, or at a sum of 8-bit limits."""
    # Exact signals of a scene of whole numbers are all odd or all even; measured counts are not.
    counts = not (signals % 1).any() and ((signals - total) % 2).any()
    if not counts or total in _FULL_SCALES:
        return bool(counts)
    # One total in 255 is such a sum by chance, so the picture must also dip below black.
    return bool(total % 255 == 0 and patterns.operator.pinv(signals).min() < 0)


def _needs_negative_light(patterns: Patterns, signals: np.ndarray) -> bool:
    """Whether a coarse picture with this all-on signal is darker than black in places."""
    if patterns.family != "hadamard":
        return False
    noise = trends.scatter(signals)
    for side in (2, 4, 8):
        coarse = patterns.table.max(axis=1) < side
        if len(np.unique(patterns.table[coarse], axis=0)) < side**2:
            break
        blocks = Patterns.hadamard(side, indices=patterns.table[coarse]).operator
        picture = blocks.pinv(signals[coarse])
        if picture.min() < -0.05 * picture.max() - 5 * noise / side:
            return True
    return False
