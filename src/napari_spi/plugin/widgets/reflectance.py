"""The Reflectance widget."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from napari_spi.analysis.reflectance import absorbance, reflectance, white_from_region
from napari_spi.data.pictures import Picture
from napari_spi.errors import SpiError
from napari_spi.options import Settings, option
from napari_spi.plugin import layers
from napari_spi.plugin.parts.picker import LayerPicker
from napari_spi.plugin.parts.tool import PictureTool
from napari_spi.plugin.regions import is_drawing, regions, start_shapes


@dataclass(frozen=True, kw_only=True)
class _Settings(Settings):
    quantity: Literal["reflectance", "absorbance"] = option(
        "reflectance", "Reflectance is picture / white; absorbance is −log₁₀ of that.", main=True
    )


class ReflectanceWidget(PictureTool):
    def __init__(self, napari_viewer: Any) -> None:
        introduction = (
            "Divides by a white reference, which takes out the lamp and the detector. "
            "For a colour picture, that is a white balance."
        )
        super().__init__(napari_viewer, introduction, "Divide by white", _Settings, _is_undivided)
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

    def prepare(self, picture: Picture, settings: _Settings) -> tuple[str, Callable[[], Picture]]:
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
            reference = None if white is None else layers.thing_of(white)
            return word, lambda: convert(picture, reference)
        masks = list(regions(white, self.source.layer).values())
        if not masks:
            raise SpiError(f"Nothing in {white.name} lies on the picture; mark something white.")
        return word, lambda: convert(picture, white_from_region(picture, np.any(masks, axis=0)))

    def arrange(self, source: Any, result: Picture) -> None:
        super().arrange(source, result)
        source.visible = False  # or it would show through masked values
        self.say("Done. Where the white reference has no light, the result is masked (NaN).")


def _is_undivided(layer: Any) -> bool:
    divided = "quantity" in layer.metadata.get("provenance", {})
    return layers.is_picture(layer) and not divided and not layers.is_by_product(layer)
