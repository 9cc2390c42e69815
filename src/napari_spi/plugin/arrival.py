"""Leads from a file or sample that has just been opened to the widget for the next step."""

from collections.abc import Mapping
from typing import Any

import napari
from qtpy.QtCore import QTimer

from napari_spi.io.base import Thing
from napari_spi.measurement.measurement import Measurement
from napari_spi.measurement.raw import Readings, Trace
from napari_spi.plugin import layers
from napari_spi.plugin.slider import show_wavelengths

_LAYOUT_MS = 100
_NEXT_WIDGET = {Trace: "Import a capture", Readings: "Import a capture", Measurement: "Reconstruct"}


def arrive(things: Mapping[str, Thing]) -> list[layers.LayerData]:
    """Return the layers of named things for napari to add, after which their widget opens."""
    if (viewer := napari.current_viewer()) is not None:
        show_wavelengths(viewer)
        QTimer.singleShot(0, lambda: _lead_on(list(things.values())))
    return [layers.layer_data(thing, name) for name, thing in things.items()]


def open_widget(viewer: Any, name: str) -> Any:
    """Bring the widget with this name in the menu to the front, and return it."""
    known = len(viewer.window.dock_widgets)
    dock, widget = viewer.window.add_plugin_dock_widget("napari-spi", name)
    dock.show()
    dock.raise_()
    if len(viewer.window.dock_widgets) > known:  # the canvas is about to shrink
        refit = QTimer(dock, singleShot=True)
        refit.timeout.connect(viewer.reset_view)
        refit.start(_LAYOUT_MS)
    return widget


def _lead_on(things: list[Thing]) -> None:
    if (viewer := napari.current_viewer()) is None:
        return
    for layer in reversed(viewer.layers):
        thing = layer.metadata.get(layers.KEY)
        if type(thing) in _NEXT_WIDGET and any(thing is arrived for arrived in things):
            viewer.layers.selection.active = layer
            open_widget(viewer, _NEXT_WIDGET[type(thing)])
            return
