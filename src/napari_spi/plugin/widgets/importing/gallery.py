"""A row of thumbnails to choose from."""

from collections.abc import Sequence

import numpy as np
from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtGui import QIcon, QImage, QPixmap
from qtpy.QtWidgets import QHBoxLayout, QToolButton, QWidget

PLACES = 3

_SIDE = 86
_STYLE = """
QToolButton { font-size: 8pt; padding: 2px; border: 2px solid transparent; }
QToolButton:checked { border-color: #3d9be9; }
"""


class Gallery(QWidget):
    """Emits `chosen` with the place of the thumbnail that was clicked."""

    chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__(styleSheet=_STYLE)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.setSpacing(2)
        self.buttons = [QToolButton(checkable=True, visible=False) for _ in range(PLACES)]
        for place, button in enumerate(self.buttons):
            button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
            button.setIconSize(QSize(_SIDE, _SIDE))
            button.setFixedWidth(_SIDE + 10)
            button.clicked.connect(lambda _=False, place=place: self._clicked(place))
            row.addWidget(button)

    def show_pictures(
        self, pictures: Sequence[tuple[str, np.ndarray]], current: int | None
    ) -> None:
        """Show (caption, picture from 0 to 1) in each place, and mark the `current` one."""
        for place, button in enumerate(self.buttons):
            button.setVisible(place < len(pictures))
            button.setChecked(place == current)
        for button, (caption, picture) in zip(self.buttons, pictures, strict=False):
            button.setText(caption)
            button.setToolTip(caption)
            button.setIcon(QIcon(_pixmap(picture)))

    def _clicked(self, chosen: int) -> None:
        for place, button in enumerate(self.buttons):
            button.setChecked(place == chosen)
        self.chosen.emit(chosen)


def _pixmap(picture: np.ndarray) -> QPixmap:
    rows, cols = picture.shape[:2]
    rgb = np.broadcast_to(np.atleast_3d(picture * 255), (rows, cols, 3)).astype(np.uint8)
    data = rgb.tobytes()
    image = QImage(data, cols, rows, 3 * cols, QImage.Format.Format_RGB888)
    modes = Qt.TransformationMode
    mode = modes.SmoothTransformation if max(rows, cols) > 32 else modes.FastTransformation
    return QPixmap.fromImage(
        image.scaled(2 * _SIDE, 2 * _SIDE, Qt.AspectRatioMode.KeepAspectRatio, mode)
    )
