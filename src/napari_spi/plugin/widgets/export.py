"""The selected result as a figure, a report or a data file."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QPainter, QPixmap
from qtpy.QtWidgets import QLineEdit, QPlainTextEdit, QSizePolicy, QWidget

from napari_spi.errors import SpiError
from napari_spi.io.saving import protect_inputs, save
from napari_spi.io.tables import write_csv
from napari_spi.plugin import exporting, layers
from napari_spi.plugin.parts.controls import NO_PICTURE, Fold, LayerPicker, choice_box
from napari_spi.plugin.parts.graphs import FIGURE_TYPES
from napari_spi.plugin.parts.job import Job
from napari_spi.plugin.parts.panel import Panel, SideBySide
from napari_spi.plugin.parts.scale_row import ScaleRow
from napari_spi.workflows.figures.compose import loss_graphs, parts_of, save_figure
from napari_spi.workflows.figures.layout import ONE_COLUMN, TWO_COLUMNS, preview_png
from napari_spi.workflows.figures.maps import MaterialMap
from napari_spi.workflows.figures.pictures import Montage, Pin
from napari_spi.workflows.figures.report import save_report

_CONTENTS = "With its pins and map", "Alone", "Bands or frames", "Loss curves"
ALL, ALONE, MONTAGE, LOSSES = _CONTENTS
_WIDTHS = {
    "Automatic": None,
    f"One column, {ONE_COLUMN:g} mm": ONE_COLUMN,
    f"Two columns, {TWO_COLUMNS:g} mm": TWO_COLUMNS,
}
_DATA_TYPES = "napari-spi (*.spi);;TIFF (*.tif);;ENVI (*.hdr);;NumPy (*.npy);;PNG (*.png)"
_LOOKS = {"contrast_limits", "colormap", "gamma", "data", "metadata", "features", "paint"}
_LOOKS |= {"visible", "inserted", "removed"}
_PREVIEW_PIXELS, _PREVIEW_AFTER_MS = 700, 250


class _Preview(QWidget):
    """A picture of the figure, as large as there is room for."""

    def __init__(self) -> None:
        super().__init__(toolTip="The figure as it will be saved.")
        self.image = QPixmap()
        self.setMinimumHeight(130)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)

    def show_png(self, png: bytes) -> None:
        self.image = QPixmap()
        self.image.loadFromData(png)
        self.update()

    def sizeHint(self) -> QSize:
        return self.minimumSize()

    def paintEvent(self, event: object) -> None:
        if not self.image.isNull():
            ratio, fit = self.devicePixelRatioF(), Qt.AspectRatioMode.KeepAspectRatio
            smooth = Qt.TransformationMode.SmoothTransformation
            small = self.image.scaled(self.size() * ratio, fit, smooth)
            small.setDevicePixelRatio(ratio)
            QPainter(self).drawPixmap(int(self.width() - small.width() / ratio) // 2, 0, small)


class ExportWidget(Panel):
    """Saves what is on show: its band, frame, contrast limits, colormap and visible pins."""

    slow_imports = ("matplotlib.figure",)

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        tip = "A picture, a cube or a map of materials."
        picker = LayerPicker(self, exporting.is_exportable, missing=NO_PICTURE, tooltip=tip)
        self.source = self.add(picker, "Picture")
        self.size_row = self.add(ScaleRow(self, lambda: self.source.layer))
        self.content = self.add(choice_box("What the figure shows.", _CONTENTS), "Show")
        self.paper = self.add(choice_box("The figure's width on paper.", _WIDTHS), "Figure width")
        self.preview = self.add(_Preview(), stretch=1)
        words = self.add(Fold("Title and notes of the report")).content
        self.title = words.add(QLineEdit(placeholderText="Title"))
        self.notes = words.add(QPlainTextEdit(placeholderText="Notes", tabChangesFocus=True))
        self.notes.setFixedHeight(60)
        self.job = self.add(Job(self), fixed=True)
        self.figure_button = self.button("Save figure…", self.save_figure, "As PDF, SVG or PNG.")
        tip = "A PDF with the figure, source, corrections, doubts, method and citations."
        self.report_button = self.button("Save report…", self.save_report, tip)
        tip = "The numbers, with their pixel size; for a map, also its table of areas."
        self.data_button = self.button("Save data…", self.save_data, tip)
        self.add(SideBySide(self.figure_button, self.report_button, self.data_button), fixed=True)

        self._drawing, self._failure = Job(self), ""  # the preview's, which shows no progress bar
        self._drawing.setParent(hidden := QWidget(self))
        hidden.hide()
        self._timer = self.timer(_PREVIEW_AFTER_MS, self._draw_preview)
        for box in (self.content, self.paper):
            box.currentIndexChanged.connect(self.guard(self._timer.start))
        self.source.changed.connect(self.guard(self.size_row.refresh))
        self.source.changed.connect(self.guard(self._timer.start))
        self.listen(self.viewer.layers.events, self._timer.start, lambda one: one.type in _LOOKS)
        self.listen(self.viewer.dims.events.point, self._timer.start)
        self.listen(self.viewer.layers.selection.events.active, self._follow_measurement)
        self._follow_measurement()

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._timer.start()

    def save_figure(self) -> None:
        shown, pins = self._committed()
        width = _WIDTHS[self.paper.currentText()]
        write = partial(save_figure, pins=pins, width_mm=width, overwrite=True)
        self._save(".pdf", FIGURE_TYPES, lambda path: write(path, *shown))

    def save_report(self) -> None:
        shown, pins = self._committed(whole=True)
        layer = self.source.layer
        title, notes = self.title.text().strip() or layer.name, self.notes.toPlainText()
        source = exporting.source_name(self.viewer, layer)
        write = partial(save_report, pins=pins, title=title, notes=notes, source=source)
        self._save(" report.pdf", "PDF (*.pdf)", lambda path: write(path, *shown, overwrite=True))

    def save_data(self) -> None:
        self.size_row.commit()
        picture = exporting.picture_of(layer := self.source.required())
        areas = MaterialMap(picture).table if exporting.is_map(layer) else None

        def write(path: Path) -> None:
            if areas and path.suffix.lower() == ".csv":
                write_csv(path, areas, zip(*areas.values(), strict=True))
            else:
                save(path, picture, overwrite=True)

        self._save(".spi", _DATA_TYPES + ";;Table of areas (*.csv)" * bool(areas), write)

    def _committed(self, whole: bool = False) -> tuple[list[Any], list[Pin]]:
        self.size_row.commit()
        return self._shown(whole)

    def _shown(self, whole: bool = False) -> tuple[list[Any], list[Pin]]:
        """Return the figure's parts and pins. A `whole` one has the picture, whatever else."""
        viewer, layer, choice = self.viewer, self.source.required(), self.content.currentText()
        if choice == ALONE and not whole:
            return [exporting.part_of(viewer, layer)], []
        related = exporting.with_relatives(viewer, layer)
        first, more = related[0], list[Any]()
        if choice == MONTAGE:
            if exporting.is_map(first):
                raise SpiError("A map has no bands; choose its cube.")
            more.append(exporting.part_of(viewer, first, Montage))
        elif choice == LOSSES:
            more += loss_graphs(exporting.picture_of(first))
        if more and not whole:
            return more, []
        related += exporting.origin_of(viewer, first) if whole else []
        pins = [] if exporting.is_map(first) else exporting.pins_on(viewer, first)
        return [*(exporting.part_of(viewer, one) for one in related), *more], pins

    def _save(self, ending: str, types: str, write: Callable[[Path], object]) -> None:
        """The dialog has asked about replacing a file, but not about losing a capture."""
        if self.job.running:
            raise SpiError("The last file is still being written; try again in a moment.")
        name = re.sub(r'[<>:"/\\|?*]', "_", self.source.layer.name)
        if chosen := self.ask_save_path(name + ending, types):
            path = Path(chosen)
            captures = (one for one in self.viewer.layers if not exporting.is_exportable(one))
            origins = (layer.metadata.get(layers.ORIGIN) for layer in captures)
            protect_inputs([origin[0] for origin in origins if origin], [path])
            self.job.start(partial(write, path), lambda _: self.say(f"Saved {path.name}."))

    def _follow_measurement(self) -> None:
        active = self.viewer.layers.selection.active
        if active in self.viewer.layers and layers.is_measurement(active):
            self.source.refresh()
            if (result := exporting.latest_result(self.viewer, active)) is not None:
                self.source.layer = result

    def _draw_preview(self) -> None:
        layer = self.source.layer
        if self._drawing.running:
            self._timer.start()
        elif layer is None or layers.is_preview(layer.metadata):
            self.preview.show_png(b"")
        elif self.isVisible():
            if self.status.text() == self._failure:
                self.say("")
            try:
                (shown, pins), width = self._shown(), _WIDTHS[self.paper.currentText()]
            except SpiError as error:
                self._failure = str(error)
                self.preview.show_png(b"")
                raise
            self._drawing.start(
                lambda: preview_png(parts_of(shown, pins), width, _PREVIEW_PIXELS),
                self.preview.show_png,
            )
