"""The widget that finds the materials in a cube with no library."""

from typing import Any

from napari.utils import Colormap

from napari_spi.analysis.clustering import CLUSTER
from napari_spi.analysis.components import MNF, PCA
from napari_spi.analysis.unmixing import UNMIX, Unmixing
from napari_spi.plugin.colours import colour
from napari_spi.plugin.parts.analysis import AnalysisPanel


class DiscoverWidget(AnalysisPanel):
    """Unmixing, clustering and components."""

    introduction = "Finds what a cube is made of, with no library."
    steps = (UNMIX, CLUSTER, PCA, MNF)
    action = "Find"
    slow_imports = ("sklearn.cluster",)

    def style_layer(self, part: str, layer: Any) -> None:
        """Give each abundance its spectrum's colour."""
        if isinstance(self.result, Unmixing) and part in self.result.names:
            hue = colour(self.result.names.index(part))
            layer.colormap, layer.blending = Colormap(["black", hue], name=hue), "additive"
