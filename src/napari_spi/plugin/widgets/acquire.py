"""The Acquire widget: its tabs, its buttons and the detector's live signal."""

import time
from collections import deque
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QStackedWidget, QTabBar

from napari_spi.errors import SpiError
from napari_spi.hardware.frames import TEST_PATTERNS, alignment_frame
from napari_spi.hardware.rig import Rig
from napari_spi.plugin.parts.panel import Panel, SideBySide, paragraph, set_text
from napari_spi.plugin.widgets.acquire_pages import AlignPage, ExportPage, RigPage, RunPage, Session
from napari_spi.workflows.acquire import rig_file
from napari_spi.workflows.acquire.plan import duration_text, expected_seconds

_LIVE_MS = 100
_LIVE_WHILE_BUSY_MS = 2500  # unless a preview comes first; drawing takes time from the devices
_INTRODUCTION = (
    "Records a measurement while you watch the picture form. Press Start to try the simulated "
    "rig, or choose your devices and press Connect to see their signal here."
)
_HEIGHT, _AXIS_WIDTH = 130, 48
_HISTORY = 100  # readings of a photodiode
_WARNING_S = 1.0
_WARNING_STYLE = "color: #e5534b; font-weight: bold;"


class AcquireWidget(Panel):
    """Any button that needs the rig connects it first, so Start alone gives a picture."""

    slow_imports = ("pyqtgraph", "skimage.io", "skimage.transform:resize")

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.session = Session(self)
        self.job, self.connection = self.session.job, self.session.connection
        self.job.cancel_button.setText("Stop")
        self._timer = self.timer(_LIVE_MS, self._show_live, repeat=True)
        self._build()
        self._wire()
        with suppress(SpiError):  # there are none yet, or they name a device that has gone
            self.session.show_settings(rig_file.load_rig(rig_file.remembered_path()))
        self._show_duration()
        if (run := self.run_page.existing_run()) and not run.path.exists():  # only its journal does
            self.say(f"{run.path.name} was interrupted, and its readings are safe. Press Continue.")

    def _show_live(self) -> None:
        if self._timer.isActive():
            self._timer.start()  # the next turn is a whole interval from now
        self.connect_button.setText("Disconnect" if self._is_connected() else "Connect")
        if rig := self.connection.rig:
            self.live.show_latest(rig)
        if self.connection.faults and not self.job.running:
            self.fail(self.connection.faults.pop())

    def _build(self) -> None:
        self.live = self.add(LiveSignal(self))
        self.connect_button = self.button("Connect", self._toggle_connection)
        self.add(SideBySide(self.live.level, self.connect_button, stretch=(1, 0)))
        self.rig_page, self.align_page = RigPage(self.session), AlignPage(self.session)
        self.run_page, self.export_page = RunPage(self.session), ExportPage(self.session)
        self._pages = (self.rig_page, self.align_page, self.run_page, self.export_page)
        self.tabs = self.add(QTabBar())
        for title, page in zip(("Rig", "Align", "Run", "Export"), self._pages, strict=True):
            self.tabs.addTab(title)
            self.add(page)
        self._show_tab(0)
        self.findings = self.add(self.session.findings, fixed=True)
        self.add(self.findings.corrections)
        self.duration = self.add(paragraph(""), fixed=True)
        self.start_button = self.button("Start", self.run_page.start, "Record a new run.")
        self.resume_button = self.button(
            "Continue", self.run_page.resume, "Add to the Run tab's file, up to the rate set there."
        )
        paused = self.session.paused
        self.pause_button = self.button("Pause", lambda: self._pause(not paused.is_set()))
        self.add(SideBySide(self.start_button, self.resume_button, self.pause_button), fixed=True)
        self.add(self.job, fixed=True)
        self._show_busy(False)

    def _wire(self) -> None:
        session = self.session
        self.tabs.currentChanged.connect(self._show_tab)
        self.job.started.connect(lambda: self._show_busy(True))
        self.job.ended.connect(self.guard(lambda: self._show_busy(False)))
        self.closed.connect(self.connection.end)
        self.destroyed.connect(self.connection.end)
        self._timer.start()
        for form in (session.placement, session.timing, session.plan):
            form.changed.connect(self.guard(self._adjust))
        session.pattern.native.currentIndexChanged.connect(self.guard(self._adjust))
        session.changed.connect(self._show_duration)
        self.run_page.started.connect(lambda: self.pause_button.setEnabled(True))
        self.run_page.previewed.connect(self.guard(self._show_live))  # in the same repaint
        self.run_page.file.textChanged.connect(self._offer_resume)

    def _show_tab(self, index: int) -> None:
        for number, page in enumerate(self._pages):
            page.setVisible(number == index)

    def _show_busy(self, busy: bool) -> None:
        for control in (*self._pages, self.connect_button, self.start_button):
            control.setEnabled(not busy)
        self._offer_resume()
        self.pause_button.setEnabled(False)
        self._pause(False)
        self._timer.setInterval(_LIVE_WHILE_BUSY_MS if busy else _LIVE_MS)
        if self.connection.rig is None:
            self.live.clear()

    def _offer_resume(self) -> None:
        self.resume_button.setEnabled(not self.job.running and bool(self.run_page.existing_run()))

    def _show_duration(self) -> None:
        try:
            plan = self.session.plan.settings()
            seconds = duration_text(expected_seconds(plan, self.session.settings()))
            self.duration.setText(f"{plan.count} patterns take {seconds} or more.")
        except SpiError as error:
            self.duration.setText(str(error))

    def _adjust(self) -> None:
        self._show_duration()
        if self.connection.rig and not self.job.running:
            frame = alignment_frame(self.session.pattern.value, self.session.plan.settings().shape)
            self.connection.show_soon(self.session.settings(), frame)
        elif self.session.pattern.value != TEST_PATTERNS[0]:
            self.say("Press Connect to show the test pattern.")

    def _is_connected(self) -> bool:
        """Whether the rig that the Rig tab describes is the connected one."""
        return self.connection.rig is not None and not self.session.outdated

    def _toggle_connection(self) -> None:
        if self._is_connected():
            self.job.start(self.connection.close)
        else:
            pattern, ready = self.session.pattern.value, self.session.connector()
            self.job.start(ready, lambda rig: self._show_connected(rig, pattern))

    def _show_connected(self, rig: Rig, pattern: str) -> None:
        self.session.pattern.value = pattern
        rows, cols = rig.modulator.shape
        self.say(
            f"Connected to the {rig.modulator.title} ({cols}×{rows}) and the {rig.detector.title}."
        )

    def _pause(self, paused: bool) -> None:
        (self.session.paused.set if paused else self.session.paused.clear)()
        self.pause_button.setText("Go on" if paused else "Pause")


class LiveSignal(QStackedWidget):
    """A `plot` of the newest spectrum or of the last readings. Their `level` is placed apart."""

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self.setFixedHeight(_HEIGHT)
        self._panel, self.level = panel, paragraph("")
        self.addWidget(introduction := paragraph(_INTRODUCTION))
        introduction.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._history: deque[float] = deque(maxlen=_HISTORY)
        self._reading: np.ndarray | None = None
        self._warn_until = 0.0
        self.clear()

    @cached_property
    def plot(self) -> Any:
        from napari_spi.plugin.parts.plot import Plot  # slow to import

        plot = Plot(self._panel, height=_HEIGHT)
        plot.legend.setVisible(False)
        plot.getAxis("left").setWidth(_AXIS_WIDTH)  # which would not grow with the signal
        self.addWidget(plot)
        return plot

    def clear(self) -> None:
        self._history.clear()
        self._reading = None
        self.setCurrentIndex(0)
        set_text(self.level, "Not connected.")

    def show_latest(self, rig: Rig) -> None:
        reading, detector = rig.latest, rig.detector
        if reading is None or reading is self._reading:
            return
        self._reading = reading
        if len(reading) == 1:
            self._history.append(reading[0])
        y = np.array(self._history) if len(reading) == 1 else reading
        unknown = detector.wavelengths is None or len(reading) == 1
        x = np.arange(len(y)) if unknown else np.asarray(detector.wavelengths)
        self.plot.show_curves({"signal": (x, y)})
        self.setCurrentWidget(self.plot)
        if saturated := np.count_nonzero(reading >= detector.full_scale):
            where = f" in {saturated} of {len(reading)} bands" if len(reading) > 1 else ""
            set_text(self.level, f"Saturated{where}: lower the exposure.", _WARNING_STYLE)
            self._warn_until = time.monotonic() + _WARNING_S
        elif time.monotonic() > self._warn_until:
            limit = f" of {detector.full_scale:.5g}" if np.isfinite(detector.full_scale) else ""
            word = "Peak" if len(reading) > 1 else "Signal"
            set_text(self.level, f"{word}: {reading.max():.5g}{limit}")
