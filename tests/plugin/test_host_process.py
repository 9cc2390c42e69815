"""The plugin shares its process with napari and other plugins, and changes none of its settings."""

import subprocess
import sys

# In a new process, so that the widgets and torch are imported for the first time.
SCRIPT = """
import gc, sys, time
from pathlib import Path
from pkgutil import resolve_name

from napari.components import ViewerModel
from npe2 import PluginManifest
from qtpy.QtWidgets import QApplication

app, viewer, folder = QApplication([]), ViewerModel(), Path(sys.argv[1])


def state():
    return gc.get_freeze_count(), gc.isenabled(), sys.getswitchinterval(), tuple(sys.meta_path)


def run(widget, button):
    button.click()
    while widget.job.running:
        seen.add(state())
        app.processEvents()
        time.sleep(0.005)
    seen.add(state())
    assert not widget.status.styleSheet(), widget.status.text()


seen = {before := state()}
for command in PluginManifest.from_distribution("napari-spi").contributions.commands:
    resolve_name(command.python_name)
    seen.add(state())

from napari_spi.plugin.parts.job import wait_for
from napari_spi.plugin.widgets.acquire import AcquireWidget
from napari_spi.plugin.widgets.reconstruct import GanWidget
from napari_spi.workflows.acquire import run_file

run_file.remembered_path = lambda: folder / "rig.json"
seen.add(wait_for(state, "Reading"))
acquire = AcquireWidget(viewer)
acquire.plan.set_values({"size": 16, "rate": 0.5})
acquire.file.setText(str(folder / "run"))
run(acquire, acquire.start_button)
acquire.closed.emit()
gan = GanWidget(viewer)
gan.form.set_values({"iterations": 2})
assert "torch" not in sys.modules, "opening a widget must not load torch"
run(gan, gan.job.button)
assert "torch" in sys.modules
assert seen == {before}, seen
"""


def test_imports_and_jobs_leave_the_interpreter_alone(tmp_path):
    done = subprocess.run([sys.executable, "-c", SCRIPT, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
