"""The built-in scenes, by name."""

from napari_spi.data.pictures import Picture
from napari_spi.errors import SpiError, check_known
from napari_spi.patterns.patterns import MAX_SIDE, Size
from napari_spi.scenes.infrared import infrared_cube
from napari_spi.scenes.photographs import photograph
from napari_spi.scenes.resize import fit_scene
from napari_spi.scenes.targets import resolution_chart, text_target

SCENES = ("photograph", "chart", "text", "colour-photograph", "infrared")

_PHOTOGRAPHS = {"photograph": "camera", "colour-photograph": "astronaut"}
_TARGETS = {"chart": resolution_chart, "text": text_target}


def make_scene(name: str, size: Size, colour: bool = False) -> Picture:
    """Return one of `SCENES`, from 0 to 1, with a side or (rows, cols) of `size`.

    "infrared" is a cube. The others are (rows, cols, 3) if `colour` is set, and otherwise grey.
    """
    check_known("scene", name, SCENES)
    shape = size if isinstance(size, tuple) else (size, size)
    if not 1 <= min(shape) <= max(shape) <= MAX_SIDE:
        raise SpiError(f"A scene has 1 to {MAX_SIDE} pixels a side, not {shape[0]}×{shape[1]}.")
    if name == "infrared":
        if colour:
            raise SpiError(
                "The infrared scene is a cube, which needs patterns with no Bayer cells."
            )
        return infrared_cube(shape)
    if name in _TARGETS:
        return Picture(fit_scene(_TARGETS[name](), shape, colour=colour, kind="grey"))
    square = photograph(_PHOTOGRAPHS[name], max(shape), colour=colour)
    return Picture(fit_scene(square, shape, colour=colour))
