"""The entries of File → Open Sample. None needs a network."""

from typing import Any

from napari_spi.io.dispatch import read
from napari_spi.plugin.arrival import arrive
from napari_spi.plugin.layers import LayerData
from napari_spi.scenes.catalogue import make_scene
from napari_spi.workflows.samples import CAPTURES, sample_path
from napari_spi.workflows.simulate import SimulateSettings, simulate_scene


def photograph() -> list[LayerData]:
    return _measured("photograph", make_scene("photograph", 128), size=128, rate=0.25)


def chart() -> list[LayerData]:
    return _measured("chart", make_scene("chart", 128), size=128, rate=0.25)


def text() -> list[LayerData]:
    return _measured("text", make_scene("text", 64), size=64, rate=0.25)


def colour() -> list[LayerData]:
    scene = make_scene("colour-photograph", 128, colour=True)
    return _measured("astronaut", scene, size=128, rate=0.2, bayer=1)


def infrared() -> list[LayerData]:
    return _measured("infrared", make_scene("infrared", 64), size=64, rate=0.2)


def indian_pines() -> list[LayerData]:
    return _measured("Indian Pines", read(sample_path("indian_pines.spi")), size=32, rate=0.25)


def photodiode() -> list[LayerData]:
    return _capture("photodiode")


def oscilloscope() -> list[LayerData]:
    return _capture("oscilloscope")


def spectrometer() -> list[LayerData]:
    return _capture("spectrometer")


def _measured(name: str, scene: Any, **settings: Any) -> list[LayerData]:
    truth, measurement = simulate_scene(scene, SimulateSettings(snr_db=30, **settings))
    return arrive({name: measurement, f"{name} truth": truth})


def _capture(name: str) -> list[LayerData]:
    return arrive({f"simulated {name}": read(sample_path(CAPTURES[name].file))})
