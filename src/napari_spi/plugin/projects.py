"""The viewer's layers, view and tools as a project, and back."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from napari.utils.colormaps import AVAILABLE_COLORMAPS, DirectLabelColormap
from qtpy.QtCore import QTimer

from napari_spi.data import Picture
from napari_spi.errors import SpiError, check_memory
from napari_spi.io.projects import can_store, read_project, write_project
from napari_spi.io.settings import ReadSettings
from napari_spi.plugin import layers
from napari_spi.plugin.docks import WORKBENCH, menu_entries, open_widget
from napari_spi.plugin.layers import KEY, ORIGIN, SPECTRUM, LayerData
from napari_spi.plugin.parts.job import wait_for
from napari_spi.plugin.parts.panel import Panel
from napari_spi.plugin.parts.settings import restore, settings_of
from napari_spi.plugin.regions import keep_styling
from napari_spi.plugin.stage import fit_view
from napari_spi.workflows.recent import remember_project
from napari_spi.workflows.spectra import Spectrum

# napari's state of a layer also has caches, defaults for the next shape, and aliases.
_KEPT = {
    *("name", "visible", "opacity", "blending", "axis_labels", "ndim", "features", "text"),
    *("scale", "translate", "rotate", "shear", "affine", "units"),
    *("rgb", "colormap", "contrast_limits", "gamma", "interpolation2d", "multiscale"),
    *("size", "symbol", "shown", "face_color", "border_color", "border_width"),
    *("border_width_is_relative", "shape_type", "edge_color", "edge_width", "z_index"),
    *("length", "vector_style", "graph", "tail_length", "tail_width", "color_by"),
}
_LAYOUT_MS = 200


def save_project(path: Path, shown: list[LayerData], viewer: Any = None) -> str:
    """Save layers, with the view and the tools of any `viewer`; return a sentence about it."""
    if not shown:
        raise SpiError("There is nothing to save yet.")
    if forming := [state["name"] for _, state, _ in shown if layers.is_preview(state["metadata"])]:
        raise SpiError(f"{forming[0]} is still forming; wait for its run to end, or cancel it.")
    left_out: list[str] = []
    session = {} if viewer is None else _session(viewer)

    def write() -> None:
        write_project(path, {"layers": [_stored(*one, left_out) for one in shown], **session})

    wait_for(write, f"Saving {path.name}…")
    remember_project(path)
    lost = f" Other plugins' metadata that no file can hold is left out: {', '.join(left_out)}."
    return f"Saved {len(shown)} layers in {path.name}.{lost * bool(left_out)}"


def open_project(path: Path, viewer: Any = None) -> list[LayerData]:
    """Return the layers for napari to add, after which the view and the tools follow."""

    def read() -> tuple[dict[str, Any], list[LayerData]]:
        project = read_project(path)
        return project, [_restored(**layer) for layer in project["layers"]]

    project, shown = wait_for(read, f"Opening {path.name}…")
    remember_project(path)
    if viewer is not None:
        earlier = list(viewer.layers)
        layers.show_wavelengths(viewer)
        QTimer.singleShot(0, lambda: _resume(viewer, project, earlier))
    return shown


def _stored(data: Any, state: dict[str, Any], kind: str, left_out: list[str]) -> dict[str, Any]:
    metadata, content = dict(state["metadata"]), state["metadata"].get(KEY)
    state = {name: value for name, value in state.items() if name in _KEPT}
    state["units"] = [str(unit) for unit in state["units"]]
    if "features" in state:
        state["features"] = {
            str(name): column.tolist() for name, column in state["features"].items()
        }
    if "colormap" in state:
        state["colormap"] = _plain_colormap(state["colormap"])
    if kind == "image" and content is not None and not isinstance(content, Picture):
        data = None  # only a thumbnail
    elif kind == "image" and isinstance(content, Picture) and data is content.data:
        data = None
    elif kind in ("image", "labels"):
        levels = data if state.get("multiscale") else [data]
        check_memory(
            sum(level.size * level.dtype.itemsize for level in levels), "remove that layer"
        )
        data = [*map(np.asarray, levels)] if state.get("multiscale") else np.asarray(data)
    if ORIGIN in metadata:
        source, reading = metadata[ORIGIN]
        metadata[ORIGIN] = source, reading and asdict(reading)
    if SPECTRUM in metadata:
        metadata[SPECTRUM] = vars(metadata[SPECTRUM])
    for key, value in list(metadata.items()):
        rebuilt = key == layers.TAG or (key == "provenance" and content is not None)
        if rebuilt or not can_store({key: value}):
            del metadata[key]
            left_out += [] if rebuilt else [f"{key} of {state['name']}"]
    return {"kind": kind, "data": data, "state": state, "metadata": metadata}


def _plain_colormap(colormap: Any) -> Any:
    if isinstance(colormap, DirectLabelColormap):
        return {
            "labels": [[label, np.asarray(c).tolist()] for label, c in colormap.color_dict.items()]
        }
    values = colormap if isinstance(colormap, dict) else colormap.model_dump()
    if values["name"] in AVAILABLE_COLORMAPS:
        return values["name"]
    return {name: values[name] for name in ("name", "colors", "controls", "interpolation")}


def _restored(kind: str, data: Any, state: dict[str, Any], metadata: dict[str, Any]) -> LayerData:
    if (content := metadata.get(KEY)) is not None:
        own, settings, _ = layers.layer_data(content, state["name"])
        data, metadata = own if data is None else data, settings["metadata"] | metadata
    if ORIGIN in metadata:
        source, reading = metadata[ORIGIN]
        metadata[ORIGIN] = Path(source), reading and ReadSettings.from_values(reading)
    if SPECTRUM in metadata:
        metadata[SPECTRUM] = Spectrum(**metadata[SPECTRUM])
    if kind == "labels":
        colormap = state.pop("colormap")
        own_colours = "labels" in colormap
        state["colormap"] = dict(colormap["labels"]) if own_colours else colormap["colors"]
    if kind == "surface":
        data = tuple(data)
    if "graph" in state:
        state["graph"] = {int(track): parents for track, parents in state["graph"].items()}
    if kind in ("points", "shapes") and not len(data):  # napari refuses empty styles
        state = {name: value for name, value in state.items() if np.size(value) and name != "text"}
    return data, state | {"metadata": metadata}, kind


def _session(viewer: Any) -> dict[str, Any]:
    names, active = [layer.name for layer in viewer.layers], viewer.layers.selection.active
    session = {"point": viewer.dims.point, "active": active and names.index(active.name)}
    tools: dict[str, Any] = {}
    for title, panel in viewer.window.dock_widgets.items():
        name = title.rpartition(" (")[0].rpartition(" · ")[2]
        if name == WORKBENCH and hasattr(panel, "stored"):
            session["tool"] = panel.name
            tools |= panel.stored | {name: settings_of(one) for name, one in panel.tools.items()}
        elif isinstance(panel, Panel) and name in menu_entries():
            tools[name] = settings_of(panel)
    return session | {"tools": tools}


def _resume(viewer: Any, project: dict[str, Any], earlier: list[Any]) -> None:
    """What was open before stays, but hidden."""
    opened = [layer for layer in viewer.layers if layer not in earlier]
    for layer in earlier:
        layer.visible = False
    for layer in opened:
        keep_styling(viewer, layer)
    point = project.get("point", ())[-viewer.dims.ndim :]
    viewer.dims.set_point(range(viewer.dims.ndim - len(point), viewer.dims.ndim), point)
    if project.get("active") in range(len(opened)):
        viewer.layers.selection.active = opened[project["active"]]
    workbench = open_widget(viewer, WORKBENCH)
    workbench.stored |= project.get("tools", {})
    for name, tool in workbench.tools.items():
        restore(tool, workbench.stored.pop(name, {}))
    if project.get("tool") in menu_entries():
        workbench.show_tool(project["tool"])
    refit = QTimer(workbench, singleShot=True)  # once the docks have their sizes
    refit.timeout.connect(lambda: fit_view(viewer))
    refit.start(_LAYOUT_MS)
