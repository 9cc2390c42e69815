"""Opens widgets: by name, or the one for the next step after a file or sample has opened."""

from functools import cache, partial
from pkgutil import resolve_name
from typing import Any

import napari
from npe2 import PluginManifest
from qtpy.QtCore import QTimer

from napari_spi.data import Readings, Trace
from napari_spi.plugin import layers
from napari_spi.plugin.stage import fit_view, take_stage

WORKBENCH, IMPORT = "Workbench", "Import a capture"
_LAYOUT_MS = 100


def welcomed(shown: list[layers.LayerData]) -> list[layers.LayerData]:
    """Return layers for napari to add, after which the tool that suits the first one opens."""
    if (viewer := napari.current_viewer()) is not None:
        layers.show_wavelengths(viewer)
        QTimer.singleShot(0, partial(_welcome, shown[0][1]["metadata"], layers.has_slider(viewer)))
    return shown


@cache
def manifest() -> PluginManifest:
    return PluginManifest.from_distribution("napari-spi")


def menu_entries() -> dict[str, Any]:
    """Return the manifest's widgets by their menu entry without the number."""
    entries = manifest().contributions.widgets or []
    return {entry.display_name.rpartition(" · ")[2]: entry for entry in entries}


def widget_class(name: str) -> Any:
    """Import that of one of the `menu_entries`."""
    commands = {one.id: one.python_name for one in manifest().contributions.commands or []}
    return resolve_name(str(commands[menu_entries()[name].command]))


def open_widget(viewer: Any, name: str) -> Any:
    """Bring one of the `menu_entries` to the front, and return it.

    Unless it has a dock of its own already, it opens in the workbench.
    """
    entry, plugin = menu_entries()[name], manifest().display_name
    # `add_plugin_dock_widget` names a dock differently from the menu, and would make a second one.
    title = f"{entry.display_name} ({plugin})"
    if title not in viewer.window.dock_widgets:
        if name != WORKBENCH:
            return open_widget(viewer, WORKBENCH).show_tool(name)
        dock = viewer.window.add_dock_widget(widget_class(name)(viewer), name=title, tabify=True)
        refit = QTimer(dock, singleShot=True)  # the canvas is about to shrink
        refit.timeout.connect(lambda: fit_view(viewer))
        refit.start(_LAYOUT_MS)
    widget = viewer.window.dock_widgets[title]
    widget.come_forward()
    return widget


def _welcome(metadata: dict[str, Any], had_slider: bool) -> None:
    if (viewer := napari.current_viewer()) is None:
        return
    if (content := metadata.get(layers.KEY)) is None:  # a spectrum, or a file that is unread
        open_widget(viewer, "Spectrum inspector" if layers.SPECTRUM in metadata else IMPORT)
        return
    if not had_slider:
        layers.centre_slider(viewer)
    arrived = (one for one in viewer.layers if one.metadata.get(layers.KEY) is content)
    if (layer := next(arrived, None)) is None:
        return
    viewer.layers.selection.active, raw = layer, isinstance(content, Trace | Readings)
    if not raw and hasattr(layer, "rgb"):
        take_stage(viewer, layer)
    if raw or layers.is_measurement(layer) or getattr(content, "doubts", None):
        open_widget(viewer, IMPORT if raw else "Reconstruct")
    else:
        open_widget(viewer, WORKBENCH).welcome(layer)
