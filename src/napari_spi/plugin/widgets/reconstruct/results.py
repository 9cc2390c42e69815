"""The layers that one run draws into."""

from typing import Any
from weakref import WeakSet

import numpy as np

from napari_spi.data.pictures import Cube, Picture, Reconstruction
from napari_spi.plugin import layers

_ORIGIN = "spi_origin"
_in_use: WeakSet[Any] = WeakSet()


class ResultLayers:
    """A result layer named after its source and method, and one layer for each extra.

    The next run of that method on that source updates them, unless the user has renamed them.
    """

    def __init__(self, viewer: Any, source: Any, method: str) -> None:
        self._viewer = viewer
        self._name = f"{source.name.removesuffix(' measurement')} {method}"  # as Import names it
        self._origin = f"{source.unique_id} {method}"
        self.layer = self._earlier("result")
        self._before = None if self.layer is None else layers.thing_of(self.layer)
        self._drawn = self._complete = False
        if self.layer is not None:
            _in_use.add(self.layer)

    def preview(self, picture: Picture) -> None:
        """Show an estimate, unless the user has deleted the layer with the previous one."""
        if not self._drawn or self.layer in self._viewer.layers:
            self._draw(picture)

    def complete(self, result: Reconstruction) -> None:
        self._complete = True
        self._draw(result)
        for name in ("uncertainty", "snapshots"):
            earlier = self._earlier(name)
            if name in result.extras:
                data, settings, _ = _extra(result, name, f"{self._name} {name}")
                self._mark(layers.place(self._viewer, data, settings, earlier), name)
            elif earlier is not None:
                self._viewer.layers.remove(earlier)
        self._viewer.layers.selection.active = self.layer

    def release(self) -> None:
        """End the run. If it failed, what the layer held before comes back."""
        if self.layer is not None:
            _in_use.discard(self.layer)
        if self._drawn and not self._complete and self.layer in self._viewer.layers:
            if self._before is None:
                self._viewer.layers.remove(self.layer)
            else:
                layers.show(self._viewer, self._before, self._name, self.layer)

    def _draw(self, picture: Picture) -> None:
        previous = self.layer
        self.layer = layers.show(self._viewer, picture, self._name, previous)
        if self.layer is not previous:
            _in_use.add(self.layer)
            self._mark(self.layer, "result")
            self._before = None
        if not self._drawn:
            self._drawn = True
            layers.bring_to_front(self._viewer, self.layer)

    def _mark(self, layer: Any, role: str) -> None:
        layer.metadata[_ORIGIN] = (self._origin, role, layer.name)

    def _earlier(self, role: str) -> Any:
        for layer in self._viewer.layers:
            mark = (self._origin, role, layer.name)
            if layer.metadata.get(_ORIGIN) == mark and layer not in _in_use:
                return layer
        return None


def _extra(result: Reconstruction, name: str, title: str) -> layers.LayerData:
    """Return an extra as a hidden layer, which leaves the result on show."""
    array, colour = result.extras[name], result.kind == "colour"
    if name == "uncertainty":
        kind = Cube if result.kind == "cube" else Picture
        data, settings, _ = layers.layer_data(kind(array, result.wavelengths), title)
        settings |= {} if colour else {"colormap": "magma"}
    else:
        data, limits = np.asarray(array), layers.contrast_limits(result.data)
        settings = {"name": title, "rgb": colour, "contrast_limits": limits}
        settings |= {"metadata": {}, "axis_labels": ("snapshot", "y", "x")}
    return data, settings | {"visible": False}, "image"
