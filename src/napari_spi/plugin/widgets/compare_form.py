"""The controls that describe a study."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QComboBox, QGridLayout, QLineEdit, QWidget

from napari_spi.data.pictures import Reconstruction
from napari_spi.errors import SpiError
from napari_spi.methods.registry import method_names
from napari_spi.options import Option, parse_values
from napari_spi.plugin import layers
from napari_spi.plugin.parts.controls import LayerPicker, SettingsForm, narrow, refill
from napari_spi.plugin.parts.panel import Column, Panel, paragraph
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
_NOTHING = "nothing"
_SUGGESTED = {
    "rate": "0.05 0.1 0.2",
    "percent": "25 50 100",
    "order": "star cake-cutting random",
    "snr_db": "10 20 30",
    "photons": "1e4 1e6 1e8",
    "size": "32 64 128",
    "seed": "0 1 2",
    "picture_noise": "0 0.05 0.1",
    "weight": "0.003 0.01 0.03 0.1",
    "learning_rate": "0.0001 0.001 0.01",
}


class StudyForm(Column):
    """What to measure, which methods to try, and what to sweep."""

    def __init__(self, panel: Panel) -> None:
        super().__init__(top=True)
        self.add(paragraph("Scores methods on a known scene, or picks one for a real measurement."))
        tooltip = "A picture to simulate, or a real measurement."
        picker = LayerPicker(panel, _is_source, none="built-in scene", tooltip=tooltip)
        self.source = self.add(picker, "Compare on")
        self.scene = self.add(QComboBox(toolTip="A scene with a known ground truth."), "Scene")
        self.scene.addItems([_SIX, *built_in_names()])
        self.scene.setCurrentIndex(1)
        narrow(self.scene)
        self.add(paragraph("Methods"))
        self.methods = {name: QCheckBox(name) for name in method_names()}
        grid = QGridLayout(self.add(QWidget()))
        grid.setContentsMargins(0, 2, 0, 2)
        self.variants = self.add(QLineEdit(placeholderText="tv:weight=0.1"), "Variants")
        self.variants.setToolTip("More methods, with options: tv:weight=0.1; gd:nonnegative=yes")
        self.sweeps = [self.add(Sweep(label)) for label in _SWEEP_LABELS]
        self.form = self.add(SettingsForm(SceneSettings))
        adapt = panel.guard(self._offer_sweeps)
        for index, (name, box) in enumerate(self.methods.items()):
            grid.addWidget(box, *divmod(index, 3))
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
            return {self.source.layer.name: self.source.content()}
        return SIX_PICTURES if self.scene.currentText() == _SIX else [self.scene.currentText()]

    def _variants(self) -> list[Variant]:
        ticked = [name for name, box in self.methods.items() if box.isChecked()]
        typed = filter(None, map(str.strip, self.variants.text().split(";")))
        return [Variant.parse(text) for text in dict.fromkeys([*ticked, *typed])]

    def _offer_sweeps(self) -> None:
        """Each sweep offers what those above it have left, and shows once they are in use."""
        self.scene.parent().setVisible(self.source.layer is None)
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


class Sweep(Column):
    """A list of options, and a box for the chosen one's values. `changed`: another is chosen."""

    changed = Signal()

    def __init__(self, label: str) -> None:
        super().__init__()
        self._options: Mapping[str, Option] = {}
        tooltip = "A setting of the simulation, or an option of a method."
        self.name = self.add(QComboBox(toolTip=tooltip), label)
        self.values = self.add(QLineEdit(), "Values")
        narrow(self.name)
        self.name.currentTextChanged.connect(self._suggest_values)
        self.name.currentTextChanged.connect(self.changed)

    @property
    def option(self) -> Option | None:
        return self._options.get(self.name.currentText())

    def swept(self) -> dict[str, list[Any]]:
        """Return the values under the option's name, if one is chosen."""
        option = self.option
        return {option.name: parse_values(option, self.values.text())} if option else {}

    def offer(self, options: Mapping[str, Option]) -> None:
        """List these options, keeping the choice and its values if it is among them."""
        self._options = options
        refill(self.name, [_NOTHING, *options])
        self.values.parent().setVisible(self.option is not None)

    def _suggest_values(self) -> None:
        if option := self.option:
            values = option.choices or ((True, False) if option.type is bool else [option.default])
            listed = " ".join(str(value).lower() for value in values)
            self.values.setText(_SUGGESTED.get(option.name, listed))
            self.values.setCursorPosition(0)
            self.values.setToolTip(f"{option.help} Separate the values by spaces.")
        self.values.parent().setVisible(option is not None)
