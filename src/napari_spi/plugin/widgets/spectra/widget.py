"""Gathers the cubes and the marked places, and keeps the plot up to date."""

from collections.abc import Generator
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Labels, Points
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QLabel

from napari_spi.data.pictures import Picture
from napari_spi.errors import SpiError
from napari_spi.plugin import layers
from napari_spi.plugin.parts.job import Job
from napari_spi.plugin.parts.panel import Panel, side_by_side
from napari_spi.plugin.parts.tool import NO_CUBE
from napari_spi.plugin.regions import is_drawing, pixel_at, regions, start_points, start_shapes
from napari_spi.plugin.slider import cube_on_show
from napari_spi.plugin.widgets.spectra.chart import MOST_MARKED, SpectrumChart
from napari_spi.plugin.widgets.spectra.checklist import CubeChecklist
from napari_spi.workflows.spectra import (
    Spectrum,
    band_positions,
    band_word,
    pixel_spectrum,
    region_spectrum,
    write_spectra,
)

_SETTLE_MS = 40
_CHANGES = {"data", "metadata", "paint", "visible", "scale", "translate", "rotate", "affine"}
_HINT = "Point at a cube to see its spectrum."

Place = tuple[Picture, np.ndarray, str]  # the arguments of region_spectrum


class SpectraWidget(Panel):
    """Plots each ticked cube under the cursor, and at every visible point, shape and label.

    Attributes
    ----------
    live, marked
        The spectra under the cursor (None for a cube that it misses), and the others.
    """

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.cubes = self.add(CubeChecklist(self))
        self.readout = self.add(QLabel(_HINT))
        self.readout.setFixedSize(300, 20)  # or each new text would lay out the whole dock again
        self.chart = self.add(SpectrumChart(self), stretch=1)
        pin = self.button("Pin points", self.pin, "Then click pixels to keep their spectra.")
        draw = self.button("Draw regions", self.draw, "Then drag to get a mean and its spread.")
        self.add(side_by_side(pin, draw), fixed=True)
        csv = self.button("Export CSV…", self._ask_csv, "Save the spectra, one row per band.")
        png = self.button("Export PNG…", self._ask_png, "Save a picture of the plot.")
        self.add(side_by_side(csv, png), fixed=True)
        self.export_job = self.add(Job(self), fixed=True)
        self.job = self.add(Job(self), fixed=True)
        self.job.hide()
        self.live: list[Spectrum | None] = []
        self.marked: list[Spectrum] = []
        self._plotted: dict[Any, Picture] = {}
        self._position: tuple[float, ...] | None = None
        self._framed: list[Any] = []
        self._timer = QTimer(self, interval=_SETTLE_MS, singleShot=True)
        self._timer.timeout.connect(self.guard(self._recompute))
        self.closed.connect(self._timer.stop)
        self.cubes.changed.connect(self._timer.start)
        self.chart.band_chosen.connect(self._go_to_band)
        self.listen(self.viewer.layers.events, self._timer.start, when=_changes_spectra)
        self.listen(self.viewer.cursor.events.position, self._hover)
        self.listen(self.viewer.dims.events.point, self._move_marker)
        self._timer.start()

    @property
    def up_to_date(self) -> bool:
        return not (self._timer.isActive() or self.job.running)

    def pin(self) -> None:
        start_points(self.viewer, "pins")

    def draw(self) -> None:
        start_shapes(self.viewer, "regions")

    def export_csv(self, path: str) -> None:
        """Save every marked spectrum or, if nothing is marked, those last under the cursor."""
        places = self._places(self._read_cubes())
        live = [spectrum for spectrum in self.live if spectrum]

        def work() -> Generator[float, None, int]:
            spectra = (yield from _measure(places)) or live
            if not spectra:
                raise SpiError("There is no spectrum yet; pin a point or draw a region.")
            write_spectra(path, spectra)
            return len(spectra)

        name = Path(path).name
        self.export_job.start(work(), lambda count: self.say(f"Saved {count} spectra in {name}."))

    def _ask_csv(self) -> None:
        if path := self.ask_save_path("spectra.csv", "CSV (*.csv)"):
            self.export_csv(path)

    def _ask_png(self) -> None:
        if path := self.ask_save_path("spectra.png", "PNG (*.png)"):
            self.chart.save_png(Path(path))
            self.say(f"Saved {Path(path).name}.")

    def _read_cubes(self) -> dict[Any, Picture]:
        """Return the ticked cubes that can share an axis. A preview has no spectra yet."""
        ticked = [layer for layer in self.cubes.ticked() if not layers.is_preview(layer.metadata)]
        in_nm = [layer for layer in ticked if layers.wavelengths_of(layer) is not None]
        return {layer: layers.thing_of(layer) for layer in in_nm or ticked}

    def _places(self, cubes: dict[Any, Picture]) -> list[Place]:
        drawings = [layer for layer in self.viewer.layers if layer.visible and is_drawing(layer)]
        places = []
        for drawing in drawings:
            for layer, cube in cubes.items():
                for name, mask in regions(drawing, layer).items():
                    if isinstance(drawing, Points):
                        name += " ({}, {})".format(*divmod(mask.argmax(), mask.shape[1]))
                    if sum(type(other) is type(drawing) for other in drawings) > 1:
                        name += f" of {drawing.name}"
                    places.append((cube, mask, f"{layer.name}: {name}"))
        return places

    def _recompute(self) -> None:
        if self.job.running:
            self._timer.start()
            return
        cubes = self._read_cubes()
        self.job.start(_measure(self._places(cubes)), lambda marked: self._plot(cubes, marked))

    def _plot(self, cubes: dict[Any, Picture], marked: list[Spectrum]) -> None:
        self._plotted, self.marked = cubes, marked
        self.chart.rebuild([f"{layer.name}: cursor" for layer in cubes], marked)
        self._frame()
        self._show_live()
        self._move_marker()
        if not cubes:
            self.say("Waiting for a finished, ticked cube." if self.cubes.boxes else NO_CUBE)
        elif len(marked) > MOST_MARKED:
            self.say(f"The plot shows {MOST_MARKED} of {len(marked)} spectra; the CSV gets all.")
        elif len(cubes) < len(self.cubes.ticked()):
            self.say("Left out: cubes that are still forming or have no wavelengths.")

    def _frame(self) -> None:
        """Fix the axes on the whole of new cubes, so that they stand still under the cursor."""
        framed = [(layer.unique_id, id(layer.data)) for layer in self._plotted]
        if framed and framed != self._framed:
            cubes = list(self._plotted.values())
            positions = np.concatenate([band_positions(cube) for cube in cubes])
            limits = [layers.contrast_limits(cube.data) for cube in cubes]
            self.chart.setXRange(positions.min(), positions.max(), padding=0.01)
            self.chart.setYRange(min(np.min(limits), 0), np.max(limits))
            in_nm = cubes[0].wavelengths is not None
            self.chart.setLabel("bottom", "wavelength (nm)" if in_nm else band_word(cubes[0]))
            quantity, *others = {cube.metadata.get("quantity", "value") for cube in cubes}
            self.chart.setLabel("left", "value" if others else escape(str(quantity)))
            if self._position is None:  # something to look at until the cursor comes
                layer = next(iter(self._plotted))
                self._position = tuple(layer.data_to_world(np.array(layer.data.shape) // 2))
        self._framed = framed

    def _hover(self) -> None:
        position = self.viewer.cursor.position
        if any(pixel_at(layer, position) for layer in self._plotted):
            self._position = position
            self._show_live()

    def _show_live(self) -> None:
        self.live = []
        for layer, cube in self._plotted.items():
            pixel = self._pixel(layer)
            name = f"{layer.name}: pixel {pixel}"
            self.live.append(pixel_spectrum(cube, pixel, name) if pixel else None)
        self.chart.show_live(self.live)
        self._read_out()

    def _read_out(self) -> None:
        """Give the value at the cursor and the marker."""
        layer = self._marker_cube()
        if not (pixel := layer is not None and self._pixel(layer)):
            self.readout.setText(_HINT)
            return
        cube, band = self._plotted[layer], self._band(layer)
        known = cube.wavelengths
        where = f"{band_word(cube)} {band}" if known is None else f"{known[band]:.1f} nm"
        value = cube.data[band, *pixel]
        self.readout.setText(f"Row {pixel[0]}, column {pixel[1]}: {value:.4g} at {where}")

    def _pixel(self, layer: Any) -> tuple[int, int] | None:
        """Return the pixel last pointed at, unless the plot has yet to catch up with the layer."""
        if self._position is None or layer.data.shape != self._plotted[layer].data.shape:
            return None
        return pixel_at(layer, self._position)

    def _band(self, layer: Any) -> int:
        return min(layers.band_on_show(self.viewer, layer), len(self._plotted[layer].data) - 1)

    def _marker_cube(self) -> Any:
        shown = cube_on_show(self.viewer)
        present = [layer for layer in self._plotted if layer in self.viewer.layers]
        return shown if shown in present else next(iter(present), None)

    def _move_marker(self) -> None:
        layer = self._marker_cube()
        self.chart.marker.setVisible(layer is not None)
        if layer is not None and not self.chart.marker.moving:
            self.chart.marker.setValue(band_positions(self._plotted[layer])[self._band(layer)])
        self._read_out()

    def _go_to_band(self, position: float) -> None:
        if (layer := self._marker_cube()) is not None:
            band = np.abs(band_positions(self._plotted[layer]) - position).argmin()
            self.viewer.dims.set_point(-3, layer.data_to_world((band, 0, 0))[0])


def _changes_spectra(event: Any) -> bool:
    # Undoing a brush stroke announces itself only as a redraw.
    return event.type in _CHANGES or (event.type == "set_data" and type(event.sources[0]) is Labels)


def _measure(places: list[Place]) -> Generator[float, None, list[Spectrum]]:
    spectra = []
    for place in places:
        spectra.append(region_spectrum(*place))
        yield len(spectra) / len(places)
    return spectra
