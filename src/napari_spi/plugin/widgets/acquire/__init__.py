"""The Acquire widget."""

from napari_spi.plugin.widgets.acquire.widget import AcquireWidget

__all__ = ["AcquireWidget"]
