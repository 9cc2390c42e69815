"""A plot of a capture: a trace with its cuts, or the readings themselves."""

import numpy as np

from napari_spi.data import Measurement, Readings, Trace
from napari_spi.io.base import Content
from napari_spi.plugin.parts.panel import Panel
from napari_spi.plugin.parts.plot import COLOURS, Plot
from napari_spi.workflows.importing.measure import Capture

_MOST_POINTS = 2000
_MOST_CUTS = 120
_FIRST_EXPOSURES = 24  # on show at first, so that single cuts can be seen


class CapturePlot(Plot):
    """Draws only what is in view, so that ten million samples pan and zoom freely."""

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, height=135)
        self.setToolTip("Drag to pan, scroll to zoom, and double-click to see it all.")
        self.cuts = self.plot(pen="#88888890")  # between exposures
        self.signal = self.plot(pen=COLOURS[0])
        self.levels = self.plot(pen=COLOURS[1])  # each exposure's reading
        self._x = self._y = self._edges = self._readings = np.zeros(0)
        self._shown: object = None
        self.hideButtons()
        self.getAxis("bottom").setTickDensity(0.6)  # or long numbers run into each other
        self.setMouseEnabled(x=True, y=False)
        self.disableAutoRange()
        self.getViewBox().sigXRangeChanged.connect(self._redraw)

    def show_capture(self, content: Content, capture: Capture | None) -> None:
        """Show `content`, or what has been made of it. The view stays unless that has changed."""
        if isinstance(content, Measurement):
            content = content.readings or Readings(content.signals.reshape(-1, content.bands))
        if self._shown is (capture or content):
            return
        self._shown, self._edges = capture or content, np.zeros(0)
        if cut := capture and capture.cut:
            self._x, self._y, self._edges = cut.trace.time, cut.trace.data[cut.channel], cut.times
            self._readings = cut.readings.data * cut.readings.polarity
            self._name_axes(f"{len(self._readings)} exposures; time", "s", "signal", "V")
            first = self._edges[: _FIRST_EXPOSURES + 1]
            self._look_at(first[0] - 3 * np.diff(first).mean(), first[-1])
            return
        if isinstance(content, Trace):
            self._x, self._y = content.time, content.data[0]
            self._name_axes("time", "s", "signal", "V")
        elif isinstance(content, Readings):
            data = (capture.readings if capture else content).data
            self._y = data.reshape(len(data), -1).mean(axis=1)
            self._name_axes("exposure", "", "reading", "")
            self._x = np.arange(len(data), dtype=float)
        self._look_at(self._x[0], self._x[-1])

    def _name_axes(self, x: str, x_unit: str, y: str, y_unit: str) -> None:
        for side, text, unit in (("bottom", x, x_unit), ("left", y, y_unit)):
            self.getAxis(side).showLabel(False)  # or the last prefix would go on scaling the ticks
            self.getAxis(side).enableAutoSIPrefix(bool(unit))
            self.setLabel(side, text, unit)

    def mouseDoubleClickEvent(self, event: object) -> None:
        if len(self._x):
            self._look_at(self._x[0], self._x[-1])

    def _look_at(self, start: float, stop: float) -> None:
        self.setXRange(start, stop, padding=0.02)
        self._redraw()

    def _redraw(self) -> None:
        view = self.viewRange()[0]
        x, y = _outline(self._x, self._y, _within(self._x, view))
        self.signal.setData(x, y)
        if not len(y):
            return
        low, high = float(y.min()), float(y.max())
        self.setYRange(low, high, padding=0.05)
        part = _within(self._edges, view)
        edges, levels = self._edges[part], self._readings[part]
        if len(edges) > _MOST_CUTS:  # too dense to tell apart: just the run's two ends
            edges, levels = self._edges[[0, -1]], levels[:0]
        self.cuts.setData(edges.repeat(2), np.tile([low, high], len(edges)), connect="pairs")
        levels = levels[: max(0, len(edges) - 1)]
        ends = (edges[:-1, None] + np.diff(edges)[:, None] * (0.2, 0.8))[: len(levels)]
        self.levels.setData(ends.ravel(), levels.repeat(2), connect="pairs")


def _within(x: np.ndarray, view: list[float]) -> slice:
    first, last = np.searchsorted(x, np.asarray(view, x.dtype))
    return slice(max(0, first - 1), last + 1)


def _outline(x: np.ndarray, y: np.ndarray, part: slice) -> tuple[np.ndarray, np.ndarray]:
    """Return the points in `part`, or the lowest and highest of each group if they are many."""
    x, y = x[part], y[part]
    if len(x) <= _MOST_POINTS:
        return x, y
    starts = np.arange(0, len(x), 2 * len(x) // _MOST_POINTS)
    extremes = [np.minimum.reduceat(y, starts), np.maximum.reduceat(y, starts)]
    return x[starts].repeat(2), np.column_stack(extremes).ravel()
