"""The controls that describe a study."""

from dataclasses import asdict
from typing import Any

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QCheckBox, QComboBox, QGridLayout, QLineEdit, QVBoxLayout, QWidget

from napari_spi.errors import SpiError
from napari_spi.measurement.pictures import Reconstruction
from napari_spi.methods.registry import method_names
from napari_spi.options import Option
from napari_spi.plugin import layers
from napari_spi.plugin.parts.form import SettingsForm, narrow
from napari_spi.plugin.parts.panel import Panel, labelled
from napari_spi.plugin.parts.picker import LayerPicker
from napari_spi.plugin.widgets.metrics.template import is_by_product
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
from napari_spi.workflows.typed import parse_values

_NOTHING = "nothing"
_SIX = "the six pictures"
_SUGGESTED = {
    "rate": "0.05 0.1 0.2",
    "percent": "25 50 100",
    "order": "star cake-cutting random",
    "snr_db": "10 20 30",
    "size": "32 64 128",
    "seed": "0 1 2",
    "picture_noise": "0 0.05 0.1",
    "weight": "0.003 0.01 0.03 0.1",
    "learning_rate": "0.0001 0.001 0.01",
}


class Choices(QWidget):
    """What to measure, which methods to try, and what to sweep."""

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        tooltip = "A picture to simulate, or a real measurement."
        self.source = LayerPicker(panel, _is_source, none="built-in scene", tooltip=tooltip)
        self.scene = QComboBox(toolTip="A scene with a known ground truth.")
        self.scene.addItems([*built_in_names(), _SIX])
        self.methods = {name: QCheckBox(name) for name in method_names()}
        self.variants = QLineEdit(placeholderText="tv:weight=0.1; gd:nonnegative=yes")
        self.variants.setToolTip("Further methods with options of their own, between semicolons.")
        self.sweep = QComboBox(toolTip="A setting of the simulation, or an option of a method.")
        self.values = QLineEdit()
        self.form = SettingsForm(SceneSettings)
        self._scene_row = labelled("Scene", self.scene)
        self._values_row = labelled("Values", self.values)
        self._options: dict[str, Option] = {}
        self._arrange()
        adapt = panel.guard(self._offer_sweeps)
        for name, box in self.methods.items():
            box.setChecked(name in DEFAULT_METHODS)
            box.toggled.connect(adapt)
        self.source.changed.connect(adapt)
        self.variants.editingFinished.connect(adapt)
        self.sweep.currentTextChanged.connect(panel.guard(self._suggest_values))
        self._offer_sweeps()
        if not self._is_real:
            self.sweep.setCurrentText("rate")

    def study(self) -> Study:
        if not (variants := self._variants()):
            raise SpiError("Tick at least one method.")
        self._offer_sweeps()
        name = self.sweep.currentText()
        sweep = {}
        if name != _NOTHING:
            sweep[name] = parse_values(self._options[name], self.values.text())
        fixed = {} if self._is_real else asdict(self.form.settings())
        return Study("", [Grid("compare", self._scenes(), variants, sweep, fixed)])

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
            labelled("Compare on", self.source),
            self._scene_row,
            boxes,
            labelled("Variants", self.variants),
            labelled("Sweep", self.sweep),
            self._values_row,
            self.form,
        ):
            column.addWidget(row)
        column.addStretch()
        narrow(self.scene)
        narrow(self.sweep)

    def _offer_sweeps(self) -> None:
        self._scene_row.setVisible(self.source.layer is None)
        self.form.setVisible(not self._is_real)
        self._options = {
            name: option
            for name, option in heeded_options(self._variants()).items()
            if not (self._is_real and name in SETTING_NAMES)
        }
        chosen = self.sweep.currentText()
        with QSignalBlocker(self.sweep):
            self.sweep.clear()
            self.sweep.addItems([_NOTHING, *self._options])
            self.sweep.setCurrentText(chosen)
        if self.sweep.currentText() != chosen:
            self._suggest_values()

    def _suggest_values(self) -> None:
        name = self.sweep.currentText()
        self._values_row.setVisible(name != _NOTHING)
        for other in self.form.fields:
            self.form.show_row(other, other != name)
        if option := self._options.get(name):
            values = option.choices or ((True, False) if option.type is bool else [option.default])
            listed = " ".join(str(value).lower() for value in values)
            self.values.setText(_SUGGESTED.get(name, listed))
            self.values.setToolTip(f"{option.help} Separate the values by spaces.")


def _is_source(layer: Any) -> bool:
    """Results are left out, so that the list does not follow each one as it appears."""
    derived = layers.holds(layer, Reconstruction) or is_by_product(layer)
    return layers.is_measurement(layer) or (layers.is_picture(layer) and not derived)
