"""One widget for each metric, all built on `template.MetricWidget`."""

from napari_spi.plugin.widgets.metrics.drawn import ContrastWidget, LineProfileWidget
from napari_spi.plugin.widgets.metrics.reference import (
    DifferenceWidget,
    PsnrWidget,
    RmseWidget,
    SpectralAngleWidget,
    SsimWidget,
)
from napari_spi.plugin.widgets.metrics.signals import SignalFitWidget, WithheldWidget

__all__ = [
    "ContrastWidget",
    "DifferenceWidget",
    "LineProfileWidget",
    "PsnrWidget",
    "RmseWidget",
    "SignalFitWidget",
    "SpectralAngleWidget",
    "SsimWidget",
    "WithheldWidget",
]
