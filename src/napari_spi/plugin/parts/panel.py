"""The base of every dock widget."""

import logging
import re
from collections.abc import Callable, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast

from qtpy import QtWidgets
from qtpy.compat import isalive
from qtpy.QtCore import QEvent, QObject, QPoint, QRect, QSignalBlocker, Qt, QTimer, Signal
from qtpy.QtOpenGLWidgets import QOpenGLWidget
from qtpy.QtWidgets import QDockWidget, QFileDialog, QLabel, QPushButton, QScrollArea, QWidget

from napari_spi.errors import SpiError
from napari_spi.plugin.layers import show_wavelengths
from napari_spi.plugin.parts.loading import load_ahead

logger = logging.getLogger("napari_spi")
W = TypeVar("W")

_ERROR_STYLE = "border-left: 3px solid #e5534b; border-radius: 0; padding-left: 5px;"
_WIDTH = 330
_DRAWN_MS = 20  # by when a new dock is on the screen
_LABEL_WIDTH, _LABEL_LETTERS = 118, 14


class Column(QWidget):
    """Rows of Qt or magicgui widgets, with no margin. With `top` they keep to the top."""

    keeps_settings: ClassVar[bool] = False  # in a project, as a part of a panel

    def __init__(self, *rows: Any, spacing: int = 3, top: bool = False) -> None:
        super().__init__()
        self.rows, self._top = QtWidgets.QVBoxLayout(self), top
        self.rows.setContentsMargins(0, 3 * top, 0, 0)
        self.rows.setSpacing(spacing)
        if top:
            self.rows.addStretch()
        for row in rows:
            self.add(row)

    def add(self, widget: W, label: str = "", *, stretch: int = 0) -> W:
        """Append a widget, after a label if there is one, and return it."""
        row = labelled(label, widget) if label else getattr(widget, "native", widget)
        self.rows.insertWidget(self.rows.count() - self._top, row, stretch)
        return widget


class SideBySide(QWidget):
    """Qt or magicgui widgets side by side, which share the width alike or as `stretch` says."""

    def __init__(self, *widgets: Any, stretch: tuple[int, ...] = ()) -> None:
        super().__init__()
        layout = QtWidgets.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget, share in zip_longest(widgets, stretch, fillvalue=1):
            layout.addWidget(getattr(widget, "native", widget), share)


class _Plots(Column):
    """Is hidden while all its rows are."""

    changed = Signal()

    def add(self, widget: W, label: str = "", *, stretch: int = 1) -> W:
        cast(QWidget, super().add(widget, stretch=stretch)).installEventFilter(self)
        self.follow_rows()
        return widget

    def follow_rows(self) -> None:
        rows = (self.rows.itemAt(n).widget() for n in range(self.rows.count()))
        explicit = Qt.WidgetAttribute.WA_WState_ExplicitShowHide
        self.setVisible(any(not (row.isHidden() and row.testAttribute(explicit)) for row in rows))
        self.changed.emit()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.ShowToParent, QEvent.Type.HideToParent):
            self.follow_rows()
        return False


class Panel(QWidget):
    """A scrolling column of controls above a status sentence and a fixed footer.

    The footer comes last, so that its buttons stay put. In napari's window, the `plots` move to a
    dock under the canvas while the panel is in front.

    napari passes the viewer only to a parameter that is named `napari_viewer`.
    An exception in a callback that went through `button`, `timer`, `listen`, `guard` or a `Job`
    becomes the status sentence, so callbacks just raise `SpiError`.
    """

    closed = Signal()  # the dock or the viewer; jobs cancel and `listen` ends by themselves
    came_forward = Signal()  # its dock has been shown, or its tab chosen
    wanted = Signal()  # somebody asks for it to come forward
    introduction: ClassVar[str] = ""
    keeps_settings: ClassVar[bool] = True  # in a project
    slow_imports: ClassVar[tuple[str, ...]] = ()  # "module[:name]", loaded once it is in a window

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        # napari's proxy would wrap every layer anew, which defeats `is`.
        self.viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self._closing = False
        self.viewer_open = True  # once it has closed, it must not be touched
        self._body, self._footer = Column(spacing=4, top=True), Column(spacing=6)
        self._body.rows.setContentsMargins(0, 0, 4, 0)
        scroll = QScrollArea(widgetResizable=True, frameShape=QScrollArea.Shape.NoFrame)
        scroll.setWidget(self._body)
        self.status = Paragraph()
        column = QtWidgets.QVBoxLayout(self)
        column.setContentsMargins(6, 4, 4, 4)
        column.addWidget(scroll, 1)
        column.addWidget(self.status)
        column.addWidget(self._footer)
        self._plots_home = Column()
        column.insertWidget(1, self._plots_home)
        self.plots = self._plots_home.add(_Plots())
        self.plots.hide()
        for signal in (self.plots.changed, self.came_forward):
            signal.connect(self._offer_plots)
        self.closed.connect(self._withdraw_plots)
        self.setMinimumWidth(_WIDTH)
        if self.introduction:
            self.add(Paragraph(self.introduction))
        show_wavelengths(self.viewer)

    def add(self, widget: W, label: str = "", *, stretch: int = 0, fixed: bool = False) -> W:
        """Append a Qt or magicgui widget and return it; `fixed` keeps it out of the scrolling."""
        if fixed and isinstance(widget, QWidget) and widget.property("transient"):
            self._footer.rows.insertWidget(0, widget)  # above the buttons, which it would move
            return widget
        return (self._footer if fixed else self._body).add(widget, label, stretch=stretch)

    def add_pages(self, pages: Mapping[str, QWidget], stretch: int = 0) -> QtWidgets.QTabBar:
        """Append tabs and their pages by title. In a QTabWidget, all would be as tall as any."""

        def show(index: int) -> None:
            for number, page in enumerate(pages.values()):
                page.setVisible(number == index)

        tabs = self.add(QtWidgets.QTabBar())
        tabs.currentChanged.connect(show)
        for title, page in pages.items():
            self.add(page, stretch=stretch)
            tabs.addTab(title)
        return tabs

    def add_plot(self, widget: W) -> W:
        """Append a plot, or a row that belongs to one, and return it."""
        return self.plots.add(widget)

    def place_plots(self, column: Column | None = None) -> None:
        """Lend the `plots` to another `column`, or take them back."""
        with QSignalBlocker(self.plots):
            (column or self._plots_home).add(self.plots, stretch=1)
            self.plots.follow_rows()

    def button(self, text: str, action: Callable[[], object], tooltip: str = "") -> QPushButton:
        """Return a button that clears the status and calls `action`. Place it with `add`."""
        button = QPushButton(text, toolTip=tooltip)
        button.clicked.connect(lambda: self.say(""))
        button.clicked.connect(self.guard(action))
        return button

    def save_button(
        self, text: str, name: str, save: Callable[[str], object], tip: str = "", types: str = ""
    ) -> QPushButton:
        """Return a button that asks for a path like `name`, or of `types`, to pass to `save`."""
        suffix = Path(name).suffix

        def ask() -> None:
            if path := self.ask_save_path(name, types or f"{suffix[1:].upper()} (*{suffix})"):
                save(path)

        return self.button(text, ask, tip)

    def timer(self, interval_ms: int, action: Callable[[], object], repeat: bool = False) -> QTimer:
        """Return a timer that calls `action` once started, and stops when the dock closes."""
        timer = QTimer(self, interval=interval_ms, singleShot=not repeat)
        timer.timeout.connect(self.guard(action))
        self.closed.connect(timer.stop)
        # PyQt before 6.12 crashes if a timer outlives the garbage collection of its panel.
        self.closed.connect(lambda: timer.blockSignals(True))
        return timer

    def soon(self, action: Callable[[], object]) -> None:
        """Call `action` on the next turn of the event loop, unless the panel has gone by then."""
        timer = QTimer(self, singleShot=True)
        timer.timeout.connect(action)
        timer.timeout.connect(timer.deleteLater)
        timer.start(0)

    def guard(self, action: Callable[[], object]) -> Callable[..., None]:
        """Return a slot that calls `action` with no arguments and shows its failure."""

        def guarded(*_: object) -> None:
            try:
                action()
            except Exception as error:
                self.fail(error)

        return guarded

    def listen(
        self, emitter: Any, action: Callable[[], object], when: Callable[[Any], bool] | None = None
    ) -> None:
        """Call `action` on each of napari's events that `when` lets through, until closing."""
        guarded = self.guard(action)

        def slot(event: object) -> None:
            # Not on `destroyed`, whose slots PyQt before 6.12 calls after their garbage collection.
            if not isalive(self):
                emitter.disconnect(slot)
            elif when is None or when(event):
                guarded()

        emitter.connect(slot)
        self.closed.connect(lambda: emitter.disconnect(slot))

    def say(self, text: str, style: str = "") -> None:
        """Show a sentence below the controls; `status.text()` reads it back."""
        self.status.show_text(text, style)

    def fail(self, error: Exception) -> None:
        """Show `error` as a sentence. One that no user can have caused is also logged."""
        text = str(error)
        if isinstance(error, MemoryError):
            text = "There is not enough free memory for this."
        elif not isinstance(error, SpiError | OSError):
            logger.error("Unexpected failure in %s", type(self).__name__, exc_info=error)
            text = f"Unexpected failure ({type(error).__name__}): {error}"
        self.say(text, _ERROR_STYLE)

    def clear_error(self) -> None:
        if self.status.styleSheet() == _ERROR_STYLE:
            self.say("")

    def ask_save_path(self, name: str, file_types: str) -> str:
        """Ask where to save, confirming any overwriting; return "" if the user cancels."""
        dialog = QFileDialog(self, "Save", name, file_types)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(name.rpartition(".")[2])
        dialog.filterSelected.connect(
            lambda kind: dialog.setDefaultSuffix(kind.split(".")[-1][:-1])
        )
        return dialog.selectedFiles()[0] if dialog.exec() else ""

    def nest_in(self, host: "Panel") -> None:
        """Become a part of another panel, which does the scrolling, and close with that."""
        self.stop_scrolling()
        self.plots.changed.disconnect(self._offer_plots)
        host.add_plot(self.plots)
        self.plots.follow_rows()
        host.closed.connect(self.closed)

    def stop_scrolling(self) -> None:
        column: Any = self.layout()
        scroll = column.takeAt(0).widget()
        column.insertWidget(0, scroll.takeWidget(), 1)
        scroll.setParent(None)
        column.setContentsMargins(0, 0, 0, 0)
        self.setMinimumWidth(0)

    def come_forward(self) -> None:
        """Show the widget's dock, in front of the other tabs."""
        self.wanted.emit()
        if self.viewer_open and isinstance(dock := self.parent(), QDockWidget):
            dock.show()
            dock.raise_()

    def event(self, event: QEvent) -> bool:
        # Closing a dock sends its widget neither closeEvent nor destroyed.
        if event.type() == QEvent.Type.ParentChange:
            if self.parent() is None:
                self.closed.emit()
            else:
                self.soon(self._join_window)
        return super().event(event)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not isinstance(watched, QDockWidget):
            if event.type() == QEvent.Type.Close:  # the user may yet decline to close it
                self._closing = True
                self.soon(self._check_window)  # for a window that was never shown
            elif event.type() == QEvent.Type.Hide and self._closing and not event.spontaneous():
                self._check_window()  # now, since PySide deletes the panel before its next turn
        elif event.type() == QEvent.Type.HideToParent and watched.geometry().right() < 0:
            # Qt parks the tabs at the back off screen. napari's menu hides those, too, although
            # whoever chooses one wants to see it.
            self.soon(self.come_forward)
        elif event.type() == QEvent.Type.ShowToParent:
            self.soon(self.come_forward)
        return False

    def _join_window(self) -> None:
        window = self.window()
        window.installEventFilter(self)
        self.timer(_DRAWN_MS, lambda: load_ahead(self.slow_imports)).start()
        if isinstance(dock := self.parent(), QDockWidget):
            dock.installEventFilter(self)
            dock.visibilityChanged.connect(self._note_visibility)
            _shorten_title(dock)
            self._offer_plots()
        canvas = window.findChild(QOpenGLWidget)
        if canvas is not None and not canvas.property("guarded"):
            # napari frees a removed layer's textures in whichever OpenGL context is current,
            # and crashes if that is not the canvas's.
            canvas.setProperty("guarded", True)
            removing = self.viewer.layers.events.removing
            slot = removing.connect(lambda _: canvas.makeCurrent())
            canvas.destroyed.connect(lambda: removing.disconnect(slot))

    def _offer_plots(self) -> None:
        if self.viewer_open and self.isVisible() and self.window().rect().intersects(_place(self)):
            from napari_spi.plugin.parts.plots_dock import plots_dock  # which is a panel too

            if (dock := plots_dock(self)) not in (None, self):
                dock.serve(self)

    def _withdraw_plots(self) -> None:
        if (lender := panel_of(self.plots)) not in (None, self) and hasattr(lender, "release"):
            lender.release(self)

    def _note_visibility(self, visible: bool) -> None:
        if visible:
            self.came_forward.emit()

    def _check_window(self) -> None:
        if self.viewer_open and not self.window().isVisible():
            self.viewer_open = False
            self.closed.emit()


def panel_of(widget: QWidget) -> Any:
    """Return the nearest `Panel` around a widget, or None."""
    parent = widget.parentWidget()
    return parent if parent is None or isinstance(parent, Panel) else panel_of(parent)


def _place(widget: QWidget) -> QRect:
    """Qt parks the tabs at the back off screen."""
    return widget.rect().translated(widget.mapTo(widget.window(), QPoint()))


def _shorten_title(dock: QDockWidget) -> None:
    """A tab has room for a few letters: "2 · Method: diffusion (apd) (…)" is "apd: diffusion"."""
    entry = dock.windowTitle().rsplit(" (", 1)[0]
    title = re.sub(r"(.*) \((\w+)\)$", r"\2: \1", re.split(" · |: ", entry)[-1])
    dock.setWindowTitle(title)
    for label in dock.titleBarWidget().findChildren(QLabel):
        label.setText(title)


class Paragraph(QLabel):
    """A wrapping label that can be copied from and never takes its text for HTML."""

    def __init__(self, text: str = "") -> None:
        super().__init__(text, wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setMinimumWidth(1)

    def show_text(self, text: str, style: str = "") -> None:
        self.setText(text)
        if style != self.styleSheet():  # which is slow to set
            self.setStyleSheet(style)


def labelled(text: str, widget: Any) -> QWidget:
    """Return a row with a label, of the same width in all rows, before a Qt or magicgui widget."""
    label = QLabel(text, toolTip=getattr(widget, "native", widget).toolTip())
    label.setWordWrap(len(text) > _LABEL_LETTERS)
    label.setFixedWidth(_LABEL_WIDTH)
    return SideBySide(label, widget)
