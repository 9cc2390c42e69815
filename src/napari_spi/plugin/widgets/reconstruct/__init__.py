"""One menu entry per method, and one that offers them all."""

from napari_spi.plugin.widgets.reconstruct.widget import ReconstructWidget


class DgiWidget(ReconstructWidget):
    fixed_method = "dgi"


class PinvWidget(ReconstructWidget):
    fixed_method = "pinv"


class GdWidget(ReconstructWidget):
    fixed_method = "gd"


class TvWidget(ReconstructWidget):
    fixed_method = "tv"


class GidcWidget(ReconstructWidget):
    fixed_method = "gidc"


class GanWidget(ReconstructWidget):
    fixed_method = "gan"


class PidlWidget(ReconstructWidget):
    fixed_method = "pidl"


class ApdWidget(ReconstructWidget):
    fixed_method = "apd"


class LearnedWidget(ReconstructWidget):
    fixed_method = "learned"
