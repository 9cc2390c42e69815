"""Widgets that make other pictures from a cube."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any, ClassVar, Literal

import numpy as np

from napari_spi.analysis.reflectance import absorbance, reflectance, white_from_region
from napari_spi.data import Picture
from napari_spi.errors import SpiError
from napari_spi.options import Settings, option
from napari_spi.plugin import layers
from napari_spi.plugin.parts.controls import NO_CUBE, NO_PICTURE, LayerPicker, SettingsForm
from napari_spi.plugin.parts.job import Job
from napari_spi.plugin.parts.labels import Variants
from napari_spi.plugin.parts.panel import Panel, Paragraph
from napari_spi.plugin.regions import OUTLINE, is_drawing, pixel_at, start_drawing, white_mask
from napari_spi.workflows import cubes
from napari_spi.workflows.composites import CompositeSettings, composite
from napari_spi.workflows.cubes import BandChoice, PixelChoice, montage, similarity_map

_CLICK_PIXELS = 4  # how far the mouse may move on the screen without it being a drag


class PictureTool(Panel):
    """A layer, a form and a button. A result replaces only one that had the same settings.

    The result is `make(cube, settings)`, and the "description" in its metadata becomes the status.
    """

    word: ClassVar[str]  # for the result's name
    action: ClassVar[str]
    settings: ClassVar[type[Settings]]
    make: ClassVar[Callable[..., Picture]]
    accepts, source_label, missing = staticmethod(layers.is_cube), "Cube", NO_CUBE

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        picker = LayerPicker(self, self.accepts, missing=self.missing, tooltip="The layer to use.")
        self.source = self.add(picker, self.source_label)
        self.form = self.add(SettingsForm(self.settings))
        self.job = self.add(Job(self, self.action, self.run), fixed=True)
        self.result: Any = None
        self.variants = Variants()

    def arrange(self, source: Any, result: Picture) -> None:
        """Adjust the layer `self.result`, which lies over its source."""

    def run(self) -> None:
        source = self.source.required()
        work = partial(type(self).make, layers.on_show(self.viewer, source), self.form.settings())
        note = layers.frame_note(self.viewer, source)
        self.job.start(work, partial(self.show_result, source, self.name_for(source), note))

    def name_for(self, source: Any) -> str:
        return self.variants.name(source, self.word, self.form.values())

    def show_result(self, source: Any, word: str, note: str, result: Picture) -> None:
        shown = layers.layer_data(result, f"{source.name} {word}")
        self.result = layers.update_output(self.viewer, (source.unique_id, word), shown, source)
        layers.bring_to_front(self.viewer, self.result)
        self.say(f"{result.metadata.get('description', '')} {note}".strip())
        self.arrange(source, result)


@dataclass(frozen=True, kw_only=True)
class ReflectanceSettings(Settings):
    quantity: Literal["reflectance", "absorbance"] = option(
        "reflectance", "Reflectance is picture / white; absorbance is −log₁₀ of that.", main=True
    )


class ReflectanceWidget(PictureTool):
    introduction = (
        "Divides by a white reference, which takes out the lamp and the detector. "
        "For a colour picture, that is a white balance."
    )
    action, settings = "Divide by white", ReflectanceSettings
    source_label, missing = "Picture", NO_PICTURE

    @staticmethod
    def accepts(layer: Any) -> bool:
        undivided = getattr(layer.metadata.get(layers.KEY), "quantity", "intensity") == "intensity"
        return undivided and layers.is_picture(layer) and not layers.is_by_product(layer)

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        picker = LayerPicker(
            self,
            lambda layer: self.accepts(layer) or is_drawing(layer),
            follow=False,
            none="as recorded",
            tooltip="The spectrum recorded with the measurement, a picture of a white target, or "
            "shapes, labels or points on white parts.",
        )
        self.white = self.add(picker, "White")
        tooltip = "Then drag a rectangle over something white in the picture."
        self.draw_button = self.add(self.button("Draw a white region", self.draw, tooltip))

    def draw(self) -> None:
        self.white.layer = start_drawing(self.viewer, "white region")
        self.say("Drag a rectangle over something white.")

    def run(self) -> None:
        picture, source, white = self.source.content(), self.source.layer, self.white.layer
        quantity = self.form.values()["quantity"]
        word = "balanced" if (picture.kind, quantity) == ("colour", "reflectance") else quantity
        word = self.variants.name(source, word, {"white": self.white.currentText()})
        if white is source:
            raise SpiError("The picture cannot be its own white reference; draw a white region.")
        if white is None and getattr(picture, "white", None) is None:
            raise SpiError(
                "The picture has no white reference; press Draw a white region, or choose a layer."
            )
        mask = white_mask(white, source) if is_drawing(white) else None
        given = self.white.content() if white is not None and mask is None else None
        convert = absorbance if quantity == "absorbance" else reflectance
        note = "Done. Where the white reference has no light, the result is masked (NaN)."
        self.job.start(
            lambda: convert(picture, given if mask is None else white_from_region(picture, mask)),
            partial(self.show_result, source, word, note),
        )

    def arrange(self, source: Any, result: Picture) -> None:
        source.visible = False  # or it would show through masked values


class CompositeWidget(PictureTool):
    introduction = "Shows a cube in true colour, or three of its bands as red, green and blue."
    word, action, settings, make = "composite", "Make composite", CompositeSettings, composite

    def arrange(self, source: Any, result: Picture) -> None:
        # Haze or a dark level washes true colour out; the contrast slider can undo this stretch.
        self.result.contrast_limits = layers.contrast_limits(result.data, clip=0.5)


class MontageWidget(PictureTool):
    introduction = "Lays out bands side by side, to the right of the cube."
    word, action, settings, make = "montage", "Make montage", BandChoice, montage

    def arrange(self, source: Any, result: Picture) -> None:
        top, right = source.extent.world[0, -2], source.extent.world[1, -1]
        scale = source.extent.step[-2:]
        self.result.affine, self.result.scale = np.eye(3), scale  # upright, whatever the source is
        self.result.translate = (top, right + 0.1 * scale[1] * source.data.shape[-1])
        name = f"{self.result.name} captions"
        layers.remove_output(self.viewer, name)
        text = {"string": result.metadata["captions"], "anchor": "upper_left", "size": 8}
        unseen = {"face_color": "transparent", "border_color": "transparent", "size": 1}
        place = {"scale": scale, "translate": self.result.translate}
        corners, text = np.array(result.metadata["corners"]) - 0.5, text | {"color": OUTLINE}
        captions = self.viewer.add_points(corners, name=name, text=text, **unseen, **place)
        layers.tag(captions, name)
        self.viewer.layers.selection.active = self.result
        self.viewer.reset_view()


class SimilarityWidget(PictureTool):
    introduction = "Click a pixel of the picture. Those with a similar spectrum light up."
    word, action, settings, make = "similarity", "Map similarity", PixelChoice, similarity_map

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        callbacks, on_mouse = self.viewer.mouse_drag_callbacks, self._on_mouse
        callbacks.append(on_mouse)
        self.closed.connect(lambda: on_mouse in callbacks and callbacks.remove(on_mouse))
        self.came_forward.connect(self._stop_drawing)
        self._stop_drawing()

    def arrange(self, source: Any, result: Picture) -> None:
        self.result.colormap = "gray_r"
        # Dark pixels point anywhere, and would take up the whole scale.
        self.result.contrast_limits = (0, layers.contrast_limits(result.data, clip=3)[1] or 1)

    def name_for(self, source: Any) -> str:
        """It follows the clicks, as the inspector follows the cursor."""
        return self.word

    def pick(self, position: tuple[float, ...]) -> None:
        """Map the similarity to the pixel at a world position, if there is one."""
        pixel = None if self.source.layer is None else pixel_at(self.source.layer, position)
        if pixel and not self.job.running:
            self.form.set_values({"row": pixel[0], "column": pixel[1]})
            self.job.button.click()

    def _stop_drawing(self) -> None:
        """A pen left in hand by another widget would take the click."""
        if is_drawing(active := self.viewer.layers.selection.active):
            active.mode = "pan_zoom"

    def _on_mouse(self, viewer: Any, event: Any) -> Iterator[None]:
        pressed_at = np.array(event.pos)
        yield
        while event.type == "mouse_move":
            yield
        mode = getattr(self.viewer.layers.selection.active, "mode", "pan_zoom")
        drawing = mode not in ("pan_zoom", "add")  # a new pin is a fine pixel to compare with
        clicked = event.button == 1 and np.abs(event.pos - pressed_at).max() <= _CLICK_PIXELS
        if clicked and not drawing and not self.visibleRegion().isEmpty():
            self.pick(event.position)


class BandsWidget(Panel):
    introduction = (
        "Select grey layers in the layer list to stack them. "
        "A name such as “950 nm” gives a layer's wavelength."
    )

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.stack_button = self.add(self.button("Stack the selected layers", self.stack))
        self.add(Paragraph("\nOr make a layer of each band of a cube."))
        picker = LayerPicker(self, layers.is_cube, missing=NO_CUBE, tooltip="The cube to split.")
        self.source = self.add(picker, "Cube")
        self.form = self.add(SettingsForm(BandChoice))
        self.job = self.add(Job(self, "Split into bands", self.split))

    def stack(self) -> None:
        selected = [layer for layer in self.viewer.layers if layer in self.viewer.layers.selection]
        pictures = {one.name: layers.content_of(one) for one in selected if layers.is_picture(one)}
        cube = cubes.stack_bands(pictures)
        layers.show(self.viewer, cube, "stacked bands")
        order = "from the bottom of the list" if cube.wavelengths is None else "by wavelength"
        self.say(f"Stacked {len(pictures)} bands, {order}.")

    def split(self) -> None:
        source = self.source.required()
        cube, note = layers.on_show(self.viewer, source), layers.frame_note(self.viewer, source)
        of_all = f"of {len(cube.data)} {'bands' if cube.times is None else 'frames'}"

        added: list[Any] = []

        def add(bands: list[Picture]) -> Iterator[None]:
            for band in takewhile(lambda _: not self.job.cancelled.is_set(), bands):
                name = f"{source.name} {band.metadata['caption']}"
                added.append(layers.show(self.viewer, band, name))
                yield

        work = partial(cubes.split_bands, cube, self.form.settings())
        self.job.start(
            work, lambda _: self.say(f"Took {len(added)} {of_all}. {note}".strip()), adding=add
        )
