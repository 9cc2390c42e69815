"""The files that ship in sample_data/."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from napari_spi.data.measurement import Measurement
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


CAPTURES = {
    "photodiode": Sample(
        "simulated_photodiode.txt",
        "chart",
        ImportSettings(size=64, order="circular", encoding="pairs"),
    ),
    "oscilloscope": Sample(
        "simulated_oscilloscope.csv",
        "text",
        ImportSettings(size=32, order="zigzag", encoding="pairs", exposures=1024, sync_channel="2"),
    ),
    "spectrometer": Sample(
        "simulated_spectrometer.csv",
        "infrared",
        ImportSettings(size=32, order="cake-cutting", encoding="pairs"),
    ),
}
