"""The spectrum inspector."""

from collections.abc import Generator, Sequence
from functools import partial
from html import escape
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyqtgraph as pg
from napari.layers import Labels, Points
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QCheckBox, QGraphicsItem, QLabel, QSizePolicy, QWidget

from napari_spi.analysis.significance import SIGMAS_95
from napari_spi.data import Picture
from napari_spi.errors import SpiError
from napari_spi.io.atomic import atomic_path
from napari_spi.plugin import layers
from napari_spi.plugin.parts.controls import NO_CUBE
from napari_spi.plugin.parts.job import Job
from napari_spi.plugin.parts.panel import Column, Panel, SideBySide
from napari_spi.plugin.parts.plot import COLOURS, Band, Plot
from napari_spi.plugin.regions import is_drawing, pixel_at, regions, start_drawing
from napari_spi.workflows import spectra
from napari_spi.workflows.spectra import WAVELENGTH, Spectrum, pixel_spectrum, stack_axis

_SETTLE_MS = 40
_CHANGES = {"data", "metadata", "paint", "visible", "scale", "translate", "rotate", "affine"}
_HINT = "Point at a cube to see its spectrum."
_SHADED = "± is one standard deviation; the shading holds 95 % of the errors."

Region = tuple[Picture, np.ndarray, str]  # the arguments of region_spectrum
MOST_MARKED = 12  # more would be a tangle, with a legend taller than the plot
_PLOT_HEIGHT, _LEGEND_ROW = 230, 15
_PNG_ZOOM = 3
_LONGEST_NAME = 44
_LIST_EVENTS = {"inserted", "removed", "reordered", "name", "visible"}


class SpectraWidget(Panel):
    """Plots each ticked cube under the cursor, and at every visible point, shape and label."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.cubes = self.add(CubeChecklist(self))
        self.readout = self.add(QLabel(_HINT))
        self.readout.setFixedSize(300, 20)  # or each new text would lay out the whole dock again
        self.chart = self.add(SpectrumChart(self), stretch=1)
        pin = self.button("Pin points", self.pin, "Then click pixels to keep their spectra.")
        draw = self.button("Draw regions", self.draw, "Then drag to get a mean spectrum.")
        self.add(SideBySide(pin, draw), fixed=True)
        tooltip = "Save the spectra, one row per band."
        csv = self.save_button("Export CSV…", "spectra.csv", self.export_csv, tooltip)
        tooltip = "Save a picture of the plot."
        png = self.save_button("Export PNG…", "spectra.png", self._export_png, tooltip)
        self.add(SideBySide(csv, png), fixed=True)
        self.export_job = self.add(Job(self), fixed=True)
        self.job = self.add(Job(self), fixed=True)
        self.job.hide()
        self.live: list[Spectrum | None] = []  # under the cursor; None for a cube that it misses
        self.marked: list[Spectrum] = []
        self._plotted: dict[Any, Picture] = {}
        self._position: tuple[float, ...] | None = None
        self._fitted: list[Any] = []
        self._frames: list[str] = []
        self._timer = self.timer(_SETTLE_MS, self._recompute)
        self.cubes.changed.connect(self._timer.start)
        self.chart.band_chosen.connect(self._go_to_band)
        self.listen(self.viewer.layers.events, self._timer.start, when=_changes_spectra)
        self.listen(self.viewer.cursor.events.position, self._hover)
        point = self.viewer.dims.events.point
        self.listen(point, self._read_out)
        self.listen(point, self._timer.start, when=lambda _: self._frame_notes() != self._frames)
        self._timer.start()

    @property
    def up_to_date(self) -> bool:
        return not (self._timer.isActive() or self.job.running)

    def pin(self) -> None:
        start_drawing(self.viewer, "pins", Points)

    def draw(self) -> None:
        start_drawing(self.viewer, "regions")

    def export_csv(self, path: str) -> None:
        """Save every marked spectrum or, if nothing is marked, those last under the cursor."""
        marked = self._regions(self._read_cubes())
        live = [spectrum for spectrum in self.live if spectrum]

        def work() -> Generator[float, None, int]:
            if not (found := (yield from _measure(marked)) or live):
                raise SpiError("There is no spectrum yet; pin a point or draw a region.")
            spectra.write_spectra(path, found)
            return len(found)

        name = Path(path).name
        self.export_job.start(work(), lambda count: self.say(f"Saved {count} spectra in {name}."))

    def _export_png(self, path: str) -> None:
        self.chart.save_png(Path(path))
        self.say(f"Saved {Path(path).name}.")

    def _read_cubes(self) -> dict[Any, Picture]:
        """Return the ticked cubes that can share an axis. A preview has no spectra yet."""
        ticked = [layer for layer in self.cubes.ticked() if not layers.is_preview(layer.metadata)]
        titles = {layer: layers.sliders(layer)[-1].title for layer in ticked}
        shared = WAVELENGTH if WAVELENGTH in titles.values() else next(iter(titles.values()), "")
        return {one: layers.on_show(self.viewer, one) for one in ticked if titles[one] == shared}

    def _frame_notes(self) -> list[str]:
        return [layers.frame_note(self.viewer, layer) for layer in self.cubes.ticked()]

    def _regions(self, cubes: dict[Any, Picture]) -> list[Region]:
        drawings = [layer for layer in self.viewer.layers if layer.visible and is_drawing(layer)]
        marked = []
        for drawing in drawings:
            for layer, cube in cubes.items():
                for name, mask in regions(drawing, layer).items():
                    if isinstance(drawing, Points):
                        name += " ({}, {})".format(*divmod(mask.argmax(), mask.shape[1]))
                    if sum(type(other) is type(drawing) for other in drawings) > 1:
                        name += f" of {drawing.name}"
                    marked.append((cube, mask, f"{layer.name}: {name}"))
        return marked

    def _recompute(self) -> None:
        if self.job.running:
            self._timer.start()
            return
        cubes, self._frames = self._read_cubes(), self._frame_notes()
        self.job.start(_measure(self._regions(cubes), *cubes.values()), partial(self._plot, cubes))

    def _plot(self, cubes: dict[Any, Picture], marked: list[Spectrum]) -> None:
        self._plotted, self.marked = cubes, marked
        self.chart.rebuild([f"{layer.name}: cursor" for layer in cubes], marked)
        self._fit_axes()
        self._show_live()
        if not cubes:
            self.say("Waiting for a finished, ticked cube." if self.cubes.boxes else NO_CUBE)
        elif len(marked) > MOST_MARKED:
            self.say(f"The plot shows {MOST_MARKED} of {len(marked)} spectra; the CSV gets all.")
        elif len(cubes) < len(self.cubes.ticked()):
            self.say("Left out: cubes that are still forming, or lie along another axis.")
        else:
            shaded = _SHADED * any(cube.error_model for cube in cubes.values())
            self.say(" ".join(filter(None, [next(filter(None, self._frames), ""), shaded])))

    def _fit_axes(self) -> None:
        """Fix the axes on the whole of new cubes, so that they stand still under the cursor."""
        fitted = [(layer.unique_id, id(layer.data)) for layer in self._plotted]
        if fitted and fitted != self._fitted:
            titles, positions = zip(*map(stack_axis, self._plotted.values()), strict=True)
            limits = [layers.contrast_limits(layers.content_of(one).data) for one in self._plotted]
            self.chart.setXRange(min(map(min, positions)), max(map(max, positions)), padding=0.01)
            self.chart.setYRange(min(np.min(limits), 0), np.max(limits))
            quantity, *others = {cube.quantity for cube in self._plotted.values()}
            left = "value" if others or quantity == "intensity" else quantity
            self.chart.setLabels(bottom=titles[0], left=left)
            if self._position is None:  # something to look at until the cursor comes
                layer = next(iter(self._plotted))
                self._position = tuple(layer.data_to_world(np.array(layer.data.shape) // 2))
        self._fitted = fitted

    def _hover(self) -> None:
        position = self.viewer.cursor.position
        if any(pixel_at(layer, position) for layer in self._plotted):
            self._position = position
            self._show_live()

    def _show_live(self) -> None:
        self.live = []
        for index, (layer, cube) in enumerate(self._plotted.items()):
            pixel = self._pixel(layer)
            spectrum = pixel and pixel_spectrum(cube, pixel, f"{layer.name}: pixel {pixel}")
            self.chart.show_spectrum(index, spectrum)
            self.live.append(spectrum)
        self._read_out()

    def _read_out(self) -> None:
        """Put the marker on the band on show, and give the value there under the cursor."""
        layer, marker, text = self._marker_cube(), self.chart.marker, _HINT
        marker.setVisible(layer is not None)
        if layer is not None:
            cube, axis = self._plotted[layer], stack_axis(self._plotted[layer])
            band = min(layers.position(self.viewer, layer)[-1], len(cube.data) - 1)
            if not marker.moving:
                marker.setValue(axis.positions[band])
            if pixel := self._pixel(layer):
                value = f"{cube.data[band, *pixel]:.4g}"
                if cube.uncertainty is not None:
                    value += f" ± {cube.uncertainty[band, *pixel]:.2g}"
                text = f"{pixel}: {value} at {axis.caption(band)}"
        self.readout.setText(text)

    def _pixel(self, layer: Any) -> tuple[int, int] | None:
        """Return the pixel last pointed at, unless the plot has yet to catch up with the layer."""
        if self._position is None or layer.data.shape[-3:] != self._plotted[layer].data.shape:
            return None
        return pixel_at(layer, self._position)

    def _marker_cube(self) -> Any:
        shown = layers.top_stack(self.viewer)
        present = [layer for layer in self._plotted if layer in self.viewer.layers]
        return shown if shown in present else next(iter(present), None)

    def _go_to_band(self, position: float) -> None:
        if (layer := self._marker_cube()) is not None:
            band = np.abs(stack_axis(self._plotted[layer]).positions - position).argmin()
            self.viewer.dims.set_point(-3, layer.data_to_world((0, band, 0, 0)[-layer.ndim :])[-3])


def _changes_spectra(event: Any) -> bool:
    # Undoing a brush stroke announces itself only as a redraw.
    return event.type in _CHANGES or (event.type == "set_data" and type(event.sources[0]) is Labels)


def _measure(marked: list[Region], *cubes: Picture) -> Generator[float, None, list[Spectrum]]:
    for cube in cubes:
        _ = cube.error_model  # worked out here, rather than under the cursor
    found = []
    for region in marked:
        found.append(spectra.region_spectrum(*region))
        yield len(found) / len(marked)
    return found


class SpectrumChart(Plot):
    """Emits `band_chosen` with a wavelength when the user drags the marker or clicks the plot."""

    band_chosen = Signal(float)

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, height=_PLOT_HEIGHT, legend_below=True)
        self.setLabel("bottom", WAVELENGTH)
        self.live: list[Any] = []
        self.bands: list[tuple[Any, Band]] = []  # each curve, live ones first, and its shading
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
        self.bands.clear()
        self.legend.clear()
        self.live = [self._curve(name, index) for index, name in enumerate(live_names)]
        for index, spectrum in enumerate(marked[:MOST_MARKED], len(self.live)):
            self._curve(spectrum.name, index)
            self.show_spectrum(index, spectrum)
            for item in self.bands[index]:
                item.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)
        self.setMinimumHeight(_PLOT_HEIGHT + _LEGEND_ROW * len(self.legend.items))

    def show_spectrum(self, index: int, spectrum: Spectrum | None) -> None:
        """Draw a curve with its 95 % band or, lacking error bars, with a region's spread."""
        curve, band = self.bands[index]
        if spectrum is None:
            curve.setData([], [])
            band.clear()
            return
        x, y = spectrum.axis.ascending(spectrum.values)
        curve.setData(x, y)
        reach = spectrum.spread if spectrum.error is None else SIGMAS_95 * spectrum.error
        band.show_around(x, y, np.nan if reach is None else spectrum.axis.ascending(reach)[1])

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
        half = _LONGEST_NAME // 2
        short = name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}"
        self.legend.addItem(curve, escape(short))
        self.bands.append((curve, Band(pen.color())))
        for item in self.bands[-1]:
            self.addItem(item)
            self._drawn.append(item)
        return curve

    def _on_click(self, event: Any) -> None:
        view = self.getViewBox()
        if not event.isAccepted() and view.sceneBoundingRect().contains(event.scenePos()):
            self.band_chosen.emit(view.mapSceneToView(event.scenePos()).x())


class CubeChecklist(Column):
    """A tick box for each cube layer, in `boxes`. At first, the visible ones are ticked."""

    changed = Signal()

    def __init__(self, panel: Panel) -> None:
        super().__init__(spacing=1)
        self.setToolTip("The cubes whose spectra are plotted together.")
        self._all = panel.viewer.layers
        self._user_ticks: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()
        self.boxes: dict[Any, QCheckBox] = {}
        panel.listen(self._all.events, self._refresh, when=lambda event: event.type in _LIST_EVENTS)
        self._refresh()

    def ticked(self) -> list[Any]:
        """Return the ticked layers, topmost first."""
        return [layer for layer, box in self.boxes.items() if box.isChecked()]

    def _refresh(self) -> None:
        for box in self.boxes.values():
            box.hide()
            box.deleteLater()
        self.boxes = {one: self._box(one) for one in reversed(self._all) if layers.is_cube(one)}
        self.changed.emit()

    def _box(self, layer: Any) -> QCheckBox:
        # Somebody else's stack may be a huge lazy one, and no spectra at all.
        spectral = layers.holds(layer, Picture) or layers.sliders(layer)[-1].title == WAVELENGTH
        box = QCheckBox(layer.name.replace("&", "&&"))
        box.setChecked(self._user_ticks.get(layer, spectral and layer.visible))
        box.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        box.toggled.connect(partial(self._remember_tick, layer))
        return self.add(box)

    def _remember_tick(self, layer: Any, ticked: bool) -> None:
        self._user_ticks[layer] = ticked
        self.changed.emit()
