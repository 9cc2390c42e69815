"""Buttons beside a form's text box, which fill it in as if the user had typed."""

from collections.abc import Mapping
from functools import partial

from qtpy.QtWidgets import QFileDialog, QLineEdit, QMenu, QToolButton


def enter(box: QLineEdit, text: str) -> None:
    box.setText(text)
    box.editingFinished.emit()


class Browse(QToolButton):
    """Asks for a file, or for a `folder`."""

    def __init__(self, box: QLineEdit, folder: bool) -> None:
        super().__init__(text="…", toolTip="Browse.")
        box.parent().layout().addWidget(self)
        self.clicked.connect(lambda: browse(box, folder))


def browse(box: QLineEdit, folder: bool = False) -> None:
    """Enter the path that the user chooses, if any."""
    if folder:
        path = QFileDialog.getExistingDirectory(box, "Choose a folder", box.text())
    else:
        path = QFileDialog.getOpenFileName(box, "Choose a file", box.text())[0]
    if path:
        enter(box, path)


class Choices(QToolButton):
    """Opens a menu of what may be entered."""

    def __init__(self, box: QLineEdit, text: str, tooltip: str) -> None:
        super().__init__(text=text, toolTip=tooltip)
        self._box = box
        box.parent().layout().addWidget(self)
        self.setMenu(QMenu(self))
        self.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.setStyleSheet("QToolButton::menu-indicator { image: none; }")

    def offer(self, entries: Mapping[str, str]) -> None:
        """List what to enter, by what to show. An entry with nothing to enter is only a note."""
        menu = self.menu()
        earlier = menu.actions()
        for title, text in entries.items():
            action = menu.addAction(title.replace("&", "&&"), partial(enter, self._box, text))
            action.setEnabled(bool(text))
        for action in earlier:  # only now, since an open menu closes once it is empty
            menu.removeAction(action)
            action.deleteLater()
