"""Each feature in napari's window, from a cold start, at the usual size and at ten times that.

Needs a display. `python -m benchmarks.widgets` writes the manual's table. With keys of `FEATURES`
after it, such as `import acquire`, it only prints their rows.

Each row gets a new process, in which napari is up but has not yet imported the plugin. The widget
is opened as the menu does, given its input, and started 0.3 s later by a click or a dropped file.
The clock runs from that action until a new picture or the answer is drawn, and on to the end of the
work. A freeze is the longest gap between the beats of a 5 ms timer, from the start of the pause.
The same widget then gets ten times the values, on sides that are no power of two, whose patterns
have no quick inverse. Work that goes on for long is cancelled, and has no end. napari's own first
image is the least that a picture costs in an empty viewer.

Python keeps its bytecode, as after pip; a first process, which is not timed, writes any that is
missing.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import napari
import numpy as np
from napari._app_model import get_app_model
from qtpy.QtCore import QEventLoop, QMimeData, QPointF, Qt, QTimer, QUrl
from qtpy.QtGui import QDropEvent
from qtpy.QtWidgets import QApplication, QPushButton

from benchmarks.gauges import table_head, table_row, write_table

COLUMNS = ("First picture", "End", "Freeze")
PAUSE, SECONDS_OF_WORK = 0.3, 1  # before the action; and before Cancel, from the first picture
SIDES = {1: 64, 10: 202}  # of a cube, a video or a run; a still picture has twice that
clock = time.perf_counter


def wait(until=lambda: True, seconds=0.0):
    """Run the event loop until the condition holds, and for at least so long."""
    loop, timer, end = QEventLoop(), QTimer(interval=5), clock() + seconds
    timer.timeout.connect(lambda: loop.quit() if clock() >= end and until() else None)
    timer.start()
    loop.exec()


def drawn():
    """Return the time once everything that is waiting has been drawn."""
    for _ in range(2):
        QApplication.processEvents()
    return clock()


def button(widget, start):
    return next(one for one in widget.findChildren(QPushButton) if one.text().startswith(start))


def jobs():
    """Return those that run, without being the first to import the plugin."""
    return list(getattr(sys.modules.get("napari_spi.plugin.parts.job"), "_unfinished", {}).values())


def write_inputs(folder, side):
    """Write two captures, two measurements and a cube, of scenes that nothing was tuned to."""
    import napari_spi as spi
    from benchmarks import unseen
    from tests.captures import exposed, traced

    def measured(scene, rate, **known):
        patterns = spi.Patterns.hadamard(scene.shape[-1], rate)
        return spi.simulate(scene, patterns, snr_db=30, **known)

    folder.mkdir()
    size = 2 ** round(np.log2(side))
    patterns = spi.Patterns.hadamard(size, (side / size) ** 2 / 2, order="cake-cutting")
    readings = exposed(unseen.picture("portrait", size), patterns, snr_db=30)
    np.savetxt(folder / "capture.txt", readings, "%.6g")
    trace = traced(readings, noise=1e-3)
    np.savetxt(folder / "trace.txt", np.c_[trace.time, trace.data.T], "%.9g")
    spi.save(folder / "grey.spi", measured(unseen.picture("portrait", 2 * side), 0.25))
    wide = unseen.picture("terrain", side + 16)
    pan = np.stack([wide[:side, n : n + side] for n in range(16)])
    spi.save(folder / "video.spi", measured(pan, 0.1, times=np.arange(16) / 10))
    signals = measured(unseen.cube(side, 512), 0.2, wavelengths=np.linspace(900, 1600, 512))
    spi.save(folder / "cube.spi", cube := spi.reconstruct(signals, "tv"))
    spectra = {f"{n}": (cube.wavelengths, cube.data[:, n, n]) for n in (8, 24, 40)}
    spi.add_to_library(folder / "library.json", spectra)


class Bench(NamedTuple):
    """What a feature's `prepare` works with."""

    viewer: napari.Viewer
    widget: object
    folder: Path
    side: int

    def load(self, name):
        import napari_spi as spi
        from napari_spi.plugin import layers

        return layers.show(self.viewer, spi.read(self.folder / f"{name}.spi"), name)

    def drop(self, name):
        files = QMimeData()
        files.setUrls([QUrl.fromLocalFile(str(self.folder / name))])
        how = Qt.DropAction.CopyAction, files, Qt.MouseButton.LeftButton, Qt.KeyboardModifier(0)
        self.viewer.window._qt_viewer.dropEvent(QDropEvent(QPointF(), *how))


def press(name, bench, **values):
    bench.load(name)
    if values:
        bench.widget.form.set_values(values)
    return bench.widget.job.button.click


def drop_capture(bench, name="capture.txt"):
    return partial(bench.drop, name)


def acquire(bench):
    bench.widget.file.setText(str(bench.folder / "run.spi"))
    bench.widget.plan.set_values({"size": bench.side})
    return bench.widget.start_button.click


def live(bench):
    from tests.hardware.rigs import quick_settings

    bench.widget.show_settings(quick_settings())
    bench.widget.view.form.set_values({"size": bench.side // 2})
    return bench.widget.view.button.click


def simulate(bench):
    bench.widget.form.set_values({"size": 2 * bench.side})
    return bench.widget.job.button.click


def error_bars(bench):
    press("grey", bench)()
    wait(lambda: not jobs())
    return bench.widget.errors_button.click


def identify(bench):
    bench.widget.file.value = str(bench.folder / "library.json")
    return press("cube", bench)


def classify(bench):
    bench.load("cube")
    bench.widget.tool.setCurrentIndex(1)
    bench.widget.paint()
    for label in (1, 2, 3):
        bench.widget.painted.layer.paint((label * bench.side // 4,) * 2, label)
    return partial(bench.widget.train, str(bench.folder / "classifier.json"))


def significance(bench):
    bench.load("cube")
    bench.widget.draw()
    return partial(bench.viewer.layers[-1].add_rectangles, [np.array([[8, 8], [16, 16]])])


def export(text, bench):
    bench.load("cube")
    bench.widget.ask_save_path = lambda name, _: str(bench.folder / name)
    return button(bench.widget, text).click


def save_project(bench):
    from napari_spi.plugin import projects

    shown = [bench.load(name).as_layer_data_tuple() for name in ("grey", "cube")]
    return partial(projects.save_project, bench.folder / "project.spip", shown, bench.viewer)


def open_project(bench):
    save_project(bench)()
    bench.viewer.layers.clear()
    return partial(bench.drop, "project.spip")


def compare(bench):
    bench.widget.choices.form.set_values({"size": bench.side})
    return bench.widget.job.button.click


class Feature(NamedTuple):
    title: str
    command: str | None  # of napari.yaml, for the widget that is open beforehand
    prepare: Callable[[Bench], Callable[[], object]]  # returns the user's action
    ends: bool = True
    grows: bool = True  # or else it refuses ten times the size
    adds_picture: bool = True  # or else its first answer is its last


def add_image(bench):
    return partial(bench.viewer.add_image, np.eye(2 * bench.side))


FEATURES = {
    "napari": Feature("napari alone, adding an image", None, add_image),
    "import": Feature("Import, a dropped capture of 4,096 readings", "import", drop_capture),
    "drop": Feature("The same, with no widget open", None, drop_capture),
    "trace": Feature(
        "Import, its trace of 83,000 samples", "import", partial(drop_capture, name="trace.txt")
    ),
    "acquire": Feature("Acquire, simulated rig, 64²", "acquire", acquire, ends=False),
    "live": Feature("Live view, quick simulated rig, 32²", "acquire", live, ends=False),
    "simulate": Feature("Simulate, 128²", "simulate", simulate),
    "reconstruct": Feature("Reconstruct, 128²", "reconstruct", partial(press, "grey")),
    "errors": Feature("Its error bars", "reconstruct", error_bars),
    "video": Feature("Reconstruct, 16 frames of 64²", "reconstruct", partial(press, "video")),
    "gan": Feature("`gan`, 128²", "gan", partial(press, "grey"), ends=False, grows=False),
    "prepare": Feature("Smooth a cube of 512 × 64²", "prepare", partial(press, "cube", smooth=30)),
    "map": Feature("Map a line", "map", partial(press, "cube", low=1150, high=1270)),
    "discover": Feature("Unmix", "discover", partial(press, "cube")),
    "identify": Feature("Identify, from three spectra", "identify", identify),
    "classify": Feature("Train a classifier, and apply it", "identify", classify),
    "significance": Feature("Is it real?", "significance", significance, adds_picture=False),
    "figure": Feature("Save a figure", "export", partial(export, "Save fig"), adds_picture=False),
    "report": Feature("Save a report", "export", partial(export, "Save rep"), adds_picture=False),
    "save": Feature("Save a project", "workbench", save_project, adds_picture=False),
    "open": Feature("Open it", "workbench", open_project),
    "compare": Feature("Compare, the default study at 64²", "compare", compare),
}


def require_success(widget):
    if widget and widget.status.styleSheet():
        sys.exit(widget.status.text())


def act(feature, bench):
    """Return the seconds to the first picture and to the end, and the longest freeze."""
    if bench.widget:
        bench.widget.clear_error()
    action, stack = feature.prepare(bench), bench.viewer.layers
    beats, heart, acted = [drawn()], QTimer(interval=5), []
    heart.timeout.connect(lambda: beats.append(clock()))
    heart.start()

    def idle():
        panels = bench.viewer.window.dock_widgets.values()
        timers = (getattr(getattr(one, "tool", one), "_timer", None) for one in panels)
        pending = feature.ends and any(timer and timer.isActive() for timer in timers)
        return not (jobs() or pending)

    def pictured():
        require_success(bench.widget)
        return any(one.visible and one not in earlier for one in stack)

    wait(idle, seconds=PAUSE)
    earlier, started = list(stack), clock()
    QTimer.singleShot(0, lambda: acted.append(action()))  # from the event loop, as a user's is
    wait(lambda: acted and (pictured() or (idle() and not feature.adds_picture)))
    first = drawn()
    wait(idle) if feature.ends else wait(seconds=SECONDS_OF_WORK)
    end = drawn()
    freeze = np.diff([*beats, end]).max()
    require_success(bench.widget)
    for job in jobs():
        job.cancel()
    wait(idle)
    return (first - started) * feature.adds_picture, (end - started) * feature.ends, freeze


def measure(feature, folder):
    viewer = napari.Viewer()
    viewer.window.resize(1366, 740)
    wait(seconds=PAUSE)
    widget, seconds, started = None, [0], clock()
    if feature.command:
        get_app_model().commands.execute_command(f"napari-spi.{feature.command}").result()
        seconds, widget = [drawn() - started], next(iter(viewer.window.dock_widgets.values()))
    for times, side in SIDES.items():
        bench = Bench(viewer, widget, folder / str(times), side)
        seconds += act(feature, bench) if feature.grows or times == 1 else [0] * len(COLUMNS)
        viewer.layers.clear()
    print(table_row(feature.title, *(f"{value:.2f}" if value else "" for value in seconds)))


def row_of(key, folder):
    # Acquire remembers its rig, which must replace neither the user's nor the next row's.
    home = tempfile.mkdtemp(dir=folder)
    settings = {"XDG_CONFIG_HOME": home, "WIN_PD_OVERRIDE_LOCAL_APPDATA": home}
    settings["PYTHONDONTWRITEBYTECODE"] = ""
    arguments = [sys.executable, "-X", "utf8", "-m", __spec__.name, "--in", folder, key]
    return subprocess.check_output(arguments, env=os.environ | settings, timeout=120).decode()


def import_everything():
    from importlib import import_module
    from pkgutil import walk_packages

    napari.Viewer().add_image(np.eye(2))
    package = import_module("napari_spi.plugin")
    own = [module.name for module in walk_packages(package.__path__, "napari_spi.plugin.")]
    ahead = ("pandas", "skimage.io", "skimage.transform._warps", "scipy.signal", "sklearn.cluster")
    for name in (*own, *ahead, "matplotlib.backends.backend_pdf", "h5py", "torch"):
        import_module(name)


def main(keys):
    lines = [table_head("Seconds", "Open", *COLUMNS, *(f"×10: {one.lower()}" for one in COLUMNS))]
    print(*lines, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for times, side in SIDES.items():
            write_inputs(Path(folder, str(times)), side)
        row_of("bytecode", folder)
        for key in keys or FEATURES:
            lines.append(row_of(key, folder).strip())
            print(lines[-1], flush=True)
    if not keys:
        write_table("widgets", lines)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--in"]:
        _, _, folder, key = sys.argv
        import_everything() if key == "bytecode" else measure(FEATURES[key], Path(folder))
        sys.stdout.flush()
        os._exit(0)  # tearing napari down takes seconds, and is not what is measured
    main(sys.argv[1:])
