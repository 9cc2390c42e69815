"""napari's reader and writer, over `spi.read` and `spi.save`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.io.dispatch import is_ours, read, save
from napari_spi.measurement.pictures import Picture
from napari_spi.plugin import layers
from napari_spi.plugin.arrival import arrive

Paths = str | list[str]

_TIFF = (".tif", ".tiff")


def find_reader(path: Paths) -> Callable[[Paths], list[Any]] | None:
    """Return our reader, or None for a file that is not ours."""
    return _read_layers if all(is_ours(one) for one in _listed(path)) else None


def write_layer(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """Save what a layer carries. napari has already asked about overwriting."""
    metadata = attributes.get("metadata", {})
    thing = metadata.get(layers.KEY)
    if thing is None and "wavelengths" not in metadata and path.lower().endswith(_TIFF):
        # napari sends every TIFF here once we offer one; other people's images stay as they were.
        from napari_builtins.io import napari_write_image

        return [napari_write_image(path, data, attributes)]
    if thing is None or isinstance(thing, Picture):
        rgb = bool(attributes.get("rgb"))
        data = np.asarray(data[0] if attributes.get("multiscale") else data)
        if rgb and data.ndim != 3:
            raise SpiError("A stack of colour pictures can be saved only as a TIFF.")
        thing = layers.picture_from(data, metadata, rgb)
    save(path, thing, overwrite=True)
    return [path]


def _listed(path: Paths) -> list[Path]:
    return [Path(one) for one in (path if isinstance(path, list) else [path])]


def _read_layers(path: Paths) -> list[Any]:
    return [layer for one in _listed(path) for layer in arrive({one.stem: read(one)})]
