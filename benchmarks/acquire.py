"""What acquisition costs, and whether it survives being killed.

python -m benchmarks.acquire overhead   the detector's idle time per exposure, with live preview
python -m benchmarks.acquire widget     the same through the widget, in a napari window
python -m benchmarks.acquire memory     the peak memory of a full 256×256 run
python -m benchmarks.acquire kills      twenty kills at random moments
python -m benchmarks.acquire dithering  the error and the time of dithering, by scale
"""

import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import click
import numpy as np
import psutil

import napari_spi as spi
from napari_spi.hardware import registry
from napari_spi.hardware.base import Detector, Modulator
from napari_spi.hardware.frames import Placement, frames_of
from napari_spi.hardware.rig import Rig
from napari_spi.hardware.settings import RigSettings, Timing
from napari_spi.scenes.catalogue import make_scene
from napari_spi.workflows.acquire.acquisition import Acquisition
from napari_spi.workflows.acquire.plan import Plan
from napari_spi.workflows.acquire.run_file import RunFile


class InstantDmd(Modulator):
    """Packs its frames as the DMD's driver does, but has no cable to wait for."""

    shape, settle_ms, light = (768, 1024), 0.0, 0.0

    def load(self, frames, area):
        for first in range(0, len(frames), 128):
            area.pack(frames[first : first + 128])
        self._lights = frames[:, 0, :].mean(axis=1) + frames[:, :, 0].mean(axis=1)

    def show(self, index):
        InstantDmd.light = self._lights[index]


class TimedSpectrometer(Detector):
    """Notes how long it stands idle between two exposures."""

    wavelengths = np.linspace(900, 1700, 512)

    def open(self):
        self._noise = np.random.default_rng(0).normal(1000, 2, (997, len(self.wavelengths)))
        self.exposures = []

    def set_exposure(self, exposure_ms):
        self._seconds = exposure_ms / 1000 if exposure_ms >= 0.1 else 0
        return exposure_ms

    def read(self):
        started = time.perf_counter()
        if self._seconds:
            time.sleep(self._seconds)
        spectrum = self._noise[len(self.exposures) % 997] + 20_000 * InstantDmd.light
        self.exposures.append((started, time.perf_counter()))
        return spectrum

    def report(self, count):
        starts, ends = np.array(self.exposures[:count]).T
        idle = 1000 * (starts[1:] - ends[:-1])
        print(
            f"{count} exposures: idle {idle.mean():.3f} ms each on average, "
            f"{np.median(idle):.3f} ms median, {idle.max():.1f} ms at most"
        )


def rig_settings(exposure_ms):
    registry.register("instant", InstantDmd)
    registry.register("timed", TimedSpectrometer)
    timing = Timing(exposure_ms=exposure_ms)
    return RigSettings(modulator="instant", detector="timed", timing=timing)


def run_with_preview(rig, plan, path):
    """Reconstruct alongside, more often than the widget does, and return how many times."""
    acquisition, pictures = Acquisition(rig, plan, path), 0
    (thread := threading.Thread(target=acquisition.run)).start()
    while thread.is_alive():
        started = time.perf_counter()
        if acquisition.preview:
            acquisition.preview.picture()
            pictures += 1
        thread.join(max(0.15, 8 * (time.perf_counter() - started)))
    assert len(acquisition.measurement) == plan.count
    return pictures


@click.group()
@click.pass_context
def main(ctx):
    ctx.obj = Path(ctx.with_resource(tempfile.TemporaryDirectory())) / "run.spi"


@main.command()
@click.pass_obj
def overhead(path):
    with Rig(rig_settings(1)) as rig:
        print(f"{run_with_preview(rig, Plan(size=64, rate=0.5), path)} previews")
        rig.detector.report(4096)


@main.command()
@click.option("--exposure-ms", default=1.0)
@click.option("--size", default=64)
@click.pass_obj
def widget(path, exposure_ms, size):
    import napari
    from qtpy.QtCore import QEventLoop

    from napari_spi.plugin.widgets.acquire import AcquireWidget
    from napari_spi.workflows.acquire import run_file

    run_file.remembered_path = lambda: path.with_name("rig.json")
    settings, viewer = rig_settings(exposure_ms), napari.Viewer()
    viewer.window.add_dock_widget(panel := AcquireWidget(viewer))
    panel.show_settings(settings)
    panel.plan.set_values({"size": size, "rate": 1})
    panel.file.setText(str(path))
    panel.job.ended.connect((loop := QEventLoop()).quit)
    panel.start_button.click()
    loop.exec()
    panel.connection.rig.detector.report(2 * size**2)
    viewer.close()


@main.command()
@click.option("--bands", default=512)
@click.pass_obj
def memory(path, bands):
    TimedSpectrometer.wavelengths = np.linspace(900, 1700, bands)
    with Rig(rig_settings(0.001)) as rig:
        run_with_preview(rig, Plan(size=256, rate=1), path)
    if sys.platform == "win32":
        peak = psutil.Process().memory_info().peak_wset
    else:
        import resource

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak *= 1 if sys.platform == "darwin" else 1024
    print(f"131072 exposures of {bands} band(s): {peak / 1e9:.2f} GB at the peak")


@main.command()
@click.pass_obj
def kills(path):
    line = "acquire --simulate --size 64 --rate 0.1 --exposure-ms 5 --resume -o"
    command = [sys.executable, "-c", "from napari_spi.cli import main; main()", *line.split()]
    truth = make_scene("photograph", 512).data.reshape(64, 8, 64, 8).mean(axis=(1, 3))
    expected = spi.simulate(truth, Plan().patterns()).signals
    started = time.perf_counter()
    subprocess.run([*command, path], check=True, capture_output=True)
    whole_s, rng, killed = time.perf_counter() - started, np.random.default_rng(0), 0
    while killed < 20:
        RunFile(path).remove()
        process = subprocess.Popen([*command, path], stdout=subprocess.DEVNULL)
        time.sleep(moment := rng.uniform(0, whole_s))
        if process.poll() is not None:
            continue
        process.kill()
        process.wait()
        killed += 1
        kept = spi.read(path).readings.data if RunFile(path).exists() else np.empty(0)
        subprocess.run([*command, path], check=True, capture_output=True)
        final = spi.read(path)
        assert np.array_equal(final.readings.data[: len(kept)], kept)
        assert np.allclose(final.signals / final.signals[0], expected / expected[0], atol=0.002)
        assert [one.name for one in path.parent.iterdir()] == [path.name]
        print(f"kill {killed} after {moment:.1f} s: {len(kept) // 2} patterns kept; recovered")


@main.command()
def dithering():
    layout, scene = Plan(family="fourier", size=32, rate=1).layout(), make_scene("photograph", 32)
    frames = frames_of(layout)
    for scale in (2, 4, 8, 12, 24, None):
        area = Placement(scale=scale or 1).area((32, 32), (768, 768))
        readings, seconds = [], 0
        for frame in frames:
            started = time.process_time()
            lit = area.dithered(frame[None])[0] if scale else np.rint(255 * frame) / 255
            seconds += time.process_time() - started
            readings.append((lit.reshape(32, area.scale, 32, -1).mean((1, 3)) * scene.data).sum())
        picture = layout.patterns.operator.pinv(layout.decode(np.array(readings))[None])
        error = np.sqrt(np.mean((picture - scene.data) ** 2))
        print(
            f"{scale or 'grey'}: rms error {error:.3f}, {1000 * seconds / len(frames):.2f} ms each"
        )


if __name__ == "__main__":
    main()
