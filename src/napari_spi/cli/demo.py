"""`napari-spi demo`."""

import subprocess
import sys
from pathlib import Path

import click

from napari_spi.cli.flags import FOLDER, output_option
from napari_spi.io.saving import save
from napari_spi.methods.registry import DEFAULT_METHOD
from napari_spi.methods.run import reconstruct
from napari_spi.scenes.catalogue import make_scene
from napari_spi.workflows.acquire.naming import free_path
from napari_spi.workflows.samples import CAPTURES

_DEFAULT_FOLDER = Path("napari-spi-demo")
# Qt aborts its whole process when it finds no display, so another process has to try.
_TRY_DISPLAY = """
from qtpy.QtGui import QGuiApplication, QOpenGLContext
app = QGuiApplication([])
raise SystemExit(app.platformName() in ("offscreen", "minimal") or not QOpenGLContext().create())
"""


@click.command()
@output_option(type=FOLDER, help="Write the pictures to this folder instead of opening napari.")
def command(output: Path | None) -> None:
    """Reconstruct a simulated capture and show it in napari.

    With no display, the pictures are written to a folder. Nothing is overwritten.
    """
    attempt = [sys.executable, "-c", _TRY_DISPLAY]
    if output is None and subprocess.run(attempt, capture_output=True).returncode == 0:
        from napari_spi.plugin.samples import run_demo

        run_demo()
        return
    if output is None:
        click.echo("napari cannot open a window here (it needs a display, Qt and OpenGL).")
    capture = CAPTURES["photodiode"]
    measurement = capture.measurement()
    pictures = {method: reconstruct(measurement, method) for method in ("pinv", DEFAULT_METHOD)}
    truth = make_scene(capture.scene, measurement.patterns.shape)
    for name, picture in {"truth": truth, **pictures}.items():
        path = free_path((output or _DEFAULT_FOLDER) / f"{name}.png")
        save(path, picture)
        click.echo(f"Wrote {path}")
