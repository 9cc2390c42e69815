"""The scores of a study against the swept value."""

from collections.abc import Sequence
from typing import Any

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QComboBox, QVBoxLayout, QWidget

from napari_spi.plugin.parts.form import narrow
from napari_spi.plugin.parts.panel import Panel
from napari_spi.workflows.compare.advice import Outlook
from napari_spi.workflows.compare.engine import Row
from napari_spi.workflows.compare.figures import axis_for
from napari_spi.workflows.compare.tables import SCORE_TITLES, charts, curves, score_names, x_name

_OUTLOOK = "Would more patterns help?"
_SCORES = {title: name for name, title in SCORE_TITLES.items()}


class Curves(QWidget):
    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self._panel = panel
        self._charts: dict[str, list[Row]] = {}
        self._outlook: Outlook | None = None
        self.plot: Any = None
        self.score = QComboBox(toolTip="What to plot.")
        self.chart = QComboBox(toolTip="The values of the other sweeps.", visible=False)
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(0, 4, 0, 0)
        for box in (self.score, self.chart):
            box.currentIndexChanged.connect(panel.guard(self._draw))
            narrow(box)
            self._column.addWidget(box)
        self._column.addStretch()

    def show_rows(self, rows: Sequence[Row], outlook: Outlook | None = None) -> None:
        self._charts, self._outlook = charts(rows), outlook
        titles = [SCORE_TITLES[name] for name in score_names(rows) if name != "data_range"]
        _refill(self.chart, list(self._charts))
        _refill(self.score, [*titles, _OUTLOOK] if outlook else titles)
        self.chart.setVisible(len(self._charts) > 1)
        if outlook and not rows[0].case.values:  # one point for each method makes no curve
            self.score.setCurrentText(_OUTLOOK)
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
            rows, title = self._charts[self.chart.currentText()], self.score.currentText()
            self._plot(curves(rows, _SCORES[title]), x_name(rows), title)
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


def _refill(box: QComboBox, entries: list[str]) -> None:
    """Keep the choice; a list that has not changed is left alone, since it may be open."""
    if entries != [*map(box.itemText, range(box.count()))]:
        chosen = box.currentText()
        with QSignalBlocker(box):
            box.clear()
            box.addItems(entries)
            box.setCurrentText(chosen)
