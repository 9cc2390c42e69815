"""The files that ship in sample_data/."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from napari_spi.data import Measurement
from napari_spi.io.dispatch import read
from napari_spi.workflows.importing import ImportSettings, to_measurement


def sample_path(file: str) -> Path:
    return Path(str(files("napari_spi") / "sample_data" / file))


@dataclass(frozen=True)
class Sample:
    """A simulated capture: its file, the built-in scene that it shows, and how to import it."""

    file: str
    scene: str
    settings: ImportSettings

    def measurement(self) -> Measurement:
        return to_measurement(read(sample_path(self.file)), self.settings)


def _pairs(file: str, scene: str, **settings: Any) -> Sample:
    return Sample(f"simulated_{file}", scene, ImportSettings(encoding="pairs", **settings))


CAPTURES = {
    "photodiode": _pairs("photodiode.txt", "chart", size=64, order="circular"),
    "oscilloscope": _pairs(
        "oscilloscope.csv", "text", size=32, order="zigzag", exposures=1024, sync_channel="2"
    ),
    "spectrometer": _pairs("spectrometer.csv", "infrared", size=32, order="cake-cutting"),
}
