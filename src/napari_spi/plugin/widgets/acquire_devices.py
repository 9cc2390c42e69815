"""The list of a rig's devices, and the form of each one's options."""

import threading
from contextlib import suppress
from typing import Any

from magicgui.widgets import ComboBox, LineEdit
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QApplication, QLineEdit

from napari_spi.hardware import ports
from napari_spi.hardware.base import Device
from napari_spi.hardware.registry import Role, device_class, devices
from napari_spi.plugin.graphics import screen_text
from napari_spi.plugin.parts.controls import Forms, SettingsForm, narrow
from napari_spi.plugin.parts.fillers import Choices
from napari_spi.plugin.parts.labels import PATHS
from napari_spi.plugin.parts.panel import Column, Panel

Listing = dict[str, str]  # what to type, by what to show


def screens() -> Listing:
    return {
        f"{number}: {screen_text(screen)}" + ", the main screen" * (number == 1): str(number)
        for number, screen in enumerate(QApplication.screens(), 1)
    }


def serial_ports() -> Listing:
    """Return the ports that the system lists; none is opened."""
    from qtpy.QtSerialPort import QSerialPortInfo

    found = {}
    for port in QSerialPortInfo.availablePorts():
        name = port.systemLocation().removeprefix("\\\\.\\")
        found[f"{name}  {port.description()}".strip()] = name
    return found


def visa_addresses() -> Listing:
    serial = {title: ports.serial_address(name) for title, name in serial_ports().items()}
    return {address: address for address in ports.usb_addresses()} | serial


class OfferButton(Choices):
    """Its menu lists what is present when it opens."""

    _found = Signal(object)

    def __init__(self, box: QLineEdit, kind: str) -> None:
        super().__init__(box, "List ▾", "Choose among those that are connected.")
        self._kind = kind
        self.menu().aboutToShow.connect(self._look)
        self._found.connect(self.offer)

    def _look(self) -> None:
        if self._kind == "screen":
            self.offer(screens())
        else:  # a Bluetooth port can keep the system's list waiting
            self.offer({"Looking…": ""})
            threading.Thread(target=self._list_ports, name="port list", daemon=True).start()

    def _list_ports(self) -> None:
        try:
            found = visa_addresses() if self._kind == "visa" else serial_ports()
        except (ImportError, OSError) as error:
            found = {f"The ports cannot be listed: {error}": ""}
        with suppress(RuntimeError):  # the button has gone meanwhile
            self._found.emit(found or {"None is plugged in; type its address": ""})


class DeviceForm(SettingsForm[Any]):
    """A device's options, with the labels, examples and `buttons` that its hints ask for."""

    def __init__(self, device: type[Device], fold: str) -> None:
        hints = device.hints.items()
        labels = {name: hint.label for name, hint in hints if hint.label}
        paths = {name: hint.offers for name, hint in hints if hint.offers in ("file", "folder")}
        super().__init__(device.Options, fold=fold, labels=labels, paths=PATHS | paths)
        for name, hint in hints:
            if isinstance(field := self.fields.get(name), LineEdit):
                if hint.example:
                    field.native.setPlaceholderText(hint.example)
                if hint.offers and name not in self.buttons:
                    self.buttons[name] = OfferButton(field.native, hint.offers)


class DeviceChooser(Column):
    """A list of devices above the options of the chosen one. Either may have `changed`."""

    changed = Signal()

    def __init__(self, panel: Panel, role: Role) -> None:
        super().__init__()
        self._role = role
        choices = [(_title(role, name), name) for name in devices(role)]
        self.name = self.add(ComboBox(choices=choices), role.title())
        narrow(self.name.native)
        self._forms = self.add(Forms(self._make_form))
        self.name.native.currentIndexChanged.connect(panel.guard(self._show_form))
        self._show_form()

    @property
    def form(self) -> SettingsForm:
        return self._forms.choose(self.name.value)

    def choose(self, name: str, values: dict[str, Any]) -> None:
        """Choose a device. Options that `values` leaves out stay as they are."""
        options = device_class(self._role, name).Options.from_values(values)
        self.name.value = name
        self.form.set_values({key: getattr(options, key) for key in values})

    def _make_form(self, name: str) -> SettingsForm:
        form = DeviceForm(device_class(self._role, name), f"More {self._role} options")
        form.changed.connect(self.changed)
        return form

    def _show_form(self) -> None:
        self._forms.choose(self.name.value)
        self.changed.emit()


def _title(role: Role, name: str) -> str:
    """A lab's own device goes by its name, and its code is not loaded until it is chosen."""
    if str(devices(role)[name]).startswith("napari_spi."):
        title = device_class(role, name).title
        return title[0].upper() + title[1:]
    return name
