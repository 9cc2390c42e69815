"""What all metric widgets share: a picture, a result, its curve and its export."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from napari_spi.data.pictures import Picture
from napari_spi.io.tables import write_csv
from napari_spi.plugin import layers
from napari_spi.plugin.parts.job import Job
from napari_spi.plugin.parts.panel import Panel, sentence, side_by_side
from napari_spi.plugin.parts.picker import LayerPicker


class Curve(NamedTuple):
    x_title: str
    x: np.ndarray
    y: np.ndarray


@dataclass(frozen=True)
class Report:
    """A metric's value, a few sentences on it, and any curve and pictures (by layer name)."""

    value: float
    details: str = ""
    curve: Curve | None = None
    pictures: Mapping[str, Picture] = field(default_factory=dict)


def band_curve(picture: Picture, values: Callable[[], np.ndarray]) -> Curve | None:
    """Return one value per band against wavelength, if `picture` is a cube."""
    if picture.kind != "cube":
        return None
    if picture.wavelengths is None:
        return Curve("band", np.arange(len(picture.data)), values())
    order = np.argsort(picture.wavelengths)
    return Curve("wavelength (nm)", picture.wavelengths[order], values()[order])


class MetricWidget(Panel):
    """Scores one picture against a second layer. Subclasses add that layer and `prepare`."""

    slow_imports = ("pyqtgraph",)
    title: ClassVar[str]
    introduction: ClassVar[str]
    shown_as: ClassVar[str] = "{:.4g}"
    curve_title: ClassVar[str] = ""
    accepts = staticmethod(layers.is_picture)
    missing: ClassVar[str] = "There is no picture; reconstruct or open one first."

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, self.introduction)
        self.report: Report | None = None
        self._outdated = False
        self._made: dict[str, Any] = {}
        self.source = self.add(LayerPicker(self, self._offers, missing=self.missing), "Picture")
        self.other = self.add_inputs()
        self.headline = self.add(sentence(""))
        self.headline.setStyleSheet("font-size: 14pt; font-weight: bold;")
        self.details = self.add(sentence(""))
        self.plot: Any = None
        self.job = Job(self, "Measure", self.run)
        self.export_button = self.button("Export CSV…", self._ask_export)
        self.add(side_by_side(self.job, self.export_button), fixed=True)
        for picker in (self.source, self.other):
            picker.changed.connect(self.guard(self.inputs_changed))
        self.listen(self.viewer.layers.events, self.inputs_changed, when=self._edits_an_input)
        self.clear()

    def add_inputs(self) -> LayerPicker:
        """Add the controls below the picture, and return the second layer's picker."""
        raise NotImplementedError

    def prepare(self, picture: Picture) -> Callable[[], Report]:
        """Read the controls, and return the work to do in the background."""
        raise NotImplementedError

    def run(self) -> None:
        if not self.job.running:
            self._outdated = False
            self.job.start(self.prepare(self.source.thing()), done=self._show)

    def inputs_changed(self) -> None:
        """Remove a result, finished or not, that no longer belongs to the controls."""
        self._outdated = True
        self.clear()

    def clear(self) -> None:
        self.report = None
        self.headline.clear()
        self.details.clear()
        if self.plot is not None:
            self.plot.hide()
        self.export_button.setEnabled(False)

    def export(self, path: str) -> None:
        """Write the value, followed by any curve, as CSV."""
        assert self.report
        names, curve = (self.source.layer.name, self.other.layer.name), self.report.curve
        header = ["picture", "against", self.title, "notes"]
        rows = [[*names, self.report.value, self.report.details]]
        if curve:
            header += [curve.x_title, self.curve_title or f"{self.title} of the band"]
            rows += ([*names, None, None, x, y] for x, y in zip(curve.x, curve.y, strict=True))
        write_csv(path, header, (row + [None] * (len(header) - len(row)) for row in rows))
        self.say(f"Saved {path}.")

    def show_picture(self, name: str, picture: Picture) -> Any:
        """Lay `picture` over the scored one, in the layer that held it before."""
        layer = self._made[name] = layers.show(self.viewer, picture, name, self._made.get(name))
        source = self.source.layer
        layer.scale, layer.translate = source.scale[-layer.ndim :], source.translate[-layer.ndim :]
        return layer

    def _offers(self, layer: Any) -> bool:
        return self.accepts(layer) and not layers.is_by_product(layer)

    def _edits_an_input(self, event: Any) -> bool:
        inputs = (self.source.layer, self.other.layer)
        return event.type in ("data", "paint") and any(one in inputs for one in event.sources)

    def _show(self, report: Report) -> None:
        if self._outdated:
            self.say("The inputs changed meanwhile; measure again.")
            return
        for name, picture in report.pictures.items():
            marked = type(picture)(
                picture.data, picture.wavelengths, {layers.BY_PRODUCT: self.title}
            )
            self.show_picture(name, marked)
        self.report = report
        self.headline.setText("" if np.isnan(report.value) else self.shown_as.format(report.value))
        self.details.setText(report.details)
        self.export_button.setEnabled(True)
        if report.curve:
            self._show_curve(report.curve)

    def _show_curve(self, curve: Curve) -> None:
        if self.plot is None:
            from napari_spi.plugin.parts.plot import Plot  # pyqtgraph is slow to import

            self.plot = self.add(Plot(self, y=self.curve_title or self.title), stretch=1)
            self.plot.legend.hide()
        self.plot.show_curves({self.title: (curve.x, curve.y)})
        self.plot.setLabel("bottom", curve.x_title)
        self.plot.show()

    def _ask_export(self) -> None:
        if path := self.ask_save_path("metric.csv", "CSV (*.csv)"):
            self.export(path)
