"""The entries of File → Open Sample. None needs a network."""

from collections.abc import Callable
from typing import Any

from napari_spi.data.measurement import Measurement
from napari_spi.data.pictures import Picture
from napari_spi.io.dispatch import read
from napari_spi.plugin.arrival import arrive
from napari_spi.plugin.layers import LayerData
from napari_spi.plugin.parts.threads import wait_for
from napari_spi.scenes.catalogue import make_scene
from napari_spi.workflows.samples import CAPTURES, sample_path
from napari_spi.workflows.simulate import SimulateSettings, simulate_scene


def photograph() -> list[LayerData]:
    return _measured("photograph", lambda: make_scene("photograph", 128), rate=0.25)


def chart() -> list[LayerData]:
    return _measured("chart", lambda: make_scene("chart", 128), rate=0.25)


def text() -> list[LayerData]:
    return _measured("text", lambda: make_scene("text", 64), rate=0.25)


def colour() -> list[LayerData]:
    return _measured("astronaut", lambda: make_scene("colour-photograph", 128, True), rate=0.2)


def infrared() -> list[LayerData]:
    return _measured("infrared", lambda: make_scene("infrared", 64), rate=0.2)


def indian_pines() -> list[LayerData]:
    return _measured("Indian Pines", lambda: read(sample_path("indian_pines.spi")), rate=0.25)


def photodiode() -> list[LayerData]:
    return _capture("photodiode")


def oscilloscope() -> list[LayerData]:
    return _capture("oscilloscope")


def spectrometer() -> list[LayerData]:
    return _capture("spectrometer")


def _measured(name: str, make: Callable[[], Any], rate: float) -> list[LayerData]:
    def measure() -> tuple[Picture, Measurement]:
        scene = make()
        settings = SimulateSettings(
            size=scene.data.shape[1],
            rate=rate,
            snr_db=30,
            bayer=1 if scene.kind == "colour" else None,
        )
        return simulate_scene(scene, settings)

    truth, measurement = wait_for(measure, "Measuring the sample…")
    signals, scene = arrive({name: measurement, f"{name} truth": truth})
    scene[1]["visible"] = False  # or it would give the picture away
    return [signals, scene]


def _capture(name: str) -> list[LayerData]:
    capture = wait_for(lambda: read(sample_path(CAPTURES[name].file)), "Reading the sample…")
    return arrive({f"simulated {name}": capture})
