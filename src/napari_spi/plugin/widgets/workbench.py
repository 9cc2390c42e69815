"""One dock that leads through all the others, step by step."""

from typing import Any

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QStackedWidget, QTabBar

from napari_spi.plugin.docks import menu_entries, widget_class
from napari_spi.plugin.next_step import OPEN, Suggestion, suggestion
from napari_spi.plugin.parts.controls import choice_box
from napari_spi.plugin.parts.panel import Panel, SideBySide
from napari_spi.plugin.parts.settings import restore
from napari_spi.plugin.widgets.start import StartPage, project_button

STEPS = ("Get data", "Reconstruct", "Analyse", "Judge", "Export")  # as numbered in the menu
_FIRST = Suggestion(OPEN, "get some data")
_WIDTH = 372
_TAB_STYLE = "QTabBar::tab { padding: 5px 4px; min-width: 0; }"


class Workbench(Panel):
    """Each tool is made when it is first shown, and then keeps its state and goes on working.

    Attributes
    ----------
    tools : those made so far, by their names in the menu
    stored : a project's settings for the tools that are not made yet
    """

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.stop_scrolling()
        self.setMinimumWidth(_WIDTH)
        self.status.hide()
        self.tools, self.stored = dict[str, Panel](), dict[str, Any]()
        self._steps = {OPEN: 0}
        for name, entry in menu_entries().items():
            number = entry.display_name.partition(" · ")[0]
            if number.isdigit() and not name.startswith("Method: "):  # Reconstruct offers those
                self._steps[name] = int(number) - 1
        self._latest = {step: name for name, step in reversed(self._steps.items())}
        self.steps = self.add(
            QTabBar(usesScrollButtons=False, elideMode=Qt.TextElideMode.ElideNone)
        )
        self.steps.setStyleSheet(_TAB_STYLE)
        for step in STEPS:
            self.steps.addTab(step)
        self.choice = choice_box("The tools of this step.")
        self.project = project_button(self)
        self.add(SideBySide(self.choice, self.project, stretch=(1, 0)))
        self._stack = self.add(QStackedWidget(), stretch=1)
        self.next_button = self.add(self.button("", self._go_on), fixed=True)
        self.name, self._suggested = "", _FIRST
        self.steps.currentChanged.connect(
            self.guard(lambda: self.show_tool(self._latest[self.steps.currentIndex()]))
        )
        self.choice.currentIndexChanged.connect(
            self.guard(lambda: self.show_tool(self.choice.currentData()))
        )
        self.came_forward.connect(lambda: self.tool.came_forward.emit())
        soon = self.timer(0, self._suggest).start  # a new layer is selected before it is complete
        self.listen(self.viewer.layers.selection.events.active, soon)
        self.listen(self.viewer.layers.events, soon, lambda e: e.type in ("data", "removed"))
        self._suggest()
        self.show_tool(self._suggested.tool)

    @property
    def tool(self) -> Panel:
        """The one on show."""
        return self.tools[self.name]

    def show_tool(self, name: str) -> Any:
        """Go to one of the menu's tools, and return it."""
        if name not in self.tools:
            self._make(name)
        step = self._steps.setdefault(name, STEPS.index("Reconstruct"))  # a method's own widget
        self.name = self._latest[step] = name
        with QSignalBlocker(self.steps), QSignalBlocker(self.choice):
            self.steps.setCurrentIndex(step)
            self.choice.clear()
            for other in (one for one, its_step in self._steps.items() if its_step == step):
                title = other.removeprefix("Metric: ")
                self.choice.addItem(title[0].upper() + title[1:], other)
            self.choice.setCurrentIndex(self.choice.findData(name))
        self.steps.update()
        self._stack.setCurrentWidget(self.tool)
        self.tool.came_forward.emit()
        self._suggest()
        return self.tool

    def welcome(self, layer: Any) -> None:
        """Leave the first page for the tool that suits a finished picture."""
        if self.name == OPEN and (found := suggestion(layer)):
            self.show_tool(found.tool)

    def say(self, text: str, style: str = "") -> None:
        if self.tools.get(self.name):
            self.tool.say(text, style)

    def _make(self, name: str) -> None:
        kind = StartPage if name == OPEN else widget_class(name)
        tool = self.tools[name] = kind(self.viewer)
        tool.setMinimumWidth(0)
        tool.layout().setContentsMargins(0, 0, 0, 0)
        self._stack.addWidget(tool)
        self.closed.connect(tool.closed)
        tool.wanted.connect(self.come_forward)
        tool.wanted.connect(lambda: self.show_tool(name))
        tool.guard(lambda: restore(tool, self.stored.pop(name, {})))()

    def _offer_plots(self) -> None:
        """Its tool does."""

    def _suggest(self) -> None:
        stack = self.viewer.layers
        found = stack.selection.active and suggestion(stack.selection.active)
        self._suggested = (found or self._suggested) if stack else _FIRST
        getting = self._suggested is _FIRST and not self.steps.currentIndex()
        there = getting or self._suggested.tool == self.name
        self.next_button.setText(f"{'Now' if there else 'Next'}: {self._suggested.aim}")
        self.next_button.setEnabled(not there)

    def _go_on(self) -> None:
        self.show_tool(self._suggested.tool)
