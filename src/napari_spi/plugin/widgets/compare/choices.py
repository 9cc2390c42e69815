"""The controls that describe a study."""

from dataclasses import asdict
from typing import Any

from qtpy.QtWidgets import QCheckBox, QComboBox, QGridLayout, QLineEdit, QVBoxLayout, QWidget

from napari_spi.data.pictures import Reconstruction
from napari_spi.errors import SpiError
from napari_spi.methods.registry import method_names
from napari_spi.plugin import layers
from napari_spi.plugin.parts.form import SettingsForm, narrow
from napari_spi.plugin.parts.panel import Panel, labelled, sentence
from napari_spi.plugin.parts.picker import LayerPicker
from napari_spi.plugin.widgets.compare.sweep import Sweep
from napari_spi.scenes.photographs import SIX_PICTURES
from napari_spi.workflows.compare.scenes import SceneSettings, built_in_names
from napari_spi.workflows.compare.study import (
    DEFAULT_METHODS,
    SETTING_NAMES,
    Grid,
    Scenes,
    Study,
    Variant,
    heeded_options,
)

_SIX = "the six pictures"
_SWEEP_LABELS = ("Sweep", "And sweep", "And sweep")


class Choices(QWidget):
    """What to measure, which methods to try, and what to sweep."""

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        tooltip = "A picture to simulate, or a real measurement."
        self.source = LayerPicker(panel, _is_source, none="built-in scene", tooltip=tooltip)
        self.scene = QComboBox(toolTip="A scene with a known ground truth.")
        self.scene.addItems([_SIX, *built_in_names()])
        self.scene.setCurrentIndex(1)
        self.methods = {name: QCheckBox(name) for name in method_names()}
        self.variants = QLineEdit(placeholderText="tv:weight=0.1")
        self.variants.setToolTip("More methods, with options: tv:weight=0.1; gd:nonnegative=yes")
        self.sweeps = [*map(Sweep, _SWEEP_LABELS)]
        self.form = SettingsForm(SceneSettings)
        self._scene_row = labelled("Scene", self.scene)
        self._arrange()
        adapt = panel.guard(self._offer_sweeps)
        for name, box in self.methods.items():
            box.setChecked(name in DEFAULT_METHODS)
            box.toggled.connect(adapt)
        self.source.changed.connect(adapt)
        self.variants.editingFinished.connect(adapt)
        for sweep in self.sweeps:
            sweep.changed.connect(adapt)
        self._offer_sweeps()
        self.sweeps[0].name.setCurrentText("rate")  # which a real measurement does not offer

    def study(self) -> Study:
        if not (variants := self._variants()):
            raise SpiError("Tick at least one method.")
        self._offer_sweeps()
        swept = {name: values for one in self.sweeps for name, values in one.swept().items()}
        fixed = {} if self._is_real else asdict(self.form.settings())
        return Study("", [Grid("compare", self._scenes(), variants, swept, fixed)])

    @property
    def _is_real(self) -> bool:
        return self.source.layer is not None and layers.is_measurement(self.source.layer)

    def _scenes(self) -> Scenes:
        if self.source.layer is not None:
            return {self.source.layer.name: self.source.thing()}
        return SIX_PICTURES if self.scene.currentText() == _SIX else [self.scene.currentText()]

    def _variants(self) -> list[Variant]:
        ticked = [name for name, box in self.methods.items() if box.isChecked()]
        typed = filter(None, map(str.strip, self.variants.text().split(";")))
        return [Variant.parse(text) for text in dict.fromkeys([*ticked, *typed])]

    def _arrange(self) -> None:
        boxes = QWidget()
        grid = QGridLayout(boxes)
        grid.setContentsMargins(0, 2, 0, 2)
        for index, box in enumerate(self.methods.values()):
            grid.addWidget(box, *divmod(index, 3))
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 4, 0, 0)
        column.setSpacing(3)
        for row in (
            sentence("Scores methods on a known scene, or picks one for a real measurement."),
            labelled("Compare on", self.source),
            self._scene_row,
            sentence("Methods"),
            boxes,
            labelled("Variants", self.variants),
            *self.sweeps,
            self.form,
        ):
            column.addWidget(row)
        column.addStretch()
        narrow(self.scene)

    def _offer_sweeps(self) -> None:
        """Each sweep offers what those above it have left, and shows once they are in use."""
        self._scene_row.setVisible(self.source.layer is None)
        self.form.setVisible(not self._is_real)
        free = {
            name: option
            for name, option in heeded_options(self._variants()).items()
            if not (self._is_real and name in SETTING_NAMES)
        }
        swept: list[str] = []
        for place, sweep in enumerate(self.sweeps):
            sweep.offer({name: option for name, option in free.items() if name not in swept})
            sweep.setVisible(len(swept) == place or sweep.option is not None)
            if sweep.option:
                swept.append(sweep.option.name)
        for name in self.form.fields:
            self.form.show_row(name, name not in swept)


def _is_source(layer: Any) -> bool:
    """Results are left out, so that the list does not follow each one as it appears."""
    derived = layers.holds(layer, Reconstruction) or layers.is_by_product(layer)
    return layers.is_measurement(layer) or (layers.is_picture(layer) and not derived)
