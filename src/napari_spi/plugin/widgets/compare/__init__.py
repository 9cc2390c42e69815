"""The Compare widget: its set-up, its table and its curves."""

from napari_spi.plugin.widgets.compare.widget import CompareWidget

__all__ = ["CompareWidget"]
