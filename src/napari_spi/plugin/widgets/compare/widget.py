"""Runs a study, and shows and exports its results."""

from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from threading import Event
from typing import Any

from qtpy.QtWidgets import QApplication, QCheckBox, QTabWidget, QVBoxLayout, QWidget

from napari_spi.data.pictures import Picture
from napari_spi.errors import SpiError
from napari_spi.io.tables import write_csv
from napari_spi.methods.registry import get_method
from napari_spi.plugin import layers
from napari_spi.plugin.parts.job import Cancelled, Job, Progress
from napari_spi.plugin.parts.panel import Panel, side_by_side
from napari_spi.plugin.widgets.compare.choices import Choices
from napari_spi.plugin.widgets.compare.curves import Curves
from napari_spi.plugin.widgets.compare.table import RowTable
from napari_spi.plugin.widgets.reconstruct.watch import python_call, reconstruct_line
from napari_spi.workflows.compare import figures
from napari_spi.workflows.compare.advice import Advice, advise
from napari_spi.workflows.compare.engine import Row, in_order, run_cases
from napari_spi.workflows.compare.scenes import SceneSettings
from napari_spi.workflows.compare.study import Case, Study, list_cases
from napari_spi.workflows.compare.tables import Table, means_table, results_table

_FIGURE_TYPES = "Figures (*.pdf *.svg *.png)"


@dataclass
class Findings:
    total: int
    rows: list[Row] = field(default_factory=list)
    advice: Advice | None = None
    pictures: Picture | None = None


class CompareWidget(Panel):
    slow_imports = ("pyqtgraph", "skimage.io", "skimage.transform:resize", "matplotlib.figure")

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.rows: list[Row] = []
        self._advice: Advice | None = None
        self._source: Any = None
        self._grid_layer: Any = None
        self.choices, self.table, self.curves = Choices(self), RowTable(), Curves(self)
        self.means = QCheckBox("Means over the scenes", checked=True, visible=False)
        self.means.toggled.connect(self.guard(self._show_table))
        self._table_page = QWidget()
        column = QVBoxLayout(self._table_page)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.table)
        column.addWidget(self.means)
        self.tabs = self.add(QTabWidget(), stretch=1)
        for page, title in (
            (self.choices, "Set-up"),
            (self._table_page, "Table"),
            (self.curves, "Curves"),
        ):
            self.tabs.addTab(page, title)
        self.job = self.add(Job(self, "Compare", self.run), fixed=True)
        self.export_job = self.add(Job(self), fixed=True)
        self.copy_button = self.button("Copy as Python", self.copy, "Repeats the selected row.")
        exports = side_by_side(
            self.button("CSV…", self._ask_table, "Save the table."),
            self.button("Curves…", self._ask_curves, "Save the curves as a figure."),
            self.button("Pictures…", self._ask_pictures, "Save the image grid as a figure."),
        )
        self._result_rows = [self.add(row, fixed=True) for row in (exports, self.copy_button)]
        self._show_rows([])

    def run(self) -> None:
        study, self._source = self.choices.study(), self.choices.source.layer
        self.means.setVisible(len(study.grids[0].scenes) > 1)
        self._show_rows([])
        self.job.start(_work(study, self.job.cancelled), self._show_findings, self._show_rows)

    def export_table(self, path: str) -> None:
        write_csv(path, *self._table())
        self.say(f"Saved {path}.")

    def export_figure(self, path: str, *, pictures: bool = False) -> None:
        save, rows = figures.save_pictures if pictures else figures.save_curves, self.rows
        self.export_job.start(lambda: save(Path(path), rows), lambda _: self.say(f"Saved {path}."))

    def copy(self) -> None:
        if (row := self.table.chosen) is None:
            raise SpiError("Select one scene's row in the table first.")
        QApplication.clipboard().setText(_python_for(row.case, self._source))
        self.say(f"Copied the Python for {row.case.label}.")

    @property
    def _averaged(self) -> bool:
        return self.means.isChecked() and not self.means.isHidden()

    def _table(self) -> Table:
        return (means_table if self._averaged else results_table)(self.rows)

    def _show_table(self) -> None:
        best = self._advice.best if self._advice else None
        self.table.show_table(self._table(), [] if self._averaged else self.rows, best)

    def _show_rows(self, rows: list[Row], advice: Advice | None = None) -> None:
        if rows and not self.rows:
            self.tabs.setCurrentWidget(self._table_page)
        self.rows, self._advice = rows, advice
        self._show_table()
        self.curves.show_rows(rows, advice.outlook if advice else None)
        for row in self._result_rows:
            row.setVisible(bool(rows))

    def _show_findings(self, findings: Findings) -> None:
        self._show_rows(findings.rows, findings.advice)
        if findings.pictures:
            layer = layers.show(self.viewer, findings.pictures, "comparison", self._grid_layer)
            self._grid_layer, layer.interpolation2d = layer, "linear"
            layers.bring_to_front(self.viewer, layer)
            self.viewer.reset_view()
        self.say(_summary(findings))

    def _ask_table(self) -> None:
        if path := self.ask_save_path("comparison.csv", "CSV (*.csv)"):
            self.export_table(path)

    def _ask_curves(self) -> None:
        if path := self.ask_save_path("curves.pdf", _FIGURE_TYPES):
            self.export_figure(path)

    def _ask_pictures(self) -> None:
        if path := self.ask_save_path("pictures.pdf", _FIGURE_TYPES):
            self.export_figure(path, pictures=True)


def _work(study: Study, cancel: Event) -> Generator[Progress, None, Findings]:
    cases = list_cases(study)
    findings, rows = Findings(len(cases)), []
    with closing(run_cases(cases, cancel=cancel)) as run, suppress(Cancelled):
        for row in run:
            rows.append(row)
            text = f"{len(rows)} of {len(cases)} rows finished."
            yield Progress(len(rows) / len(cases), text, lambda: in_order(rows, cases))
        yield Progress(1, "Drawing the pictures…", lambda: in_order(rows, cases))
    findings.rows = in_order(rows, cases)
    if len(rows) == len(cases):
        with suppress(SpiError):  # cancelled after all
            findings.advice = next(iter(advise(findings.rows, cancel)), None)
    if any(row.scores for row in rows):
        findings.pictures = Picture(
            figures.render_pictures(findings.rows), None, {layers.BY_PRODUCT: "Compare"}
        )
    return findings


def _summary(findings: Findings) -> str:
    count = len(findings.rows)
    sentences = [findings.advice.sentences] if findings.advice else []
    if count < findings.total:
        sentences.append(f"Cancelled; {count} of {findings.total} rows are kept.")
    if failed := [row for row in findings.rows if row.error]:
        sentences.append(f"{len(failed)} of {count} rows failed, such as {failed[0].case.label}:")
        sentences.append(failed[0].error)
    return " ".join(sentences) or f"{count} rows finished."


def _python_for(case: Case, layer: Any) -> str:
    method = get_method(case.method)
    options = asdict(method.configure(**case.options))
    if case.settings is None:
        return python_call(layer, method, options)
    changed = asdict(case.settings).items() - asdict(SceneSettings()).items()
    settings = ", ".join(f"{name}={value!r}" for name, value in sorted(changed))
    imports, scene = (
        f"from {SceneSettings.__module__} import SceneSettings, measure",
        repr(case.scene),
    )
    if layer is not None:
        imports += "\nfrom napari_spi.plugin.layers import thing_of"
        scene = f"thing_of(viewer.layers[{layer.name!r}])"
    return (
        f"import napari_spi as spi\n{imports}\n\n"
        f"truth, measurement, data_range = measure({scene}, SceneSettings({settings}))\n"
        f"{reconstruct_line(method, options).rstrip()}\n"
    )
