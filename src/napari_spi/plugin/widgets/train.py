"""The Train widget, for every trainer."""

from collections.abc import Generator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import ComboBox, FileEdit

from napari_spi.data import Measurement
from napari_spi.options import typed_path
from napari_spi.patterns.patterns import Patterns
from napari_spi.plugin import layers
from napari_spi.plugin.parts.controls import Forms, LayerPicker, SettingsForm
from napari_spi.plugin.parts.findings import LossPlots, loss_curves
from napari_spi.plugin.parts.job import Job, Progress
from napari_spi.plugin.parts.labels import method_label
from napari_spi.plugin.parts.panel import Panel, Paragraph
from napari_spi.workflows.train import trainers


class TrainWidget(Panel):
    """Trains on picture layers or a folder, and says how to use the result."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        titles = [(method_label(name), name) for name in trainers.trainer_names()]
        choice = ComboBox(choices=titles, tooltip="The method to train for.")
        self.choice = self.add(choice, "Method")
        self._summary = self.add(Paragraph())
        patterns = LayerPicker(
            self,
            lambda layer: layers.holds(layer, Measurement, Patterns),
            missing="Open the patterns first, or a measurement that was made with them.",
            tooltip="The patterns, or a measurement that was made with them.",
        )
        self.patterns = self.add(patterns, "Patterns")
        tooltip = "A fully sampled picture or cube to train on."
        choose = partial(
            LayerPicker, self, layers.is_still, follow=False, none="none", tooltip=tooltip
        )
        self.pictures = [self.add(choose(), label) for label in ("Picture", "Second picture")]
        folder = FileEdit(mode="d", tooltip="A folder of pictures to train on.")
        self.folder = self.add(folder, "Picture folder")
        self.output = self.add(FileEdit(mode="w", tooltip="A new name for the result."), "Output")
        for field in (self.folder, self.output):
            field.choose_btn.text = "…"
        self.forms = self.add(Forms(lambda name: SettingsForm(trainers.get_trainer(name).settings)))
        self.losses = self.add(LossPlots(self), fixed=True)
        self.job = self.add(Job(self, "Train", self.run), fixed=True)
        self.choice.changed.connect(self.guard(self._adapt))
        self._adapt()

    @property
    def trainer(self) -> trainers.Trainer:
        return trainers.get_trainer(self.choice.value)

    def run(self) -> None:
        trainer, folder, output = self.trainer, _typed(self.folder), _typed(self.output)
        if output and not trainer.folder and not output.suffix:
            output = output.with_suffix(".safetensors")
        pickers = self.pictures if trainer.pictures else ()
        pictures = tuple(picker.content() for picker in pickers if picker.layer is not None)
        source = self.patterns.content() if "patterns" in trainer.needs else None
        patterns = None if source is None else trainers.patterns_of(source)
        job = trainers.Job((folder,) if folder else (), output, patterns, pictures)
        steps = trainer.start(job, **self.forms.choose(trainer.name).values())

        def report(path: Path) -> None:
            self.say(f"Done. In the {trainer.name} widget, set {trainer.option} to {path}")

        self.job.start(_watch(steps), report, self.losses.show_curves)

    def _adapt(self) -> None:
        trainer = self.trainer
        self._summary.setText(trainer.summary)
        self.patterns.parent().setVisible("patterns" in trainer.needs)
        for picker in self.pictures:
            picker.parent().setVisible(trainer.pictures)
        self.folder.line_edit.native.setPlaceholderText("none" if trainer.pictures else "generated")
        unnamed = "" if "output" in trainer.needs else "cache"
        self.output.line_edit.native.setPlaceholderText(unnamed)
        self.forms.choose(trainer.name)
        self.losses.hide()


def _typed(field: FileEdit) -> Path | None:
    text = field.line_edit.value
    return typed_path(text) if text.strip(' "') else None


def _watch(steps: trainers.Training) -> Generator[Progress, None, Path]:
    losses: list[float] = []
    curves = partial(loss_curves, {"training": losses})
    yield Progress(None, "Preparing…")
    with closing(steps):
        while True:
            try:
                step = next(steps)
            except StopIteration as end:
                return end.value
            if step.loss is None:
                yield Progress(step.fraction, "Downloading the model…")
            else:
                losses.append(step.loss)
                yield Progress(step.fraction, "Training…", curves, wait=True)
