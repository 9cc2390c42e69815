"""The part of the Acquire widget that shows a live picture, and records it."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import Empty, Full, Queue
from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QSlider

from napari_spi.data import Measurement, Picture
from napari_spi.hardware.registry import SIMULATED
from napari_spi.hardware.rig import Rig
from napari_spi.hardware.simulated import MOST_DEFOCUS
from napari_spi.plugin import layers
from napari_spi.plugin.parts.controls import SettingsForm
from napari_spi.plugin.parts.findings import WARNING_STYLE
from napari_spi.plugin.parts.job import Job
from napari_spi.plugin.parts.panel import Column, Paragraph, SideBySide, labelled
from napari_spi.workflows.acquire.live import LiveFrame, LiveSettings, LiveView

if TYPE_CHECKING:
    from napari_spi.plugin.widgets.acquire_rig import RigPanel

_POLL_MS = 4
_STEPS_PER_PERCENT = 10
_CONTRAST_SLACK = 0.1  # of the range, so that the picture does not flicker
_LABELS = {"size": "Live size", "rate": "Live rate (%)", "colour": "Live colour"}


class LiveControls(Column):
    """Starts and stops the view as the panel's job. Its `form` is placed apart.

    `folder` gives the place for what is recorded.
    """

    def __init__(self, panel: "RigPanel", folder: Callable[[], Path]) -> None:
        super().__init__()
        self._panel, self._folder = panel, folder
        self.form = SettingsForm(LiveSettings, labels=_LABELS)
        self.frame: LiveFrame | None = None  # the one on show
        self._layer: Any = None
        self._waiting: Queue[LiveFrame] = Queue(1)
        tooltip = "Loop a coarse picture, to focus and to place the sample. See the Align tab."
        self.button = panel.button("Live view", self._toggle, tooltip)
        tooltip = "Keep the live picture as a layer, and save its measurement beside the runs."
        self.record_button = panel.button("Record", self._record, tooltip)
        self.add(SideBySide(self.button, self.record_button))
        self.figures = self.add(Paragraph())
        self.focus = QSlider(Qt.Orientation.Horizontal, toolTip="The simulated rig's lens.")
        self.focus.setRange(-MOST_DEFOCUS * _STEPS_PER_PERCENT, MOST_DEFOCUS * _STEPS_PER_PERCENT)
        self.focus.valueChanged.connect(panel.guard(self._turn_lens))
        self._focus_row = self.add(labelled("Focus", self.focus))
        self.saving = self.add(Job(panel))
        self.saving.setMaximumHeight(0)  # it takes an instant
        self._timer = panel.timer(_POLL_MS, self._show_newest, repeat=True)
        panel.job.started.connect(self._show_state)
        panel.job.ended.connect(panel.guard(self._end))
        self._show_state()

    @property
    def running(self) -> bool:
        return self._timer.isActive()

    def _toggle(self) -> None:
        panel = self._panel
        if self.running:
            panel.job.cancel()
            return
        settings, self._field = self.form.settings(), panel.plan.settings().shape
        defocus = panel.settings().detector_options.get("defocus", 0)
        with QSignalBlocker(self.focus):
            self.focus.setValue(round(defocus * _STEPS_PER_PERCENT))
        view = partial(LiveView, settings=settings, field=self._field)
        work = partial(self._follow, panel.connector(), view)
        self.frame, self._waiting = None, Queue(1)
        self.figures.show_text("Waiting for the first picture…")
        self._timer.start()
        panel.job.start(work)

    def _follow(self, ready: Callable[[], Rig], view: Callable[[Rig], LiveView]) -> None:
        """Stay one picture ahead of the window, so that the rate is the one on the screen."""
        with closing(view(ready()).frames()) as frames:
            for frame in frames:
                with suppress(Full):  # the window is busy, or gone
                    self._waiting.put(frame, timeout=0.5)

    def _show_newest(self) -> None:
        try:
            frame = self._waiting.get_nowait()
        except Empty:
            return
        viewer, earlier = self._panel.viewer, self._layer
        first, self.frame = self.frame is None, frame
        if first or earlier not in viewer.layers:
            forming = replace(frame.picture, metadata={layers.PREVIEW: True})
            self._layer = self._show(forming, "live", earlier)
            layers.bring_to_front(viewer, self._layer)
            self._show_state()
            if self._layer is not earlier:
                viewer.reset_view()
        else:
            _repaint(self._layer, frame.picture.data)
        doubts = frame.picture.doubts
        self.figures.show_text(" ".join([str(frame), *doubts]), WARNING_STYLE * bool(doubts))

    def _show(self, picture: Picture, name: str, layer: Any = None) -> Any:
        """Show a copy of the picture, as large as the run's will be."""
        data, settings, _ = shown = layers.layer_data(
            replace(picture, data=picture.data.copy()), name
        )
        settings |= layers.stretch(data.shape, self._field)
        return layers.place(self._panel.viewer, shown, layer)

    def _end(self) -> None:
        panel, frame = self._panel, self.running and self.frame
        self._timer.stop()
        self._show_state()
        if frame and panel.viewer_open and self._layer in panel.viewer.layers:
            self._show(frame.picture, "live", self._layer)  # which is no longer forming

    def _show_state(self) -> None:
        panel, running = self._panel, self.running
        self.button.setText("Stop live view" if running else "Live view")
        self.button.setEnabled(running or not panel.job.running)
        self.record_button.setEnabled(self.frame is not None and self.button.isEnabled())
        self.figures.setVisible(running)
        self._focus_row.setVisible(running and panel.detector.name.value == SIMULATED)

    def _turn_lens(self) -> None:
        percent = self.focus.value() / _STEPS_PER_PERCENT
        self._panel.detector.form.set_values({"defocus": percent})  # for the runs to come
        if rig := self._panel.connection.rig:
            rig.defocus(percent)

    def _record(self) -> None:
        if (frame := self.frame) is None:
            return

        def done(saved: tuple[Path, Measurement]) -> None:
            path, measurement = saved
            viewer, shown = self._panel.viewer, layers.layer_data(measurement, path.stem)
            shown[1]["visible"] = False
            layers.place(viewer, shown, None)
            self._show(frame.picture, f"{path.stem} picture")
            if self.running and self._layer in viewer.layers:
                layers.bring_to_front(viewer, self._layer)
            self._panel.say(" ".join([f"Saved {path}.", *measurement.doubts]))

        self.saving.start(partial(frame.save, self._folder() / "live-1.spi"), done)


def _repaint(layer: Any, data: np.ndarray) -> None:
    """Fill in the next picture; to assign `layer.data` would take longer than to reconstruct it."""
    layer.data[...] = data
    limits = layers.black_and_white(data, layer.rgb)
    if not np.allclose(limits, layer.contrast_limits, 0, _CONTRAST_SLACK * np.ptp(limits)):
        layer.contrast_limits = limits
    layer.refresh(thumbnail=False, highlight=False, extent=False)
