"""The Import widget."""

from napari_spi.plugin.widgets.importing.widget import ImportWidget

__all__ = ["ImportWidget"]
