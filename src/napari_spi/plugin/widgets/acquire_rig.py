"""The part of the Acquire widget that chooses, connects and aligns the rig."""

import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from magicgui.widgets import ComboBox
from qtpy.QtWidgets import QFileDialog

from napari_spi.data import Picture
from napari_spi.errors import SpiError
from napari_spi.hardware import calibration, gamma
from napari_spi.hardware.frames import TEST_PATTERNS, Placement, alignment_frame
from napari_spi.hardware.registry import SIMULATED
from napari_spi.hardware.rig import Connection, Rig
from napari_spi.hardware.settings import RigSettings, Timing
from napari_spi.plugin import layers
from napari_spi.plugin.parts.controls import LayerPicker, SettingsForm
from napari_spi.plugin.parts.job import Cancelled, Job, Progress
from napari_spi.plugin.parts.panel import Column, Panel, Paragraph, SideBySide
from napari_spi.plugin.parts.plan_form import PlanForm
from napari_spi.plugin.stage import take_stage
from napari_spi.plugin.widgets.acquire_devices import DeviceChooser
from napari_spi.plugin.widgets.acquire_live import LiveControls
from napari_spi.scenes.catalogue import SCENES
from napari_spi.workflows.acquire import run_file
from napari_spi.workflows.acquire.first_light import RigTest
from napari_spi.workflows.acquire.first_light_log import free_log
from napari_spi.workflows.acquire.plan import outlook
from napari_spi.workflows.spectra import WAVELENGTH

_FILE_TYPES = "Rig settings (*.json)"
_LABELS = {
    "scale": "Enlarge pattern (times)",
    "shift_x": "Shift right (pixels)",
    "shift_y": "Shift down (pixels)",
    "dither": "Dither grey",
    "timing": "Read by",
    "settle_ms": "Settling (ms)",
    "discard": "Readings to discard",
    "timeout_s": "Give up after (s)",
    "check": "Check the readings",
}
_HEIGHT, _AXIS_WIDTH = 120, 56
_HISTORY = 100  # readings of a photodiode
_LONGEST_IN_SECONDS = 300  # of the curve's time axis
_WARNING_S = 1.0
_WARNING_STYLE = "color: #e5534b; font-weight: bold;"


class RigPanel(Panel):
    """The live signal and picture, the Rig and Align pages, and one connection."""

    introduction = "Press Start to try the simulated rig, or choose your devices and press Connect."

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.job, self.plan, self.duration = Job(self), PlanForm(), Paragraph()
        self.connection = Connection(self.job.cancelled)
        self.references: dict[str, Any] = {}  # "dark" and "white", for the next run
        self.gamma_curve: list[float] = []
        self.outdated = False  # whether the controls describe other devices than those connected
        self._job_uses_rig = False
        self.live = self.add_plot(LiveSignal(self))
        self.curve = self.add_plot(ErrorCurve(self))
        self.connect_button = self.button("Connect", self._toggle_connection)
        self.add(SideBySide(self.live.level, self.connect_button, stretch=(1, 0)))
        self.rig_page = self._rig_page()
        self.view = self.add(LiveControls(self, lambda: self._run_file().path.parent))
        self.align_page = self._align_page()
        for control in (self.modulator, self.detector, self.source, self.scene):
            control.changed.connect(self._outdate)
        for control in (self.placement, self.timing, self.plan, self.pattern):
            control.changed.connect(self.guard(self._adjust))
        self.detector.name.changed.connect(self._forget_references)
        self.modulator.name.changed.connect(self._forget_gamma)
        for control in (self.source, self.scene):
            control.changed.connect(self._forget_white)
        self.job.ended.connect(self.guard(self._remember_rig))
        self.closed.connect(self.connection.end)
        self.destroyed.connect(self.connection.end)
        self._forget_references()
        self._forget_gamma()
        self._describe()

    def _run_file(self) -> run_file.RunFile:
        """Return the file of the next run."""
        raise NotImplementedError

    def _rig_page(self) -> Column:
        self.modulator = DeviceChooser(self, "modulator")
        self.detector = DeviceChooser(self, "detector")
        page = Column(self.modulator, self.detector, top=True)
        tooltip = "What the simulated detector looks at. A cube makes it a spectrometer."
        self.source = LayerPicker(
            self, layers.is_picture, follow=False, none="a built-in scene", tooltip=tooltip
        )
        page.add(self.source, "Look at")
        self.scene = page.add(ComboBox(choices=SCENES, tooltip=tooltip), "Scene")
        self.save_rig_button = self.save_button(
            "Save rig…", "rig.json", self._save_rig, "Also for acquire --rig.", _FILE_TYPES
        )
        self.load_rig_button = self.button("Load rig…", self._load_rig)
        tooltip = (
            "With a sample in place, go through the first-light checklist, and save a log beside "
            "the Run tab's file."
        )
        self.test_button = self.button("Test the rig", self._test_rig, tooltip)
        page.add(SideBySide(self.load_rig_button, self.save_rig_button, self.test_button))
        self.test_findings = page.add(Paragraph())
        return page

    def _align_page(self) -> Column:
        page, tooltip = Column(top=True), "Shown while the rig is idle, where the patterns will be."
        self.pattern = page.add(ComboBox(choices=TEST_PATTERNS, tooltip=tooltip), "Test pattern")
        self.placement = page.add(SettingsForm(Placement, labels=_LABELS))
        self.timing = page.add(SettingsForm(Timing, labels=_LABELS))
        tooltip = "Fill 80 % of the range with the all-on pattern."
        self.exposure_button = self.button("Find exposure", lambda: self._find("exposure"), tooltip)
        tooltip = "Find how long a new frame takes to arrive."
        self.settling_button = self.button(
            "Find settling", lambda: self._find("settling time"), tooltip
        )
        tooltip = "Read black frames."
        self.dark_button = self.button("Take dark", lambda: self._take("dark"), tooltip)
        tooltip = (
            "Put a white target in place of the sample first. The simulated rig does so itself."
        )
        self.white_button = self.button("Take white", lambda: self._take("white"), tooltip)
        self.forget_button = self.button("Forget", self._forget_references, "Drop both references.")
        page.add(SideBySide(self.exposure_button, self.settling_button))
        page.add(SideBySide(self.dark_button, self.white_button, self.forget_button))
        self.reference_list = page.add(Paragraph())
        tooltip = "Read a projector's grey levels, so that it can show Fourier and cosine patterns."
        self.gamma_button = self.button("Measure gamma", self._measure_gamma, tooltip)
        self.forget_gamma_button = self.button("Forget gamma", self._forget_gamma)
        page.add(SideBySide(self.gamma_button, self.forget_gamma_button))
        self.gamma_note = page.add(Paragraph())
        page.add(self.view.form)
        return page

    @property
    def connected(self) -> bool:
        """Whether the rig that the Rig page describes is the connected one."""
        return self.connection.rig is not None and not self.outdated

    def settings(self) -> RigSettings:
        return RigSettings(
            modulator=self.modulator.name.value,
            modulator_options=asdict(self.modulator.form.settings()),
            detector=self.detector.name.value,
            detector_options=asdict(self.detector.form.settings()),
            scene=self.scene.value,
            timing=self.timing.settings(),
            placement=self.placement.settings(),
            gamma_curve=self.gamma_curve,
        )

    def show_settings(self, settings: RigSettings) -> None:
        self.modulator.choose(settings.modulator, settings.modulator_options)
        self.detector.choose(settings.detector, settings.detector_options)
        if settings.scene in SCENES:
            self.scene.value = settings.scene
        self._keep_gamma(settings.gamma_curve)
        self._show_adjustments(settings)

    def connector(self) -> Callable[[], Rig]:
        """Read the controls, and return what gives a job's thread a rig with those settings."""
        settings = self.settings()
        self.pattern.value = TEST_PATTERNS[0]
        self._job_uses_rig, self.outdated = True, False
        return partial(self.connection.ready, settings, self._own_scene())

    def _own_scene(self) -> Picture | None:
        looks = self.source.layer is not None and self.detector.name.value == SIMULATED
        return self.source.content() if looks else None

    def _toggle_connection(self) -> None:
        if self.connected:
            self.job.start(self.connection.close)
            return
        pattern = self.pattern.value

        def greet(rig: Rig) -> None:
            self.pattern.value = pattern
            modulator = "{} ({}×{})".format(rig.modulator.title, *rig.modulator.shape[::-1])
            self.say(f"Connected to the {modulator} and the {rig.detector.title}.")

        self.job.start(self.connector(), greet)

    def _outdate(self) -> None:
        self.outdated = True
        self._describe()

    def _describe(self) -> None:
        simulated = self.detector.name.value == SIMULATED
        self.source.parent().setVisible(simulated)
        self.scene.native.parent().setVisible(simulated and self.source.layer is None)
        try:
            self.duration.setText(outlook(self.plan.settings(), self.settings()))
        except SpiError as error:
            self.duration.setText(str(error))

    def _adjust(self) -> None:
        self._describe()
        if self.connection.rig and not self.job.running:
            frame = alignment_frame(self.pattern.value, self.plan.settings().shape)
            self.connection.show_soon(self.settings(), frame)
        elif self.pattern.value != TEST_PATTERNS[0]:
            self.say("Press Connect to show the test pattern.")

    def _show_adjustments(self, settings: RigSettings) -> None:
        self.timing.set_values(asdict(settings.timing))
        self.placement.set_values(asdict(settings.placement))
        self._describe()

    def _remember_rig(self) -> None:
        used, self._job_uses_rig = self._job_uses_rig, False
        if used and (rig := self.connection.rig):
            self._show_adjustments(rig.settings)
            with suppress(OSError):
                run_file.save_rig(run_file.remembered_path(), rig.settings)

    def _save_rig(self, path: str) -> None:
        run_file.save_rig(Path(path), self.settings())
        self.say(f"Saved {path}.")

    def _load_rig(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Load rig", "", _FILE_TYPES)[0]:
            self.show_settings(run_file.load_rig(Path(name)))

    def _find(self, what: str) -> None:
        plan, ready = self.plan.settings(), self.connector()

        def find() -> float:
            if what == "exposure":
                return calibration.find_exposure(ready(), plan.shape)
            return calibration.find_settling(ready(), plan.patterns())

        self.job.start(find, lambda ms: self.say(f"Set the {what} to {ms:g} ms."))

    def _take(self, name: str) -> None:
        plan, ready = self.plan.settings(), self.connector()
        white = partial(calibration.take_white, colour=bool(plan.bayer))
        take = calibration.take_dark if name == "dark" else white

        def keep(reference: calibration.Reference) -> None:
            self._keep_references(self.references | {name: reference})
            self.say(f"Took the {name} reference, for the runs that you start from now on.")

        self.job.start(lambda: take(ready(), plan.shape), keep)

    def _measure_gamma(self) -> None:
        shape, ready = self.plan.settings().shape, self.connector()

        def keep(curve: list[float]) -> None:
            self._keep_gamma(curve)
            unused = self.placement.settings().dither
            then = "Turn Dither grey off to use it." if unused else "Grey patterns now follow it."
            self.say(f"Measured the gamma curve. {then}")

        self.job.start(lambda: calibration.measure_gamma(ready(), shape), keep)

    def _forget_gamma(self) -> None:
        self._keep_gamma([])

    def _keep_gamma(self, curve: list[float]) -> None:
        self.gamma_curve = curve
        about = f"measured, about {gamma.exponent(curve):.2f}" if curve else "none"
        self.gamma_note.setText(f"Gamma curve: {about}.")
        self.forget_gamma_button.setEnabled(bool(curve))

    def _test_rig(self) -> None:
        log, shape = free_log(self._run_file().path.parent), self.plan.settings().shape
        test = RigTest(self.settings(), shape, self._own_scene(), self.job.cancelled)

        def work() -> Generator[Progress]:
            self.connection.close()  # the test connects by itself, as its first step
            names = list(test.steps)
            yield Progress(0, f"Testing: {names[0]}…")
            with closing(test.run(log)) as findings, suppress(Cancelled):
                for done, _ in enumerate(findings, 1):
                    yield Progress(
                        done / len(names), f"Testing: {names[min(done, len(names) - 1)]}…"
                    )

        def show(_: None) -> None:
            flawed = [str(finding) for finding in test.findings if finding.status != "ok"]
            self.test_findings.setText("\n\n".join(flawed or map(str, test.findings)))
            if test.picture is not None:
                take_stage(self.viewer, layers.show(self.viewer, test.picture, "rig test"))
            self.say(f"{test.summary()} The log is {log}.")

        self.test_findings.setText("")
        self.job.start(work(), show)

    def _forget_references(self) -> None:
        self._keep_references({})

    def _forget_white(self) -> None:
        """The simulated lamp is set to suit each scene."""
        if "white" in self.references:
            self._keep_references({k: v for k, v in self.references.items() if k != "white"})
            self.say("Another scene has another lamp; press Take white again.")

    def _keep_references(self, references: dict[str, Any]) -> None:
        self.references = references
        taken = [f"{name} at {one.exposure_ms:g} ms" for name, one in sorted(references.items())]
        self.reference_list.setText(f"References: {', '.join(taken) or 'none'}.")


class ErrorCurve(Column):
    """A `plot` of the expected PSNR against time, with any target. It is hidden at first."""

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self.hide()
        self._panel, self._shown = panel, object()

    @cached_property
    def plot(self) -> Any:
        plot = self.add(_small_plot(self._panel), stretch=1)
        plot.setLabel("left", "expected PSNR (dB)")
        return plot

    def show_forecast(self, points: tuple[tuple[float, float], ...], target: float | None) -> None:
        if (points, target) == self._shown:
            return
        self._shown, (seconds, decibels) = (points, target), np.transpose(points)
        unit, length = ("s", 1) if seconds[-1] < _LONGEST_IN_SECONDS else ("min", 60)
        end = 1.05 * seconds[-1] / length
        curves: dict[str, Any] = {"expected": (seconds / length, decibels)}
        if target is not None:
            curves["target"] = (0, end), (target, target)
        self.plot.show_curves(curves)
        curve = self.plot.curves["expected"]
        curve.setData(*curves["expected"], symbol="o", symbolSize=4, symbolPen=None)
        curve.setSymbolBrush(curve.opts["pen"])
        self.plot.setXRange(0, end, padding=0)
        self.plot.setLabel("bottom", f"time ({unit})")


def _small_plot(panel: Panel) -> Any:
    from napari_spi.plugin.parts.plot import Plot  # slow to import

    plot = Plot(panel, height=_HEIGHT)
    plot.legend.setVisible(False)
    plot.getAxis("left").setWidth(_AXIS_WIDTH)  # which would not grow with the signal
    return plot


class LiveSignal(Column):
    """A `plot` of the newest spectrum or of the last readings, hidden until there are any.

    Their `level` is placed apart.
    """

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self._panel, self.level = panel, Paragraph()
        self._history: deque[float] = deque(maxlen=_HISTORY)
        self._reading: np.ndarray | None = None
        self._warn_until = 0.0
        self.clear()

    @cached_property
    def plot(self) -> Any:
        plot = self.add(_small_plot(self._panel), stretch=1)
        plot.setLabel("left", "signal")
        return plot

    def setVisible(self, visible: bool) -> None:
        super().setVisible(visible and self._reading is not None)

    def clear(self) -> None:
        self._history.clear()
        self._reading = None
        self.hide()
        self.level.show_text("Not connected.")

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
        title = "latest readings" if len(reading) == 1 else "band" if unknown else WAVELENGTH
        if title != self.plot.getAxis("bottom").labelText:
            self.plot.setLabel("bottom", title)
        if saturated := np.count_nonzero(reading >= detector.full_scale):
            where = f" in {saturated} of {len(reading)} bands" if len(reading) > 1 else ""
            self.level.show_text(f"Saturated{where}: lower the exposure.", _WARNING_STYLE)
            self._warn_until = time.monotonic() + _WARNING_S
        elif time.monotonic() > self._warn_until:
            limit = f" of {detector.full_scale:.5g}" if np.isfinite(detector.full_scale) else ""
            word = "Peak" if len(reading) > 1 else "Signal"
            self.level.show_text(f"{word}: {reading.max():.5g}{limit}")
