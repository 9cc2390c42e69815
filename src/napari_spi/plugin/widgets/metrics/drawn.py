"""The widgets that score a picture by shapes drawn on it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from napari.layers import Shapes
from qtpy.QtCore import QTimer

from napari_spi.data.pictures import Picture
from napari_spi.errors import SpiError
from napari_spi.metrics.regions import contrast_to_noise, line_profile, modulation
from napari_spi.options import Settings, option
from napari_spi.plugin import layers
from napari_spi.plugin.parts.form import SettingsForm
from napari_spi.plugin.parts.panel import side_by_side
from napari_spi.plugin.parts.picker import LayerPicker
from napari_spi.plugin.regions import is_drawing, regions, to_pixels
from napari_spi.plugin.widgets.metrics.template import Curve, MetricWidget, Report, band_curve

_SETTLE_MS = 60


@dataclass(frozen=True, kw_only=True)
class ProfileSettings(Settings):
    line_width: int = option(1, "Pixels to average across the line.", low=1, high=256, main=True)


class DrawnWidget(MetricWidget):
    """Measures again whenever a shape is finished or moved, or the band changes."""

    drawing: ClassVar[str]
    tool: ClassVar[str]
    shapes_needed: ClassVar[int]
    accepts_drawing = staticmethod(is_drawing)

    def add_inputs(self) -> LayerPicker:
        missing = f"There is nothing drawn yet; press Draw, and mark the {self.drawing}."
        self.other = picker = LayerPicker(self, self.accepts_drawing, missing=missing)
        picker.setPlaceholderText("none yet")
        self.draw_button = self.button("Draw", self.draw, f"Add a layer for the {self.drawing}.")
        self.add(side_by_side(picker, self.draw_button), self.drawing.capitalize())
        self._settled = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._settled.timeout.connect(self.guard(self._update))
        self.listen(self.viewer.dims.events.point, self._settled.start)
        return picker

    def inputs_changed(self) -> None:
        super().inputs_changed()
        self._settled.start()

    def draw(self) -> None:
        layers.bring_to_front(self.viewer, self.source.required())  # draw on what is scored
        style = {"face_color": "transparent", "edge_color": "#f08c1a", "edge_width": 0.5}
        self.viewer.add_shapes(ndim=2, name=self.drawing, **style).mode = self.tool

    def band(self, picture: Picture) -> int | None:
        """Return the band on show, if `picture` is a cube."""
        cube = picture.kind == "cube"
        return layers.band_on_show(self.viewer, self.source.layer) if cube else None

    def _update(self) -> None:
        drawn = self.other.layer
        if self.job.running:
            self._settled.start()
        elif (
            self.source.layer
            and drawn
            and self.viewer_open
            and len(drawn.data) >= self.shapes_needed
        ):
            self.run()


class ContrastWidget(DrawnWidget):
    title, shown_as = "Contrast-to-noise", "Contrast-to-noise {:.3g}"
    introduction = (
        "How far an object stands out of the noise. Press Draw, and mark an even part of the "
        "object and one of the background."
    )
    drawing, tool, shapes_needed = "regions", "add_rectangle", 2

    def prepare(self, picture: Picture) -> Callable[[], Report]:
        masks = regions(self.other.required(), self.source.layer)
        if len(masks) < 2:
            raise SpiError(f"Draw two regions on the picture; it has {len(masks)}.")
        (one, first), (other, second) = list(masks.items())[-2:]
        band = self.band(picture)

        def work() -> Report:
            ratios = contrast_to_noise(picture, first, second)
            sizes = f"{one} ({first.sum()} pixels) and {other} ({second.sum()})"
            details = f"|μ₁ − μ₂| / √(σ₁² + σ₂²) of {sizes}"
            if band is None:
                colours = ", averaged over the colours" if len(ratios) > 1 else ""
                return Report(float(ratios.mean()), f"{details}{colours}.")
            curve = band_curve(picture, lambda: ratios)
            return Report(float(ratios[band]), f"{details}, in band {band}.", curve)

        return work


class LineProfileWidget(DrawnWidget):
    title, shown_as = "Modulation", "Modulation {:.3f}"
    curve_title = "value"
    introduction = (
        "The values along a line. Draw it across a group of bars to get their modulation, "
        "(high − low) / (high + low); 0 means that they are not resolved."
    )
    drawing, tool, shapes_needed = "line", "add_line", 1

    @staticmethod
    def accepts_drawing(layer: Any) -> bool:
        return isinstance(layer, Shapes)

    def add_inputs(self) -> LayerPicker:
        picker = super().add_inputs()
        self.form = self.add(SettingsForm(ProfileSettings))
        self.form.changed.connect(self.guard(self.inputs_changed))
        return picker

    def prepare(self, picture: Picture) -> Callable[[], Report]:
        drawn, width = self.other.required(), self.form.settings().line_width
        lines = [ends for ends in drawn.data if len(ends) == 2]
        if not lines:
            raise SpiError(f"The layer {drawn.name} holds no straight line; draw one.")
        world = np.array([drawn.data_to_world(end)[-2:] for end in lines[-1]])
        start, end = to_pixels(self.source.layer, world)
        band = self.band(picture)

        def work() -> Report:
            image = picture.planes.mean(axis=0) if band is None else picture.data[band]
            distances, profile = line_profile(image, start, end, width)
            details = f"Along the newest line, of {np.ptp(distances):.1f} pixels"
            curve = Curve("distance (pixels)", distances, profile)
            where = "" if band is None else f", in band {band}"
            try:
                return Report(modulation(profile), f"{details}{where}.", curve)
            except SpiError as error:  # the profile is still worth seeing
                return Report(np.nan, str(error), curve)

        return work
