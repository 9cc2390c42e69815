"""A drop-down list of the viewer's layers."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QSignalBlocker, Signal
from qtpy.QtWidgets import QComboBox

from napari_spi.errors import SpiError
from napari_spi.plugin.layers import thing_of
from napari_spi.plugin.parts.form import narrow
from napari_spi.plugin.parts.panel import Panel


class LayerPicker(QComboBox):
    """Offers the layers that `accepts` lets through, such as `layers.is_measurement`.

    Parameters
    ----------
    follow
        Whether to move to an acceptable layer that the user selects, or that has just arrived.
    none
        The name of a first entry that stands for no layer, if the choice is optional.
    missing
        The error sentence of `required` and `thing` when there is no layer to choose.

    Attributes
    ----------
    changed
        Emitted when `layer` becomes another one. Connect it through `Panel.guard`.
    """

    changed = Signal()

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
        events = self._all.events
        for emitter in (events.inserted, events.removed, events.reordered, events.renamed):
            panel.listen(emitter, self.refresh)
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

    def thing(self) -> Any:
        """Return what the chosen layer holds (see `layers.thing_of`), or raise `SpiError`."""
        return thing_of(self.required())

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
            self.changed.emit()
