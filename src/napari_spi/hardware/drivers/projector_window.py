"""The projector's full-screen window, and the way to reach it from any thread."""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Qt, Signal, Slot
from qtpy.QtGui import QImage, QPainter
from qtpy.QtWidgets import QApplication, QWidget

from napari_spi.errors import SpiError


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@cache  # which also keeps the application alive
def _start_application() -> QApplication:
    if not _on_main_thread():
        raise SpiError("Outside napari, the projector must be used from the main thread.")
    displays = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(os.environ.get(name) for name in displays):
        raise SpiError("The projector needs a desktop session, and there is none.")
    return QApplication([])


class Remote(QObject):
    """Runs functions on Qt's thread."""

    _asked = Signal(object, object)

    def __init__(self) -> None:
        application = QApplication.instance() or _start_application()
        super().__init__()
        self.moveToThread(application.thread())
        self._asked.connect(self._answer, Qt.ConnectionType.QueuedConnection)

    def call(self, function: Callable[[], Any], timeout_s: float) -> Any:
        if _on_main_thread():  # no event loop runs while a script measures
            QApplication.processEvents()
            return function()
        future: Future = Future()
        self._asked.emit(function, future)
        try:
            return future.result(timeout_s)
        except TimeoutError:
            raise SpiError(f"The projector's window was busy for {timeout_s:g} s.") from None

    @Slot(object, object)
    def _answer(self, function: Callable[[], Any], future: Future) -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)


class Window(QWidget):
    """Fills one screen with an image, pixel for physical pixel. Escape closes it."""

    def __init__(self, number: int | None) -> None:
        screens = QApplication.screens()
        if (number or 2) > len(screens):
            raise SpiError(
                f"There is no screen {number or 2} for the projector; "
                "connect it, and set the desktop to extend onto it."
            )
        super().__init__(None, Qt.WindowType.FramelessWindowHint)
        screen = screens[(number or 2) - 1]
        self._size, self._ratio = screen.size(), screen.devicePixelRatio()
        self._image = QImage()
        rows, cols = self._size.height() * self._ratio, self._size.width() * self._ratio
        self.shape = round(rows), round(cols)
        self.screen_name, self.refresh_ms = screen.name(), 1000 / (screen.refreshRate() or 60)
        self._screen = screen
        self.setWindowTitle("napari-spi projector")
        self.setWindowFlag(Qt.WindowType.WindowStaysOnTopHint)
        self.setAttribute(Qt.WidgetAttribute.WA_QuitOnClose, False)
        self.setCursor(Qt.CursorShape.BlankCursor)
        self.setScreen(screen)
        self.setGeometry(screen.geometry())
        QApplication.instance().screenRemoved.connect(self._on_screen_removed)
        self.showFullScreen()

    def is_ready(self) -> bool:
        return self.isVisible() and self.windowHandle().isExposed() and self.size() == self._size

    def display(self, image: np.ndarray) -> None:
        if not self.is_ready():
            raise SpiError(
                "The projector's window was closed, or its screen changed; connect again."
            )
        formats = QImage.Format
        kind = formats.Format_RGB888 if image.ndim == 3 else formats.Format_Grayscale8
        self._pixels = image  # a QImage only borrows its memory
        self._image = QImage(image.data, image.shape[1], image.shape[0], image.strides[0], kind)
        self._image.setDevicePixelRatio(self._ratio)
        self.repaint()

    def dismiss(self) -> None:
        self.close()
        self.deleteLater()

    def paintEvent(self, event: Any) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), Qt.GlobalColor.black)
            painter.drawImage(0, 0, self._image)

    def keyPressEvent(self, event: Any) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.close()

    def _on_screen_removed(self, screen: Any) -> None:
        if screen is self._screen:
            self.close()
