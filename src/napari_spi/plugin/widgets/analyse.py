"""The widgets that prepare spectra, and that map a line or a formula."""

from functools import partial
from typing import Any

import pyqtgraph as pg
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLineEdit

from napari_spi.analysis.formula import FORMULA, RATIO
from napari_spi.analysis.lines import LINE
from napari_spi.analysis.prepare import PREPARE, PrepareSettings, prepared
from napari_spi.analysis.steps import Step, steps_of
from napari_spi.data import Picture
from napari_spi.errors import SpiError
from napari_spi.plugin import layers
from napari_spi.plugin.parts.analysis import AnalysisPanel
from napari_spi.plugin.parts.controls import SettingsForm
from napari_spi.plugin.parts.inspector import Change, Inspector, Source

_LABELS = {"mask": "Mask (nm)", "smooth": "Smooth (nm)", "low": "From (nm)", "high": "To (nm)"}
_LABELS |= {name: f"{name.title()} (nm)" for name in ("numerator", "denominator", "width")}


class _Preview(Inspector):
    """The inspector inside another widget, on that one's cube."""

    def __init__(self, host: "_WithPreview") -> None:
        self._host = host
        super().__init__(host.viewer)
        self.nest_in(host)
        host.source.changed.connect(self.refresh)

    def sources(self) -> list[Source]:
        layer = self._host.source.layer
        if layer is None or layers.is_preview(layer.metadata):
            return []
        return [Source(layer, "", self._host.cube())]

    def slice_on_show(self) -> list[int]:
        layer = self._host.source.layer
        return [] if layer is None else layers.position(self.viewer, layer)[:-1]

    def change(self) -> Change | None:
        return self._host.change()


class _WithPreview(AnalysisPanel):
    """Dragging across the plot shades a `span`, and calls `dragged`."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.inspector = self.controls.add(_Preview(self))
        self.span = pg.LinearRegionItem(movable=False, brush=(240, 140, 26, 50), pen=(0, 0, 0, 0))
        self.span.hide()
        self.inspector.chart.addItem(self.span, ignoreBounds=True)
        self.inspector.chart.marker.setMovable(False)  # it would take a drag that starts on it
        self._view = self.inspector.chart.getViewBox()
        self._view.mouseDragEvent = self._on_drag

    def make_form(self, step: Step[Any]) -> SettingsForm[Any]:
        return SettingsForm(step.settings, labels=_LABELS)

    def change(self) -> Change | None:
        return None

    def dragged(self, low: float, high: float) -> None:
        raise NotImplementedError

    def _on_drag(self, event: Any, axis: int | None = None) -> None:
        if axis is not None or event.button() != Qt.MouseButton.LeftButton:
            pg.ViewBox.mouseDragEvent(self._view, event, axis)
            return
        event.accept()
        points = (event.buttonDownScenePos(), event.scenePos())
        ends = sorted(round(self._view.mapSceneToView(point).x(), 1) for point in points)
        self.span.setRegion(ends)
        self.span.setVisible(not event.isFinish())
        if event.isFinish():
            self.guard(partial(self.dragged, *ends))()


class PrepareWidget(_WithPreview):
    introduction = "The plot shows the effect. Drag across it to mask bad bands."
    steps, action, slow_imports = (PREPARE,), "Apply to the cube", ("scipy.optimize",)

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.form.changed.connect(self._edited)
        self._edited()

    def change(self) -> Change | None:
        settings = self.form.settings()
        return partial(prepared, settings=settings) if settings.changes else None

    def dragged(self, low: float, high: float) -> None:
        ranges = self.form.fields["mask"].value.strip(" ,;"), f"{max(low, 0):g}-{high:g}"
        separator = "; " if ";" in ranges[0] else ", "
        self.form.set_values({"mask": separator.join(filter(None, ranges))})
        self._edited()

    def run(self) -> None:
        if self.source.required() and not self.form.settings().changes:
            raise SpiError("Choose something to do to the spectra first.")
        super().run()

    def layer_name(self, part: str, picture: Picture) -> str:
        return ", ".join(PrepareSettings(**steps_of(picture)[-1]["options"]).changes)

    def style_layer(self, part: str, layer: Any) -> None:
        layer.contrast_limits = layers.contrast_limits(layer.data, clip=0.1)

    def arrange(self, source: Any) -> None:
        source.visible = False  # or it would show through masked values

    def _edited(self) -> None:
        self.form.show_row("degree", self.form.fields["baseline"].value == "polynomial")
        self.inspector.refresh()


class MapWidget(_WithPreview):
    introduction = "Drag across a line in the plot to map it."
    steps, action = (LINE, RATIO, FORMULA), "Map"

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self._line_form = self.form
        self.form.changed.connect(self.guard(self.chosen))

    def make_form(self, step: Step[Any]) -> SettingsForm[Any]:
        form = super().make_form(step)
        for box in form.findChildren(QLineEdit):
            box.returnPressed.connect(lambda: self.job.button.click())
        return form

    def chosen(self) -> None:
        ends = [self._line_form.values()[end] for end in ("low", "high")]
        self.span.setVisible(shown := self.step is LINE and None not in ends)
        if shown:
            self.span.setRegion(ends)

    def dragged(self, low: float, high: float) -> None:
        self.tool.setCurrentIndex(self.steps.index(LINE))
        self.form.set_values({"low": low, "high": high})
        self.chosen()
        self.job.button.click()

    def layer_name(self, part: str, picture: Picture) -> str:
        return picture.quantity

    def style_layer(self, part: str, layer: Any) -> None:
        # A dark pixel divides by nearly nothing, and would take up the whole scale.
        layer.contrast_limits = layers.contrast_limits(layer.data, clip=0.2)
        layer.colormap = "turbo" if part == "position" else "viridis"
        layer.colorbar.visible = True
