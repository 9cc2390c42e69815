"""The template of every method's widget."""

from dataclasses import asdict
from typing import Any

from magicgui.widgets import ComboBox
from qtpy.QtWidgets import QApplication

from napari_spi.data.measurement import Measurement
from napari_spi.data.pictures import Reconstruction
from napari_spi.data.selection import is_time_series
from napari_spi.methods.registry import DEFAULT_METHOD, get_method, method_names
from napari_spi.plugin import layers
from napari_spi.plugin.parts.form import SettingsForm
from napari_spi.plugin.parts.job import Job
from napari_spi.plugin.parts.losses import LossPlots, loss_curves
from napari_spi.plugin.parts.panel import Panel, sentence, side_by_side
from napari_spi.plugin.parts.picker import LayerPicker
from napari_spi.plugin.widgets.reconstruct.results import ResultLayers
from napari_spi.plugin.widgets.reconstruct.watch import Preview, python_call, watch

_CUBE_OPTIONS = {"joint", "rank", "wavelength_min", "wavelength_max", "binning"}
_COLOUR_OPTIONS = {"demosaic"}
_INVITATION = "A measurement's layer shows its signals. Press Reconstruct for the picture."


class ReconstructWidget(Panel):
    """Runs `fixed_method`, or whichever registered method the user picks."""

    fixed_method: str | None = None

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        picker = LayerPicker(
            self,
            layers.is_measurement,
            missing="There is no measurement yet. Open a sample, or use Import or Simulate.",
            tooltip="The layer with the patterns and their signals.",
        )
        self.source = self.add(picker, "Measurement")
        self._about_source = self.add(sentence(""))
        if self.fixed_method is None:
            choice = ComboBox(value=DEFAULT_METHOD, choices=method_names(), tooltip="The method.")
            self.choice = self.add(choice, "Method")
            self.choice.changed.connect(self.guard(self._adapt))
        self._about_method = self.add(sentence(""))
        self._form_holder = self.add(side_by_side())
        self._forms: dict[str, SettingsForm[Any]] = {}
        self.losses = self.add(LossPlots(self), fixed=True)
        self.job = self.add(Job(self, "Reconstruct", self.run), fixed=True)
        tooltip = "Copy the Python that repeats the last result, or else these settings."
        self.copy_button = self.add(self.button("Copy as Python", self.copy, tooltip), fixed=True)
        self._results: ResultLayers | None = None
        self._last_options: dict[tuple[Any, str], dict[str, Any]] = {}  # by source and method
        self._band = 0
        self.job.ended.connect(self.guard(self._release))
        self.source.changed.connect(self._invite)
        self.source.changed.connect(self.guard(self._adapt))
        self.listen(self.viewer.dims.events.point, self._follow_slider)
        self._invite()
        self.guard(self._adapt)()

    @property
    def method(self) -> str:
        return self.fixed_method or self.choice.value

    @property
    def form(self) -> SettingsForm[Any]:
        """The chosen method's form. Each keeps its values while another is on show."""
        if self.method not in self._forms:
            method = get_method(self.method)
            self._forms[self.method] = SettingsForm(method.options, method.presets)
            self._form_holder.layout().addWidget(self._forms[self.method])
        return self._forms[self.method]

    def run(self) -> None:
        if self.job.running:
            return
        source, options = self.source.required(), self._options()
        self._results = results = ResultLayers(self.viewer, source, self.method)
        self._follow_slider()
        self.losses.hide()

        def show_preview(preview: Preview) -> None:
            results.preview(preview.picture)
            self._follow_slider()
            self.losses.show_curves(preview.losses)

        def show_result(result: Reconstruction) -> None:
            results.complete(result)
            self._last_options[source.unique_id, result.method] = result.options
            self.losses.show_curves(loss_curves(result.history))
            self.say(_report(result))

        work = watch(layers.thing_of(source), self.method, options, lambda: self._band)
        self.job.start(work, show_result, show_preview)

    def copy(self) -> None:
        source = self.source.required()
        last = self._last_options.get((source.unique_id, self.method))
        call = python_call(source, get_method(self.method), last or self._options())
        QApplication.clipboard().setText(call)
        self.say(f"Copied the Python for {'the last result' if last else 'these settings'}.")

    def _options(self) -> dict[str, Any]:
        unused = self._unused_options()
        values = {name: value for name, value in self.form.values().items() if name not in unused}
        return asdict(get_method(self.method).configure(**values))

    def _unused_options(self) -> set[str]:
        if self.source.layer is None:
            return set()
        measurement = self.source.thing()
        unused = set() if measurement.bands > 1 else _CUBE_OPTIONS
        return unused if measurement.patterns.bayer else unused | _COLOUR_OPTIONS

    def _invite(self) -> None:
        """Replace the report on another measurement."""
        if not self.job.running:
            self.losses.hide()
            self.say("" if self.source.layer is None else _INVITATION)

    def _adapt(self) -> None:
        """Show the chosen method's form, with the rows that apply to the chosen measurement."""
        self._about_source.setText(
            "Open a sample (File → Open Sample), or use Import or Simulate."
            if self.source.layer is None
            else _describe(self.source.thing())
        )
        for name, form in self._forms.items():
            form.setVisible(name == self.method)
        self._about_method.setText("")  # in case the method fails to load
        method, unused = get_method(self.method), self._unused_options()
        self._about_method.setText(f"{method.title}. {method.summary}")
        for name in self.form.fields:
            self.form.show_row(name, name not in unused)

    def _follow_slider(self) -> None:
        layer = self._results and self._results.layer
        if layer is not None and layer in self.viewer.layers and layers.is_cube(layer):
            self._band = layers.band_on_show(self.viewer, layer)

    def _release(self) -> None:
        if self._results is not None and self.viewer_open:
            self._results.release()
        self._results = None


def _describe(measurement: Measurement) -> str:
    patterns = measurement.patterns
    rows, cols = patterns.shape
    text = f"{len(patterns)} patterns of {rows}×{cols} ({100 * patterns.rate:.3g} %)"
    if patterns.bayer:
        return f"{text}, in colour."
    word = "runs" if is_time_series(measurement) else "bands"
    return f"{text}, {measurement.bands} {word}." if measurement.bands > 1 else f"{text}."


def _report(result: Reconstruction) -> str:
    if result.metadata.get("stopped_early"):
        text = f"Stopped after {result.seconds:.2f} s; the estimate so far is kept."
    else:
        text = f"Done in {result.seconds:.2f} s."
    if result.extras:
        text += f" Added as hidden layers: {', '.join(result.extras)}."
    if not result.offset_known:
        text += " No pattern fixed the mean level, so it is arbitrary."
    return text
