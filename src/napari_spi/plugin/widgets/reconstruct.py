"""The Reconstruct widget, and its menu entry for each method."""

import sys
import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import asdict, replace
from functools import cache, partial
from typing import Any
from weakref import WeakSet

import numpy as np
from magicgui.widgets import ComboBox
from qtpy.QtWidgets import QApplication

from napari_spi.data import Cube, Measurement, Picture, Reconstruction
from napari_spi.errors import SpiError
from napari_spi.methods.base import Method
from napari_spi.methods.registry import DEFAULT_METHOD, get_method, method_names
from napari_spi.methods.run import Run
from napari_spi.plugin import layers
from napari_spi.plugin.parts.controls import (
    OF_ONE_CAPTURE,
    Forms,
    LayerPicker,
    SettingsForm,
    narrow,
)
from napari_spi.plugin.parts.findings import Curves, Findings, LossPlots, loss_curves
from napari_spi.plugin.parts.job import Cancelled, Job, Progress
from napari_spi.plugin.parts.labels import differences, method_label
from napari_spi.plugin.parts.panel import Panel, Paragraph, SideBySide
from napari_spi.plugin.stage import take_stage

_HINT = "A measurement's layer is only a rough picture. Press Reconstruct for the real one."
_NO_SOURCE = "Open a sample (File → Open Sample), or use Import or Simulate."
_CHANGES = ("removed", "name", "data", "visible")
_in_use: WeakSet[Any] = WeakSet()
_QUICK_SECONDS = 0.5  # a run this short never waits for the window
_QUICK_PIXELS = 256**2  # of all frames; the first step for so many takes less than that


class ReconstructWidget(Panel):
    """Runs `fixed_method`, or whichever registered method the user picks."""

    fixed_method: str | None = None

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        missing = "There is no measurement yet. Open a sample, or use Import or Simulate."
        tooltip = "The layer with the patterns and their signals."
        picker = LayerPicker(self, layers.is_measurement, missing=missing, tooltip=tooltip)
        self.source = self.add(picker, "Measurement")
        self._about_source = self.add(Paragraph())
        if self.fixed_method is None:
            titles = [(method_label(name), name) for name in method_names()]
            choice = ComboBox(value=DEFAULT_METHOD, choices=titles, tooltip="The method.")
            narrow(choice.native)
            self.choice = self.add(choice, "Method")
            self.choice.changed.connect(self.guard(self._adapt))
        self._about_method = self.add(Paragraph())
        self._forms = self.add(Forms(_method_form))
        self.findings = self.add(Findings(), fixed=True)
        self.add(self.findings.corrections)
        self.losses = self.add_plot(LossPlots(self))
        self.job = self.add(Job(self, "Reconstruct", self.run), fixed=True)
        tooltip = "Copy the Python that repeats the last result, or else these settings."
        self.copy_button = self.button("Copy as Python", self.copy, tooltip)
        tooltip = "Add the result's uncertainty, one standard deviation per pixel, as a layer."
        self.errors_button = self.button("Show error bars", self.show_errors, tooltip)
        self.add(SideBySide(self.errors_button, self.copy_button), fixed=True)
        self._last_options: dict[tuple[Any, str], dict[str, Any]] = {}  # by source and method
        self._results: ResultLayers | None = None
        self._position: list[int] = []  # of the sliders, for the worker to read
        self.job.ended.connect(self.guard(self._release))
        self.source.changed.connect(self.guard(self._switch_source))
        self.listen(self.viewer.dims.events.point, self._follow_slider)
        events = self.viewer.layers.events
        self.listen(events, self._show_source, when=self._is_imported_anew)
        self.listen(events, self._show_findings, when=lambda event: event.type in _CHANGES)
        self.listen(self.viewer.layers.selection.events.active, self._show_findings)
        self.guard(self._show_source)()
        self._show_findings()

    @property
    def method(self) -> str:
        return self.fixed_method or self.choice.value

    @property
    def form(self) -> SettingsForm[Any]:
        return self._forms.choose(self.method)

    def run(self) -> None:
        if self.job.running:
            return
        source, options = self.source.required(), self._options()
        self._results = results = ResultLayers(self.viewer, source, self.method, options)
        self._follow_slider()
        self.losses.hide()

        def show_preview(preview: tuple[Picture, Curves]) -> None:
            results.preview(preview[0])
            self._follow_slider()
            self.losses.show_curves(preview[1])

        def show_result(result: Reconstruction) -> None:
            results.complete(result)
            self._last_options[source.unique_id, result.method] = result.options
            self.losses.show_curves(loss_curves(result.history))
            self._show_findings()
            self.say(_report(result))

        work = _reconstruct(self.source.content(), self.method, options, lambda: self._position)
        self.job.start(work, show_result, show_preview)

    def copy(self) -> None:
        source = self.source.required()
        last = self._last_options.get((source.unique_id, self.method))
        call = python_call(source, get_method(self.method), last or self._options())
        QApplication.clipboard().setText(call)
        self.say(f"Copied the Python for {'the last result' if last else 'these settings'}.")

    def show_errors(self) -> None:
        """Add the uncertainty of the selected result, or else of the topmost one."""
        stack = self.viewer.layers
        candidates = (layer for layer in (stack.selection.active, *reversed(stack)) if layer)
        if not (layer := next((c for c in candidates if layers.holds(c, Reconstruction)), None)):
            raise SpiError("There is no result yet; press Reconstruct first.")

        def show(bars: Picture) -> None:
            bars = replace(bars, metadata=bars.metadata | {layers.BY_PRODUCT: layer.name})
            shown = _spread(bars, f"{layer.name} error bars")
            added = layers.update_output(self.viewer, _errors_of(layer), shown, layer)
            layers.bring_to_front(self.viewer, added)
            usual = np.nanmedian(bars.data.flat[:: bars.data.size // 2**18 | 1])
            self.say(
                f"A typical pixel is uncertain by ± {usual:.2g}, one standard deviation; "
                '95 % of the errors lie within twice the bar. "Is it real?" tests a region.'
            )

        self.job.start(layers.content_of(layer).uncertainty_picture, show)

    def _options(self) -> dict[str, Any]:
        unused = self._unused_options()
        values = {name: value for name, value in self.form.values().items() if name not in unused}
        return asdict(get_method(self.method).configure(**values))

    def _unused_options(self) -> set[str]:
        if self.source.layer is None:
            return set()
        measurement = self.source.content()
        applies = {
            ("joint", "rank"): measurement.bands * measurement.frames > 1,
            ("wavelength_min", "wavelength_max", "binning"): measurement.bands > 1,
            ("demosaic",): measurement.patterns.bayer,
        }
        return {name for names, used in applies.items() if not used for name in names}

    def _is_imported_anew(self, event: Any) -> bool:
        return event.type == "data" and self.source.layer in event.sources

    def _switch_source(self) -> None:
        """What was chosen for one measurement would silently cut or misjudge the next."""
        for name, form in self._forms.made.items():
            usual = asdict(get_method(name).configure())
            form.set_values({option: usual[option] for option in OF_ONE_CAPTURE})
        self._show_source()

    def _show_source(self) -> None:
        """Replace all that was said about another measurement."""
        source = self.source.layer
        if not self.job.running:
            self.losses.hide()
            self.say(_HINT if source else "")
        self._about_source.setText(_describe(self.source.content()) if source else _NO_SOURCE)
        self.findings.report(source and self.source.content(), source and source.name)
        self._adapt()

    def _show_findings(self) -> None:
        """Report on the selected measurement or result, or else on the topmost visible one."""
        stack = self.viewer.layers
        visible = (layer for layer in reversed(stack) if layer.visible)
        for layer in (stack.selection.active, *visible, self.source.layer):
            if layer in list(stack) and layers.holds(layer, Measurement, Reconstruction):
                return self.findings.report(layer.metadata[layers.KEY], layer.name)
        return self.findings.report(None)

    def _adapt(self) -> None:
        """Show the chosen method's form, with the rows that apply to the chosen measurement."""
        self._about_method.setText("")  # in case the method fails to load
        method, unused = get_method(self.method), self._unused_options()
        self._about_method.setText(method.summary)
        for name in self.form.fields:
            self.form.show_row(name, name not in unused)

    def _follow_slider(self) -> None:
        layer = self._results and self._results.layer
        if layer is not None and layer in self.viewer.layers:
            self._position = layers.position(self.viewer, layer)

    def _release(self) -> None:
        if self._results is not None and self.viewer_open:
            self._results.release()
        self._results = None


def _method_form(name: str) -> SettingsForm[Any]:
    method = get_method(name)
    return SettingsForm(method.options, method.presets)


def _describe(measurement: Measurement) -> str:
    patterns, (rows, cols) = measurement.patterns, measurement.patterns.shape
    text = f"{len(patterns)} patterns of {rows}×{cols} ({100 * patterns.rate:.3g} %)"
    text += f", {measurement.frames} frames" * (measurement.frames > 1)
    text += f", {measurement.bands} bands" * (measurement.bands > 1)
    return f"{text}, in colour." if patterns.bayer else f"{text}."


def _report(result: Reconstruction) -> str:
    text = f"Done in {result.seconds:.2f} s."
    if result.metadata.get("stopped_early"):
        text = f"Stopped after {result.seconds:.2f} s; the estimate so far is kept."
    if result.extras:
        text += f" Added as hidden layers: {', '.join(result.extras)}."
    if not result.offset_known:
        text += " No pattern fixed the mean level, so it is arbitrary."
    return text


class ResultLayers:
    """A result layer named after its source, method and unusual options; and one for each extra.

    Only the very same run updates them, unless the user has renamed them.
    """

    def __init__(self, viewer: Any, source: Any, method: str, options: dict[str, Any]) -> None:
        self._viewer, unusual = viewer, _unusual(get_method(method), options)
        stem = source.name.removesuffix(" measurement")  # as Import names it
        self._name = f"{stem} {method}{differences(unusual, dict.fromkeys(unusual, ...))}"
        version = source.metadata.get(layers.VERSION)
        self._origin = f"{source.unique_id} {version} {method} {unusual}"
        earlier = layers.tagged(viewer, (self._origin, "result"))
        self.layer: Any = next((layer for layer in earlier if layer not in _in_use), None)
        self._before = None if self.layer is None else layers.content_of(self.layer)
        self._drawn = self._complete = False
        if self.layer is not None:
            _in_use.add(self.layer)

    def preview(self, picture: Picture) -> None:
        """Show an estimate, unless the user has deleted the layer with the previous one."""
        if not self._drawn or self.layer in self._viewer.layers:
            self._draw(picture)

    def complete(self, result: Reconstruction) -> None:
        self._complete = True
        self._draw(result)
        layers.remove_output(self._viewer, _errors_of(self.layer))
        for name in ("uncertainty", "snapshots"):
            if name in result.extras:
                extra = _extra(result, name, f"{self._name} {name}")
                layers.update_output(self._viewer, (self._origin, name), extra)
            else:
                layers.remove_output(self._viewer, (self._origin, name))
        self._viewer.layers.selection.active = self.layer

    def release(self) -> None:
        """End the run. If it failed, what the layer held before comes back."""
        if self.layer is not None:
            _in_use.discard(self.layer)
        if self._drawn and not self._complete and self.layer in self._viewer.layers:
            if self._before is None:
                self._viewer.layers.remove(self.layer)
            else:
                layers.show(self._viewer, self._before, self._name, self.layer)

    def _draw(self, picture: Picture) -> None:
        previous = self.layer
        self.layer = layers.show(self._viewer, picture, self._name, previous)
        if self.layer is not previous:
            _in_use.add(self.layer)
            layers.tag(self.layer, (self._origin, "result"))
            self._before = None
        if not self._drawn:
            self._drawn = True
            take_stage(self._viewer, self.layer)


def _errors_of(layer: Any) -> tuple[Any, str]:
    """Return the key of the layer with a result's error bars."""
    return layer.unique_id, "error bars"


def _spread(picture: Picture, title: str) -> layers.LayerData:
    """Return an uncertainty, in colours that set it apart from a result."""
    data, settings, kind = layers.layer_data(picture, title)
    return data, settings | ({} if settings["rgb"] else {"colormap": "magma"}), kind


def _extra(result: Reconstruction, name: str, title: str) -> layers.LayerData:
    """Return an extra as a hidden layer, which leaves the result on show."""
    data = np.asarray(result.extras[name])
    if name == "uncertainty":
        _, settings, _ = _spread(result.like(data, {layers.BY_PRODUCT: result.method}), title)
    else:
        limits = layers.contrast_limits(result.data)
        settings = {"name": title, "rgb": result.kind == "colour", "contrast_limits": limits}
        settings |= {"metadata": {}, "axis_labels": ("snapshot", "y", "x")}
        settings |= layers.on_overview(result)
    return data, settings | {"visible": False}, "image"


def _reconstruct(
    measurement: Measurement, method: str, options: dict[str, Any], at: Callable[[], list[int]]
) -> Generator[Progress, None, Reconstruction]:
    """Reconstruct, with previews of the frame and band `at()`. Cancel gives the estimate so far."""
    run, started = Run(measurement, method, **options), time.perf_counter()

    def preview() -> tuple[Picture, Curves]:
        used, spectral = run.measurement, layers.has_bands(run.measurement)
        sliders = [used.frames] * (used.times is not None) + [used.bands] * spectral
        index = [*at(), 0, 0][: len(sliders)]
        image = run.preview(int(np.ravel_multi_index(index, sliders, "clip")) if sliders else 0)
        # One plane stands in for all, at no cost, so that the sliders are there to choose it.
        data = np.broadcast_to(image, (*sliders, *image.shape))
        known = {name: getattr(used, name) for name in ("times", "time_unit", "geometry")}
        kind = partial(Cube, wavelengths=used.wavelengths) if spectral else Picture
        return kind(data, metadata={layers.PREVIEW: True}, **known), loss_curves(run.history)

    with closing(run.steps()) as steps, suppress(Cancelled):
        solver = run.method.solver
        cold = isinstance(solver, str) and solver.partition(":")[0] not in sys.modules
        if cold or measurement.patterns.pixels * measurement.frames > _QUICK_PIXELS:
            # Importing it, or its first step, may take seconds, so there has to be a picture first.
            yield Progress(None, "Starting; this is the pseudo-inverse so far.", preview, wait=True)
        for fraction in steps:
            text = run.note or f"Running {method}…"
            slow = time.perf_counter() - started > _QUICK_SECONDS
            yield Progress(fraction, text, preview if fraction < 1 else None, wait=slow)
    return run.result()


def _unusual(method: Method, options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that differ from the defaults, or from their preset."""
    named = {}
    if options.get("preset") != getattr(method.options, "preset", None):
        named["preset"] = options["preset"]
    defaults = asdict(method.configure(**named))
    return named | {name: value for name, value in options.items() if value != defaults[name]}


def reconstruct_line(method: Method, options: dict[str, Any]) -> str:
    """Return the call on a variable `measurement`, naming only options that were changed."""
    arguments = "".join(f", {name}={value!r}" for name, value in _unusual(method, options).items())
    return f"result = spi.reconstruct(measurement, {method.name!r}{arguments})"


def python_call(source: Any, method: Method, options: dict[str, Any]) -> str:
    """Return code that reconstructs the layer `source`."""
    if source.source.path:
        load = f"spi.read({source.source.path!r})"
    else:
        load = f"viewer.layers[{source.name!r}].metadata[{layers.KEY!r}]  # in napari's console"
    line = reconstruct_line(method, options)
    return f"import napari_spi as spi\n\nmeasurement = {load}\n{line}\n"


@cache
def __getattr__(name: str) -> type:
    """Provide a widget for each method, such as `TvWidget`, for the manifest to name."""
    method = name.removesuffix("Widget").lower()
    if not name.endswith("Widget") or method not in method_names():
        raise AttributeError(name)
    return type(name, (ReconstructWidget,), {"fixed_method": method})
