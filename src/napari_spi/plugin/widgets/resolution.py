"""The Resolution widget: from a slanted edge, from bars, or as the width of a peak."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from napari_spi.data import Picture, Reconstruction
from napari_spi.errors import SpiError
from napari_spi.metrics import resolution
from napari_spi.metrics.resolution import NYQUIST, frequency_unit, length_unit
from napari_spi.plugin.parts.controls import choice_box
from napari_spi.plugin.parts.panel import Paragraph
from napari_spi.plugin.parts.scale_row import ScaleRow
from napari_spi.plugin.regions import regions
from napari_spi.plugin.widgets.drawn import DrawnWidget, is_shapes, profile_curve
from napari_spi.plugin.widgets.metrics import Curve, Report

BARS, EDGE, PEAK = "bars", "a slanted edge", "a peak's width"
_HOW = {
    BARS: "Press Draw, and drag a line across three or more bars.",
    EDGE: "Press Draw, and drag a rectangle over one straight edge, best slanted by 5 to 15°.",
    PEAK: "Press Draw, and drag a line across one spot or thin line, well into the background.",
}
_LINEAR = ("pinv", "dgi")
_PRIOR = "A prior sharpens edges, so this is the picture's resolution, and not the optics'."
_PATTERNS = "This is the picture's resolution, which the patterns limit as well as the optics."


class ResolutionWidget(DrawnWidget):
    title, caption = "Resolution", ""
    drawing, shapes_needed = "target", 1
    slow_imports = ("pyqtgraph", "scipy.signal", "scipy.optimize")

    accepts_drawing = staticmethod(is_shapes)

    def add_inputs(self) -> None:
        self.feature = self.add(choice_box("What the picture shows.", _HOW), "Measure")
        self._how = self.add(Paragraph())
        super().add_inputs()
        self.scale = self.add(ScaleRow(self, lambda: self.source.layer))
        self.source.changed.connect(self.guard(self.scale.refresh))
        self.feature.currentIndexChanged.connect(self.guard(self._change_tool))
        self._change_tool()
        self.feature.currentIndexChanged.connect(self.guard(self.inputs_changed))

    def prepare(self, picture: Picture) -> Callable[[], Report]:
        feature, size = self.feature.currentText(), picture.pixel_size_mm
        image, where = self.grey(picture)
        if feature == EDGE:
            measure = partial(_edge, image, self._newest_area(), size)
        else:
            measure = partial(_bars if feature == BARS else _peak, image, self.newest_line(), size)
        linear = isinstance(picture, Reconstruction) and picture.method in _LINEAR
        notes = [_PATTERNS if linear else _PRIOR]
        if not size:
            notes.append("Type the picture's width above to get millimetres.")

        def work() -> Report:
            report = measure(where)
            return replace(report, details=" ".join([report.details, *notes]))

        return work

    def _newest_area(self) -> np.ndarray:
        drawn = self.other.required()
        masks = regions(drawn, self.source.layer)
        areas = [n for n, kind in enumerate(drawn.shape_type, 1) if kind not in ("line", "path")]
        if not areas or (mask := masks.get(f"shape {areas[-1]}")) is None:
            raise SpiError(_HOW[EDGE])
        return mask

    def _change_tool(self) -> None:
        feature, drawn = self.feature.currentText(), self.other.layer
        self.tool = "add_rectangle" if feature == EDGE else "add_line"
        if drawn is not None and str(drawn.mode).startswith("add_"):
            drawn.mode = self.tool
        self._how.setText(_HOW[feature])


def _edge(image: np.ndarray, region: np.ndarray, size: float | None, where: str) -> Report:
    edge, unit = resolution.edge_mtf(image, region, size), frequency_unit(size)
    nyquist = NYQUIST / (size or 1)
    mtf50, mtf10 = (
        f"above {nyquist:.3g} {unit}" if value is None else f"{value:.3g} {unit}"
        for value in (edge.mtf50, edge.mtf10)
    )
    details = f"MTF10 {mtf10}, across an edge slanted by {edge.slant:.1f}°{where}."
    details += f" The pixels allow {nyquist:.3g} {unit}."
    curve = Curve(f"frequency ({unit})", edge.frequencies, edge.mtf, y_title="MTF")
    names = {"headline": f"MTF50 {mtf50}" + "?" * bool(edge.doubts), "title": f"MTF50 ({unit})"}
    return Report(edge.mtf50 or np.nan, " ".join([details, *edge.doubts]), curve, {}, **names)


def _bars(image: np.ndarray, ends: np.ndarray, size: float | None, where: str) -> Report:
    groups, unit = resolution.bar_groups(image, ends[0], ends[1], size), frequency_unit(size)
    finest, (frequencies, modulations, _) = groups[-1], np.transpose(groups)
    details = f"{finest.bars} bars, {1 / finest.frequency:.3g} {length_unit(size)} apart"
    if np.isfinite(finest.modulation):
        details += f", with a modulation of {finest.modulation:.2f}"
    if len(groups) > 1:
        details += f": the finest of {len(groups)} groups{where}."
        curve = Curve(f"frequency ({unit})", frequencies, modulations, None, "modulation", True)
    else:
        details += f"{where}. Finer bars may be resolved too."
        curve = profile_curve(image, ends, size)
    names = {"headline": f"Resolves {finest.frequency:.3g} {unit}", "title": f"Bars ({unit})"}
    return Report(finest.frequency, details, curve, {}, **names)


def _peak(image: np.ndarray, ends: np.ndarray, size: float | None, where: str) -> Report:
    peak, unit = resolution.peak_width(image, ends[0], ends[1], size), length_unit(size)
    kind = (
        f"a peak of {peak.height:.3g} above"
        if peak.height > 0
        else f"a dip of {-peak.height:.3g} in"
    )
    details = f"The full width at half maximum of {kind} the background{where}."
    details += " It includes the object's own width."
    curve = Curve(f"distance ({unit})", peak.distances, peak.values, y_title="value")
    return Report(peak.fwhm, details, curve, {}, f"FWHM {peak.fwhm:.3g} {unit}", f"FWHM ({unit})")
