"""A run as the viewer sees it: a picture that forms, and then its measurement."""

import time
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.data.measurement import Measurement
from napari_spi.data.pictures import Picture, Reconstruction
from napari_spi.errors import SpiError
from napari_spi.plugin import layers
from napari_spi.plugin.layers import LayerData
from napari_spi.plugin.parts.job import Cancelled, Progress
from napari_spi.workflows.acquire.acquisition import Acquisition
from napari_spi.workflows.acquire.plan import duration_text
from napari_spi.workflows.acquire.preview import quick_picture

_POLL_S = 0.05
# Between pictures. Each repaint takes time from the devices, and later patterns change less.
_REST_S = (1.0, 2.0)


@dataclass
class RunResult:
    """What a run left, ready to be shown, and what ended it if it failed."""

    summary: str
    measurement: LayerData | None = None
    picture: LayerData | None = None
    failure: BaseException | None = None
    findings: Measurement | Reconstruction | None = None


class Recording:
    """The layers of the run at `path`. `follow` and `result` belong on a job's thread."""

    def __init__(self, viewer: Any, path: Path) -> None:
        self.path, self._viewer = path, viewer
        self._picture: Any = None
        self._measurement: Any = None

    def follow(self, make: Callable[[], Acquisition]) -> Generator[Progress, None, RunResult]:
        """Watch a run on a thread of its own, so that it never waits for a picture."""
        acquisition = make()
        with ThreadPoolExecutor(1, "acquisition") as pool:  # every wait inside has a timeout
            outcome = pool.submit(acquisition.run)
            try:
                with suppress(Cancelled):
                    yield from self._watch(acquisition, outcome)
            finally:
                if not outcome.done():
                    acquisition.rig.stop.set()
        advice = "Next," if acquisition.done == acquisition.total else "Press Continue, or"
        summary = f"{acquisition.summary()} {advice} open Reconstruct."
        return replace(self.result(summary, acquisition.measurement), failure=outcome.exception())

    def result(self, summary: str, measurement: Measurement | None) -> RunResult:
        result = RunResult(summary, findings=measurement)
        if measurement is not None:
            for finding in (*measurement.corrections, *measurement.doubts):  # shown apart
                result.summary = result.summary.replace(f" {finding}", "")
            result.measurement = layers.layer_data(measurement, self.path.stem)
            with suppress(SpiError, MemoryError):  # Reconstruct can bin a cube that is too large
                result.findings = picture = quick_picture(measurement)
                result.picture = self._layer_data(picture)
        return result

    def show_preview(self, picture: LayerData) -> None:
        """Show the picture so far, unless the user has deleted its layer."""
        if self._picture is None or self._picture in self._viewer.layers:
            self._show_picture(picture)

    def show_result(self, result: RunResult) -> None:
        if result.picture:
            self._show_picture(result.picture)
        elif self._picture is not None:  # the last preview is all that there will be
            self._picture.metadata[layers.KEY].metadata.pop(layers.PREVIEW, None)
        if result.measurement:
            result.measurement[1]["visible"] = result.picture is None
            self._measurement = layers.place(self._viewer, result.measurement, self._measurement)
            self._viewer.layers.selection.active = self._measurement

    def forget_deleted_picture(self) -> None:
        """Let the next preview have a new layer."""
        if self._picture not in list(self._viewer.layers):
            self._picture = None

    def _watch(self, run: Acquisition, outcome: Future[Any]) -> Generator[Progress]:
        began, due, drawn = time.monotonic(), 0.0, 0
        pending: list[LayerData] = []  # a picture, offered until the window is ready for it
        while not outcome.done():
            elapsed, paused = time.monotonic() - began, run.paused.is_set()
            if pending or elapsed >= due or paused:
                # The picture is made first, so that it shares one repaint with the progress.
                if not pending and run.preview and len(run.preview) > drawn:
                    drawn = len(run.preview)
                    with suppress(SpiError, MemoryError):  # which must not end the run
                        picture = replace(run.preview.picture(), metadata={layers.PREVIEW: True})
                        pending = [self._layer_data(picture)]
                yield Progress(run.done / run.total, _state(run), pending.pop if pending else None)
                due = elapsed + np.clip(elapsed / 4, *_REST_S) if drawn and not paused else 0
            wait([outcome], _POLL_S)

    def _layer_data(self, picture: Picture) -> LayerData:
        return layers.layer_data(picture, f"{self.path.stem} picture")

    def _show_picture(self, picture: LayerData) -> None:
        first = self._picture is None
        self._picture = layers.place(self._viewer, picture, self._picture)
        if first:
            self._viewer.reset_view()


def _state(run: Acquisition) -> str:
    if run.done == run.total:
        state = "Saving…"
    elif run.paused.is_set():
        state = "Paused."
    elif (left := run.seconds_left) is None:
        state = "Checking the rig…"
    else:
        state = f"{duration_text(left)} to go."
    return f"{run.done} of {run.total} patterns. {state}"
