"""The spectrum inspector."""

from napari_spi.plugin.widgets.spectra.widget import SpectraWidget

__all__ = ["SpectraWidget"]
