"""The Simulate widget."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any, TypeVar

from magicgui.widgets import ComboBox

from napari_spi.data import Picture
from napari_spi.plugin import layers
from napari_spi.plugin.docks import open_widget
from napari_spi.plugin.parts.controls import LayerPicker
from napari_spi.plugin.parts.findings import Findings
from napari_spi.plugin.parts.job import Job
from napari_spi.plugin.parts.panel import Panel
from napari_spi.plugin.parts.pattern_form import PatternForm
from napari_spi.plugin.stage import take_stage
from napari_spi.scenes.catalogue import SCENES, make_scene
from napari_spi.workflows.simulate import SimulateSettings, amount, simulate_scene

S = TypeVar("S", bound=SimulateSettings)


class SimulationForm(PatternForm[S]):
    """Exposures take the place of the rate as soon as any are typed."""

    def __init__(self, settings: type[S]) -> None:
        super().__init__(settings)
        self._swept: Collection[str] = ()
        self.fields["exposures"].changed.connect(self._show_rows)

    def values(self) -> dict[str, Any]:
        return super().values() | {self._idle: None}

    def hide_swept(self, names: Collection[str]) -> None:
        self._swept = names
        self._show_rows()

    @property
    def _idle(self) -> str:
        typed = self.fields["exposures"].value.strip().lower() not in ("", "none")
        by_exposures = "exposures" in self._swept or (typed and "rate" not in self._swept)
        return "rate" if by_exposures else "exposures"

    def _show_rows(self) -> None:
        rival = {"rate"} if self._idle == "rate" else {"exposures"} if "rate" in self._swept else ()
        for name in self.fields:
            self.show_row(name, name not in self._swept and name not in rival)


class SimulateWidget(Panel):
    """Adds a measurement, and the scene at the patterns' size as its ground truth."""

    introduction = "Measures a known scene as a single-pixel camera would."
    slow_imports = ("skimage.io", "skimage.transform:resize")

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        tooltip = "An image, colour picture or cube. Its centre is cropped and resized to fit."
        none = "a built-in scene"
        picker = LayerPicker(self, layers.is_picture, follow=False, none=none, tooltip=tooltip)
        self.source = self.add(picker, "Measure")
        self.scene = self.add(ComboBox(choices=SCENES, tooltip="The built-in scene."), "Scene")
        self.form = self.add(SimulationForm(SimulateSettings))
        self.findings = self.add(Findings(), fixed=True)
        self.add(self.findings.corrections)
        self.job = Job(self, "Simulate", self.run)
        go_on = partial(open_widget, self.viewer, "Reconstruct")
        self.next_button = self.button("Reconstruct…", go_on)
        self.next_button.setEnabled(False)
        self.add(self.job, fixed=True)
        self.add(self.next_button, fixed=True)
        self.source.changed.connect(self._adapt_to_scene)
        self.scene.changed.connect(self._adapt_to_scene)
        if layers.is_picture(active := self.viewer.layers.selection.active):
            self.source.layer = active

    def run(self) -> None:
        settings, layer = self.form.settings(), self.source.layer
        name = self.scene.value if layer is None else layer.name
        spent = f"{settings.exposures} exposures" if settings.exposures else ""
        cancel = self.job.cancelled
        given = None if layer is None else self.source.content()

        def work() -> tuple[Picture, layers.LayerData]:
            scene = given or make_scene(name, settings.shape, colour=bool(settings.bayer))
            truth, measurement = simulate_scene(scene, settings, cancel)
            share = f"{100 * measurement.patterns.rate:.3g} %"
            return truth, layers.layer_data(measurement, f"{name} {spent or share}")

        self.findings.report(None)
        self.job.start(work, self._report, adding=self._add_layers)

    def _add_layers(self, made: tuple[Picture, layers.LayerData]) -> Iterator[None]:
        truth = layers.show(self.viewer, made[0], "truth")
        yield
        measured = layers.place(self.viewer, made[1], None)
        if truth in self.viewer.layers:
            truth.name = f"{measured.name} truth"
            take_stage(self.viewer, truth)
        self.viewer.layers.selection.active = measured

    def _report(self, made: tuple[Picture, layers.LayerData]) -> None:
        measurement = made[1][1]["metadata"][layers.KEY]
        self.next_button.setEnabled(True)
        self.findings.report(measurement)
        self.say(
            f"Measured {amount(measurement, 'patterns')}. The scene on show is the ground truth."
        )

    def _adapt_to_scene(self) -> None:
        layer = self.source.layer
        self.scene.native.parent().setVisible(layer is None)
        colour = self.scene.value.startswith("colour") if layer is None else layer.rgb
        self.form.set_values({"bayer": (self.form.fields["bayer"].value or 1) if colour else None})
