"""From whatever a file held to a measurement, for the Import widget and the command line."""

from napari_spi.workflows.importing.measure import import_capture, to_measurement
from napari_spi.workflows.importing.settings import ImportSettings

__all__ = ["ImportSettings", "import_capture", "to_measurement"]
