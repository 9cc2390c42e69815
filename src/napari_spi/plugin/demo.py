"""napari with a sample capture, reconstructed."""

import napari

from napari_spi.plugin import layers
from napari_spi.plugin.arrival import open_widget
from napari_spi.workflows.samples import CAPTURES


def start_demo(viewer: napari.Viewer) -> None:
    layers.show(viewer, CAPTURES["photodiode"].measurement(), "simulated photodiode")
    open_widget(viewer, "Reconstruct").job.button.click()


def run_demo() -> None:
    start_demo(napari.Viewer(title="napari-spi demo"))
    napari.run()
