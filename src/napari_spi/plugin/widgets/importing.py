"""The Import widget: turns a raw capture into a measurement, with a preview at every step."""

from collections.abc import Generator, Mapping
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from napari.layers import Image
from qtpy.QtCore import QSignalBlocker, QSize, Qt, Signal
from qtpy.QtGui import QIcon, QImage, QPixmap
from qtpy.QtWidgets import QButtonGroup, QFileDialog, QToolButton, QWidget

from napari_spi.calibration.traces.clock import NoClock
from napari_spi.data import Measurement, Picture, Readings, Trace
from napari_spi.errors import SpiError
from napari_spi.io.base import Content
from napari_spi.io.dispatch import read
from napari_spi.io.settings import ReadSettings, unclear_cause
from napari_spi.options import SIDES
from napari_spi.plugin import layers
from napari_spi.plugin.docks import open_widget
from napari_spi.plugin.parts.controls import LayerPicker, SettingsForm
from napari_spi.plugin.parts.findings import WARNING_STYLE, Findings
from napari_spi.plugin.parts.job import Job, Progress
from napari_spi.plugin.parts.loading import load
from napari_spi.plugin.parts.panel import Panel, Paragraph, SideBySide, labelled
from napari_spi.plugin.regions import is_drawing, white_mask
from napari_spi.plugin.stage import take_stage
from napari_spi.plugin.widgets.importing_file import READING, FileChoices, FileFold, reading_part
from napari_spi.workflows.importing import ImportSettings, import_capture, measure
from napari_spi.workflows.importing.layouts import Suggestion, glimpse, suggest
from napari_spi.workflows.importing.measure import CAPTURE_SETTINGS, CHANNELS, Capture, to_capture
from napari_spi.workflows.thumbnails import thumbnail, thumbnails

NextStep = Literal["import", "reconstruct"] | None  # what to do after the next update

_PAUSE_MS = 40  # after an edit, so that a burst of them is worked out once
_NO_CAPTURE = "Drop a capture file on napari, or press Open."
_FIRST_GUESS = "This is a first guess, which may be wrong; other layouts are still being tried."
IMPORTED = "imported"  # set in the metadata of a layer that needs no further import
THUMBNAILS = 3  # of the likeliest layouts
_DEFAULTS = asdict(ImportSettings())
_GUESSED = (
    "family", "size", "columns", "order", "encoding", "bayer", "runs", "repeats", "time_series",
)  # fmt: skip
_FLIPS = {"flip_vertical": "Flip ↕", "flip_horizontal": "Flip ↔", "transpose": "Transpose"}
_LAYOUT = ("family", "size", "order", "encoding", "columns", "patterns", "runs", "repeats")
_FIRST = ("exposures", "channel", "sync_channel")  # what a trace that cannot be cut needs
_SIDE = 86
_STYLE = """
QToolButton { font-size: 8pt; padding: 2px; border: 2px solid transparent; }
QToolButton:checked { border-color: #3d9be9; }
"""


class ImportState:
    """An import in the making. `update`, in a worker, repeats only what an edit has affected."""

    def __init__(self, content: Content) -> None:
        self.content = content
        self.fixed: set[str] = set()  # the settings that the user chose, which no guess overwrites
        self.filled: dict[str, Any] = {}  # guesses of the others, until the form has taken them
        self.capture: Capture | None = None
        self.suggestions: list[Suggestion] = []
        self.doubts: tuple[str, ...] = ()
        self.measurement: Measurement | None = None
        self.picture: np.ndarray | None = None
        self.preview: Picture | None = None
        self.problem: SpiError | None = None
        self.settings = ImportSettings()
        self._cut_with: list[Any] = []
        self._guessed_with: list[Any] = []

    def update(self, settings: ImportSettings, fixed: frozenset[str]) -> Generator[Progress]:
        self.measurement = self.picture = self.preview = self.problem = None
        self.settings = settings
        try:
            if not isinstance(self.content, Measurement):
                capture = self._cut(settings)
                if not (fixed or self._guessed_with) and (first := glimpse(capture.readings)):
                    yield Progress(preview=lambda: (first, thumbnails(first)), wait=True)
                yield Progress()
                self._guess(capture, settings, fixed)
                yield Progress()
            self.measurement = import_capture(self.capture or self.content, self.settings)
            yield Progress()
            self.picture = thumbnail(self.measurement)
            self.preview = thumbnails(self.measurement)
        except SpiError as error:
            self.problem = error
        load(("pyqtgraph",))  # for the capture's plot, which no picture has had to wait for

    def _cut(self, settings: ImportSettings) -> Capture:
        wanted = [getattr(settings, name) for name in CAPTURE_SETTINGS]
        if self.capture is None or wanted != self._cut_with:
            self.capture, self.suggestions, self.doubts, self._guessed_with = None, [], (), []
            self.capture, self._cut_with = to_capture(self.content, settings), wanted
        return self.capture

    def _guess(self, capture: Capture, settings: ImportSettings, fixed: frozenset[str]) -> None:
        if settings.patterns:  # a guessed order must not pass for the one that a list counts in
            self.suggestions, self.doubts, self._guessed_with = [], (), []
            self.filled = {"order": None, "bayer": None}
        else:
            kept = fixed | {"size"} if "columns" in fixed else fixed
            hints = replace(settings, **{n: _DEFAULTS[n] for n in _GUESSED if n not in kept})
            is_table = hints.encoding == "coefficients"
            wanted = [hints.shape, hints.mosaic, hints.family, is_table, hints.frame_length]
            if wanted != self._guessed_with:
                self._guessed_with = wanted
                try:
                    self.suggestions, self.doubts = suggest(capture.readings, hints, THUMBNAILS)
                except SpiError as error:
                    self.suggestions, self.doubts = [], (str(error),)
                self.filled = dict(self.suggestions[0].values) if self.suggestions else {}
        guessed = {name: value for name, value in self.filled.items() if name not in fixed}
        self.settings = replace(settings, **guessed)


class ImportWidget(Panel):
    """Guesses how a capture was made, lets the user correct that, and adds a measurement layer."""

    slow_imports = ("pandas",)
    keeps_settings = False  # they are each capture's own

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self._state: ImportState | None = None
        self._result: Any = None  # the layer of the present capture's measurement, once imported
        self._stale = False  # whether there was an edit after the latest update began
        self._next_step: NextStep = None
        self._layouts: list[dict[str, Any]] = []  # the settings behind each thumbnail
        tooltip = "A trace or a table of readings."
        self.source = LayerPicker(self, self._is_capture, missing=_NO_CAPTURE, tooltip=tooltip)
        open_button = self.button("Open…", self._ask_for_capture)
        self.add(SideBySide(self.source, open_button, stretch=(3, 1)))
        self._plot_row = self.add_plot(SideBySide())
        self.gallery = self.add(Gallery())
        self.verdict = self.add(Paragraph())
        self.findings = self.add(Findings(), fixed=True)
        self.region = LayerPicker(self, is_drawing, missing="Draw a shape on a white area first.")
        tooltip = "Make the region drawn in this layer white."
        self.balance_button = self.button("Balance", self._balance, tooltip)
        region = SideBySide(self.region, self.balance_button)
        self.form = self.add(ImportForm(self.findings.corrections, region))
        self.job = self.add(Job(self), fixed=True)
        self.side_job = self.add(Job(self), fixed=True)  # opening a file, or balancing the white
        self.reconstruct_button = self.button(
            "Reconstruct", lambda: self.run("reconstruct"), "Import, and make the final picture."
        )
        self.import_button = self.button("Import only", self.run, "Add the measurement as a layer.")
        self.add(SideBySide(self.reconstruct_button, self.import_button), fixed=True)

        self._timer = self.timer(_PAUSE_MS, self._update)
        self.source.changed.connect(self.guard(self._reset))
        self.form.edited.connect(self._edited)
        self.gallery.group.idClicked.connect(self._choose)
        self._reset()

    @cached_property
    def plot(self) -> Any:
        """Made on first use, since loading pyqtgraph would double the time to open the widget."""
        from napari_spi.plugin.widgets.importing_plot import CapturePlot

        plot = CapturePlot(self)
        self._plot_row.layout().addWidget(plot)
        return plot

    @property
    def busy(self) -> bool:
        """Whether the picture on show has yet to catch up with the settings."""
        return self.job.running or self.side_job.running or self._timer.isActive()

    def open(self, path: str | Path) -> None:
        """Read a file or folder into a layer, and start on it."""

        file, reading = Path(path), ReadSettings()

        def opened(content: Content | SpiError) -> None:
            if not isinstance(content, SpiError | Trace | Readings | Measurement):
                raise SpiError(
                    f"{file.stem} holds no readings; a pattern file goes under More options."
                )
            if isinstance(content, SpiError):
                shown = layers.unread(file)
            else:
                shown = layers.from_file(content, file, reading)
            self.source.layer = layers.place(self.viewer, shown, None)

        self.side_job.start(lambda: _read_or_ask(file, reading), opened)

    def _read_again(self, layer: Any, path: Path, reading: ReadSettings) -> None:
        """Replace what `layer` holds, and keep the user's settings."""

        def done(content: Content | SpiError) -> None:
            if layer is not self.source.layer or not (old := self._state):
                return
            if isinstance(content, SpiError):
                self._next_step = None
                self.form.ask(getattr(unclear_cause(content), "choices", ()))
                raise content
            placed = layers.place(self.viewer, layers.from_file(content, path, reading), layer)
            if placed is not layer or not self._is_capture(layer):  # a picture, or a series
                if placed is not layer:
                    self.viewer.layers.remove(layer)
                self.source.refresh()
                return
            self._state = ImportState(content)
            self._state.fixed = old.fixed
            self.form.fill({n: _DEFAULTS[n] for n in _GUESSED if n not in old.fixed})
            self.form.show_content(content)
            self._edited(set())

        self.gallery.show_pictures([], None)
        self.findings.report(None)
        self.verdict.show_text("")
        layers.remove_output(self.viewer, layers.IMPORT_PREVIEW)
        self.job.start(lambda: _read_or_ask(path, reading), done)

    def run(self, next_step: NextStep = "import") -> None:
        """Import, as soon as the latest edit has been worked out."""
        self._next_step = next_step
        self._timer.start()

    def _is_capture(self, layer: Any) -> bool:
        imported, (path, reading) = layer.metadata.get(IMPORTED), _origin(layer)
        unread = path is not None and reading is None
        return unread or (layers.holds(layer, Trace, Readings, Measurement) and not imported)

    def _ask_for_capture(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Open a capture")[0]:
            self.open(path)

    def _reset(self) -> None:
        layer, self._result, self._next_step = self.source.layer, None, None
        self._state = None if layer is None else ImportState(layers.content_of(layer))
        self.form.reset(None if self._state is None else self._state.content)
        path, reading = _origin(layer)
        self.form.file.setVisible(path is not None)
        self.form.fill(asdict(reading) if reading else {})
        self.gallery.show_pictures([], None)
        self.reconstruct_button.setEnabled(layer is not None)
        self.import_button.setEnabled(layer is not None)
        self.verdict.show_text("" if layer else _NO_CAPTURE)
        self.findings.report(None)
        self._plot_row.setVisible(False)
        self.say("")
        self._edited(set(), pause_ms=0)

    def _edited(self, names: set[str], pause_ms: int = _PAUSE_MS) -> None:
        if self._state:
            emptied = {name for name in names if self.form.fields[name].value in (None, "")}
            self._state.fixed = (self._state.fixed | names) - emptied
            self._stale = True
            self._timer.start(pause_ms)

    def _choose(self, index: int) -> None:
        if self._state and index < len(self._layouts):
            values = self._layouts[index]
            self.form.fill(values)
            self._edited({"family", "order", "encoding"} & values.keys())

    def _update(self) -> None:
        if self.job.running:
            self._timer.start(_PAUSE_MS)
            return
        next_step, self._next_step = self._next_step, None
        if (state := self._state) is None:
            return
        (path, reading), wanted = _origin(self.source.layer), reading_part(self.form.settings())
        if path and reading != wanted:
            self._next_step = next_step
            self._read_again(self.source.layer, path, wanted)
            return
        if isinstance(state.content, Measurement):  # a run in progress keeps replacing it
            state.content = self.source.content()
        settings, self._stale = self.form.settings(), False
        steps = state.update(settings, frozenset(state.fixed))
        self.job.start(
            steps, lambda _: self._updated(state, next_step), partial(self._show_glimpse, state)
        )

    def _show_glimpse(self, state: ImportState, glimpsed: tuple[Measurement, Picture]) -> None:
        if state is self._state and not self.visibleRegion().isEmpty():
            self.verdict.show_text(_FIRST_GUESS, WARNING_STYLE)
            self._show_preview(*glimpsed)

    def _updated(self, state: ImportState, next_step: NextStep) -> None:
        if state is not self._state:
            return
        self.form.fill({n: value for n, value in state.filled.items() if n not in state.fixed})
        state.filled = {}
        if self._stale:
            self._next_step = self._next_step or next_step
            return
        glimpsed = self.verdict.text() == _FIRST_GUESS
        self.plot.show_capture(state.content, state.capture)
        self._plot_row.setVisible(True)
        self._show_pictures(state)
        self.findings.report(state.measurement)
        if next_step == "reconstruct" and state.measurement:
            layers.remove_output(self.viewer, layers.IMPORT_PREVIEW)
        elif glimpsed or not self.visibleRegion().isEmpty():  # or the user's mind is elsewhere
            self._show_preview(state.measurement if state.capture else None, state.preview)
        if state.problem:
            if isinstance(state.problem, NoClock):  # what the trace needs lies under the fold
                self.form.fold.toggle.setChecked(True)
            raise state.problem
        if next_step and state.measurement:
            self._import(state.measurement, next_step)

    def _show_pictures(self, state: ImportState) -> None:
        """Show the guesses; the picture of the present settings takes one's place."""
        settings = state.settings
        self._layouts = [suggestion.values for suggestion in state.suggestions]
        pictures = [(_caption(s.values), _flipped(s.picture, settings)) for s in state.suggestions]
        same = [all(getattr(settings, n) == v for n, v in one.items()) for one in self._layouts]
        current = same.index(True) if any(same) else min(len(same), THUMBNAILS - 1)
        if state.picture is not None:
            caption = pictures[current][0] if any(same) else _caption(asdict(settings))
            pictures[current : current + 1] = [(caption, state.picture)]
            self._layouts = self._layouts if any(same) else self._layouts[:current]
        self.gallery.show_pictures(pictures, None if state.picture is None else current)
        sure = "The likeliest layout is first. If it looks right, press Reconstruct." * bool(same)
        self.verdict.show_text(" ".join(state.doubts) or sure, WARNING_STYLE * bool(state.doubts))

    def _show_preview(self, measurement: Measurement | None, picture: Picture | None) -> None:
        """Show a thumbnail at the picture's full size, in place of the raw capture."""
        if not (measurement and picture):
            layers.remove_output(self.viewer, layers.IMPORT_PREVIEW)
            return
        source, size = self.source.layer, layers.footprint(measurement)
        source.visible = False
        data, settings, _ = shown = layers.layer_data(picture, f"{source.name} preview")
        settings |= layers.stretch(data.shape, size) | layers.on_overview(measurement)
        take_stage(self.viewer, layers.update_output(self.viewer, layers.IMPORT_PREVIEW, shown))
        # napari's own reset of the view takes in hidden layers too.
        source.scale, source.translate = layers.stretch(source.data.shape, size[-2:]).values()

    def _import(self, measurement: Measurement, next_step: NextStep) -> None:
        shown = layers.layer_data(measurement, f"{self.source.layer.name} measurement")
        shown[1]["metadata"][IMPORTED] = True
        if (origin := _origin(self.source.layer))[0]:
            shown[1]["metadata"][layers.ORIGIN] = origin
        self._result = layers.place(self.viewer, shown, self._result)
        for preview in layers.tagged(self.viewer, layers.IMPORT_PREVIEW):
            layers.bring_to_front(self.viewer, preview)
        self.viewer.layers.selection.active = self._result
        self.say(f"Imported {len(measurement)} patterns ({100 * measurement.patterns.rate:.3g} %).")
        if next_step == "reconstruct":
            self.soon(self.guard(self._hand_over))  # the window may draw in between

    def _hand_over(self) -> None:
        if self.viewer_open and self._result in self.viewer.layers:
            widget = open_widget(self.viewer, "Reconstruct")
            widget.source.layer = self._result
            widget.job.button.click()

    def _balance(self) -> None:
        drawing, measurement = self.region.required(), self._state and self._state.measurement
        if not measurement:
            raise SpiError("Choose a capture and its layout first.")
        region = white_mask(drawing, Image(np.zeros(measurement.patterns.shape, np.uint8)))
        self.side_job.start(lambda: measure.gains_from_region(measurement, region), self._balanced)

    def _balanced(self, gains: np.ndarray) -> None:
        self.form.fill({"colour_gains": ":".join(f"{gain:.4g}" for gain in gains), "white": None})
        self._edited(set())
        self._next_step = None if self._result is None else "import"


def _origin(layer: Any) -> tuple[Path | None, ReadSettings | None]:
    """Return a layer's file, and the settings that it was read with, if it could be."""
    return (None, None) if layer is None else layer.metadata.get(layers.ORIGIN, (None, None))


def _read_or_ask(path: Path, reading: ReadSettings) -> Content | SpiError:
    """Return, rather than raise, a refusal that a setting can settle."""
    try:
        content = read(path, reading)
    except SpiError as error:
        if unclear_cause(error):
            return error
        raise
    if type(content) is Picture and content.data.ndim == 2 and content.data.min() < 0:
        return Readings(content.data)  # a square table of coefficients
    return content


def _caption(values: dict[str, Any]) -> str:
    rows, cols = values["size"], values["columns"] or values["size"]
    family = values["family"] not in (None, "hadamard") or not values["order"]
    name = "\n".join(filter(None, [values["family"] if family else None, values["order"]]))
    named = rows and name and not values.get("patterns")
    return f"{name}\n{rows}×{cols}\n{values['encoding']}" if named else "as given"


def _flipped(picture: np.ndarray, settings: ImportSettings) -> np.ndarray:
    picture = picture.swapaxes(0, 1) if settings.transpose else picture
    return picture[:: 1 - 2 * settings.flip_vertical, :: 1 - 2 * settings.flip_horizontal]


class ImportForm(SettingsForm[ImportSettings]):
    """Emits `edited` with the names of the rows that the user, and not `fill`, has changed."""

    edited = Signal(object)

    def __init__(self, corrections: QWidget, white_region: QWidget) -> None:
        super().__init__(ImportSettings)
        self._decoded = False
        self._region_row = self.fold.content.add(labelled("White region", white_region))
        for name, text in _FLIPS.items():
            self.show_row(name, False)
            self.fields[name].text = text
        for row in (SideBySide(*map(self.fields.get, _FLIPS)), corrections):
            self.rows.insertWidget(self.rows.indexOf(self.fold), row)
        for index, name in enumerate(_FIRST):
            self.fold.content.rows.insertWidget(index, self._rows[name])
        self.rows.insertWidget(self.rows.indexOf(self._rows["size"]) + 1, self._rows["columns"])
        self.file = FileFold({name: self._rows[name] for name in READING})
        self.rows.insertWidget(self.rows.indexOf(self.fold), self.file)
        self.choices = {name: FileChoices(self.fields[name]) for name in ("variable", *CHANNELS)}
        self._known = self._typed()
        self.changed.connect(self._compare)

    def reset(self, content: Content | None) -> None:
        """Go back to the defaults for a new capture."""
        self.fill(_DEFAULTS)
        self.setEnabled(content is not None)
        self.choices["variable"].offer_names(())
        self.show_content(content)

    def ask(self, choices: tuple[str, ...]) -> None:
        """Unfold the settings that settle how to read the file."""
        self.file.show_format(None, readable=bool(choices))
        self.file.toggle.setChecked(True)
        if choices:
            self.choices["variable"].offer_names(choices)

    def show_content(self, content: Content | None) -> None:
        """Show the rows that apply to it."""
        self._decoded = isinstance(content, Measurement)
        self._adapt()
        self.file.show_format(content, readable=True)
        names = content.channels if isinstance(content, Trace) else ()
        if isinstance(content, Readings) and content.wavelengths is None:
            names = measure.column_names(content)
        for name in (*_LAYOUT, *CAPTURE_SETTINGS):
            self.show_row(name, not self._decoded and (name not in CHANNELS or len(names) > 1))
        for name in CHANNELS:
            self.fields[name].native.setPlaceholderText(f"one of {', '.join(names[:8])}")
            self.choices[name].offer_names(names)

    def fill(self, values: Mapping[str, Any]) -> None:
        """Set some rows without counting that as an edit."""
        with QSignalBlocker(self):
            self.set_values(values)
        self._known |= {name: self.fields[name].value for name in values}
        self._adapt()

    def _typed(self) -> dict[str, Any]:
        return {name: field.value for name, field in self.fields.items()}

    def _compare(self) -> None:
        sides = SIDES.fullmatch(self.fields["size"].value)
        if sides:
            self.set_values({"size": sides[1], "columns": sides[2]})
        known, self._known = self._known, self._typed()
        self._adapt()
        names = {name for name, value in self._known.items() if value != known[name]}
        if names or sides:
            self.edited.emit(names | {"size", "columns"} if sides else names)

    def _adapt(self) -> None:
        typed = self._typed()
        colour, several = bool(typed["bayer"]), typed["runs"] > 1 or self._decoded
        shown = {
            "order_seed": typed["order"] == "random",
            "frame_length": typed["time_series"] and not several,
            "frame_s": typed["time_series"] or several,
            "only_run": typed["time_series"] or several,
            "white_dark": bool(typed["white"]),
            "exposure_ratio": bool(typed["white"]),
            "bayer_phase": colour,
            "colour_gains": colour or self._decoded,
        }
        for name, applies in shown.items():
            self.show_row(name, applies or typed[name] not in (_DEFAULTS[name], "", "1"))
        self._region_row.setVisible(shown["colour_gains"])


class Gallery(SideBySide):
    def __init__(self) -> None:
        self.buttons = [QToolButton(checkable=True, visible=False) for _ in range(THUMBNAILS)]
        super().__init__(*self.buttons)
        self.setStyleSheet(_STYLE)
        self.layout().setSpacing(2)
        self.group = QButtonGroup(self)
        for index, button in enumerate(self.buttons):
            button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
            button.setIconSize(QSize(_SIDE, _SIDE))
            button.setFixedWidth(_SIDE + 10)
            self.group.addButton(button, index)

    def show_pictures(self, pictures: list[tuple[str, np.ndarray]], current: int | None) -> None:
        """Show (caption, picture from 0 to 1) on each button, and mark the `current` one."""
        self.group.setExclusive(False)  # or one would have to stay marked
        for index, button in enumerate(self.buttons):
            button.setVisible(index < len(pictures))
            button.setChecked(index == current)
        breaks = max((caption.count("\n") for caption, _ in pictures), default=0)
        for button, (caption, picture) in zip(self.buttons, pictures, strict=False):
            button.setText(caption + "\n" * (breaks - caption.count("\n")))  # to keep them level
            button.setToolTip(caption)
            button.setIcon(QIcon(_pixmap(picture)))
        self.group.setExclusive(True)


def _pixmap(picture: np.ndarray) -> QPixmap:
    rows, cols = picture.shape[:2]
    rgb = np.broadcast_to(np.atleast_3d(picture * 255), (rows, cols, 3)).astype(np.uint8)
    data, modes = rgb.tobytes(), Qt.TransformationMode
    pixmap = QPixmap.fromImage(QImage(data, cols, rows, 3 * cols, QImage.Format.Format_RGB888))
    mode = modes.SmoothTransformation if max(rows, cols) > 32 else modes.FastTransformation
    return pixmap.scaled(2 * _SIDE, 2 * _SIDE, Qt.AspectRatioMode.KeepAspectRatio, mode)
