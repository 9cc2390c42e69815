"""Solves frames together: total variation in each, and from each to the next along the motion.

Videos are (frames, images, channels, rows, cols), and signals (frames, images, M).
"""

import numpy as np

from napari_spi.methods.temporal.motion import Motion, applied, blurred
from napari_spi.methods.variation import RELAXATION, TotalVariation, gradient
from napari_spi.patterns.patterns import Patterns

FREE = np.float32(1e9)  # the weight that frees an image from a signal
_TIME_STEP = 2.25  # of the dual variable of the changes, over that of the edges
_FLATTEST = 0.01  # of the range, per pixel


class AlongMotion(TotalVariation):
    """Adds Σ cost·|change along the motion| to the total variation, once told to `follow`."""

    def __init__(self, patterns: Patterns, signals: np.ndarray, start: np.ndarray) -> None:
        batch = start.reshape(-1, *start.shape[2:])
        super().__init__(patterns, signals.reshape(len(batch), -1), batch, step_factor=0.5)
        self._shape, self._motion = start.shape, None
        self._changes = np.zeros_like(start[1:])  # their dual variable
        self._known_changes: np.ndarray | float = 0

    def follow(self, motion: Motion, cost: np.ndarray) -> None:
        self._motion, self._limit = motion.change, self._step_size * cost
        self._dual_step = np.float32(1 / (8 + 4 * _TIME_STEP))

    def advance(self, weight: np.ndarray, steps: int) -> np.ndarray:
        """Take so many steps with `weight` (frames, images, 1 or M), and return the video."""
        for _ in range(steps):
            video = self.step(weight.reshape(-1, weight.shape[-1]))
        return video.reshape(self._shape)

    def _pull(self) -> np.ndarray:
        pulled = super()._pull()
        if self._motion is not None:
            pulled -= applied(self._motion.T, self._changes).reshape(pulled.shape)
        return pulled

    def _ascend(self, ahead: np.ndarray) -> None:
        if self._motion is not None:
            changes = applied(self._motion, ahead.reshape(self._shape)) + self._known_changes
            changes *= np.float32(_TIME_STEP)
            changes += self._changes
            np.minimum(np.maximum(changes, -self._limit, out=changes), self._limit, out=changes)
            self._relax(self._changes, changes, RELAXATION)
        super()._ascend(ahead)


class Corrections(AlongMotion):
    """The changes that bring a finished `video` to agree along its motion.

    They are smooth, except at its edges, where it is least sure.
    """

    def __init__(self, patterns: Patterns, video: np.ndarray) -> None:
        nothing = np.zeros((*video.shape[:2], len(patterns)), np.float32)
        super().__init__(patterns, nothing, np.zeros_like(video))
        self._video, slopes = video, np.empty((2, *self._image.shape), np.float32)
        gradient(np.ascontiguousarray(video), slopes)
        self._spread = np.sqrt(blurred(np.mean(slopes**2, axis=2).sum(0), 1) + _FLATTEST**2)

    def follow(self, motion: Motion, cost: np.ndarray) -> None:
        super().follow(motion, cost)
        self._known_changes = self._dual_step * applied(motion.change, self._video)
        self._kept = RELAXATION / (1 + self._dual_step / self._step_size * self._spread[:, None])

    def advance(self, weight: np.ndarray, steps: int) -> np.ndarray:
        return self._video + super().advance(weight, steps)

    def _pace(self, edges: np.ndarray) -> np.ndarray:
        return self._kept
