"""The losses of a run, as it goes."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from napari_spi.plugin.parts.panel import Column, Panel

Curves = dict[str, tuple[np.ndarray, np.ndarray]]

_MOST_POINTS = 200
_HEIGHT = 100  # of each plot, without the axis below the last
_AXIS_HEIGHT, _AXIS_WIDTH = 40, 64


def loss_curves(history: Mapping[str, Sequence[float] | np.ndarray]) -> Curves:
    """Return (steps, loss) by name. A long history becomes means, which also shows its trend.

    Call it in the worker, where it spares the window the import of pyqtgraph.
    """
    curves = {}
    for name, losses in history.items():
        import_module("napari_spi.plugin.parts.plot")
        width = len(losses) // _MOST_POINTS + 1
        means = np.reshape(losses[: len(losses) // width * width], (-1, width)).mean(axis=1)
        curves[name] = (width * np.arange(1, len(means) + 1), means)
    return curves


class LossPlots(Column):
    """One plot for each loss, since a shared axis would flatten all but one. `plots` is by name."""

    def __init__(self, panel: Panel) -> None:
        super().__init__(spacing=0)
        self.hide()
        self._panel = panel
        self.plots: dict[str, Any] = {}

    def show_curves(self, curves: Curves) -> None:
        """Show what `loss_curves` returned; with nothing to show, take no room."""
        if curves and list(curves) != list(self.plots):
            self._build(list(curves))
        for name, (steps, losses) in curves.items():
            title, y = ("log₁₀ loss", np.log10(losses)) if losses.min() > 0 else ("loss", losses)
            self.plots[name].show_curves({name: (steps, y)})
            self.plots[name].setLabel("left", title)
        self.setVisible(bool(curves))

    def _build(self, names: list[str]) -> None:
        from napari_spi.plugin.parts.plot import Plot  # pyqtgraph is slow to import

        for plot in self.plots.values():
            plot.hide()
            plot.deleteLater()
        self.plots = {}
        for name in names:
            last = name == names[-1]
            height = _HEIGHT + last * _AXIS_HEIGHT
            plot = self.plots[name] = self.add(Plot(self._panel, height=height))
            plot.setLabel("bottom", "step")
            plot.showAxis("bottom", last)
            plot.getAxis("left").setWidth(_AXIS_WIDTH)  # so that their steps line up
