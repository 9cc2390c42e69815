"""The base of the widgets that run steps of analysis on a cube."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from html import escape
from pathlib import Path
from typing import Any, ClassVar

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QLabel

from napari_spi.analysis.steps import Step, legend_of, parts, steps_of
from napari_spi.data import Picture
from napari_spi.errors import SpiError
from napari_spi.plugin import layers
from napari_spi.plugin.colours import label_colours
from napari_spi.plugin.parts.controls import Forms, LayerPicker, SettingsForm, choice_box
from napari_spi.plugin.parts.findings import Doubts
from napari_spi.plugin.parts.job import Job
from napari_spi.plugin.parts.labels import Variants
from napari_spi.plugin.parts.panel import Column, Panel, SideBySide
from napari_spi.plugin.parts.plot import Plot
from napari_spi.workflows.analyse.saving import save_result
from napari_spi.workflows.analyse.script import as_python
from napari_spi.workflows.spectra import band_axis

_START = "spi_start"  # in a result's metadata: Python for its first cube, and that cube's steps
_MAP_OF = "spi_map_of"  # in a map's metadata: the `_CUBE` of its cube's layer
_CUBE = "spi_cube"  # in a cube's metadata: text that, unlike its id, outlasts a project
_ENTRY = '<font color="{}">■</font>&nbsp;{}'
_NO_CUBE = "There is no cube yet; reconstruct or open one."
_SAVE_TYPES = "napari-spi (*.spi);;TIFF (*.tif);;ENVI (*.hdr)"


class AnalysisPanel(Panel):
    """A cube, a choice among `steps`, that step's form, and a button that shows its result.

    A subclass puts its own rows in `controls`, and may override `make_form`, `options`, `inputs`,
    `layer_name`, `chosen`, `style_layer` and `arrange`. A result replaces only the layers that were
    made with the same options. `result` is the last one, and `outputs` are its layers by part.
    """

    steps: ClassVar[tuple[Step[Any], ...]]
    action: ClassVar[str] = "Apply"

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        picker = LayerPicker(self, layers.has_spectra, missing=_NO_CUBE, tooltip="The cube to use.")
        self.source = self.add(picker, "Cube")
        self.tool = choice_box("What to do with the cube.", [step.title for step in self.steps])
        if len(self.steps) > 1:
            self.add(self.tool, "Tool")
        self._forms = self.add(Forms(lambda _: self.make_form(self.step)))
        self.form = self._forms.choose(self.step.name)
        self.controls = self.add(Column())
        self.legend = self.add(QLabel(wordWrap=True, textFormat=Qt.TextFormat.RichText))
        self.plot = self.add_plot(Plot(self, legend_beside=True))
        self.doubts = self.add(Doubts(), fixed=True)
        for part in (self.legend, self.plot):
            part.hide()
        self.job = self.add(Job(self, self.action, self.run), fixed=True)
        self._variants = Variants()
        self.copy_button = self.button("Copy as Python", self.copy, "Repeats the last result.")
        tip = "Save the last result. One of several parts becomes a folder of that name."
        self.save_as_button = self.save_button("Save…", "result.spi", self.save, tip, _SAVE_TYPES)
        self.add(SideBySide(self.copy_button, self.save_as_button), fixed=True)
        self.result: Any = None
        self.outputs: dict[str, Any] = {}
        self._start = ("cube", 0)
        self.tool.currentIndexChanged.connect(self.guard(self._choose))

    @property
    def step(self) -> Step[Any]:
        return self.steps[self.tool.currentIndex()]

    def make_form(self, step: Step[Any]) -> SettingsForm[Any]:
        """Return a step's form. The first is made before a subclass's `__init__` goes on."""
        return SettingsForm(step.settings)

    def options(self) -> dict[str, Any]:
        return self.form.values()

    def inputs(self) -> dict[str, Any]:
        """Return what the step needs beside its options; see `Step.run`."""
        return {}

    def layer_name(self, part: str, picture: Picture) -> str:
        """Return what follows the cube's name in that of a result's layer."""
        return part or str(steps_of(picture)[-1]["step"])

    def chosen(self) -> None:
        """React to the choice of another `step`, whose `form` is on show by now."""

    def style_layer(self, part: str, layer: Any) -> None:
        """Set the colours and the contrast of one of the `outputs`."""

    def arrange(self, source: Any) -> None:
        """Finish, now that the `outputs` lie over their source; only the first is visible."""

    def cube(self) -> Picture:
        """Return the chosen cube; of a time series, the frame on show."""
        return layers.on_show(self.viewer, self.source.required())

    def run(self) -> None:
        source, cube = self.source.required(), self.cube()
        work = partial(self.step.run, cube, options := self.options(), **self.inputs())
        note = layers.frame_note(self.viewer, source)
        adding = partial(self._add_layers, source, self._start_of(source, cube), options)
        self.job.start(work, partial(self._report, source, note), adding=adding)

    def copy(self) -> None:
        load, skip = self._start
        first, steps = as_python(self._last(), skip=skip).split("\n", 1)
        QApplication.clipboard().setText(f"{first}\n\ncube = {load}\n{steps}\n")
        self.say("Copied the Python for the last result.")

    def save(self, path: str) -> None:
        """The dialog has asked about replacing a file. A folder is never replaced."""
        result, shown = self._last(), next(iter(self.outputs.values())).metadata[layers.KEY]
        if hasattr(result, "geometry"):  # whose pixel size may have been typed since
            result = replace(result, geometry=shown.geometry)
        work = partial(save_result, Path(path), result, overwrite=True)
        self.job.start(work, lambda written: self.say(f"Saved {written.name}."))

    def _last(self) -> Any:
        if self.result is None:
            raise SpiError(f"There is no result yet; press {self.job.button.text()} first.")
        return self.result

    def _choose(self) -> None:
        self.form = self._forms.choose(self.step.name)
        self.say("")
        self.chosen()

    def _start_of(self, source: Any, cube: Picture) -> tuple[str, int]:
        carried = getattr(source.metadata.get(layers.KEY), "data", None)
        if _START in source.metadata and source.data is carried:
            return source.metadata[_START]
        return layers.python_for(self.viewer, source), len(steps_of(cube))

    def _add_layers(
        self, source: Any, start: tuple[str, int], options: dict[str, Any], made: Any
    ) -> Iterator[None]:
        """Show the first part at once, and add each other one, hidden, beneath the last."""
        stack, cube = self.viewer.layers, source.metadata.setdefault(_CUBE, str(source.unique_id))
        # An earlier map, even another widget's, would cover this one or tint its colours.
        maps = (one for one in stack if one.metadata.get(_MAP_OF) == cube)
        for layer in (*self.outputs.values(), *maps):
            layer.visible = False
        self.result, self._start, self.outputs, above = made, start, {}, None
        for part, picture in parts(made).pictures.items():
            name = self._variants.name(source, self.layer_name(part, picture), options)
            shown = layers.layer_data(picture, f"{source.name} {name}")
            shown[1]["metadata"][_START] = start
            if picture.kind != "cube":
                shown[1]["metadata"][_MAP_OF] = cube
            layer = layers.update_output(self.viewer, (source.unique_id, name), shown, source)
            self.style_layer(part, layer)
            if above in list(stack):
                layer.visible = False  # only now, or it would have no thumbnail
                stack.move(stack.index(layer), stack.index(above))
            else:
                layers.bring_to_front(self.viewer, layer)
            self.outputs[part] = above = layer
            yield

    def _report(self, source: Any, note: str, made: Any) -> None:
        stack, found = self.viewer.layers, parts(made)
        stack.selection.active = next((one for one in self.outputs.values() if one in stack), None)
        if source in stack:  # or the next press would work on the result
            self.source.layer = source
        names = next(filter(None, map(legend_of, found.pictures.values())), [])
        entries = map(_ENTRY.format, label_colours(names), map(escape, names))
        self.legend.setText(" &nbsp;".join(entries))
        self.legend.setVisible(bool(names) and names != [*found.curves])  # or the plot has it
        self.doubts.report(found.doubts)
        self.plot.setVisible(bool(curves := found.curves))
        if curves:
            axis = band_axis(found.wavelengths, len(next(iter(curves.values()))))
            self.plot.show_curves({name: axis.ascending(curve) for name, curve in curves.items()})
            self.plot.setLabels(bottom=axis.title, left=escape(found.quantity))
        self.say(f"{found.summary} {note}".strip())
        self.arrange(source)
