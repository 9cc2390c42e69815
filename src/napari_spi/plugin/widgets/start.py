"""The workbench's first page, and its menu of projects."""

from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QFileDialog, QListWidget, QMenu, QPushButton

from napari_spi.io.projects import SUFFIX
from napari_spi.plugin import projects
from napari_spi.plugin.docks import manifest, open_widget
from napari_spi.plugin.parts.controls import choice_box
from napari_spi.plugin.parts.panel import Panel, Paragraph, SideBySide
from napari_spi.workflows.recent import recent_projects

_PLUGIN = "napari-spi"
_PROJECTS = f"napari-spi project (*{SUFFIX})"


class StartPage(Panel):
    introduction = "Drop a capture, a measurement, a cube or a project on the window, or:"
    slow_imports, keeps_settings = ("pandas", "napari_spi.plugin.widgets.importing"), False

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.open_button = self.button("Open a file…", partial(_ask_to_open, self, ""))
        acquire = partial(open_widget, self.viewer, "Acquire")
        self.add(SideBySide(self.open_button, self.button("Acquire from a rig", acquire)))
        self.samples = choice_box("None needs a network.")
        for sample in manifest().contributions.sample_data or []:
            self.samples.addItem(sample.display_name, sample.key)
        self.sample_button = self.button(
            "Open", lambda: self.viewer.open_sample(_PLUGIN, self.samples.currentData())
        )
        self.add(Paragraph("\nTry a sample"))
        self.add(SideBySide(self.samples, self.sample_button, stretch=(1, 0)))
        self._heading = self.add(Paragraph("\nGo on with a project"))
        self.recent, self._paths = self.add(QListWidget(), stretch=1), list[Path]()
        self.recent.itemClicked.connect(
            self.guard(lambda: _open(self, self._paths[self.recent.currentRow()]))
        )
        self.came_forward.connect(self._list)
        self._list()

    def _list(self) -> None:
        self._paths = recent_projects()
        self.recent.clear()
        self.recent.addItems([f"{path.stem}   in {path.parent}" for path in self._paths])
        for part in (self._heading, self.recent):
            part.setVisible(bool(self._paths))


def project_button(panel: Panel) -> QPushButton:
    """Return a button with a menu that saves and opens projects."""
    button = QPushButton("Project", toolTip="All layers, pins, regions and settings in one file.")
    menu = QMenu(button)

    def fill() -> None:
        menu.clear()
        menu.addAction("Save…", panel.guard(partial(_ask_to_save, panel)))
        menu.addAction("Open…", panel.guard(partial(_ask_to_open, panel, _PROJECTS)))
        menu.addSeparator()
        for path in recent_projects():
            menu.addAction(path.name.replace("&", "&&"), panel.guard(partial(_open, panel, path)))

    menu.aboutToShow.connect(fill)
    button.setMenu(menu)
    return button


def _ask_to_save(panel: Panel) -> None:
    if path := panel.ask_save_path(f"project{SUFFIX}", _PROJECTS):
        shown = [layer.as_layer_data_tuple() for layer in panel.viewer.layers]
        panel.say(projects.save_project(Path(path), shown, panel.viewer))


def _ask_to_open(panel: Panel, file_types: str) -> None:
    if path := QFileDialog.getOpenFileName(panel, "Open", "", file_types)[0]:
        _open(panel, Path(path))


def _open(panel: Panel, path: Path) -> None:
    panel.viewer.open(str(path), plugin=_PLUGIN)
