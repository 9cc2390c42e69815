"""The Rig tab: which devices to use."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from magicgui.widgets import ComboBox
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog

from napari_spi.data.pictures import Picture
from napari_spi.hardware.registry import SIMULATED, Role, device_class, devices
from napari_spi.plugin import layers
from napari_spi.plugin.parts.form import SettingsForm
from napari_spi.plugin.parts.panel import Panel, side_by_side
from napari_spi.plugin.parts.picker import LayerPicker
from napari_spi.plugin.widgets.acquire.page import Page
from napari_spi.scenes.catalogue import SCENES
from napari_spi.workflows.acquire.rig_file import load_rig, save_rig

if TYPE_CHECKING:
    from napari_spi.plugin.widgets.acquire.widget import AcquireWidget

_FILE_TYPES = "Rig settings (*.json)"


class DeviceChooser(Page):
    """A list of devices above the options of the chosen one. Either may have `changed`."""

    changed = Signal()

    def __init__(self, panel: Panel, role: Role) -> None:
        super().__init__()
        self._role = role
        self._forms: dict[str, SettingsForm] = {}
        self.name = self.add(ComboBox(choices=list(devices(role))), role.title())
        self.name.native.currentIndexChanged.connect(panel.guard(self._show_form))
        self._show_form()

    @property
    def form(self) -> SettingsForm:
        name = self.name.value
        if name not in self._forms:
            options = device_class(self._role, name).Options
            self._forms[name] = self.add(SettingsForm(options, fold=f"More {self._role} options"))
            self._forms[name].changed.connect(self.changed)
        return self._forms[name]

    def choose(self, name: str, values: dict[str, Any]) -> None:
        """Choose a device. Options that `values` leaves out stay as they are."""
        options = device_class(self._role, name).Options.from_values(values)
        self.name.value = name
        self.form.set_values({key: getattr(options, key) for key in values})

    def _show_form(self) -> None:
        for form in self._forms.values():
            form.hide()
        self.form.show()
        self.changed.emit()


class RigPage(Page):
    """`changed` is emitted whenever the rig must be connected anew to follow the controls."""

    changed = Signal()

    def __init__(self, widget: "AcquireWidget") -> None:
        super().__init__()
        self._widget = widget
        self.modulator = self.add(DeviceChooser(widget, "modulator"))
        self.detector = self.add(DeviceChooser(widget, "detector"))
        tooltip = "What the simulated detector looks at. A cube makes it a spectrometer."
        picker = LayerPicker(
            widget, layers.is_picture, follow=False, none="a built-in scene", tooltip=tooltip
        )
        self.source = self.add(picker, "Look at")
        self.scene = self.add(ComboBox(choices=SCENES, tooltip=tooltip), "Scene")
        self.save_button = widget.button("Save rig…", self._save, "Also for acquire --rig.")
        self.load_button = widget.button("Load rig…", self._load)
        self.add(side_by_side(self.load_button, self.save_button))
        for control in (self.modulator, self.detector, self.source):
            control.changed.connect(self.changed)
        self.scene.native.currentIndexChanged.connect(self.changed)
        self.changed.connect(self._show_scene_rows)

    def picture(self) -> Picture | None:
        """Return the layer that the simulated detector looks at, if it does."""
        simulated = self.detector.name.value == SIMULATED
        return self.source.thing() if simulated and self.source.layer is not None else None

    def _show_scene_rows(self) -> None:
        simulated = self.detector.name.value == SIMULATED
        self.source.parent().setVisible(simulated)
        self.scene.native.parent().setVisible(simulated and self.source.layer is None)

    def _save(self) -> None:
        settings = self._widget.settings()
        if name := self._widget.ask_save_path("rig.json", _FILE_TYPES):
            save_rig(Path(name), settings)
            self._widget.say(f"Saved {name}.")

    def _load(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Load rig", "", _FILE_TYPES)[0]:
            self._widget.show_settings(load_rig(Path(name)))
