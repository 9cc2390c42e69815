"""The layers that the Import widget adds: a preview, and the measurements."""

from typing import Any

import numpy as np
from napari.layers import Image

from napari_spi.data.measurement import Measurement
from napari_spi.data.pictures import Picture
from napari_spi.plugin import layers

IMPORTED = "imported"  # set in the metadata of a layer that needs no further import
_PREVIEW_NAME = "spi_preview_name"


class ImportLayers:
    """Updates its layers in place, unless the user has deleted them or renamed the preview.

    Attributes
    ----------
    result
        The layer of the present capture's latest measurement, if it has been imported.
    """

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self.result: Image | None = None
        self._apart = False  # whether that is one of several runs, which no later import replaces

    @property
    def _preview(self) -> Image | None:
        ours = (one for one in self._viewer.layers if one.metadata.get(_PREVIEW_NAME) == one.name)
        return next(ours, None)

    def show_preview(self, picture: np.ndarray, shape: tuple[int, int], source: Image) -> None:
        """Show a thumbnail at the picture's full `shape`, in place of its raw `source`."""
        data, settings, _ = layers.layer_data(Picture(picture), f"{source.name} preview")
        scale = np.divide(shape, picture.shape[:2])
        if self._preview is not None and self._preview.rgb != settings["rgb"]:
            self.remove_preview()
        settings |= {"scale": scale, "translate": (scale - 1) / 2}
        layer = layers.place(self._viewer, data, settings, self._preview)
        layer.name, source.visible = settings["name"], False
        layer.metadata[_PREVIEW_NAME] = layer.name
        layers.bring_to_front(self._viewer, layer)
        source.scale = np.divide(shape, source.data.shape)  # the view takes in hidden layers too
        source.translate = (source.scale - 1) / 2
        self._viewer.reset_view()

    def remove_preview(self) -> None:
        if self._preview is not None:
            self._viewer.layers.remove(self._preview)

    def show_measurements(self, name: str, made: list[Measurement]) -> None:
        for number, measurement in enumerate(made, 1):
            title = f"{name} measurement" if len(made) == 1 else f"{name} run {number}"
            data, settings, _ = layers.layer_data(measurement, title)
            settings["metadata"][IMPORTED] = True
            earlier = self.result if len(made) == 1 and not self._apart else None
            self.result = layers.place(self._viewer, data, settings, earlier)
        self._apart = len(made) > 1
        if self._preview is not None:
            layers.bring_to_front(self._viewer, self._preview)
        self._viewer.layers.selection.active = self.result
