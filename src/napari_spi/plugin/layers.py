"""Captures, patterns, measurements and pictures as napari layers, and back.

Every layer of ours holds the object itself in its metadata, under "spi". Pictures also
have "wavelengths" and "provenance". Any other image layer reads as a picture too.
"""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4
from weakref import WeakSet, ref

import numpy as np
from napari.layers import Image
from npe2 import PluginManager
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QLineEdit

from napari_spi.analysis.steps import legend_of
from napari_spi.data import Cube, Measurement, Picture, Readings, Trace
from napari_spi.errors import SpiError
from napari_spi.io.base import Content
from napari_spi.io.settings import ReadSettings
from napari_spi.patterns.patterns import Patterns
from napari_spi.plugin.colours import label_colours
from napari_spi.workflows.spectra import TIME, WAVELENGTH, Axis, band_axis, frame_axis
from napari_spi.workflows.thumbnails import thumbnails

KEY = "spi"
ORIGIN = "read_from"  # in the metadata: the file, and the settings that it was read with
PREVIEW = "preview"  # set in the metadata of a picture that is still forming
BY_PRODUCT = "by_product_of"  # in the metadata of a difference map or an image grid
SPECTRUM = "spi_spectrum"  # in the metadata of the empty layer that stands for a dropped spectrum
LayerData = tuple[np.ndarray, dict[str, Any], str]

_LONGEST_SIDE = 2048  # of the picture of a table; every graphics card takes it
_MOST_VALUES = 2**20  # to look at for a contrast range, or to show of a pattern set
_RAW_SHAPE = (64, 64)
VERSION = "spi_version"  # in a measurement's metadata: text that changes with each new import
TAG = "spi_tag"
IMPORT_PREVIEW = "import preview"  # its tag
_SLIDER_EVENTS = {"point", "axis_labels", "inserted", "removed", "reordered", "visible", "data"}
_watched: WeakSet[Any] = WeakSet()


def layer_data(content: Content, name: str) -> LayerData:
    """Return `content` as a reader or sample hands it to napari."""
    _put_our_writers_first()
    settings: dict[str, Any] = {"name": name, "metadata": {KEY: content}, "rgb": False}
    if isinstance(content, Picture):
        data = content.data
        settings["metadata"].update(wavelengths=content.wavelengths, provenance=content.provenance)
        if names := legend_of(content):
            del settings["rgb"]
            colours = {None: "transparent"} | dict(enumerate(label_colours(names), 1))
            settings |= {"colormap": colours, "features": {"name": ["", *names]}, "opacity": 0.8}
            return data.astype(np.int32), settings | on_overview(content), "labels"
        settings["rgb"] = content.kind == "colour"
    elif isinstance(content, Patterns):
        data = content[: max(1, _MOST_VALUES // content.pixels)].to_array()
        settings["rgb"] = content.bayer is not None
    elif isinstance(content, Measurement):
        data, settings["rgb"] = thumbnails(content).data, content.patterns.bayer is not None
        settings |= stretch(data.shape, footprint(content))
        settings["metadata"][VERSION] = uuid4().hex
    else:
        data = _as_image(content.data[0] if isinstance(content, Trace) else content.data)
        settings |= stretch(data.shape, _RAW_SHAPE) | {"visible": False}  # it looks like noise
    if isinstance(content, Picture | Measurement):
        frames = ("frame",) * (content.times is not None)
        bands = ("band",) * (data.ndim - settings["rgb"] - len(frames) > 2)
        settings["axis_labels"] = (*frames, *bands, "y", "x")
        settings |= on_overview(content)
    settings["contrast_limits"] = black_and_white(data, settings["rgb"])
    return data, settings, "image"


def _put_our_writers_first() -> None:
    """npe2 takes the first writer for an extension, in the order in which the disk lists plugins.

    On Windows that is napari's own, which drops the wavelengths and writes no PNG of floats. Ours
    hands any other image on to it.
    """
    writers = getattr(PluginManager.instance()._contrib, "_writers", [])
    writers.sort(key=lambda entry: not entry[-1].command.startswith("napari-spi."))


def from_file(content: Content, path: Path, reading: ReadSettings) -> LayerData:
    """As `layer_data`, named after a file and with its `ORIGIN`."""
    shown = layer_data(content, path.stem)
    shown[1]["metadata"][ORIGIN] = path.absolute(), reading
    return shown


def unread(path: Path) -> LayerData:
    """Return a blank layer for a file that is ambiguous until Import is told how to read it."""
    metadata = {ORIGIN: (path.absolute(), None)}
    return np.zeros(_RAW_SHAPE, np.uint8), {"name": path.stem, "metadata": metadata}, "image"


def show(viewer: Any, content: Content, name: str, layer: Image | None = None) -> Image:
    """Show `content` in `layer`, if that is still there and can hold it, or else in a new one."""
    return place(viewer, layer_data(content, name), layer)


def place(viewer: Any, shown: LayerData, layer: Image | None) -> Image:
    """As `show`, for what `layer_data` returns."""
    data, settings, kind = shown
    if kind == "labels":
        return viewer.add_labels(data, **settings)
    present = isinstance(layer, Image) and layer in viewer.layers
    if not (layer and present and (layer.data.ndim, layer.rgb) == (data.ndim, settings["rgb"])):
        had_slider = has_slider(viewer)
        if layer and present and is_preview(layer.metadata):  # one frame of a series
            viewer.layers.remove(layer)
        layer = viewer.add_image(data, **settings)
        if not had_slider:
            centre_slider(viewer)
        return layer
    was_box = bool(on_overview(layer.metadata.get(KEY)))
    layer.metadata = layer.metadata | settings["metadata"]
    layer.data = data
    if "scale" in settings:
        layer.scale, layer.translate = settings["scale"], settings["translate"]
    if "affine" in settings or was_box:
        layer.affine = settings.get("affine", np.eye(3))
    layer.contrast_limits_range = settings["contrast_limits"]
    layer.contrast_limits = settings["contrast_limits"]
    return layer


def update_output(viewer: Any, key: object, shown: LayerData, source: Image | None = None) -> Image:
    """Return the layer for `key`, shown in place of the earlier one and over any `source`."""
    data, settings, _ = shown
    if source is not None:
        settings |= over(source, data.ndim - settings.get("rgb", 0))
    earlier = next(iter(tagged(viewer, key)), None)
    layer = place(viewer, shown, earlier)
    if layer is not earlier:
        remove_output(viewer, key)
    layer.name = settings["name"]
    tag(layer, key)
    return layer


def remove_output(viewer: Any, key: object) -> None:
    for layer in tagged(viewer, key):
        viewer.layers.remove(layer)


def tag(layer: Image, key: object) -> None:
    """Mark a layer as the output for `key`, for `tagged` to find."""
    layer.metadata[TAG] = (key, layer.name)


def tagged(viewer: Any, key: object) -> list[Image]:
    """Return the outputs for `key`. A user keeps one from being replaced by renaming it."""
    return [layer for layer in viewer.layers if layer.metadata.get(TAG) == (key, layer.name)]


def footprint(measurement: Measurement) -> tuple[int, ...]:
    """Return the picture's rows and columns, after the axes that keep frames on their slider."""
    sliders = (measurement.frames, measurement.bands)[: 1 + has_bands(measurement)]
    return (*sliders * (measurement.times is not None), *measurement.patterns.shape)


def has_bands(measurement: Measurement) -> bool:
    return measurement.spectral and not measurement.patterns.bayer


def stretch(shape: tuple[int, ...], size: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Return the scale and translate with which an image of `shape` covers `size` pixels."""
    scale = np.divide(size, shape[: len(size)])
    return {"scale": scale, "translate": (scale - 1) / 2}


def over(source: Image, ndim: int) -> dict[str, Any]:
    """Return the settings that give a layer of so many axes the place and size of `source`."""
    place = {"scale": source.scale[-ndim:], "translate": source.translate[-ndim:]}
    return place | {"affine": source.affine.affine_matrix[-3:, -3:]}


def on_overview(content: Any) -> dict[str, np.ndarray]:
    """Return the setting that lays a box over the picture that it was drawn on, if it is a box."""
    if isinstance(content, Picture | Measurement) and content.geometry.overview:
        return {"affine": content.geometry.to_overview(content.image_shape)}
    return {}


def has_slider(viewer: Any) -> bool:
    return viewer.dims.ndim > 2 and viewer.dims.nsteps[-3] > 1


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


def frame_on_show(viewer: Any, layer: Image) -> int | None:
    """Return the frame of a colour or spectral time series, which is analysed frame by frame."""
    return position(viewer, layer)[0] if is_series(layer) and layer.data.ndim == 4 else None


def on_show(viewer: Any, layer: Image) -> Picture:
    frame = frame_on_show(viewer, layer)
    return content_of(layer) if frame is None else content_of(layer).frame(frame)


def python_for(viewer: Any, layer: Image) -> str:
    """Return an expression for what is `on_show`, by way of its file if it is unchanged."""
    frame, (path, _) = frame_on_show(viewer, layer), layer.metadata.get(ORIGIN, (None, None))
    which = "" if frame is None else f".frame({frame})"
    found = f"viewer.layers[{layer.name!r}]"
    if layer.data is not getattr(layer.metadata.get(KEY), "data", None):
        nm = "None" if content_of(layer).wavelengths is None else f"{found}.metadata['wavelengths']"
        data = f"{found}.data" if frame is None else f"{found}.data[{frame}]"
        return f"spi.Cube({data}, {nm})  # in napari's console"
    if path:
        return f"spi.read({str(path)!r}){which}"
    return f"{found}.metadata[{KEY!r}]{which}  # in napari's console"


def frame_note(viewer: Any, layer: Image) -> str:
    frame = frame_on_show(viewer, layer)
    return "" if frame is None else f"Only the frame on show: {sliders(layer)[0].caption(frame)}."


def picture_from(data: np.ndarray, metadata: dict[str, Any], rgb: bool) -> Picture:
    """Return a layer's present data, which a user may have replaced, with its provenance."""
    carried, wavelengths = metadata.get(KEY), metadata.get("wavelengths")
    data = data[..., :3] if rgb else data
    if is_preview(metadata):
        raise SpiError("That picture is still forming; wait for its run to end, or cancel it.")
    frames = _frames(carried, data)
    frame = data[0] if frames else data
    if rgb and frame.ndim != 3:
        raise SpiError("A stack of colour pictures can be saved only as a TIFF.")
    if rgb or np.asarray(wavelengths).shape != (len(frame) if frame.ndim == 3 else 1,):
        wavelengths = None
    if isinstance(carried, Picture) and carried.data.shape == data.shape:
        errors = carried.errors if np.may_share_memory(data, carried.data) else None
        return replace(carried, data=data, wavelengths=wavelengths, errors=errors)
    kind = Cube if frame.ndim == 3 and not rgb else Picture
    times = frames.positions if frames else None
    unit: Any = "frame" if frames and frames.title != TIME else "s"
    quantity = carried.quantity if isinstance(carried, Picture) else "intensity"
    return kind(data, wavelengths, times=times, time_unit=unit, quantity=quantity)


def _frames(carried: Any, data: np.ndarray) -> Axis | None:
    """Return the first axis of a layer's present `data`, if that is time."""
    picture = isinstance(carried, Picture) and carried.data.ndim == data.ndim
    if not ((picture or isinstance(carried, Measurement)) and (frames := frame_axis(carried))):
        return None
    return frames if len(frames.positions) == len(data) else Axis("frame", np.arange(len(data)))


def holds(layer: Any, *kinds: type) -> bool:
    """Whether a layer carries one of these types: `holds(layer, Readings, Trace)`."""
    return isinstance(layer.metadata.get(KEY), kinds)


def is_measurement(layer: Any) -> bool:
    return holds(layer, Measurement)


def is_picture(layer: Any) -> bool:
    """Whether a layer is a grey image, a colour picture or a cube, or our time series of one."""
    if not isinstance(layer, Image) or holds(layer, Measurement, Readings, Trace, Patterns):
        return False
    return layer.ndim - is_series(layer) in ((2,) if layer.rgb else (2, 3))


def is_series(layer: Any) -> bool:
    return _frames(layer.metadata.get(KEY), layer.data) is not None


def is_still(layer: Any) -> bool:
    return is_picture(layer) and not is_series(layer)


def is_preview(metadata: dict[str, Any]) -> bool:
    carried = metadata.get(KEY)
    return isinstance(carried, Picture) and PREVIEW in carried.metadata


def is_by_product(layer: Any) -> bool:
    """Such a layer is not offered to work on, lest it displace the chosen picture."""
    return BY_PRODUCT in layer.metadata.get("provenance", ())


def is_cube(layer: Any) -> bool:
    """Whether a layer has bands, or is a grey time series, whose frames stand in for them."""
    return is_picture(layer) and layer.ndim > 2 and not layer.rgb


def has_spectra(layer: Any) -> bool:
    """Whether a layer is a cube, or a time series of them."""
    return is_cube(layer) and layer.ndim - is_series(layer) == 3 and not is_by_product(layer)


def sliders(layer: Image) -> list[Axis]:
    """Return the frames and bands of a picture or measurement, as far as it has them."""
    frames = _frames(layer.metadata.get(KEY), layer.data)
    axes, wavelengths = [frames] if frames else [], layer.metadata.get("wavelengths")
    for count in layer.data.shape[len(axes) : layer.ndim - 2]:
        known = np.asarray(wavelengths) if np.shape(wavelengths) == (count,) else None
        axes.append(band_axis(known, count))
    return axes


def position(viewer: Any, layer: Image) -> list[int]:
    """Return the index at which each of a layer's `sliders` stands."""
    point = np.rint(layer.world_to_data(viewer.dims.point)[:-2])
    return point.clip(0, np.subtract(layer.data.shape[: len(point)], 1)).astype(int).tolist()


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


def black_and_white(data: np.ndarray, rgb: bool) -> tuple[float, float]:
    """Return a new layer's `contrast_limits`. Colours start from 0, or their hues would shift."""
    low, high = contrast_limits(data)
    return (0, max(high, 0) or 1) if rgb else (low, high)


def _as_image(series: np.ndarray) -> np.ndarray:
    """Return spectra as rows, or a single series folded into lines. Long ones are thinned out."""
    if series.ndim == 2 and series.shape[1] > 1:
        down, across = (math.ceil(side / _LONGEST_SIDE) for side in series.shape)
        return series[::down, ::across].astype(np.float32)
    series = series.reshape(-1)[:: math.ceil(len(series) / _MOST_VALUES)].astype(np.float32)
    width = math.ceil(math.sqrt(len(series)))
    return np.pad(series, (0, -len(series) % width), "median").reshape(-1, width)


def show_wavelengths(viewer: Any) -> None:
    """From now on, label the sliders with the wavelength and the time on show."""
    from napari_spi.plugin.scale import show_scale  # which builds on this module

    viewer = getattr(viewer, "__wrapped__", viewer)
    if viewer in _watched:
        return
    _watched.add(viewer)
    show_scale(viewer)
    relabel, dims = partial(_relabel, ref(viewer)), viewer.dims.events
    # napari resets the labels whenever the layers change.
    for emitter in (dims.point, dims.axis_labels, viewer.layers.events):
        emitter.connect(relabel, position="last")
    relabel(None)


def top_stack(viewer: Any, axis: int = -3) -> Any:
    """Return the topmost cube or series that reaches where this slider stands; visible if any."""
    for layer in sorted(viewer.layers, key=lambda layer: layer.visible)[::-1]:
        # While a layer is being added, the slider may not exist yet.
        if -axis <= layer.ndim <= viewer.dims.ndim and (is_cube(layer) or is_series(layer)):
            index = layer.world_to_data(viewer.dims.point)[axis]
            if -0.5 <= index < layer.data.shape[layer.ndim + axis] - 0.5:
                return layer
    return None


def _relabel(viewer_ref: ref[Any], event: Any) -> None:
    if (viewer := viewer_ref()) is None or (event and event.type not in _SLIDER_EVENTS):
        return
    for axis in range(-min(viewer.dims.ndim, 4), -2):
        label = previous = viewer.dims.axis_labels[axis]
        layer = top_stack(viewer, axis)
        slider = layer and sliders(layer)[axis + 2]
        if slider and slider.title in (WAVELENGTH, TIME):
            label = slider.caption(position(viewer, layer)[axis + 2])
        elif slider and KEY in layer.metadata:
            label = slider.title
        elif label.endswith((" nm", " s")):
            label = "band" if label.endswith(" nm") else "frame"
        if label != previous:
            viewer.dims.set_axis_label(axis, label)
            if len(label) > len(previous) and QApplication.instance():
                QTimer.singleShot(0, _make_room)


def _make_room() -> None:
    """napari widens a slider's label when the user types in it, but not when it is set."""
    for window in QApplication.topLevelWidgets():
        for label in window.findChildren(QLineEdit, "axis_label"):
            label.textChanged.emit(label.text())
