"""Widgets that make other pictures from a cube."""

from napari_spi.plugin.widgets.cubes.bands import BandsWidget
from napari_spi.plugin.widgets.cubes.views import CompositeWidget, MontageWidget, SimilarityWidget

__all__ = ["BandsWidget", "CompositeWidget", "MontageWidget", "SimilarityWidget"]
