"""Times every method, metric, reader and writer from Python, the command line and napari.

`python -m benchmarks.interfaces` lists them all, at the usual size and about ten times that, and
writes a summary into the manual. Followed by any of `method`, `workflow`, `metric`, `reader` and
`writer`, it runs only those, and writes nothing. `benchmarks.analysis` has the tools of analysis.

Times are CPU time with one thread for arithmetic, so other work on the computer hardly moves them.
Everything runs in this process, so imports are left out, and napari has no canvas, so drawing is
too; `benchmarks.widgets` and the last lines here time a cold start.
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import chdir, redirect_stderr
from functools import partial
from pathlib import Path

import numpy as np
from napari.components import ViewerModel
from npe2 import PluginManager
from qtpy.QtWidgets import QApplication
from threadpoolctl import threadpool_limits

import napari_spi as spi
from benchmarks import readers, unseen, widgets
from benchmarks.gauges import (
    cpu_seconds,
    figure,
    median_seconds,
    run_command,
    table_head,
    table_row,
    write_table,
)
from benchmarks.widgets import button, wait
from napari_spi.data.pictures import Picture
from napari_spi.io.dispatch import all_formats, find_format, is_ours
from napari_spi.methods.registry import method_names
from napari_spi.metrics import reference, regions
from napari_spi.metrics.signals import signal_fit
from napari_spi.plugin import layers
from napari_spi.plugin.files import write_layer
from napari_spi.plugin.widgets import drawn, metrics
from napari_spi.plugin.widgets.reconstruct import ReconstructWidget
from napari_spi.workflows.acquire.run_file import save_rig
from napari_spi.workflows.compare.withheld import try_withheld
from tests.hardware.rigs import quick_settings
from tests.tiny_model import save_tiny_model

SIDES = (64, 256)  # of a method's picture
CUBES = ((64, 512), (256, 320))  # side and bands, for the metrics
CHIEF_METHODS = ("learned", "pinv", "tv")
PATIENCE = 0.05  # seconds of repeats
FEW_STEPS = {
    "gan": {"iterations": 3},
    "gidc": {"iterations": 3},
    "pidl": {"minutes": 0.001},
    "apd": {"steps": 3, "model": "tiny-model"},
}


def command(*arguments):
    run_command(*arguments, "--overwrite")


def reconstruct_file(source, target, method="pinv", **options):
    flags = [f"--set={option}={value}" for option, value in options.items()]
    command("reconstruct", source, "-o", target, "-m", method, *flags)


def click(widget):
    """Press the widget's main button, and wait for its result."""
    widget.job.button.click()
    wait(lambda: not widget.job.running)
    assert not widget.status.styleSheet(), widget.status.text()  # which marks a failure


def open_in(viewer, path):
    with redirect_stderr(io.StringIO()):  # its progress bar
        viewer.open(path, plugin="napari-spi")


def simulated(scene):
    return spi.simulate(scene, spi.Patterns.hadamard(scene.shape[-1], 0.1), snr_db=30)


# Each of these yields a name, and its calls from Python, the command line and napari, or None.


def method_calls(large):
    measurement, viewer = simulated(unseen.picture("portrait", SIDES[large])), ViewerModel()
    spi.save("run.spi", measurement, overwrite=True)
    layers.show(viewer, measurement, "run")
    widget = ReconstructWidget(viewer)
    save_tiny_model(Path(FEW_STEPS["apd"]["model"]))
    spi.reconstruct(measurement, "pidl", **FEW_STEPS["pidl"])  # trains it
    for name in method_names():
        options = FEW_STEPS.get(name, {})
        widget.choice.value = name
        widget.form.set_values(options)
        yield (
            name,
            partial(spi.reconstruct, measurement, name, **options),
            partial(reconstruct_file, "run.spi", "result.tif", name, **options),
            partial(click, widget),
        )


def workflow_calls(large):
    """On the inputs of `benchmarks.widgets`, which times them in napari."""
    side = [*widgets.SIDES.values()][large]
    widgets.write_inputs(folder := Path(f"inputs-{side}"), side)
    cube, video = (spi.read(folder / f"{name}.spi") for name in ("cube", "video"))
    signals = simulated(unseen.cube(side, 512))
    spi.save(folder / "signals.spi", signals)
    scene, rig = unseen.picture("portrait", side), folder / "rig.json"
    spi.save(folder / "scene.spi", Picture(scene))
    save_rig(rig, quick_settings())

    def imported(name):
        readings = spi.read(folder / name)
        readings = spi.cut_trace(readings) if isinstance(readings, spi.Trace) else readings
        best = spi.detect_layouts(readings)[0]
        spi.reconstruct(spi.Measurement.from_readings(readings, best.patterns, best.encoding))

    def to_file(name, target="result.npy"):
        layout = "--size", 2 ** round(np.log2(side)), "--order=cake-cutting", "--encoding=pairs"
        flags = layout if name.endswith(".txt") else ()
        return partial(command, "reconstruct", folder / name, "-o", target, *flags)

    def expose(frames):
        return frames.reshape(len(frames), -1) @ scene.ravel()

    on_rig = "--rig", rig, "--scene", folder / "scene.spi", "--size", side, "-o", "acquired.spi"
    calls = {
        "Import readings": (partial(imported, "capture.txt"), to_file("capture.txt")),
        "Import a trace": (partial(imported, "trace.txt"), to_file("trace.txt")),
        "Acquire": (partial(spi.acquire, expose, size=side), partial(command, "acquire", *on_rig)),
        "Video": (partial(spi.reconstruct, video), to_file("video.spi")),
        "Cube with error bars": (
            lambda: spi.reconstruct(signals).uncertainty,
            to_file("signals.spi", "result.spi"),
        ),
    }
    for name, save in {"figure": spi.save_figure, "report": spi.save_report}.items():
        calls[name.title()] = (
            partial(save, "page.pdf", cube, overwrite=True),
            partial(command, name, folder / "cube.spi", "-o", "page.pdf"),
        )
    for name, pair in calls.items():
        yield name, *pair, None


def metric_calls(large):
    truth, viewer = unseen.cube(*CUBES[large]), ViewerModel()
    measurement = simulated(truth)
    result = spi.reconstruct(measurement, "pinv")
    for name, thing in {"run": measurement, "truth": spi.Cube(truth), "run pinv": result}.items():
        layers.show(viewer, thing, name)
    corners = [[[4, 4], [12, 12]], [[30, 30], [40, 40]]]
    masks = np.zeros((2, *truth.shape[1:]), bool)
    masks[0, 4:12, 4:12] = masks[1, 30:40, 30:40] = True
    in_python = {
        "Psnr": partial(reference.psnr, result, truth, data_range=1),
        "Ssim": partial(reference.ssim, result, truth, data_range=1),
        "Rmse": partial(reference.rmse, result, truth),
        "SpectralAngle": partial(reference.spectral_angle, result, truth),
        "Difference": partial(reference.difference, result, truth),
        "SignalFit": lambda: signal_fit(result, measurement).relative,
        "Withheld": partial(try_withheld, result, measurement),
        "Contrast": partial(regions.contrast_to_noise, result, *masks),
        "LineProfile": partial(regions.line_profile, result.data[0], *corners[0]),
    }
    for name in in_python:
        widget = (vars(metrics) | vars(drawn))[f"{name}Widget"](viewer)
        widget.source.layer = viewer.layers["run pinv"]
        if name in ("Contrast", "LineProfile"):
            button(widget, "Draw").click()
            shapes = widget.other.layer
            shapes.add_rectangles(corners) if name == "Contrast" else shapes.add_lines(corners[:1])
        yield name, in_python[name], None, partial(click, widget)
        widget.closed.emit()


def reader_calls(large):
    """The command line reads only to reconstruct, so it is timed where a file needs no flags."""
    scale, timed = readers.SCALES[large], set()
    for name in readers.READ | readers.SAVE:
        path = Path(tempfile.mkdtemp(dir="."), name)
        if name in readers.SAVE:
            spi.save(path, readers.SAVE[name][0](scale))
        else:
            (path.parent if path.suffix else path).mkdir(exist_ok=True)
            readers.READ[name][0](path, scale)
        timed.add(find_format(path).read)
        whole = isinstance(spi.read(path), spi.Measurement)
        yield (
            name,
            partial(spi.read, path),
            partial(reconstruct_file, path, "cube.npy") if whole else None,
            partial(open_in, ViewerModel(), path) if is_ours(path) else None,
        )
        shutil.rmtree(path.parent)
    if not large:
        missing = {one.read for one in all_formats()} - timed
        print("No sample file for:", *(f"{read.__module__}.{read.__name__}" for read in missing))


def writer_calls(large):
    """The command line's time includes reading a measurement, and its pseudo-inverse."""
    for name, (build, *_) in readers.SAVE.items():
        thing = build(readers.SCALES[large])
        data, attributes, _ = layers.layer_data(thing, name)
        if is_cube := isinstance(thing, spi.Cube):
            patterns = spi.Patterns.fourier(thing.data.shape[1:], 0.01)
            spi.save("source.spi", spi.simulate(thing, patterns), overwrite=True)
        yield (
            name,
            partial(spi.save, name, thing, overwrite=True),
            partial(reconstruct_file, "source.spi", name) if is_cube else None,
            partial(write_layer, name, data, attributes),
        )


KINDS = {
    "method": method_calls,
    "workflow": workflow_calls,
    "metric": metric_calls,
    "reader": reader_calls,
    "writer": writer_calls,
}


def measure(kind):
    """Return {name: milliseconds (interface, size)}, with NaN where there is no such call."""
    found = {}
    for large in 0, 1:
        for name, *calls in KINDS[kind](large):
            times = [1000 * cpu_seconds(call, PATIENCE, warm=large) for call in calls]
            found.setdefault(name, []).append(times)
            if large:
                found[name] = np.transpose(found[name])
                print(row(f"{kind} {name}", found[name]), flush=True)
    return found


def row(title, times):
    cells = (" / ".join(map(figure, pair)) if np.isfinite(pair).all() else "" for pair in times)
    return table_row(title, *cells)


def summary(kind, found):
    """Yield a row for each workflow and chief method; for the others, the slowest from Python."""
    if kind == "workflow":
        yield from map(row, found, found.values())
    elif kind == "method":
        yield from (row(f"`{name}`", found[name]) for name in found if name in CHIEF_METHODS)
    else:
        name = max(found, key=lambda name: found[name][0, 1])
        yield row(f"Slowest of {len(found)} {kind}s: {name}", found[name])


def children_time():
    """Windows does not count it, and gets the time on the wall."""
    if sys.platform == "win32":
        return time.perf_counter()
    return os.times().children_user + os.times().children_system


def cold_start():
    """Yield a row for each of a few commands in a new process."""
    spi.save("cold.spi", simulated(unseen.picture("portrait", SIDES[0])))
    program = shutil.which("napari-spi", path=Path(sys.executable).parent)
    for line in "--help", "reconstruct cold.spi -o cold.tif --overwrite":
        call = partial(subprocess.run, [program, *line.split()], check=True, capture_output=True)
        title = f"`napari-spi {line.split()[0]}`, new process"
        yield table_row(title, "", figure(1000 * median_seconds(call, 1, children_time)), "")


def main(words):
    lines = [table_head("CPU ms, usual size / ten times that", "Python", "Command line", "napari")]
    print(lines[0])
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        # pidl's network, trained for a moment, must stay out of the user's cache.
        os.environ |= {"XDG_CACHE_HOME": folder, "WIN_PD_OVERRIDE_LOCAL_APPDATA": folder}
        for kind in words or KINDS:
            lines += summary(kind, measure(kind))
        started = list(cold_start())
    print(*started, sep="\n")
    if not words:
        write_table("interfaces", lines + started)


if __name__ == "__main__":
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    os.environ["OMP_NUM_THREADS"] = "1"  # for torch, which is not loaded yet, and new processes
    threadpool_limits(1)
    warnings.simplefilter("ignore", spi.SpiWarning)
    application = QApplication([])
    PluginManager.instance().discover()
    main(sys.argv[1:])
