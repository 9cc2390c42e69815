"""The inspector's plot: live spectra over cached pinned ones, and a band marker."""

from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QGraphicsItem, QWidget

from napari_spi.errors import SpiError
from napari_spi.io.atomic import atomic_path
from napari_spi.plugin.parts.panel import Panel
from napari_spi.plugin.parts.plot import COLOURS, Plot
from napari_spi.workflows.spectra import Spectrum

MOST_MARKED = 12  # more would be a tangle, with a legend taller than the plot
_PLOT_HEIGHT, _LEGEND_ROW = 230, 15
_PNG_ZOOM = 3
_LONGEST_NAME = 44


class SpectrumChart(Plot):
    """Emits `band_chosen` with a wavelength when the user drags the marker or clicks the plot."""

    band_chosen = Signal(float)

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, "wavelength (nm)", height=_PLOT_HEIGHT, legend_below=True)
        self.live: list[Any] = []
        self._drawn: list[Any] = []
        self.marker = pg.InfiniteLine(movable=True, pen="#888888", hoverPen=COLOURS[1])
        self.marker.setZValue(2)
        self.marker.setToolTip("The band on show. Drag it, or click the plot.")
        self.addItem(self.marker, ignoreBounds=True)
        self.marker.sigDragged.connect(lambda: self.band_chosen.emit(self.marker.value()))
        self.scene().sigMouseClicked.connect(self._on_click)

    def rebuild(self, live_names: Sequence[str], marked: Sequence[Spectrum]) -> None:
        """Draw the marked spectra, and make room for a live one of each name."""
        for item in self._drawn:
            self.removeItem(item)
        self._drawn.clear()
        self.legend.clear()
        self.live = [self._curve(name, index) for index, name in enumerate(live_names)]
        for index, spectrum in enumerate(marked[:MOST_MARKED], len(self.live)):
            curve = self._curve(spectrum.name, index)
            curve.setData(*_points(spectrum, spectrum.values))
            curve.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)
            if spectrum.spread is not None:
                self._shade(spectrum, curve.opts["pen"].color())
        self.setMinimumHeight(_PLOT_HEIGHT + _LEGEND_ROW * len(self.legend.items))

    def show_live(self, spectra: Sequence[Spectrum | None]) -> None:
        for curve, spectrum in zip(self.live, spectra, strict=True):
            curve.setData(*(([], []) if spectrum is None else _points(spectrum, spectrum.values)))

    def save_png(self, path: Path) -> None:
        image = QPixmap(self.size() * _PNG_ZOOM)
        image.setDevicePixelRatio(_PNG_ZOOM)
        cached = {item: item.cacheMode() for item in self._drawn}
        for item in cached:
            item.setCacheMode(QGraphicsItem.CacheMode.NoCache)
        QWidget.render(self, image)
        for item, mode in cached.items():
            item.setCacheMode(mode)
        with atomic_path(path) as partial:
            if not image.save(str(partial), "PNG"):
                raise SpiError(f"Cannot save {path.name} in that folder.")

    def _curve(self, name: str, index: int) -> Any:
        style = Qt.PenStyle.SolidLine if index < len(COLOURS) else Qt.PenStyle.DashLine
        pen = pg.mkPen(COLOURS[index % len(COLOURS)], style=style)
        curve = pg.PlotCurveItem(pen=pen, connect="finite")
        curve.setZValue(-index / 1000)  # the topmost layer's curve is on top too
        self.addItem(curve)
        self._drawn.append(curve)
        half = _LONGEST_NAME // 2
        short = name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}"
        self.legend.addItem(curve, escape(short))
        return curve

    def _shade(self, spectrum: Spectrum, colour: Any) -> None:
        edges = [
            pg.PlotCurveItem(*_points(spectrum, edge), connect="finite")
            for edge in (spectrum.values - spectrum.spread, spectrum.values + spectrum.spread)
        ]
        colour.setAlpha(60)
        shade = pg.FillBetweenItem(*edges, brush=colour)
        shade.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)
        shade.setZValue(-1)
        self.addItem(shade)
        self._drawn.append(shade)

    def _on_click(self, event: Any) -> None:
        view = self.getViewBox()
        if not event.isAccepted() and view.sceneBoundingRect().contains(event.scenePos()):
            self.band_chosen.emit(view.mapSceneToView(event.scenePos()).x())


def _points(spectrum: Spectrum, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (x, y) by ascending wavelength, so that overlapping ranges draw no loops."""
    if spectrum.wavelengths is None:
        return np.arange(len(values)), values
    order = np.argsort(spectrum.wavelengths, kind="stable")
    return spectrum.wavelengths[order], values[order]
