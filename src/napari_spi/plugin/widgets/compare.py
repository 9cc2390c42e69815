"""The Compare widget: sets up a study, runs it, and shows and exports its results."""

import time
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import asdict
from functools import partial
from itertools import zip_longest
from pathlib import Path
from threading import Event
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtGui import QFont
from qtpy.QtWidgets import QApplication, QCheckBox, QTableView

from napari_spi.data import Picture
from napari_spi.errors import SpiError
from napari_spi.io.tables import write_csv
from napari_spi.methods.registry import get_method
from napari_spi.plugin import layers
from napari_spi.plugin.parts.controls import choice_box, refill
from napari_spi.plugin.parts.job import Cancelled, Job, Progress
from napari_spi.plugin.parts.labels import label
from napari_spi.plugin.parts.panel import Column, Panel, SideBySide
from napari_spi.plugin.stage import take_stage
from napari_spi.plugin.widgets.compare_form import StudyChooser
from napari_spi.plugin.widgets.reconstruct import python_call, reconstruct_line
from napari_spi.workflows.acquire.plan import duration_text
from napari_spi.workflows.compare import figures, tables
from napari_spi.workflows.compare.advice import Advice, Outlook, advise
from napari_spi.workflows.compare.engine import Row, in_order, run_cases
from napari_spi.workflows.compare.scenes import SceneSettings
from napari_spi.workflows.compare.study import Case, Study, list_cases
from napari_spi.workflows.compare.tables import SCORE_TITLES, Table

_SHORT_TITLES = {"psnr": "PSNR", "snr_db": "SNR", "rate": "Rate", "fit": "Misfit"}
_SHORT_TITLES |= {name: name.title() for name in ("expected", "withheld", "taken", "adapted")}
_LISTS_WIDTH = 130
_OUTLOOK = "More patterns?"
_SCORES = {title: name for name, title in SCORE_TITLES.items()}


# The rows, any advice, the image grid of each part by its name, and a summary.
StudyResult = tuple[list[Row], Advice | None, dict[str, Picture], str]


class CompareWidget(Panel):
    slow_imports = ("pyqtgraph", "skimage.io", "skimage.transform:resize", "matplotlib.figure")

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.rows: list[Row] = []
        self._advice: Advice | None = None
        self._source: Any = None
        self._pictures: dict[str, Picture] = {}
        self.chooser, self.table = StudyChooser(self), RowTable()
        self.choices, self.curves = self.chooser.own, self.add_plot(ScoreCurves(self))
        self.part = choice_box("The part of the study to show.")
        self.part.hide()
        self.part.activated.connect(self.guard(self._show_part))
        self.means = QCheckBox("Means over the scenes", checked=True, visible=False)
        self.means.toggled.connect(self.guard(self._show_table))
        results = Column(self.part, self.table, self.means)
        self.tabs = self.add_pages({"Set-up": self.chooser, "Table": results}, stretch=1)
        self.export_job = self.add(Job(self), fixed=True)
        self.copy_button = self.button("Copy as Python", self.copy, "Repeats the selected row.")
        figure = partial(self.save_button, types="Figures (*.pdf *.svg *.png)")
        export_grid = partial(self.export_figure, pictures=True)
        exports = SideBySide(
            self.save_button("CSV…", "comparison.csv", self.export_table, "Save the table."),
            figure("Curves…", "curves.pdf", self.export_figure, "Save the curves as a figure."),
            figure("Pictures…", "pictures.pdf", export_grid, "Save the image grid as a figure."),
        )
        self._result_rows = [self.add(row, fixed=True) for row in (exports, self.copy_button)]
        self.job = self.add(Job(self, "Compare", self.run), fixed=True)  # last, to stay put
        self._show_rows([])

    def run(self) -> None:
        study, self._source = self.chooser.study(), self.chooser.source
        titles, self._pictures = self.chooser.part_titles(), {}
        self.part.clear()
        for grid in study.grids:
            self.part.addItem(titles.get(grid.name, grid.name), grid.name)
        self.part.setVisible(len(study.grids) > 1)
        self.means.setVisible(len(study.grids[0].scenes) > 1)
        self._show_rows([])
        self.job.start(_work(study, self.job.cancelled), self._show_result, self._show_rows)

    def export_table(self, path: str) -> None:
        write_csv(path, *self._table(self.rows))
        self.say(f"Saved {path}.")

    def export_figure(self, path: str, *, pictures: bool = False) -> None:
        save, rows = figures.save_pictures if pictures else figures.save_curves, self._on_show
        self.export_job.start(lambda: save(Path(path), rows), lambda _: self.say(f"Saved {path}."))

    def copy(self) -> None:
        if (row := self.table.chosen) is None:
            raise SpiError("Select one scene's row in the table first.")
        QApplication.clipboard().setText(_python_for(row.case, self._source))
        self.say(f"Copied the Python for {row.case.label}.")

    @property
    def _averaged(self) -> bool:
        return self.means.isChecked() and not self.means.isHidden()

    @property
    def _on_show(self) -> list[Row]:
        return [row for row in self.rows if row.case.grid == self.part.currentData()]

    def _table(self, rows: list[Row]) -> Table:
        return (tables.means_table if self._averaged else tables.results_table)(rows)

    def _show_table(self) -> None:
        rows, best = self._on_show, self._advice.best if self._advice else None
        self.table.show_table(self._table(rows), [] if self._averaged else rows, best)

    def _show_rows(self, rows: list[Row], advice: Advice | None = None) -> None:
        if rows and not self.rows:
            self.tabs.setCurrentIndex(1)
        self.rows, self._advice = rows, advice
        self._show_part()
        for row in self._result_rows:
            row.setVisible(bool(rows))

    def _show_part(self) -> None:
        self._show_table()
        self.curves.show_rows(self._on_show, self._advice.outlook if self._advice else None)
        if pictures := self._pictures.get(self.part.currentData()):
            shown = layers.layer_data(pictures, "comparison")
            layer = layers.update_output(self.viewer, "comparison", shown)
            layer.interpolation2d = "linear"
            take_stage(self.viewer, layer)

    def _show_result(self, result: StudyResult) -> None:
        rows, advice, self._pictures, summary = result
        self._show_rows(rows, advice)
        self.say(summary)


def _work(study: Study, cancel: Event) -> Generator[Progress, None, StudyResult]:
    cases, rows, advice, began = list_cases(study), [], None, time.monotonic()
    with closing(run_cases(cases, cancel=cancel)) as run, suppress(Cancelled):
        for row in run:
            rows.append(row)
            spent = duration_text(time.monotonic() - began)
            text = f"{len(rows)} of {len(cases)} rows finished in {spent}."
            yield Progress(len(rows) / len(cases), text, lambda: in_order(rows, cases))
        yield Progress(1, "Drawing the pictures…", lambda: in_order(rows, cases))
    rows = in_order(rows, cases)
    if len(rows) == len(cases):
        with suppress(SpiError):  # cancelled after all
            advice = next(iter(advise(rows, cancel)), None)
    pictures = {
        grid: Picture(figures.render_pictures(part), None, {layers.BY_PRODUCT: "Compare"})
        for grid, part in tables.group_by(rows, lambda row: row.case.grid).items()
        if any(row.scores for row in part)
    }
    return rows, advice, pictures, _summary(rows, advice, len(cases))


def _summary(rows: list[Row], advice: Advice | None, total: int) -> str:
    sentences = [advice.sentences] if advice else []
    if (count := len(rows)) < total:
        sentences.append(f"Cancelled; {count} of {total} rows are kept.")
    if failed := [row for row in rows if row.error]:
        sentences.append(f"{len(failed)} of {count} rows failed, such as {failed[0].case.label}:")
        sentences.append(failed[0].error)
    if not sentences:
        sentences.append(f"{count} rows finished.")
    if len(truths := {row.case.scene for row in rows if "psnr" in row.scores}) == 1:
        sentences.append(f"The scores are against “{truths.pop()}”.")
    return " ".join(sentences)


def _python_for(case: Case, layer: Any) -> str:
    method = get_method(case.method)
    options = asdict(method.configure(**case.options))
    if case.settings is None:
        return python_call(layer, method, options)
    changed = asdict(case.settings).items() - asdict(SceneSettings()).items()
    settings = ", ".join(f"{name}={value!r}" for name, value in sorted(changed))
    imports = f"from {SceneSettings.__module__} import SceneSettings, measure"
    scene = repr(case.scene)
    if layer is not None:
        imports += "\nfrom napari_spi.plugin.layers import content_of"
        scene = f"content_of(viewer.layers[{layer.name!r}])"
    return (
        f"import napari_spi as spi\n{imports}\n\n"
        f"truth, measurement, data_range = measure({scene}, SceneSettings({settings}))\n"
        f"{reconstruct_line(method, options).rstrip()}\n"
    )


class _Model(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.header: list[str] = []
        self.lines: list[tuple[Row | None, list[Any]]] = []
        self.best: Row | None = None

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.lines)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.header)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        row, cells = self.lines[index.row()]
        if role == Qt.ItemDataRole.DisplayRole:
            return tables.cell_text(self.header[index.column()], cells[index.column()])
        if role == Qt.ItemDataRole.FontRole and row and row is self.best:
            font = QFont()
            font.setBold(True)
            return font
        return None

    def headerData(self, section: int, orientation: Any, role: int = 0) -> Any:
        if orientation != Qt.Orientation.Horizontal or section >= len(self.header):
            return None
        name = self.header[section]
        title = SCORE_TITLES.get(name, label(name))
        shown = {Qt.ItemDataRole.DisplayRole: _SHORT_TITLES.get(name, title)}
        return (shown | {Qt.ItemDataRole.ToolTipRole: title}).get(role)

    def sort(self, column: int, order: Any = Qt.SortOrder.AscendingOrder) -> None:
        """Sort numbers as numbers; empty cells go last either way."""
        if not 0 <= column < len(self.header):
            return
        descending = order == Qt.SortOrder.DescendingOrder
        self.beginResetModel()
        filled = [line for line in self.lines if line[1][column] is not None]
        empty = [line for line in self.lines if line[1][column] is None]
        self.lines = sorted(filled, key=lambda line: line[1][column], reverse=descending) + empty
        self.endResetModel()


class RowTable(QTableView):
    """Click a heading to sort. The recommended row is bold."""

    def __init__(self) -> None:
        super().__init__(sortingEnabled=True, wordWrap=False)
        self._model = _Model()
        self.setModel(self._model)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setStyleSheet("QHeaderView::section { padding: 2px; }")
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.horizontalHeader().setResizeContentsPrecision(50)
        self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)

    @property
    def chosen(self) -> Row | None:
        selected = self.selectionModel().selectedRows()
        return self._model.lines[selected[0].row()][0] if selected else None

    def show_table(self, table: Table, rows: Sequence[Row], best: Row | None) -> None:
        """Replace the lines, keeping the user's order and selection. Means have no `rows`."""
        model, heading, chosen = self._model, self.horizontalHeader(), self.chosen
        model.beginResetModel()
        model.header, model.best = table.header, best
        model.lines = list(zip_longest(rows, table.rows))
        model.endResetModel()
        model.sort(heading.sortIndicatorSection(), heading.sortIndicatorOrder())
        telling = table.telling_columns()
        for column in range(len(table.header)):
            self.setColumnHidden(column, column not in telling)
            # Qt's own fit leaves room for a sort arrow in every heading.
            title = model.headerData(column, Qt.Orientation.Horizontal)
            least = self.fontMetrics().horizontalAdvance(title) + 14
            self.setColumnWidth(column, max(self.sizeHintForColumn(column), least))
        for place, (row, _) in enumerate(model.lines):
            if chosen and row is chosen:
                self.selectRow(place)


class ScoreCurves(SideBySide):
    """The scores against the swept value, beside the lists that choose them."""

    def __init__(self, panel: Panel) -> None:
        lists, self._room = Column(top=True), Column()
        lists.setFixedWidth(_LISTS_WIDTH)
        super().__init__(lists, self._room, stretch=(0, 1))
        self._panel = panel
        self._charts: dict[str, list[Row]] = {}
        self._outlook: Outlook | None = None
        self.plot: Any = None
        self.score = choice_box("What to plot.")
        self.chart = choice_box("The values of the other sweeps.")
        for box in (self.score, self.chart):
            box.currentIndexChanged.connect(panel.guard(self._draw))
            lists.add(box)

    def show_rows(self, rows: Sequence[Row], outlook: Outlook | None = None) -> None:
        self._charts, self._outlook = tables.charts(rows), outlook
        titles = [SCORE_TITLES[name] for name in tables.score_names(rows) if name != "data_range"]
        refill(self.chart, list(self._charts))
        refill(self.score, [*titles, _OUTLOOK] if outlook else titles)
        self.chart.setVisible(len(self._charts) > 1)
        if outlook and not rows[0].case.values:  # one point for each method makes no curve
            self.score.setCurrentText(_OUTLOOK)
        self.setVisible(bool(titles))
        self._draw()

    def showEvent(self, event: Any) -> None:
        self._panel.guard(self._draw)()

    def _draw(self) -> None:
        if not self.isVisible():
            return
        if self._outlook and self.score.currentText() == _OUTLOOK:
            errors, noise = self._outlook.withheld, self._outlook.noise
            lines = {"tv, on the newest signals": errors, "noise": dict.fromkeys(errors, noise)}
            self._plot(lines, "patterns", SCORE_TITLES["withheld"])
        elif self.score.count():
            rows, title = self._charts[self.chart.currentText()], self.score.currentText()
            self._plot(tables.curves(rows, _SCORES[title]), tables.x_name(rows), title)
        elif self.plot is not None:
            self.plot.show_curves({})

    def _plot(self, lines: dict[str, dict[Any, float]], x_title: str, y_title: str) -> None:
        if self.plot is None:
            from napari_spi.plugin.parts.plot import Plot  # pyqtgraph is slow to import

            self.plot = self._room.add(Plot(self._panel, legend_beside=True), stretch=1)
        axis = figures.axis_for(x for points in lines.values() for x in points)
        self.plot.show_curves({name: axis.place(points) for name, points in lines.items()})
        for curve in self.plot.curves.values():
            dots = {"symbolSize": 6, "symbolBrush": curve.opts["pen"], "symbolPen": None}
            curve.setData(*curve.getOriginalDataset(), symbol="o", **dots)
        self.plot.setLogMode(x=axis.logarithmic)
        self.plot.getAxis("bottom").setTicks([list(enumerate(axis.ticks))] if axis.ticks else None)
        self.plot.setLabels(bottom=x_title, left=y_title)
        self.plot.enableAutoRange()
