"""Widgets that make other pictures from a cube."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from napari_spi.analysis.reflectance import absorbance, reflectance, white_from_region
from napari_spi.data.pictures import Picture
from napari_spi.errors import SpiError
from napari_spi.options import Settings, option
from napari_spi.plugin import layers
from napari_spi.plugin.parts.controls import NO_CUBE, LayerPicker, SettingsForm
from napari_spi.plugin.parts.job import Job
from napari_spi.plugin.parts.panel import Panel, paragraph
from napari_spi.plugin.regions import OUTLINE, is_drawing, pixel_at, start_shapes, white_mask
from napari_spi.workflows.composites import CompositeSettings, composite
from napari_spi.workflows.cubes import (
    BandChoice,
    PixelChoice,
    montage,
    similarity_map,
    split_bands,
    stack_bands,
)

Prepared = tuple[str, Callable[[], Picture]]

_CLICK_PIXELS = 4  # how far the mouse may move on the screen without it being a drag


class PictureTool(Panel):
    """A layer, a form and a button. Pressing it again updates the result, unless that is renamed.

    A subclass provides `prepare`. The "description" in a result's metadata becomes the status.
    """

    def __init__(
        self,
        napari_viewer: Any,
        introduction: str,
        button: str,
        settings: type[Settings],
        accepts: Callable[[Any], bool] = layers.is_cube,
    ) -> None:
        super().__init__(napari_viewer, introduction)
        cubes_only = accepts is layers.is_cube
        missing = NO_CUBE if cubes_only else "There is no picture yet; reconstruct or open one."
        picker = LayerPicker(self, accepts, missing=missing, tooltip="The layer to work on.")
        self.source = self.add(picker, "Cube" if cubes_only else "Picture")
        self.form = self.add(SettingsForm(settings))
        self.job = self.add(Job(self, button, self.run), fixed=True)
        self.result: Any = None

    def prepare(self, picture: Picture, settings: Any) -> Prepared:
        """Return a word for the result's name, and the work that makes it."""
        raise NotImplementedError

    def arrange(self, source: Any, result: Picture) -> None:
        """Lay the layer `self.result` over its source."""
        layers.overlay(self.result, source)

    def run(self) -> None:
        source = self.source.required()
        word, work = self.prepare(self.source.content(), self.form.settings())
        self.job.start(work, lambda result: self._show(source, word, result))

    def _show(self, source: Any, word: str, result: Picture) -> None:
        key = (source.unique_id, word)
        earlier = self.result if self.result in layers.tagged(self.viewer, key) else None
        self.result = layers.show(self.viewer, result, f"{source.name} {word}", earlier)
        layers.tag(self.result, key)
        layers.bring_to_front(self.viewer, self.result)
        self.say(result.metadata.get("description", ""))
        self.arrange(source, result)


@dataclass(frozen=True, kw_only=True)
class ReflectanceSettings(Settings):
    quantity: Literal["reflectance", "absorbance"] = option(
        "reflectance", "Reflectance is picture / white; absorbance is −log₁₀ of that.", main=True
    )


class ReflectanceWidget(PictureTool):
    def __init__(self, napari_viewer: Any) -> None:
        introduction = (
            "Divides by a white reference, which takes out the lamp and the detector. "
            "For a colour picture, that is a white balance."
        )
        super().__init__(
            napari_viewer, introduction, "Divide by white", ReflectanceSettings, _is_undivided
        )
        picker = LayerPicker(
            self,
            lambda layer: _is_undivided(layer) or is_drawing(layer),
            follow=False,
            none="as recorded",
            tooltip="The spectrum recorded with the measurement, a picture of a white target, or "
            "shapes, labels or points on white parts.",
        )
        self.white = self.add(picker, "White")
        tooltip = "Then drag a rectangle over something white in the picture."
        self.draw_button = self.add(self.button("Draw a white region", self.draw, tooltip))

    def draw(self) -> None:
        self.white.layer = start_shapes(self.viewer, "white region")
        self.say("Drag a rectangle over something white.")

    def prepare(self, picture: Picture, settings: ReflectanceSettings) -> Prepared:
        convert = absorbance if settings.quantity == "absorbance" else reflectance
        balance = picture.kind == "colour" and settings.quantity == "reflectance"
        word, white = "balanced" if balance else settings.quantity, self.white.layer
        if white is self.source.layer:
            raise SpiError("The picture cannot be its own white reference; draw a white region.")
        if white is None and getattr(picture, "white", None) is None:
            raise SpiError(
                "The picture has no white reference; press Draw a white region, or choose a layer."
            )
        if not is_drawing(white):
            reference = None if white is None else layers.content_of(white)
            return word, lambda: convert(picture, reference)
        mask = white_mask(white, self.source.layer)
        return word, lambda: convert(picture, white_from_region(picture, mask))

    def arrange(self, source: Any, result: Picture) -> None:
        super().arrange(source, result)
        source.visible = False  # or it would show through masked values
        self.say("Done. Where the white reference has no light, the result is masked (NaN).")


def _is_undivided(layer: Any) -> bool:
    divided = "quantity" in layer.metadata.get("provenance", {})
    return layers.is_picture(layer) and not divided and not layers.is_by_product(layer)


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

    def prepare(self, picture: Picture, settings: BandChoice) -> Prepared:
        return "montage", lambda: montage(picture, settings)

    def arrange(self, source: Any, result: Picture) -> None:
        top, right = source.extent.world[0, -2], source.extent.world[1, -1]
        scale = source.scale[-2:]
        self.result.scale = scale
        self.result.translate = (top, right + 0.1 * scale[1] * source.data.shape[-1])
        name = f"{self.result.name} captions"
        for earlier in layers.tagged(self.viewer, name):
            self.viewer.layers.remove(earlier)
        text = {"string": result.metadata["captions"], "anchor": "upper_left", "size": 8}
        captions = self.viewer.add_points(
            np.array(result.metadata["corners"]) - 0.5,
            name=name,
            text=text | {"color": OUTLINE},
            face_color="transparent",
            border_color="transparent",
            size=1,
            scale=scale,
            translate=self.result.translate,
        )
        layers.tag(captions, name)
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


class BandsWidget(Panel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(
            napari_viewer,
            "Select grey layers in the layer list to stack them. "
            "A name such as “950 nm” gives a layer's wavelength.",
        )
        self.stack_button = self.add(self.button("Stack the selected layers", self.stack))
        self.add(paragraph("\nOr make a layer of each band of a cube."))
        picker = LayerPicker(self, layers.is_cube, missing=NO_CUBE, tooltip="The cube to split.")
        self.source = self.add(picker, "Cube")
        self.form = self.add(SettingsForm(BandChoice))
        self.split_button = self.add(self.button("Split into bands", self.split))
        # napari is slow to add a layer, so the window gets a turn after each.
        self._waiting: deque[tuple[Picture, str]] = deque()
        self._timer = self.timer(10, self._add_next, repeat=True)

    def stack(self) -> None:
        selected = [layer for layer in self.viewer.layers if layer in self.viewer.layers.selection]
        pictures = {one.name: layers.content_of(one) for one in selected if layers.is_picture(one)}
        cube = stack_bands(pictures)
        layers.show(self.viewer, cube, "stacked bands")
        order = "from the bottom of the list" if cube.wavelengths is None else "by wavelength"
        self.say(f"Stacked {len(pictures)} bands, {order}.")

    def split(self) -> None:
        cube, name = self.source.content(), self.source.layer.name
        bands = split_bands(cube, self.form.settings())
        self._waiting.extend((band, f"{name} {band.metadata['caption']}") for band in bands)
        self.split_button.setEnabled(False)
        self._timer.start()
        self.say(f"Took {len(bands)} of {len(cube.data)} bands.")

    def _add_next(self) -> None:
        if self._waiting:
            layers.show(self.viewer, *self._waiting.popleft())
        else:
            self._timer.stop()
            self.split_button.setEnabled(True)
