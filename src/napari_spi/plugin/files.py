"""napari's reader and writer, over `spi.read` and `spi.save`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
import npe2
import numpy as np
from napari.plugins.utils import get_preferred_reader
from napari.utils.notifications import show_error, show_info
from qtpy.QtCore import QThread

from napari_spi.data import Picture
from napari_spi.errors import SpiError
from napari_spi.io.atomic import atomic_path
from napari_spi.io.dispatch import is_ours
from napari_spi.io.projects import SUFFIX as PROJECT
from napari_spi.io.saving import save
from napari_spi.io.settings import ReadSettings, unclear_cause
from napari_spi.patterns.patterns import Patterns
from napari_spi.plugin import layers, projects
from napari_spi.plugin.docks import welcomed
from napari_spi.plugin.parts.job import wait_for
from napari_spi.workflows.spectra import Spectrum, read_dropped

Paths = str | list[str]

_ALSO_NAPARIS = (".tif", ".tiff", ".png")
_NOT_IN_A_NAME = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.')
_NO_LAYERS = [(None,)]  # as napari spells it


def find_reader(path: Paths) -> Callable[[Paths], list[Any]] | None:
    """Return our reader, or None for a file that is better left to another.

    The window asks only if we are the only reader, the chosen one or the remembered one. In the
    first two cases declining would end in a traceback, whereas reading names the file's fault.
    """
    if _in_window() and get_preferred_reader(_listed(path)[0]) != "napari-spi":
        return _read_layers
    others = [one for one in _listed(path) if not _is_project(one)]
    ours = wait_for(lambda: all(map(is_ours, others)), "Looking at the file…")
    return _read_layers if ours else None


def write_layer(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """Save what a layer carries. napari has already asked about overwriting."""
    metadata = attributes.get("metadata", {})
    content = metadata.get(layers.KEY)
    if content is None and "wavelengths" not in metadata and path.lower().endswith(_ALSO_NAPARIS):
        # napari sends all of these here once we offer them; others' images stay as they were.
        from napari_builtins.io import napari_write_image

        return [path] if napari_write_image(path, data, attributes) else []
    if content is None or isinstance(content, Picture):
        data = np.asarray(data[0] if attributes.get("multiscale") else data)
        content = layers.picture_from(data, metadata, bool(attributes.get("rgb")))
    # napari gives a .tif name to whatever has none, though only a .spi file holds a measurement.
    asked = isinstance(content, Picture | Patterns) or not path.lower().endswith(_ALSO_NAPARIS)
    path = path if asked else str(Path(path).with_suffix(".spi"))
    wait_for(lambda: save(path, content, overwrite=asked), f"Saving {Path(path).name}…")
    return [path]


def write_project(path: str, shown: list[layers.LayerData]) -> list[str]:
    """Save layers as one project, with the view and the settings of the window that has them."""
    viewer = napari.current_viewer()
    whole = viewer and [one.name for one in viewer.layers] == [one[1]["name"] for one in shown]
    said = projects.save_project(Path(path), shown, viewer if whole else None)
    if _in_window():
        show_info(said)
    return [path]


def write_folder(path: str, shown: list[layers.LayerData]) -> list[str]:
    """Save a file for each layer in a new folder. napari's own fails on a name with a dot in it."""
    names: set[str] = set()
    with atomic_path(Path(path)) as folder:
        folder.mkdir()
        for data, state, kind in shown:
            stem = _NOT_IN_A_NAME.sub("_", state["name"])
            while stem.casefold() in names:
                stem += "_"
            names.add(stem.casefold())
            file = str(folder / stem) + (".tif" if kind in ("image", "labels") else ".csv")
            if kind == "image":
                write_layer(file, data, state)
            elif kind == "labels" or len(data):
                npe2.write(file, [(data, state, kind)])
    return [*map(str, sorted(Path(path).iterdir()))]


def _is_project(path: Path) -> bool:
    return path.suffix.lower() == PROJECT


def _in_window() -> bool:
    """Whether the call comes from napari's window, and not from a script."""
    return QThread.currentThread().loopLevel() > 0


def _listed(path: Paths) -> list[Path]:
    return [Path(one) for one in (path if isinstance(path, list) else [path])]


def _read_layers(path: Paths) -> list[Any]:
    paths = _listed(path)
    try:
        if any(map(_is_project, paths)):
            if len(paths) > 1:
                raise SpiError("Open a project by itself.")
            return projects.open_project(paths[0], napari.current_viewer())
        shown = wait_for(lambda: [*map(_layer_of, paths)], f"Reading {paths[0].name}…")
    except SpiError as error:
        if not _in_window():
            raise
        if not (len(paths) == 1 and unclear_cause(error) and napari.current_viewer()):
            show_error(str(error))  # napari would replace it with advice to try another plugin
            return _NO_LAYERS
        shown = [layers.unread(paths[0])]
    return [layer for one in shown for layer in welcomed([one])]


def _layer_of(path: Path) -> layers.LayerData:
    """That of a spectrum draws nothing; the inspector plots it."""
    if isinstance(content := read_dropped(path), Spectrum):
        settings = {"name": content.name, "metadata": {layers.SPECTRUM: content}}
        return np.empty((0, 2)), settings, "points"
    return layers.from_file(content, path, ReadSettings())
