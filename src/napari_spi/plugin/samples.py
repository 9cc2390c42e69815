"""The entries of File → Open Sample, and the demo. None needs a network."""

from collections.abc import Callable
from functools import partial
from typing import Any

import napari
from qtpy.QtWidgets import QApplication

from napari_spi.io.dispatch import read
from napari_spi.plugin import layers
from napari_spi.plugin.docks import open_widget, welcomed
from napari_spi.plugin.layers import LayerData
from napari_spi.plugin.parts.job import wait_for
from napari_spi.scenes.catalogue import make_scene
from napari_spi.workflows.samples import CAPTURES, sample_path
from napari_spi.workflows.simulate import SimulateSettings, simulate_scene


def _measured(name: str, make: Callable[[], Any], rate: float) -> list[LayerData]:
    def measure() -> list[LayerData]:
        scene = make()
        bayer: Any = 1 if scene.kind == "colour" else None
        settings = SimulateSettings(size=scene.image_shape[0], rate=rate, snr_db=30, bayer=bayer)
        truth, measurement = simulate_scene(scene, settings)
        hidden = layers.layer_data(truth, f"{name} truth")
        hidden[1]["visible"] = False  # or it would give the picture away
        return [layers.layer_data(measurement, name), hidden]

    return welcomed(wait_for(measure, "Measuring the sample…"))


def _capture(name: str) -> list[LayerData]:
    capture = wait_for(lambda: read(sample_path(CAPTURES[name].file)), "Reading the sample…")
    return welcomed([layers.layer_data(capture, f"simulated {name}")])


photograph = partial(_measured, "photograph", lambda: make_scene("photograph", 128), 0.25)
chart = partial(_measured, "chart", lambda: make_scene("chart", 128), 0.25)
text = partial(_measured, "text", lambda: make_scene("text", 64), 0.25)
colour = partial(_measured, "astronaut", lambda: make_scene("colour-photograph", 128, True), 0.2)
infrared = partial(_measured, "infrared", lambda: make_scene("infrared", 64), 0.2)
video = partial(_measured, "video", lambda: make_scene("crossing", 64), 0.1)
indian_pines = partial(
    _measured, "Indian Pines", lambda: read(sample_path("indian_pines.spi")), 0.25
)
photodiode = partial(_capture, "photodiode")
oscilloscope = partial(_capture, "oscilloscope")
spectrometer = partial(_capture, "spectrometer")


def start_demo(viewer: napari.Viewer) -> None:
    layers.show(viewer, CAPTURES["photodiode"].measurement(), "simulated photodiode")
    open_widget(viewer, "Reconstruct").job.button.click()


def run_demo() -> None:
    viewer = napari.Viewer(title="napari-spi demo")
    screen = QApplication.primaryScreen().availableGeometry()
    viewer.window.set_geometry(*screen.adjusted(40, 40, -40, -30).getRect())
    start_demo(viewer)
    napari.run()
