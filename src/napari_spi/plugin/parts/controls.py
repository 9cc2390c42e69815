"""The inputs of a widget: a form for any `Settings` class, and a list of the viewer's layers."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, Generic, TypeVar, cast

from magicgui.widgets import CheckBox, ComboBox, LineEdit, SpinBox
from qtpy.QtCore import QSignalBlocker, Qt, Signal
from qtpy.QtWidgets import QComboBox, QToolButton

from napari_spi.data import Selection
from napari_spi.errors import SpiError
from napari_spi.options import Option, Settings, describe, parse_value
from napari_spi.plugin.layers import content_of
from napari_spi.plugin.parts.fillers import Browse
from napari_spi.plugin.parts.labels import PATHS, SHARES, choice_label, label
from napari_spi.plugin.parts.panel import Column, Panel, labelled, panel_of

S = TypeVar("S", bound=Settings)

_LARGEST_SPIN = 2**31 - 1
OF_ONE_CAPTURE = (*Selection._fields, "noise", "rank")  # options that do not suit the next
NO_CUBE = "There is no cube yet; reconstruct or open one. A time series must be grey or spectral."
NO_PICTURE = "There is no picture yet; reconstruct or open one."


class Fold(Column):
    """A heading that unfolds the widgets added to `content`."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self.toggle = QToolButton(text=title, checkable=True, arrowType=Qt.ArrowType.RightArrow)
        self.toggle.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.add(self.toggle).toggled.connect(self._unfold)
        self.content = self.add(Column())
        self.content.hide()

    def _unfold(self, unfolded: bool) -> None:
        self.toggle.setArrowType(Qt.ArrowType.DownArrow if unfolded else Qt.ArrowType.RightArrow)
        self.content.setVisible(unfolded)


class SettingsForm(Column, Generic[S]):
    """One row per option: the main ones on show, the rest folded. An empty box means None.

    `presets` holds values by name, filled in when the option called "preset" changes. Options
    `without` a row keep their defaults. `main` and `labels` overrule which rows are on show, and
    what they are called. Those among the `paths` get one of the `buttons`, to browse for a "file"
    or a "folder". `fields` has each row's magicgui widget.
    """

    changed = Signal()

    def __init__(
        self,
        settings: type[S],
        presets: Mapping[str, Mapping[str, Any]] | None = None,
        *,
        without: Collection[str] = (),
        fold: str = "More options",
        main: Collection[str] = (),
        labels: Mapping[str, str] | None = None,
        paths: Mapping[str, str] = PATHS,
    ) -> None:
        super().__init__()
        self._settings, self._presets = settings, presets or {}
        options = describe(cast(type, settings))
        self._options = {item.name: item for item in options if item.name not in without}
        self.fields = {name: _field(option) for name, option in self._options.items()}
        self.fold = Fold(fold)
        titles = {name: label(name) for name in self.fields} | dict(labels or {})
        self._rows = {name: labelled(titles[name], field) for name, field in self.fields.items()}
        self.buttons: dict[str, QToolButton] = {
            name: Browse(self.fields[name].native, paths[name] == "folder")
            for name in self.fields.keys() & paths.keys()
            if isinstance(self.fields[name], LineEdit)
        }
        main = main or [name for name, option in self._options.items() if option.main]
        for name, row in self._rows.items():
            (self if name in main else self.fold.content).add(row)
        if self.fold.content.rows.count():
            self.add(self.fold)
        self.set_values({name: option.default for name, option in self._options.items()})
        if self._presets and "preset" in self.fields:
            self._apply_preset()
            self.fields["preset"].changed.connect(self._apply_preset)
        for field in self.fields.values():
            _edit_signal(field).connect(self._edited)

    def settings(self) -> S:
        """Return the validated settings, or raise `SpiError` naming the option at fault."""
        return self._settings.from_values(self.values())

    def values(self) -> dict[str, Any]:
        """Return each row's value by name, as keywords for the settings."""
        return self._values()

    def _values(self, without: Collection[str] = ()) -> dict[str, Any]:
        values = {name: field.value for name, field in self.fields.items() if name not in without}
        for name, option in self._options.items():
            if name in values and isinstance(self.fields[name], LineEdit):
                empty = option.optional and not values[name].strip()
                values[name] = None if empty else _parsed(option, values[name])
        return values

    def set_values(self, values: Mapping[str, Any]) -> None:
        """Fill in some rows; a preset among them goes first, so that the others override it."""
        for name in sorted(values, key=lambda name: name != "preset"):
            field, value = self.fields[name], values[name]
            if isinstance(field, LineEdit):
                value = "" if value is None else value
                if name in SHARES and not isinstance(value, str):
                    value = round(100.0 * value, 10)
                value = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
            field.value = value

    def show_row(self, name: str, shown: bool) -> None:
        """Hide a row that does not apply. It keeps its value."""
        self._rows[name].setVisible(shown)

    def _edited(self) -> None:
        _clear_error(self)
        self.changed.emit()

    def _apply_preset(self) -> None:
        chosen = self._presets.get(self.fields["preset"].value, {})
        touched = {name for preset in self._presets.values() for name in preset}
        names = touched.intersection(self.fields) - {"preset"}
        self.set_values({name: chosen.get(name, self._options[name].default) for name in names})


class Forms(Column):
    """A form for each name, made when first needed. Each keeps its values while it is hidden."""

    def __init__(self, make: Callable[[str], SettingsForm[Any]]) -> None:
        super().__init__()
        self._make, self.made = make, dict[str, SettingsForm[Any]]()

    def choose(self, name: str) -> SettingsForm[Any]:
        """Return this form, and show no other."""
        chosen = self.form(name)
        for form in self.made.values():
            form.setVisible(form is chosen)
        return chosen

    def form(self, name: str) -> SettingsForm[Any]:
        if name not in self.made:
            self.made[name] = self.add(self._make(name))
            self.made[name].hide()
        return self.made[name]


def narrow(box: QComboBox) -> None:
    """Keep a long entry from widening the dock."""
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)


def choice_box(tooltip: str, entries: Iterable[str] = ()) -> QComboBox:
    """Return a `narrow` list."""
    box = QComboBox(toolTip=tooltip, maxVisibleItems=20)
    box.addItems(list(entries))
    narrow(box)
    return box


def refill(box: QComboBox, entries: list[str]) -> None:
    """List `entries` silently, keeping the choice. An unchanged list may be open, so it stays."""
    if entries != [*map(box.itemText, range(box.count()))]:
        chosen = box.currentText()
        with QSignalBlocker(box):
            box.clear()
            box.addItems(entries)
            box.setCurrentText(chosen)


def _parsed(option: Option, text: str) -> Any:
    if option.name not in SHARES:
        return parse_value(option, text)
    return as_share(parse_value(in_percent(option), text.strip().removesuffix("%")))


def in_percent(option: Option) -> Option:
    """Return one of the `SHARES` with its range as users type it."""
    return replace(option, low=100 * option.low, high=100 * option.high)


def as_share(percent: float | None) -> float | None:
    return percent and round(percent / 100, 12)


def _clear_error(control: Column | QComboBox) -> None:
    """An edit may have mended what the panel complains of."""
    if panel := panel_of(control):
        panel.clear_error()


def _field(option: Option) -> Any:
    if option.choices or (option.type is bool and option.optional):
        named = [(choice_label(option.name, choice), choice) for choice in option.choices]
        unset = [(option.unset, None)] if option.optional else []
        field = ComboBox(choices=unset + (named or [("yes", True), ("no", False)]))
        narrow(field.native)
    elif option.type is bool:
        field = CheckBox()
    elif option.type is int and not option.optional:
        low, high = max(option.low, -_LARGEST_SPIN), min(option.high, _LARGEST_SPIN)
        field = SpinBox(value=option.default, min=int(low), max=int(high), step=1)
    else:  # a spin box would round 1e-4 to 0, and cannot be left empty
        field = LineEdit()
        field.native.setPlaceholderText(option.unset if option.optional else "")
    field.tooltip = (
        "The share of the whole set of patterns, in %." if option.name == "rate" else option.help
    )
    return field


def _edit_signal(field: Any) -> Any:
    if isinstance(field, ComboBox):  # magicgui's own signal skips a change to None
        return field.native.currentIndexChanged
    return field.native.editingFinished if isinstance(field, LineEdit) else field.changed


class LayerPicker(QComboBox):
    """Offers the layers that `accepts` lets through, such as `layers.is_measurement`.

    With `follow` it moves to such a layer when that arrives or is selected. `none` names a first
    entry that stands for no layer. `missing` is the error sentence when a layer is `required`.
    """

    changed = Signal()  # `layer` has become another one; connect it through `Panel.guard`

    def __init__(
        self,
        panel: Panel,
        accepts: Callable[[Any], bool],
        *,
        follow: bool = True,
        none: str = "",
        missing: str = "There is no suitable layer; open one first.",
        tooltip: str = "",
    ) -> None:
        super().__init__(toolTip=tooltip)
        narrow(self)
        self._all, self._accepts = panel.viewer.layers, accepts
        self._none, self._missing = none, missing
        self._offered: list[Any] = []
        self._layer: Any = None
        self.currentIndexChanged.connect(self._announce)
        for change in ("inserted", "removed", "reordered", "renamed"):
            panel.listen(getattr(self._all.events, change), self.refresh)
        self.refresh()
        if follow:
            panel.listen(self._all.selection.events.active, self._follow)
            self._follow()

    @property
    def layer(self) -> Any:
        """The chosen layer, or None. Assign to choose one."""
        return self._layer

    @layer.setter
    def layer(self, layer: Any) -> None:
        self.setCurrentIndex(self._offered.index(layer))

    def required(self) -> Any:
        """Return the chosen layer, or raise `SpiError`."""
        if self._layer is None:
            raise SpiError(self._missing)
        return self._layer

    def content(self) -> Any:
        """Return what the chosen layer holds (see `layers.content_of`), or raise `SpiError`."""
        return content_of(self.required())

    def refresh(self) -> None:
        """List the layers again, topmost first, keeping the choice if it is still there."""
        accepted = [layer for layer in reversed(self._all) if self._accepts(layer)]
        self._offered = [None, *accepted] if self._none else accepted
        with QSignalBlocker(self):
            self.clear()
            self.addItems([self._none if item is None else item.name for item in self._offered])
            if self._layer in self._offered:
                self.layer = self._layer
        self._announce()

    def _follow(self) -> None:
        active = self._all.selection.active
        if active is not None and active in self._all and self._accepts(active):
            self.refresh()
            self.layer = active

    def _announce(self) -> None:
        chosen = self._offered[self.currentIndex()] if self._offered else None
        if chosen is not self._layer:
            self._layer = chosen
            _clear_error(self)
            self.changed.emit()
