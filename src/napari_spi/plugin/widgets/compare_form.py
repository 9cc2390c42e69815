"""The set-up of the Compare widget: a study of one's own, or one of the papers'."""

import re
from collections.abc import Mapping
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QLineEdit

from napari_spi.errors import SpiError
from napari_spi.methods.registry import method_names
from napari_spi.metrics import fitness
from napari_spi.options import Option, parse_values
from napari_spi.plugin import layers
from napari_spi.plugin.parts.controls import (
    OF_ONE_CAPTURE,
    LayerPicker,
    as_share,
    choice_box,
    in_percent,
    refill,
)
from napari_spi.plugin.parts.labels import SHARES, label, method_label
from napari_spi.plugin.parts.panel import Column, Panel, Paragraph
from napari_spi.plugin.widgets import metrics_layers as related
from napari_spi.plugin.widgets.simulate import SimulationForm
from napari_spi.scenes.photographs import SIX_PICTURES
from napari_spi.workflows.acquire.plan import duration_text
from napari_spi.workflows.compare import presets
from napari_spi.workflows.compare import study as studies
from napari_spi.workflows.compare.scenes import SceneSettings, built_in_names
from napari_spi.workflows.compare.study import Grid, Study, Variant

_SIX = "the six pictures"
_SWEEP_LABELS = ("Sweep", "And sweep", "And sweep")
_NOTHING, _OWN, _ALL = "nothing", "Your own", "All of it"
_OF_ONE_SCENE = ("data_range",)
_RIVAL = "tv:order=cake-cutting"
_SUGGESTED = {
    "exposures": "400 800 1600 3200",
    "read_noise": "1e-5 1e-4 1e-3",
    "ambient": "0 0.1 1",
    "rate": "5 10 20",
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


class StudyChooser(Column):
    """A list of the studies, above the form of one's `own` or the parts of a paper's."""

    keeps_settings = True

    def __init__(self, panel: Panel) -> None:
        super().__init__(top=True)
        self.preset = self.add(choice_box("Your own, or one from a paper."), "Study")
        self.preset.addItem(_OWN, "")
        for name, title in presets.TITLES.items():
            self.preset.addItem(title, name)
        self.part = self.add(choice_box("Each part gives one table and figure."), "Part")
        self.about, self.own = self.add(Paragraph()), self.add(StudyForm(panel))
        for box, action in ((self.preset, self._list_parts), (self.part, self._describe)):
            box.currentIndexChanged.connect(panel.guard(action))
        self._list_parts()

    @property
    def source(self) -> Any:
        """The layer to compare on, if there is one."""
        return None if self.preset.currentData() else self.own.source.layer

    def study(self) -> Study:
        name = self.preset.currentData()
        return presets.PRESETS[name].only(grids=self._grids) if name else self.own.study()

    def part_titles(self) -> dict[str, str]:
        parts = presets.PARTS.get(self.preset.currentData(), {})
        return {name: title for name, (title, _) in parts.items()}

    @property
    def _grids(self) -> list[str]:
        return [name] if (name := self.part.currentData()) else []

    def _list_parts(self) -> None:
        name = self.preset.currentData()
        self.own.setVisible(not name)
        self.part.parent().setVisible(bool(name))
        self.about.setVisible(bool(name))
        self.part.clear()
        for grid, title in self.part_titles().items():
            self.part.addItem(title, grid)
        self.part.addItem(_ALL, "")

    def _describe(self) -> None:
        if not (name := self.preset.currentData()):
            return
        study, seconds = self.study(), presets.expected_seconds(name, self._grids)
        methods = {variant.method for grid in study.grids for variant in grid.variants}
        text = f"{study.summary}\n\nIt takes about {duration_text(seconds)} on one processor core."
        text += " The first run downloads the diffusion model." * ("apd" in methods)
        self.about.setText(f"{text} Cancel keeps the finished rows.")


class StudyForm(Column):
    """What to measure, which methods to try, and what to sweep."""

    keeps_settings = True

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self._panel = panel
        tooltip = "A picture to measure in simulation, or a real measurement."
        picker = LayerPicker(
            panel, _is_source, follow=False, none="built-in scene", tooltip=tooltip
        )
        self.source = self.add(picker, "Compare on")
        self.about = self.add(Paragraph())
        self.scene = choice_box("A scene with a known ground truth.", [_SIX, *built_in_names()])
        self.add(self.scene, "Scene").setCurrentIndex(1)
        self.add(Paragraph("Methods"))
        self.methods = {name: self.add(QCheckBox(method_label(name))) for name in method_names()}
        self.variants = self.add(QLineEdit(placeholderText="tv:weight=0.1"), "Variants")
        self.variants.setToolTip("More methods, with options: tv:weight=0.1; gd:nonnegative=yes")
        self.sweeps = [self.add(Sweep(title)) for title in _SWEEP_LABELS]
        self.form = self.add(SimulationForm(SceneSettings))
        adapt = panel.guard(self._offer_sweeps)
        for name, box in self.methods.items():
            box.setChecked(name in studies.DEFAULT_METHODS)
            box.toggled.connect(adapt)
        self.source.changed.connect(panel.guard(self._change_source))
        panel.listen(panel.viewer.layers.selection.events.active, self._follow)
        panel.listen(panel.viewer.layers.events.renamed, self._describe)
        self.variants.editingFinished.connect(adapt)
        self._by_exposures = False
        for sweep in self.sweeps:
            sweep.changed.connect(adapt)
        self._offer_sweeps()
        self.sweeps[0].choose("rate")
        self._describe()
        self._follow()

    def study(self) -> Study:
        if not (variants := self._variants()):
            raise SpiError("Tick at least one method.")
        self._offer_sweeps()
        swept = {name: values for one in self.sweeps for name, values in one.swept().items()}
        fixed = {} if self._is_real else self.form.values()
        layer, name = self.source.layer, self.scene.currentText()
        built_in = SIX_PICTURES if name == _SIX else [name]
        scenes = built_in if layer is None else {layer.name: self.source.content()}
        return Study("", [Grid("compare", scenes, variants, swept, fixed)])

    @property
    def _is_real(self) -> bool:
        return self.source.layer is not None and layers.is_measurement(self.source.layer)

    def _variants(self) -> list[Variant]:
        ticked = [name for name, box in self.methods.items() if box.isChecked()]
        typed = filter(None, map(str.strip, self.variants.text().split(";")))
        return [Variant.parse(text) for text in dict.fromkeys([*ticked, *typed])]

    def _follow(self) -> None:
        """Move to a selected measurement or plain picture, or to the measurement of a result."""
        stack = self._panel.viewer.layers
        if (layer := stack.selection.active) is None or layer not in stack or not _is_source(layer):
            return
        if not layers.is_measurement(layer):
            picture = related.finished(layer)
            if picture is None or fitness.objection(picture):
                layer = related.measurement_of(layer, stack)
        if layer is not None:
            self.source.refresh()
            self.source.layer = layer

    def _change_source(self) -> None:
        """What was chosen for one capture would silently cut or misjudge the next."""
        self.form.set_values(dict.fromkeys(_OF_ONE_SCENE))
        for sweep in self.sweeps:
            if sweep.option and sweep.option.name in (*OF_ONE_CAPTURE, *_OF_ONE_SCENE):
                sweep.choose(None)
        typed = [text.strip() for text in self.variants.text().split(";") if text.strip()]
        own = rf"[:,]\s*({'|'.join((*OF_ONE_CAPTURE, *_OF_ONE_SCENE))})\s*="
        if dropped := [text for text in typed if re.search(own, text.replace("-", "_"))]:
            self.variants.setText("; ".join(text for text in typed if text not in dropped))
            self._panel.say(f"Dropped what was meant for the last capture: {'; '.join(dropped)}.")
        self._describe()
        self._offer_sweeps()

    def _describe(self) -> None:
        if (layer := self.source.layer) is None:
            text = "Scores methods on a simulated measurement of a known scene."
        elif self._is_real:
            text = f"Recommends a method for “{layer.name}”, by signals that each is not shown."
        else:
            text = f"Measures “{layer.name}” in simulation, and scores methods against it."
            if (picture := related.finished(layer)) and (what := fitness.objection(picture)):
                text += f" It is {what}, so its flaws count as the truth."
        self.about.setText(text)

    def _offer_sweeps(self) -> None:
        """Each sweep offers what those above it have left, and shows once they are in use."""
        self.scene.parent().setVisible(self.source.layer is None)
        self.form.setVisible(not self._is_real)
        free = {
            name: option
            for name, option in studies.heeded_options(self._variants()).items()
            if not (self._is_real and name in studies.SETTING_NAMES)
        }
        swept: list[str] = []
        for place, sweep in enumerate(self.sweeps):
            sweep.offer({name: option for name, option in free.items() if name not in swept})
            sweep.setVisible(len(swept) == place or sweep.option is not None)
            if sweep.option:
                swept.append(sweep.option.name)
        self.form.hide_swept(swept)
        self._suggest_rival("exposures" in swept)

    def _suggest_rival(self, wanted: bool) -> None:
        """Planned runs alone would show nothing of what planning gains."""
        if wanted != self._by_exposures and self.variants.text() in ("", _RIVAL):
            self.variants.setText(_RIVAL if wanted else "")
        self._by_exposures = wanted


def _is_source(layer: Any) -> bool:
    return layers.is_measurement(layer) or related.is_scorable(layer)


class Sweep(Column):
    """A list of options, and a box for the chosen one's values. `changed`: another is chosen."""

    keeps_settings = True
    changed = Signal()

    def __init__(self, title: str) -> None:
        super().__init__()
        self._options: Mapping[str, Option] = {}
        tooltip = "A setting of the simulation, or an option of a method."
        self.name = self.add(choice_box(tooltip), title)
        self.values = self.add(QLineEdit(), "Values")
        self.name.currentTextChanged.connect(self._suggest_values)
        self.name.currentTextChanged.connect(self.changed)

    @property
    def option(self) -> Option | None:
        return self._options.get(self.name.currentText())

    def swept(self) -> dict[str, list[Any]]:
        """Return the values under the option's name, if one is chosen."""
        if (option := self.option) is None:
            return {}
        if option.name not in SHARES:
            return {option.name: parse_values(option, self.values.text())}
        percents = parse_values(in_percent(option), self.values.text().replace("%", " "))
        return {option.name: [*map(as_share, percents)]}

    def choose(self, name: str | None) -> None:
        """Sweep the option of this name, if it is on offer."""
        self.name.setCurrentText(_NOTHING if name is None else label(name))

    def offer(self, options: Mapping[str, Option]) -> None:
        """List these options, keeping the choice and its values if it is among them."""
        self._options = {label(name): option for name, option in options.items()}
        refill(self.name, [_NOTHING, *self._options])
        self.values.parent().setVisible(self.option is not None)

    def _suggest_values(self) -> None:
        if option := self.option:
            values = option.choices or ((True, False) if option.type is bool else [option.default])
            listed = " ".join(str(value).lower() for value in values)
            self.values.setText(_SUGGESTED.get(option.name, listed))
            self.values.setCursorPosition(0)
            about = "In %." if option.name in SHARES else option.help
            self.values.setToolTip(f"{about} Separate the values by spaces.")
