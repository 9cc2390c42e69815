"""A cube as a colour picture, a sheet of bands or a map of similar spectra."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from napari_spi.data.pictures import Picture
from napari_spi.plugin import layers
from napari_spi.plugin.parts.tool import PictureTool
from napari_spi.plugin.regions import pixel_at
from napari_spi.workflows.composites import CompositeSettings, composite
from napari_spi.workflows.cubes import BandChoice, PixelChoice, montage, similarity_map

Prepared = tuple[str, Callable[[], Picture]]

_CLICK_PIXELS = 4  # how far the mouse may move on the screen without it being a drag


class CompositeWidget(PictureTool):
    def __init__(self, napari_viewer: Any) -> None:
        introduction = "Shows a cube in true colour, or three of its bands as red, green and blue."
        super().__init__(napari_viewer, introduction, "Make composite", CompositeSettings)

    def prepare(self, picture: Picture, settings: CompositeSettings) -> Prepared:
        return "composite", lambda: composite(picture, settings)

    def arrange(self, source: Any, result: Picture) -> None:
        super().arrange(source, result)
        # Haze or a dark level washes true colour out; the contrast slider can undo this stretch.
        self.result.contrast_limits = layers.contrast_limits(result.data, clip=0.5)


class MontageWidget(PictureTool):
    def __init__(self, napari_viewer: Any) -> None:
        introduction = "Lays out bands side by side, to the right of the cube."
        super().__init__(napari_viewer, introduction, "Make montage", BandChoice)
        self.captions: Any = None

    def prepare(self, picture: Picture, settings: BandChoice) -> Prepared:
        return "montage", lambda: montage(picture, settings)

    def arrange(self, source: Any, result: Picture) -> None:
        top, right = source.extent.world[0, -2], source.extent.world[1, -1]
        scale = source.scale[-2:]
        self.result.scale = scale
        self.result.translate = (top, right + 0.1 * scale[1] * source.data.shape[-1])
        name = f"{self.result.name} captions"
        if self.captions in self.viewer.layers and self.captions.name == name:
            self.viewer.layers.remove(self.captions)
        text = {"string": result.metadata["captions"], "anchor": "upper_left", "size": 8}
        self.captions = self.viewer.add_points(
            np.array(result.metadata["corners"]) - 0.5,
            name=name,
            text=text | {"color": "#f08c1a"},
            face_color="transparent",
            border_color="transparent",
            size=1,
            scale=scale,
            translate=self.result.translate,
        )
        self.viewer.layers.selection.active = self.result
        self.viewer.reset_view()


class SimilarityWidget(PictureTool):
    def __init__(self, napari_viewer: Any) -> None:
        introduction = "Click a pixel of the picture. Those with a similar spectrum light up."
        super().__init__(napari_viewer, introduction, "Map similarity", PixelChoice)
        callbacks, on_mouse = self.viewer.mouse_drag_callbacks, self._on_mouse
        callbacks.append(on_mouse)
        self.closed.connect(lambda: on_mouse in callbacks and callbacks.remove(on_mouse))

    def prepare(self, picture: Picture, settings: PixelChoice) -> Prepared:
        return "similarity", lambda: similarity_map(picture, settings)

    def arrange(self, source: Any, result: Picture) -> None:
        super().arrange(source, result)
        self.result.colormap = "gray_r"
        # Dark pixels point anywhere, and would take up the whole scale.
        self.result.contrast_limits = (0, layers.contrast_limits(result.data, clip=3)[1] or 1)

    def pick(self, position: tuple[float, ...]) -> None:
        """Map the similarity to the pixel at a world position, if there is one."""
        pixel = None if self.source.layer is None else pixel_at(self.source.layer, position)
        if pixel and not self.job.running:
            self.form.set_values({"row": pixel[0], "column": pixel[1]})
            self.job.button.click()

    def _on_mouse(self, viewer: Any, event: Any) -> Iterator[None]:
        pressed_at = np.array(event.pos)
        yield
        while event.type == "mouse_move":
            yield
        drawing = getattr(self.viewer.layers.selection.active, "mode", "pan_zoom") != "pan_zoom"
        clicked = event.button == 1 and np.abs(event.pos - pressed_at).max() <= _CLICK_PIXELS
        if clicked and not drawing and not self.visibleRegion().isEmpty():
            self.pick(event.position)
