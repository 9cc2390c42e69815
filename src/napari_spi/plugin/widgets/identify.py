"""Names materials: by a library of pins, regions or files, or by painted labels."""

from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Labels, Points, Shapes
from napari.utils import CyclicLabelColormap
from qtpy.QtWidgets import QLineEdit

from napari_spi.analysis.classifier import MAX_CLASSES, train_classifier
from napari_spi.analysis.comparison import listed
from napari_spi.analysis.library import Library, checked_name, take_reference
from napari_spi.analysis.steps import Step
from napari_spi.errors import SpiError
from napari_spi.io import libraries
from napari_spi.io.text.cells import split
from napari_spi.options import typed_path
from napari_spi.plugin import layers
from napari_spi.plugin.colours import colour, label_colours
from napari_spi.plugin.parts.analysis import AnalysisPanel
from napari_spi.plugin.parts.controls import LayerPicker, SettingsForm
from napari_spi.plugin.parts.fillers import browse
from napari_spi.plugin.parts.job import Job
from napari_spi.plugin.parts.panel import Column, Paragraph, SideBySide
from napari_spi.plugin.regions import (
    is_drawing,
    is_started,
    marks,
    name_selected,
    regions,
    start_drawing,
)
from napari_spi.workflows.analyse.identify import CLASSIFY, IDENTIFY

_FILE_OPTION = {IDENTIFY.name: "library", CLASSIFY.name: "classifier"}
_LABELS = {"tolerance": "Tolerance (°)", "darkest": "Darkest (%)", "quantity": "Cube holds"}
_LABELS |= {"library_quantity": "Library holds", "thickness": "Any thickness"}
_JSON = f"napari-spi (*{libraries.SUFFIX})"
_ROW = '<tr><td><font color="{}">■</font> {}</td><td align="right">&nbsp; {}</td></tr>'
_ADD_TIP = "Keep the selected pin, region or label; with no name here, all that have a name."
_LISTED = 12  # names
_PAINTED, _BRUSHES_ACROSS = "painted", 24


class IdentifyWidget(AnalysisPanel):
    """A library or a classifier always lives in a file, so closing the dock loses nothing."""

    steps = (IDENTIFY, CLASSIFY)
    action = "Identify"

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.name = QLineEdit(placeholderText="Name, such as PE")
        self.name.returnPressed.connect(self.guard(self.keep))
        self.contents = Paragraph()
        self._library_rows = Column(
            SideBySide(
                self.button("Open…", self.browse, "A library: .json, CSV, JCAMP or ENVI."),
                self.button("Pin", partial(self.draw, "pins", Points), "Then click a material."),
                self.button("Region", partial(self.draw, "regions", Shapes), "Then drag over one."),
            ),
            SideBySide(
                self.name,
                self.button("Add", self.keep, _ADD_TIP),
                self.button("Remove", self.remove, "Take out the latest spectrum of this name."),
                stretch=(1, 0, 0),
            ),
            self.contents,
        )
        self.painted = LayerPicker(
            self,
            lambda layer: isinstance(layer, Labels) and is_drawing(layer),
            follow=False,
            missing="Nothing is painted yet; press Paint next, and paint over a material.",
        )
        self.names = QLineEdit(placeholderText="card, PE, talc", toolTip="Of the labels 1, 2, …")
        tip = "Learn from the painted labels, save the classifier, and apply it."
        self._classifier_rows = Column(
            SideBySide(
                self.button("Open…", self.browse, "A classifier that was trained earlier."),
                self.button("Paint next", self.paint, "Then paint over one more material."),
                self.save_button("Train…", "classifier.json", self.train, tip, _JSON),
            )
        )
        self._classifier_rows.add(self.painted, "Labels")
        self._classifier_rows.add(self.names, "Names")
        self.controls.add(self._library_rows)
        self.controls.add(self._classifier_rows)
        self._reading = self.controls.add(Job(self))
        self.form.fields["library"].native.editingFinished.connect(self.guard(self._read))
        self._list(Library())
        self.chosen()

    @property
    def file(self) -> Any:
        """The box with the path of the library or the classifier."""
        return self.form.fields[_FILE_OPTION[self.step.name]]

    def make_form(self, step: Step[Any]) -> SettingsForm[Any]:
        main = _FILE_OPTION[step.name], "tolerance"
        return SettingsForm(step.settings, main=main, labels=_LABELS)

    def chosen(self) -> None:
        self._library_rows.setVisible(self.step is IDENTIFY)
        self._classifier_rows.setVisible(self.step is CLASSIFY)

    def browse(self) -> None:
        browse(self.file.native)

    def draw(self, name: str, kind: type) -> None:
        start_drawing(self.viewer, name, kind)

    def keep(self) -> None:
        """Add the marked place to the library. Another program's library is copied, not changed."""
        cube, named = self.cube(), self._named()
        opened = target = typed_path(self.file.value) if self.file.value.strip() else None
        if target is None or target.suffix.lower() != libraries.SUFFIX:
            if not (chosen := self.ask_save_path("library.json", _JSON)):
                return
            target = Path(chosen)

        def work() -> Library:
            earlier = libraries.read_library(opened) if opened and opened != target else ()
            taken = [take_reference(cube, name, mask) for name, mask in named]
            return libraries.add_to_library(target, [*earlier, *taken])

        def done(library: Library) -> None:
            box.value = str(target)
            self.name.clear()
            self._list(library)
            self.say(f"Kept {listed(name for name, _ in named)} in {target.name}.")

        box = self.file
        self.job.start(work, done)

    def remove(self) -> None:
        path, name = typed_path(self.file.value), checked_name(self.name.text())
        if not path.is_file():
            raise SpiError("There is no library yet.")
        self.job.start(partial(libraries.remove_from_library, path, name), self._list)

    def paint(self) -> None:
        source, layer = self.source.required(), self.painted.layer
        if layer is None or not _is_own(layer):
            blank = np.zeros(source.data.shape[-2:], np.int32)
            layer = self.viewer.add_labels(
                blank, name=_PAINTED, opacity=1, **layers.over(source, 2)
            )
            self.painted.layer = layer
            layer.colormap = CyclicLabelColormap(
                colors=["transparent", *map(colour, range(MAX_CLASSES))]
            )
            layer.brush_size = max(1, max(blank.shape) // _BRUSHES_ACROSS)
        self.viewer.layers.selection.active = layer
        layer.visible, layer.mode, layer.selected_label = True, "paint", int(layer.data.max()) + 1
        self.say(f"Paint label {layer.selected_label} inside a material, and add its name.")

    def train(self, path: str) -> None:
        """The dialog has asked about replacing the file."""
        cube, box = self.cube(), self.file
        labels = np.zeros(cube.image_shape, int)
        for title, mask in regions(self.painted.required(), self.source.required()).items():
            labels[mask] = _number(title)
        names = split(self.names.text(), ",") if self.names.text().strip() else None

        def work() -> None:
            libraries.save_classifier(path, train_classifier(cube, labels, names), overwrite=True)

        def done(_: None) -> None:
            box.value = path
            self.run()

        self.job.start(work, done)

    def arrange(self, source: Any) -> None:
        """List the areas, of those materials only that were found."""
        areas, mm2 = self.result.areas, self.result.areas_mm2
        sizes = [f"{mm2[name]:.4g} mm²" if mm2 else f"{areas[name]} pixels" for name in areas]
        rows = zip(label_colours([*areas]), map(escape, areas), sizes, areas.values(), strict=True)
        found = (_ROW.format(*row) for *row, count in rows if count)
        self.legend.setText(f"<table>{''.join(found)}</table>")
        self.legend.show()
        self.plot.hide()
        for layer in self.viewer.layers:
            if is_started(layer):
                layer.text.color = "white"  # or a pin's name has the colour of its material

    def _named(self) -> list[tuple[str, np.ndarray]]:
        """Give the typed name to the selected or latest mark; with none, return all named ones."""
        own = [mark for mark in marks(self.viewer, self.source.required()) if _is_own(mark.drawing)]
        if not own:
            raise SpiError(
                "Nothing is marked on the cube; press Pin or Region, and mark a material."
            )
        if not self.name.text().strip() and any(mark.name for mark in own):
            return [(mark.name, mark.mask) for mark in own if mark.name]
        name, active = checked_name(self.name.text()), self.viewer.layers.selection.active
        drawing = active if is_drawing(active) and _is_own(active) else own[-1].drawing
        if isinstance(drawing, Labels):
            numbers = {drawing.selected_label}
        else:
            numbers = {index + 1 for index in drawing.selected_data} or {len(drawing.data)}
        masks = [m.mask for m in own if m.drawing is drawing and _number(m.key) in numbers]
        if not masks:
            raise SpiError(f"Nothing that is selected in {drawing.name} lies on the cube.")
        if not isinstance(drawing, Labels):
            name_selected(self.viewer, name)
        return [(name, np.any(masks, axis=0))]

    def _read(self) -> None:
        if self.step is IDENTIFY:
            self._list(Library())
            if self.file.value.strip() and (path := typed_path(self.file.value)).exists():
                self._reading.start(partial(libraries.read_library, path), self._list)

    def _list(self, library: Library) -> None:
        names = listed(library.names, _LISTED)
        hint = "Open a library, or mark a material, name it and press Add."
        self.contents.setText(f"In the library: {names}." if names else hint)


def _is_own(drawing: Any) -> bool:
    """Whether the user drew it; a map of materials is labels too."""
    return layers.KEY not in drawing.metadata


def _number(key: str) -> int:
    return int(key.split()[-1])
