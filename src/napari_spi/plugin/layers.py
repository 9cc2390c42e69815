"""Captures, patterns, measurements and pictures as napari layers, and back.

Every layer of ours is an image whose metadata holds the object itself under "spi". Pictures also
have "wavelengths" and "provenance". Any other image layer reads as a picture too.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakSet, ref

import numpy as np
from napari.layers import Image
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QLineEdit

from napari_spi.data.measurement import Measurement
from napari_spi.data.pictures import Cube, Picture
from napari_spi.data.raw import Readings, Trace
from napari_spi.errors import SpiError
from napari_spi.io.base import Content
from napari_spi.patterns.patterns import Patterns
from napari_spi.workflows.spectra import band_word

KEY = "spi"
PREVIEW = "preview"  # set in the metadata of a picture that is still forming
BY_PRODUCT = "by_product_of"  # in the metadata of a difference map or an image grid
LayerData = tuple[np.ndarray, dict[str, Any], str]

_LONGEST_SIDE = 2048  # of the picture of a table; every graphics card takes it
_MOST_VALUES = 2**20  # to look at for a contrast range, or to show of a pattern set
_RAW_SHAPE = (64, 64)
_TAG = "spi_tag"
_SLIDER_EVENTS = {"point", "axis_labels", "inserted", "removed", "reordered", "visible", "data"}
_watched: WeakSet[Any] = WeakSet()


def layer_data(content: Content, name: str) -> LayerData:
    """Return `content` as a reader or sample hands it to napari."""
    settings: dict[str, Any] = {"name": name, "metadata": {KEY: content}, "rgb": False}
    if isinstance(content, Picture):
        data = content.data
        settings["metadata"] |= {
            "wavelengths": content.wavelengths,
            "provenance": content.provenance,
        }
        settings["rgb"] = content.kind == "colour"
        if content.kind == "cube":
            settings["axis_labels"] = ("band", "y", "x")
    elif isinstance(content, Patterns):
        data = content[: max(1, _MOST_VALUES // content.pixels)].to_array()
        settings["rgb"] = content.bayer is not None
    else:
        if isinstance(content, Measurement):
            data, footprint = _as_image(content.signals), content.patterns.shape
        else:
            table = content.data[0] if isinstance(content, Trace) else content.data
            data, footprint = _as_image(table), _RAW_SHAPE
        # Stretched to the size of the picture to come, which would otherwise be a speck on it.
        settings |= stretch(data.shape, footprint)
    limits = contrast_limits(data, clip=1 if isinstance(content, Measurement) else 0)
    settings["contrast_limits"] = (0, max(limits[1], 0) or 1) if settings["rgb"] else limits
    return data, settings, "image"


def show(viewer: Any, content: Content, name: str, layer: Image | None = None) -> Image:
    """Show `content`, and return its layer.

    Pass the layer that an earlier call returned to update it in place. If the user has deleted
    that one, or it cannot hold this kind of data, a new one is added under `name`.
    """
    return place(viewer, *layer_data(content, name)[:2], layer)


def place(viewer: Any, data: np.ndarray, settings: dict[str, Any], layer: Image | None) -> Image:
    """As `show`, for the data and settings that `layer_data` returns."""
    if not (
        layer is not None
        and layer in viewer.layers
        and (layer.data.ndim, layer.rgb) == (data.ndim, settings["rgb"])
    ):
        had_slider = viewer.dims.ndim > 2
        layer = viewer.add_image(data, **settings)
        if not had_slider:
            centre_slider(viewer)
        return layer
    layer.metadata = layer.metadata | settings["metadata"]
    layer.data = data
    if "scale" in settings:
        layer.scale, layer.translate = settings["scale"], settings["translate"]
    layer.contrast_limits_range = settings["contrast_limits"]
    layer.contrast_limits = settings["contrast_limits"]
    return layer


def tag(layer: Image, key: object) -> None:
    """Mark a layer as the output for `key`, for `tagged` to find."""
    layer.metadata[_TAG] = (key, layer.name)


def tagged(viewer: Any, key: object) -> list[Image]:
    """Return the outputs for `key`. A user keeps one from being replaced by renaming it."""
    return [layer for layer in viewer.layers if layer.metadata.get(_TAG) == (key, layer.name)]


def stretch(shape: tuple[int, ...], footprint: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Return the scale and translate with which an image of `shape` covers `footprint` pixels."""
    scale = np.divide(footprint, shape)
    return {"scale": scale, "translate": (scale - 1) / 2}


def overlay(layer: Image, source: Image) -> None:
    """Give `layer` the place and size of `source`."""
    layer.scale, layer.translate = source.scale[-layer.ndim :], source.translate[-layer.ndim :]


def centre_slider(viewer: Any) -> None:
    """Go to the middle band, if there are bands; a detector's first ones are mostly noise."""
    if viewer.dims.ndim > 2:
        viewer.dims.set_current_step(-3, (viewer.dims.nsteps[-3] - 1) // 2)


def bring_to_front(viewer: Any, layer: Image) -> None:
    """Make a layer visible and put it above the other images, but below what is drawn on them."""
    everything, layer.visible = viewer.layers, True
    images = [one for one in everything if isinstance(one, Image) and one is not layer]
    below = max((everything.index(one) + 1 for one in images), default=0)
    everything.move(everything.index(layer), below)


def content_of(layer: Any) -> Any:
    """Return the Measurement, Readings, Trace or Patterns that a layer carries, or its picture."""
    if not is_picture(layer):
        if KEY not in layer.metadata:
            raise SpiError(f"The layer {layer.name} is not an image, a colour picture or a cube.")
        return layer.metadata[KEY]
    data = np.asarray(layer.data[0] if layer.multiscale else layer.data)
    return picture_from(data, layer.metadata, layer.rgb)


thing_of = content_of  # as scripts from "Copy as Python" may call it


def picture_from(data: np.ndarray, metadata: dict[str, Any], rgb: bool) -> Picture:
    """Return a layer's present data, which a user may have replaced, with its provenance."""
    carried, wavelengths = metadata.get(KEY), metadata.get("wavelengths")
    data = data[..., :3] if rgb else data
    if is_preview(metadata):
        raise SpiError("That picture is still forming; wait for its run to end, or cancel it.")
    if rgb or np.asarray(wavelengths).shape != (len(data) if data.ndim == 3 else 1,):
        wavelengths = None
    if isinstance(carried, Picture) and carried.data.shape == data.shape:
        return replace(carried, data=data, wavelengths=wavelengths)
    return (Cube if data.ndim == 3 and not rgb else Picture)(data, wavelengths)


def holds(layer: Any, *kinds: type) -> bool:
    """Whether a layer carries one of these types: `holds(layer, Readings, Trace)`."""
    return isinstance(layer.metadata.get(KEY), kinds)


def is_measurement(layer: Any) -> bool:
    return holds(layer, Measurement)


def is_picture(layer: Any) -> bool:
    """Whether a layer is a grey image, a colour picture or a cube, be it ours or not."""
    return (
        isinstance(layer, Image)
        and layer.ndim in ((2,) if layer.rgb else (2, 3))
        and not holds(layer, Measurement, Readings, Trace, Patterns)
    )


def is_preview(metadata: dict[str, Any]) -> bool:
    carried = metadata.get(KEY)
    return isinstance(carried, Picture) and PREVIEW in carried.metadata


def is_by_product(layer: Any) -> bool:
    """Such a layer is not offered to work on, lest it displace the chosen picture."""
    return BY_PRODUCT in layer.metadata.get("provenance", ())


def is_cube(layer: Any) -> bool:
    return is_picture(layer) and layer.ndim == 3


def wavelengths_of(cube: Image) -> np.ndarray | None:
    """Return a cube layer's wavelengths in nm, if it has one for each band."""
    wavelengths = cube.metadata.get("wavelengths")
    return np.asarray(wavelengths) if np.shape(wavelengths) == cube.data.shape[:1] else None


def current_band(viewer: Any, cube: Image) -> int:
    """Return the index of the band of a cube layer that the slider stands at."""
    band = round(float(cube.world_to_data(viewer.dims.point)[0]))
    return min(max(band, 0), cube.data.shape[0] - 1)


def contrast_limits(data: np.ndarray, clip: float = 0) -> tuple[float, float]:
    """Return the range of a sample of the finite values, without `clip` % at either end."""
    sample = np.asarray(data[:: max(1, data.size // _MOST_VALUES)], np.float32)
    sample = sample[np.isfinite(sample)]
    if sample.size == 0:
        return 0.0, 1.0
    low, high = np.percentile(sample, (clip, 100 - clip)) if clip else (sample.min(), sample.max())
    if low == high:
        low, high = min(low, 0), max(high, 0) if low else 1
    return float(low), float(high)


def _as_image(series: np.ndarray) -> np.ndarray:
    """Return spectra as rows, or a single series folded into lines. Long ones are thinned out."""
    if series.ndim == 2 and series.shape[1] > 1:
        down, across = (math.ceil(side / _LONGEST_SIDE) for side in series.shape)
        return series[::down, ::across].astype(np.float32)
    series = series.reshape(-1)[:: math.ceil(len(series) / _MOST_VALUES)].astype(np.float32)
    width = math.ceil(math.sqrt(len(series)))
    return np.pad(series, (0, -len(series) % width), "median").reshape(-1, width)


def show_wavelengths(viewer: Any) -> None:
    """From now on, label the band slider with the wavelength of the cube on show."""
    viewer = getattr(viewer, "__wrapped__", viewer)
    if viewer in _watched:
        return
    _watched.add(viewer)
    relabel, dims = partial(_relabel, ref(viewer)), viewer.dims.events
    # napari resets the labels whenever the layers change.
    for emitter in (dims.point, dims.axis_labels, viewer.layers.events):
        emitter.connect(relabel, position="last")
    relabel(None)


def top_cube(viewer: Any) -> Any:
    """Return the topmost visible cube layer that has a band where the slider stands, or None."""
    for layer in reversed(viewer.layers):
        # While a layer is being added, the slider may not exist yet.
        if layer.visible and is_cube(layer) and viewer.dims.ndim > 2:
            band = layer.world_to_data(viewer.dims.point)[0]
            if -0.5 <= band < layer.data.shape[0] - 0.5:
                return layer
    return None


def _relabel(viewer_ref: ref[Any], event: Any) -> None:
    viewer = viewer_ref()
    if viewer is None or viewer.dims.ndim < 3 or (event and event.type not in _SLIDER_EVENTS):
        return
    cube, label = top_cube(viewer), viewer.dims.axis_labels[-3]
    if cube is not None and (wavelengths := wavelengths_of(cube)) is not None:
        label = f"{wavelengths[current_band(viewer, cube)]:.1f} nm"
    elif cube is not None and holds(cube, Picture):
        label = band_word(cube.metadata[KEY])
    elif label.endswith(" nm"):
        label = "band"
    if label != (previous := viewer.dims.axis_labels[-3]):
        viewer.dims.set_axis_label(-3, label)
        if len(label) > len(previous) and QApplication.instance():
            QTimer.singleShot(0, _make_room)


def _make_room() -> None:
    """napari widens a slider's label when the user types in it, but not when it is set."""
    for window in QApplication.topLevelWidgets():
        for label in window.findChildren(QLineEdit, "axis_label"):
            label.textChanged.emit(label.text())
