"""The detector's live signal."""

import time
from collections import deque

import numpy as np

from napari_spi.hardware.rig import Rig
from napari_spi.plugin.parts.panel import Panel, sentence
from napari_spi.plugin.parts.plot import Plot

_HISTORY = 100  # readings of a photodiode
_WARNING_S = 1.0
_WARNING_STYLE = "color: #e5534b; font-weight: bold;"


class LiveSignal:
    """A `plot` of the newest spectrum or of the last readings, and their `level` in words."""

    def __init__(self, panel: Panel) -> None:
        self.plot, self.level = Plot(panel, height=130), sentence("")
        self.plot.legend.setVisible(False)
        self.plot.setMaximumHeight(130)
        self._history: deque[float] = deque(maxlen=_HISTORY)
        self._shown: np.ndarray | None = None
        self._warn_until = 0.0
        self.clear()

    def clear(self) -> None:
        self._history.clear()
        self._shown = None
        self.plot.show_curves({})
        self._say("Not connected.", "")

    def update(self, rig: Rig) -> None:
        reading, detector = rig.latest, rig.detector
        if reading is None or reading is self._shown:
            return
        self._shown = reading
        if len(reading) == 1:
            self._history.append(reading[0])
            x, y = np.arange(1 - len(self._history), 1), np.array(self._history)
        else:
            known = detector.wavelengths is not None
            x, y = detector.wavelengths if known else np.arange(len(reading)), reading
        self.plot.show_curves({"signal": (x, y)})
        if saturated := np.count_nonzero(reading >= detector.full_scale):
            where = f" in {saturated} of {len(reading)} bands" if len(reading) > 1 else ""
            self._say(f"Saturated{where}: lower the exposure.", _WARNING_STYLE)
            self._warn_until = time.monotonic() + _WARNING_S
        elif time.monotonic() > self._warn_until:
            limit = f" of {detector.full_scale:.5g}" if np.isfinite(detector.full_scale) else ""
            self._say(f"{'Peak' if len(reading) > 1 else 'Signal'}: {reading.max():.5g}{limit}", "")

    def _say(self, text: str, style: str) -> None:
        self.level.setText(text)
        if style != self.level.styleSheet():
            self.level.setStyleSheet(style)
