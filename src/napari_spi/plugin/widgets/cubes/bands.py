"""From band layers to a cube, and back."""

from collections import deque
from typing import Any

from qtpy.QtCore import QTimer

from napari_spi.data.pictures import Picture
from napari_spi.plugin import layers
from napari_spi.plugin.parts.form import SettingsForm
from napari_spi.plugin.parts.panel import Panel, sentence
from napari_spi.plugin.parts.picker import LayerPicker
from napari_spi.plugin.parts.tool import NO_CUBE
from napari_spi.workflows.cubes import BandChoice, split_bands, stack_bands


class BandsWidget(Panel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(
            napari_viewer,
            "Select grey layers in the layer list to stack them. "
            "A name such as “950 nm” gives a layer's wavelength.",
        )
        self.stack_button = self.add(self.button("Stack the selected layers", self.stack))
        self.add(sentence("\nOr make a layer of each band of a cube."))
        picker = LayerPicker(self, layers.is_cube, missing=NO_CUBE, tooltip="The cube to split.")
        self.source = self.add(picker, "Cube")
        self.form = self.add(SettingsForm(BandChoice))
        self.split_button = self.add(self.button("Split into bands", self.split))
        # napari is slow to add a layer, so the window gets a turn after each.
        self._waiting: deque[tuple[Picture, str]] = deque()
        self._timer = QTimer(self, interval=10)
        self._timer.timeout.connect(self.guard(self._add_next))
        self.closed.connect(self._timer.stop)

    def stack(self) -> None:
        selected = [layer for layer in self.viewer.layers if layer in self.viewer.layers.selection]
        pictures = {one.name: layers.thing_of(one) for one in selected if layers.is_picture(one)}
        cube = stack_bands(pictures)
        layers.show(self.viewer, cube, "stacked bands")
        order = "from the bottom of the list" if cube.wavelengths is None else "by wavelength"
        self.say(f"Stacked {len(pictures)} bands, {order}.")

    def split(self) -> None:
        cube, name = self.source.thing(), self.source.layer.name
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
