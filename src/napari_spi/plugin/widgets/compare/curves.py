"""The scores of a study against the swept value."""

from collections.abc import Sequence
from typing import Any

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QComboBox, QVBoxLayout, QWidget

from napari_spi.plugin.parts.panel import Panel
from napari_spi.workflows.compare.advice import Outlook
from napari_spi.workflows.compare.engine import Row
from napari_spi.workflows.compare.layout import axis_for
from napari_spi.workflows.compare.tables import SCORE_TITLES, curves, score_names, swept_names

_OUTLOOK = "Would more patterns help?"


class Curves(QWidget):
    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self._panel = panel
        self._rows: Sequence[Row] = ()
        self._outlook: Outlook | None = None
        self.plot: Any = None
        self.score = QComboBox(toolTip="What to plot.")
        self.score.currentIndexChanged.connect(panel.guard(self._draw))
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(0, 4, 0, 0)
        self._column.addWidget(self.score)

    def show_rows(self, rows: Sequence[Row], outlook: Outlook | None = None) -> None:
        self._rows, self._outlook = rows, outlook
        chosen = self.score.currentText()
        with QSignalBlocker(self.score):
            self.score.clear()
            for name in score_names(rows):
                if name != "data_range":
                    self.score.addItem(SCORE_TITLES[name], name)
            if outlook:
                self.score.addItem(_OUTLOOK)
            self.score.setCurrentText(_OUTLOOK if outlook and not swept_names(rows) else chosen)
        self._draw()

    def showEvent(self, event: Any) -> None:
        self._panel.guard(self._draw)()

    def _draw(self) -> None:
        if not self.isVisible():
            return
        if self._outlook and self.score.currentText() == _OUTLOOK:
            errors, noise = self._outlook.withheld, self._outlook.noise
            lines = {"tv, on the newest signals": errors, "noise": dict.fromkeys(errors, noise)}
            self._plot(lines, "patterns", SCORE_TITLES["withheld"])
        elif self.score.count():
            across = (swept_names(self._rows) or ["scene"])[0]
            lines = curves(self._rows, self.score.currentData())
            self._plot(lines, across, self.score.currentText())
        elif self.plot is not None:
            self.plot.show_curves({})

    def _plot(self, lines: dict[str, dict[Any, float]], across: str, upward: str) -> None:
        if self.plot is None:
            from napari_spi.plugin.parts.plot import Plot  # pyqtgraph is slow to import

            self.plot = Plot(self._panel, legend_below=True)
            self._column.addWidget(self.plot, 1)
        axis = axis_for(x for points in lines.values() for x in points)
        self.plot.show_curves({name: axis.place(points) for name, points in lines.items()})
        for curve in self.plot.curves.values():
            dots = {"symbolSize": 6, "symbolBrush": curve.opts["pen"], "symbolPen": None}
            curve.setData(*curve.getOriginalDataset(), symbol="o", **dots)
        self.plot.setLogMode(x=axis.logarithmic)
        self.plot.getAxis("bottom").setTicks([list(enumerate(axis.ticks))] if axis.ticks else None)
        self.plot.setLabels(bottom=across, left=upward)
        self.plot.enableAutoRange()
