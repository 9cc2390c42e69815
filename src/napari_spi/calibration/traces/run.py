"""Finds which slots of a trace are the run, and which way its light points."""

import numpy as np

from napari_spi.calibration.encodings import find_slip
from napari_spi.calibration.trends import jitter
from napari_spi.errors import SpiError

_LARGE = 0.2  # of the range of the levels


def find_run(levels: np.ndarray, exposures: int | None, markers: int) -> tuple[slice, list[str]]:
    """Return the slots after the idle lead-in and the markers, and a sentence for any surplus."""
    if len(levels) < 4:
        raise SpiError("The trace holds too few exposures to find a run in it.")
    start, stop = _active(levels)
    if markers:
        start += markers
        stop = stop if exposures else min(stop, _last_grey(levels[:stop]) + 1)
    if exposures is None:
        return slice(start, max(start + 1, stop)), []
    grey_stop = _last_grey(levels[:stop]) + 1
    if not markers and stop < len(levels) and 0 < grey_stop - exposures - start <= 64:
        skipped = grey_stop - exposures - start
        if _is_extreme(levels[start : grey_stop - exposures + 1], levels).all() and skipped > 1:
            return slice(grey_stop - exposures, grey_stop), [f"Skipped {skipped} markers."]
    if stop - start == exposures - 1 and start > 0 and (stop < len(levels) or start == 1):
        start -= 1
    if start + exposures > len(levels) or (stop < len(levels) and stop - start < exposures - 4):
        raise SpiError(
            f"The trace holds {stop - start} exposures, not {exposures}; check that number, and "
            "that the record covers the whole run."
        )
    surplus = stop - start - exposures - 2 * markers
    notes = (
        [f"Ignored what follows the first {exposures} exposures, as long as {surplus} more."]
        if surplus > 1
        else []
    )
    return slice(start, start + exposures), notes


def is_inverted(levels: np.ndarray, run: slice) -> bool:
    """Whether more light gives a lower voltage."""
    usual, reach = np.median(levels[run]), np.ptp(levels)
    first, idle = levels[run.start] - usual, np.median(levels[: run.start or 1]) - usual
    if min(abs(first), abs(idle)) > _LARGE * reach and first * idle < 0:
        # A dark lead-in, then the all-on pattern; unless the other way round puts dark at 0 V.
        return bool(first < 0) != bool(abs(levels[run.start]) < 0.05 * reach)
    if abs(usual) < 0.1 * reach:  # a balanced detector, whose all-on signal is the largest
        return bool(first < -0.6 * reach)
    return bool(levels.max() < 0.25 * reach and usual < -_LARGE * reach)


def _active(levels: np.ndarray) -> tuple[int, int]:
    """Return the first slot of the run, and the one after its last."""
    large = max(
        _LARGE * np.ptp(levels), 4 * jitter(levels) * (np.ptp(levels) > 20 * jitter(levels))
    )
    start = int((np.abs(levels - levels[0]) > large).argmax())
    idle = np.abs(levels - levels[-1]) <= large
    stop = len(levels) - int((~idle[::-1]).argmax())
    # Fine patterns also stay near one level, but it is the run's own.
    if not start + 12 < stop < len(levels) or _last_are_patterns(
        levels[start:stop], levels[stop:], large
    ):
        stop = len(levels)
    usual = np.median(levels[start:stop])
    if start == 1 and abs(levels[1] - usual) < 0.7 * abs(levels[0] - usual):
        return 0, stop  # no lead-in: that was the all-on pattern
    if start > 0 and abs(levels[0] - usual) > large and _pairs_begin(levels[start - 1 : stop]):
        start -= 1  # the first exposure looked like the lead-in
    return start, stop


def _last_are_patterns(run: np.ndarray, rest: np.ndarray, large: float) -> bool:
    if abs(np.median(run[-32:]) - np.median(rest)) < large:
        return True
    return len(rest) > 8 and np.std(rest[1:]) > 0.5 * large


def _pairs_begin(levels: np.ndarray) -> bool:
    """Whether pairs start at the first of `levels`, and clearly not at the second."""
    sums = (levels[1:] + levels[:-1])[2:130]
    steadier = len(sums) >= 16 and jitter(sums[::2]) < 0.5 * jitter(sums[1::2])
    return steadier or find_slip(levels[3:132]) is not None


def _is_extreme(some: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return np.minimum(some - levels.min(), levels.max() - some) < 0.15 * np.ptp(levels)


def _last_grey(levels: np.ndarray) -> int:
    """Return the last slot that is neither black nor white, as markers are."""
    return len(levels) - 1 - int((~_is_extreme(levels, levels))[::-1].argmax())
