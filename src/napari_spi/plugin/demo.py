"""napari with a sample capture, reconstructed."""

import napari
from qtpy.QtWidgets import QApplication

from napari_spi.plugin import layers
from napari_spi.plugin.docks import open_widget
from napari_spi.workflows.samples import CAPTURES


def start_demo(viewer: napari.Viewer) -> None:
    layers.show(viewer, CAPTURES["photodiode"].measurement(), "simulated photodiode")
    open_widget(viewer, "Reconstruct").job.button.click()


def run_demo() -> None:
    viewer = napari.Viewer(title="napari-spi demo")
    screen = QApplication.primaryScreen().availableGeometry()
    viewer.window.set_geometry(*screen.adjusted(40, 40, -40, -30).getRect())
    start_demo(viewer)
    napari.run()
