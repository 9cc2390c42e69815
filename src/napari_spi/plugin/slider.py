"""Makes the slider of a cube read in nm."""

from functools import partial
from typing import Any
from weakref import WeakSet, ref

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QLineEdit

from napari_spi.data.pictures import Picture
from napari_spi.plugin.layers import KEY, band_on_show, holds, is_cube, wavelengths_of
from napari_spi.workflows.spectra import band_word

_CHANGES = {"point", "axis_labels", "inserted", "removed", "reordered", "visible", "data"}
_watched: WeakSet[Any] = WeakSet()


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


def cube_on_show(viewer: Any) -> Any:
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
    if viewer is None or viewer.dims.ndim < 3 or (event and event.type not in _CHANGES):
        return
    cube, label = cube_on_show(viewer), viewer.dims.axis_labels[-3]
    if cube is not None and (wavelengths := wavelengths_of(cube)) is not None:
        label = f"{wavelengths[band_on_show(viewer, cube)]:.1f} nm"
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
