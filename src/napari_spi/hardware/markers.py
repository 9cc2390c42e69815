"""White and black frames around a recorded sequence, which tell where in the trace it lies."""

import numpy as np

from napari_spi.calibration.traces.levels import Channel
from napari_spi.hardware.base import Glitch

_LEAD = np.array([1, 0, 1, 0, 1, 0, 1, 0], bool)
_TAIL = np.array([0, 1, 0, 1, 0, 1, 0, 1, 0], bool)
MARKERS = len(_LEAD) + len(_TAIL)
# Two clocks that differ by 200 ppm drift apart by less than half a frame over this many.
MOST_FRAMES_WITHOUT_SYNC = 2048


def with_markers(frames: np.ndarray) -> np.ndarray:
    all_on = np.ones_like(frames[0])
    lead, tail = (np.multiply.outer(marks, all_on) for marks in (_LEAD, _TAIL))
    return np.concatenate([lead, frames, tail])


def without_markers(levels: np.ndarray) -> np.ndarray:
    """Return the levels between the markers, if those read clearly white and black."""
    lead, between, tail = np.split(levels, [len(_LEAD), -len(_TAIL)])
    white, black = np.append(lead[_LEAD], tail[_TAIL]), np.append(lead[~_LEAD], tail[~_TAIL])
    if not white.min() - black.max() > (white.mean() - black.mean()) / 2 > 0:
        raise Glitch(
            "The black and white markers are not where they belong in the trace: "
            "a frame was dropped, or no light arrives."
        )
    return between


def frame_edges(signal: Channel, count: int, period: float) -> np.ndarray:
    """Return the edges of `count` frames, markers included, of about `period` samples each."""

    def match(marks: np.ndarray, starts: np.ndarray) -> np.ndarray:
        levels = signal.means(starts[:, None] + period * np.arange(len(marks) + 1))
        return levels @ (marks - marks.mean())

    before_tail = count - len(_TAIL)
    starts = np.arange(0, max(len(signal) - count * period, 0) + period, period / 4)
    together = match(_LEAD, starts) + match(_TAIL, starts + before_tail * period)
    # Each end is then placed on its own, since the modulator's clock is not the recorder's.
    leads = starts[together.argmax()] + period * np.linspace(-0.5, 0.5, 65)
    tails = leads + before_tail * period
    lead, tail = leads[match(_LEAD, leads).argmax()], tails[match(_TAIL, tails).argmax()]
    return lead + (tail - lead) / before_tail * np.arange(count + 1)
