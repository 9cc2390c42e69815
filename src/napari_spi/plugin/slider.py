"""Makes the slider of a cube read in nm."""

from functools import partial
from typing import Any
from weakref import WeakSet, ref

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QLineEdit

from napari_spi.plugin.layers import band_on_show, is_cube, wavelengths_of

_watched: WeakSet[Any] = WeakSet()


def show_wavelengths(viewer: Any) -> None:
    """From now on, label the band slider with the wavelength of the selected or topmost cube."""
    viewer = getattr(viewer, "__wrapped__", viewer)
    if viewer in _watched:
        return
    _watched.add(viewer)
    relabel = partial(_relabel, ref(viewer))
    dims, layers = viewer.dims.events, viewer.layers
    # napari resets the labels whenever the layers change.
    for emitter in (dims.point, dims.axis_labels, layers.events.removed):
        emitter.connect(relabel, position="last")
    layers.selection.events.active.connect(relabel, position="last")
    relabel(None)


def leading_cube(viewer: Any) -> Any:
    """Return the selected cube layer, or else the topmost visible one, or None."""
    shown = [layer for layer in reversed(viewer.layers) if layer.visible]
    return next(filter(is_cube, [viewer.layers.selection.active, *shown]), None)


def _relabel(viewer_ref: ref[Any], event: object) -> None:
    viewer = viewer_ref()
    if viewer is None or viewer.dims.ndim < 3:
        return
    cube, label = leading_cube(viewer), viewer.dims.axis_labels[-3]
    if cube is not None and (wavelengths := wavelengths_of(cube)) is not None:
        label = f"{wavelengths[band_on_show(viewer, cube)]:.1f} nm"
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
