"""The template of a widget that turns one picture into another."""

from collections.abc import Callable
from typing import Any

from napari_spi.data.pictures import Picture
from napari_spi.options import Settings
from napari_spi.plugin import layers
from napari_spi.plugin.parts.form import SettingsForm
from napari_spi.plugin.parts.job import Job
from napari_spi.plugin.parts.panel import Panel
from napari_spi.plugin.parts.picker import LayerPicker

NO_CUBE = "There is no cube yet; reconstruct or open one."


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
        self._made: tuple[Any, ...] = ()

    def prepare(self, picture: Picture, settings: Any) -> tuple[str, Callable[[], Picture]]:
        """Return a word for the result's name, and the work that makes it."""
        raise NotImplementedError

    def arrange(self, source: Any, result: Picture) -> None:
        """Lay the layer `self.result` over its source."""
        axes = self.result.ndim
        self.result.scale, self.result.translate = source.scale[-axes:], source.translate[-axes:]

    def run(self) -> None:
        source = self.source.required()
        word, work = self.prepare(self.source.thing(), self.form.settings())
        self.job.start(work, lambda result: self._show(source, word, result))

    def _show(self, source: Any, word: str, result: Picture) -> None:
        same = self.result is not None and self._made == (source.unique_id, word, self.result.name)
        name = f"{source.name} {word}"
        self.result = layers.show(self.viewer, result, name, self.result if same else None)
        self._made = (source.unique_id, word, self.result.name)
        layers.bring_to_front(self.viewer, self.result)
        self.say(result.metadata.get("description", ""))
        self.arrange(source, result)
