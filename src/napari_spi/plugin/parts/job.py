"""Work in the background, with progress, previews and Cancel."""

import sys
import sysconfig
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import invalidate_caches
from importlib.metadata import requires
from pathlib import Path
from typing import Any, TypeVar

from qtpy.QtCore import QEventLoop, QMetaObject, QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QApplication, QMainWindow, QProgressBar, QProgressDialog

from napari_spi import installing
from napari_spi.errors import NotInstalled, SpiError, needing_networks
from napari_spi.plugin.parts.loading import load
from napari_spi.plugin.parts.panel import Column, Panel, SideBySide

_POLL_MS = 15
_DIALOG_AFTER_MS = 400
# Any repaint redraws napari's canvas too and holds the interpreter, which stalls the work. That is
# also why the bar counts seconds, instead of sweeping, while the progress is unknown.
_REPAINT_SECONDS = 0.25
_REST_PER_PREVIEW = 8  # times the processor time that making or showing it took
_LONGEST_REST_SECONDS = 1.0

T = TypeVar("T")
Work = Generator[Any, None, Any] | Callable[[], Any]

# Nothing else holds on to a job whose dock has closed, and it still has a result to show.
_unfinished: dict[threading.Event, "Job"] = {}


class Cancelled(BaseException):
    """Raised inside a job's generator, at its `yield`. Catch it to return a partial result."""


@dataclass(frozen=True)
class Progress:
    """What a job's generator may yield instead of a bare fraction.

    `preview` is called in the worker, and only when the window is ready for another picture; it
    must return a copy. With `wait` the work goes on only once that is on the screen, since for
    work that fills every core, taking turns with the window is quicker for both.
    """

    fraction: float | None = None
    text: str = ""
    preview: Callable[[], Any] | None = None
    wait: bool = False


class Job(Column):
    """A start button, a progress bar and Cancel, for one piece of work at a time.

    The button calls `action`, which reads the controls and calls `start`. With no `text` there
    is no start button, and the row shows only while it runs. The work must never touch Qt.
    Work that waits, or has no `yield`, can watch the event `cancelled`.
    """

    started = Signal()
    ended = Signal()  # however it went

    def __init__(
        self, panel: Panel, text: str = "", action: Callable[[], object] | None = None
    ) -> None:
        self.cancelled = threading.Event()
        self._panel = panel
        self._worker: _Worker | None = None
        self._turns: Iterator[bool] = iter(())
        self.button = panel.button(text, action or (lambda: None))
        self.bar = QProgressBar()
        self.cancel_button = panel.button("Cancel", self.cancel)
        self._progress = SideBySide(self.bar, self.cancel_button, stretch=(1, 0))
        tip = "About 200 MB to download, or several GB on Linux with an NVIDIA GPU."
        self.install_button = panel.button("Install PyTorch, and run", self._install, tip)
        super().__init__(
            self._progress, self.install_button, self.button
        )  # in this order, so that the button stays put
        self.setProperty("transient", not text)
        self.button.setVisible(bool(text))
        self._timer = QTimer(self, interval=_POLL_MS)
        self._timer.timeout.connect(panel.guard(self._poll))
        panel.closed.connect(self.cancel)
        self._show_running(False)

    @property
    def running(self) -> bool:
        return self._worker is not None

    def start(
        self,
        work: Work,
        done: Callable[[Any], object] | None = None,
        preview: Callable[[Any], object] | None = None,
        *,
        adding: Callable[[Any], Iterable[object]] = lambda _: (),
    ) -> None:
        """Run a generator or a function in a thread, unless this job is running already.

        A generator yields fractions or `Progress`. `done` gets its return value, on the GUI
        thread. After Cancel, `done` is called only if the work still returns a value.

        napari is slow to add a layer. For several, give the generator `adding`: it gets the value
        before `done` does, also on the GUI thread, and the window has a turn at each `yield`.
        """
        if self.running:
            return
        self.cancelled.clear()
        _unfinished[cancelled := self.cancelled] = self
        # Only while it runs: PyQt before 6.12 would call this after its garbage collection.
        self._watch = self.destroyed.connect(lambda: _abandon(cancelled))
        self._done, self._preview = done, preview
        self._start_time = self._next_repaint = time.perf_counter()
        self._worker = _Worker(work, self.cancelled, self._panel.slow_imports)
        self._turns = self._worker.turns(adding)
        self._show_running(True)
        self._timer.start()
        self._worker.start()
        self.started.emit()

    def cancel(self) -> None:
        """Ask the work to stop at its next `yield`."""
        if self.running:
            self.cancelled.set()
            self.cancel_button.setEnabled(False)
            self._panel.say("Stopping…")

    def _install(self) -> None:
        self.start(_install_networks(), lambda _: self._panel.soon(self.button.click))

    def _poll(self) -> None:
        if (worker := self._worker) is None:
            return
        if not worker.is_alive():
            if not (self._panel.viewer_open and next(self._turns, False)):
                self._finish(worker.outcome)
        elif self._panel.viewer_open:
            if worker.previews or time.perf_counter() >= self._next_repaint:
                self._show_progress(worker)
            if worker.previews and self._preview:
                try:
                    with worker.pacing():
                        self._preview(worker.previews[0])
                finally:
                    worker.previews.clear()
            else:
                worker.drawn.set()

    def _show_progress(self, worker: "_Worker") -> None:
        now, fraction, text = time.perf_counter(), worker.latest.fraction, worker.latest.text
        # A little later than the next preview, if there is one, so that it sets the pace.
        rest = _LONGEST_REST_SECONDS if worker.previews else _REPAINT_SECONDS
        self._next_repaint = now + 1.2 * rest
        label = f"{now - self._start_time:.0f} s" if fraction is None else "%p %"
        percent = round(100 * (fraction or 0))
        if (label, percent) != (self.bar.format(), self.bar.value()):
            # Left enabled, the bar repaints the whole window at once and stalls every worker.
            self.bar.setUpdatesEnabled(False)
            self.bar.setFormat(label)
            self.bar.setValue(percent)
            self.bar.setUpdatesEnabled(True)
        if text and not self.cancelled.is_set():
            self._panel.say(text)

    def _finish(self, outcome: Future[Any]) -> None:
        self._timer.stop()
        QObject.disconnect(self._watch)
        del _unfinished[self.cancelled]
        self._worker, self._turns = None, iter(())
        self._show_running(False)
        self._panel.say("Cancelled." if outcome.cancelled() else "")
        done, self._done, self._preview = self._done, None, None
        try:
            if not outcome.cancelled():
                value = outcome.result()
                if done and self._panel.viewer_open:
                    done(value)
        except NotInstalled:
            self.install_button.show()
            raise
        finally:
            self.ended.emit()

    def _show_running(self, running: bool) -> None:
        self.button.setEnabled(not running)
        self.bar.reset()
        self.install_button.hide()
        self._progress.setVisible(running)
        self.cancel_button.setEnabled(running)


def _abandon(cancelled: threading.Event) -> None:
    cancelled.set()
    del _unfinished[cancelled]


def _install_networks() -> Generator[Progress]:
    wanted = installing.among(requires("napari-spi") or (), installing.NETWORKS)
    try:
        installing.check_paths(Path(sysconfig.get_path("purelib")), wanted)
        with closing(installing.pip(sys.executable, "install", wanted)) as lines:
            for line in lines:
                # Ending pip while it writes would leave half a library.
                if line.startswith("Installing collected"):
                    deque(lines, maxlen=0)
                yield Progress(text=line.strip()[:80])
    except installing.InstallError as error:
        raise SpiError(str(error)) from error
    invalidate_caches()


def wait_for(work: Callable[[], T], text: str) -> T:
    """Return `work()`, for a caller that must have it at once, such as one of napari's readers.

    The window keeps drawing meanwhile, takes no input, and shows `text` if it takes long.
    """
    if QApplication.instance() is None or threading.current_thread() is not threading.main_thread():
        return work()
    windows = (one for one in QApplication.topLevelWidgets() if isinstance(one, QMainWindow))
    dialog = QProgressDialog(text, None, 0, 0, next(filter(QMainWindow.isVisible, windows), None))
    dialog.setWindowModality(Qt.WindowModality.ApplicationModal)
    dialog.setMinimumDuration(_DIALOG_AFTER_MS)
    dialog.setValue(0)
    loop = QEventLoop()
    end = partial(QMetaObject.invokeMethod, loop, "quit", Qt.ConnectionType.QueuedConnection)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(load)
        outcome = pool.submit(work)
        outcome.add_done_callback(lambda _: end())
        loop.exec(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
    dialog.reset()
    dialog.deleteLater()
    return outcome.result()


class _Worker(threading.Thread):
    """Leaves its state in attributes for the GUI to poll, so that it may outlive any widget.

    napari's own workers skip a generator's cleanup on quitting, and swallow RuntimeError.
    """

    def __init__(self, work: Work, cancelled: threading.Event, imports: tuple[str, ...]) -> None:
        super().__init__(name="napari-spi job")
        self._work, self._cancelled, self._imports = work, cancelled, imports
        self.outcome: Future[Any] = Future()
        self.latest = Progress()
        self.previews: list[Any] = []  # at most one, until it has been shown
        self._next_preview = 0.0
        self.drawn = threading.Event()  # set whenever the GUI has found no preview to show

    def run(self) -> None:
        try:
            with needing_networks():
                load(self._imports)
                work = self._work
                self.outcome.set_result(
                    self._follow(work) if isinstance(work, Generator) else work()
                )
        except Cancelled:
            self.outcome.cancel()
        except Exception as error:
            self.outcome.set_exception(error)

    def turns(self, adding: Callable[[Any], Iterable[object]]) -> Iterator[bool]:
        """Go through `adding` once the work has returned. A failure there is the work's."""
        if not (self.outcome.cancelled() or self.outcome.exception()):
            try:
                yield from (True for _ in adding(self.outcome.result()))
            except Exception as error:
                self.outcome = Future()
                self.outcome.set_exception(error)

    @contextmanager
    def pacing(self) -> Iterator[None]:
        """Put off the next preview, the longer the more this block costs."""
        started = time.thread_time()
        yield
        cost = time.thread_time() - started
        rest = min(max(_REPAINT_SECONDS, _REST_PER_PREVIEW * cost), _LONGEST_REST_SECONDS)
        self._next_preview = max(self._next_preview, time.perf_counter() + rest)

    def _follow(self, steps: Generator[Any, None, Any]) -> Any:
        with closing(steps):
            try:
                while True:
                    self._note(next(steps))
                    if self._cancelled.is_set() or not threading.main_thread().is_alive():
                        steps.throw(Cancelled())
            except StopIteration as stop:
                return stop.value

    def _note(self, step: Progress | float | None) -> None:
        step = self.latest = step if isinstance(step, Progress) else Progress(step)
        if step.preview and not self.previews and time.perf_counter() >= self._next_preview:
            with self.pacing():
                preview = step.preview()
            self.previews.append(preview)
            if step.wait:
                self.drawn.clear()
                self.drawn.wait(timeout=1)
