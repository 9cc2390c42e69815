"""The four tabs of the Acquire widget, and the session that they share."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import ComboBox
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QFileDialog, QLineEdit

from napari_spi.errors import SpiError
from napari_spi.hardware import calibration
from napari_spi.hardware.calibration import Reference
from napari_spi.hardware.connection import Connection
from napari_spi.hardware.frames import TEST_PATTERNS, Placement
from napari_spi.hardware.registry import SIMULATED, Role, device_class, devices
from napari_spi.hardware.rig import Rig
from napari_spi.hardware.settings import RigSettings, Timing
from napari_spi.options import typed_path
from napari_spi.plugin import layers
from napari_spi.plugin.layers import LayerData
from napari_spi.plugin.parts.controls import Forms, LayerPicker, SettingsForm
from napari_spi.plugin.parts.findings import Findings
from napari_spi.plugin.parts.job import Job, load_units
from napari_spi.plugin.parts.panel import Column, Panel, SideBySide, paragraph
from napari_spi.plugin.widgets.acquire_recording import Recording, RunResult
from napari_spi.scenes.catalogue import SCENES
from napari_spi.workflows.acquire import rig_file
from napari_spi.workflows.acquire.acquisition import Acquisition
from napari_spi.workflows.acquire.export import ExportSettings, export_patterns
from napari_spi.workflows.acquire.plan import Plan
from napari_spi.workflows.acquire.run_file import EarlierRun, RunFile, free_name

_FILE_TYPES = "Rig settings (*.json)"


class DeviceChooser(Column):
    """A list of devices above the options of the chosen one. Either may have `changed`."""

    changed = Signal()

    def __init__(self, panel: Panel, role: Role) -> None:
        super().__init__()
        self._role = role
        self.name = self.add(ComboBox(choices=list(devices(role))), role.title())
        self._forms = self.add(Forms(self._make_form))
        self.name.native.currentIndexChanged.connect(panel.guard(self._show_form))
        self._show_form()

    @property
    def form(self) -> SettingsForm:
        return self._forms.choose(self.name.value)

    def choose(self, name: str, values: dict[str, Any]) -> None:
        """Choose a device. Options that `values` leaves out stay as they are."""
        options = device_class(self._role, name).Options.from_values(values)
        self.name.value = name
        self.form.set_values({key: getattr(options, key) for key in values})

    def _make_form(self, name: str) -> SettingsForm:
        options = device_class(self._role, name).Options
        form: SettingsForm = SettingsForm(options, fold=f"More {self._role} options")
        form.changed.connect(self.changed)
        return form

    def _show_form(self) -> None:
        self._forms.choose(self.name.value)
        self.changed.emit()


class Session(QObject):
    """What the tabs share: the controls that describe the rig and the run, and one connection.

    Attributes
    ----------
    references
        The "dark" and "white" references for the next run, once they are taken.
    outdated
        Whether the controls describe other devices than the connected ones.
    changed
        Emitted when other devices are chosen, or settings are filled in.
    """

    changed = Signal()

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self.panel, self.job, self.findings = panel, Job(panel), Findings()
        self.connection = Connection(self.job.cancelled)
        self.paused = threading.Event()
        self.references: dict[str, Any] = {}
        self.outdated = self._job_uses_rig = False
        self.modulator = DeviceChooser(panel, "modulator")
        self.detector = DeviceChooser(panel, "detector")
        tooltip = "What the simulated detector looks at. A cube makes it a spectrometer."
        self.source = LayerPicker(
            panel, layers.is_still, follow=False, none="a built-in scene", tooltip=tooltip
        )
        self.scene = ComboBox(choices=SCENES, tooltip=tooltip)
        tooltip = "Shown while the rig is idle, where the patterns will be."
        self.pattern = ComboBox(choices=TEST_PATTERNS, tooltip=tooltip)
        self.placement, self.timing = SettingsForm(Placement), SettingsForm(Timing)
        self.plan = SettingsForm(Plan)
        for control in (self.modulator, self.detector, self.source):
            control.changed.connect(self._outdate)
        self.scene.native.currentIndexChanged.connect(self._outdate)
        self.job.ended.connect(panel.guard(self._remember_rig))

    @property
    def simulated(self) -> bool:
        return self.detector.name.value == SIMULATED

    def settings(self) -> RigSettings:
        return RigSettings(
            modulator=self.modulator.name.value,
            modulator_options=asdict(self.modulator.form.settings()),
            detector=self.detector.name.value,
            detector_options=asdict(self.detector.form.settings()),
            scene=self.scene.value,
            timing=self.timing.settings(),
            placement=self.placement.settings(),
        )

    def show_settings(self, settings: RigSettings) -> None:
        self.modulator.choose(settings.modulator, settings.modulator_options)
        self.detector.choose(settings.detector, settings.detector_options)
        if settings.scene in SCENES:
            self.scene.value = settings.scene
        self._show_adjustments(settings)

    def connector(self) -> Callable[[], Rig]:
        """Read the controls, and return what gives a job's thread a rig with those settings."""
        settings, connection = self.settings(), self.connection
        scene = self.source.content() if self.simulated and self.source.layer is not None else None
        self.pattern.value = TEST_PATTERNS[0]
        self._job_uses_rig, self.outdated = True, False
        return lambda: connection.ready(settings, scene)

    def _outdate(self) -> None:
        self.outdated = True
        self.changed.emit()

    def _show_adjustments(self, settings: RigSettings) -> None:
        self.timing.set_values(asdict(settings.timing))
        self.placement.set_values(asdict(settings.placement))
        self.changed.emit()

    def _remember_rig(self) -> None:
        used, self._job_uses_rig = self._job_uses_rig, False
        if used and (rig := self.connection.rig):
            self._show_adjustments(rig.settings)
            with suppress(OSError):
                rig_file.save_rig(rig_file.remembered_path(), rig.settings)


class RigPage(Column):
    """Which devices to use."""

    def __init__(self, session: Session) -> None:
        super().__init__(top=True)
        self._session, panel = session, session.panel
        self.modulator, self.detector = self.add(session.modulator), self.add(session.detector)
        self.source = self.add(session.source, "Look at")
        self.scene = self.add(session.scene, "Scene")
        self.save_button = panel.save_button(
            "Save rig…", "rig.json", self._save, "Also for acquire --rig.", _FILE_TYPES
        )
        self.load_button = panel.button("Load rig…", self._load)
        self.add(SideBySide(self.load_button, self.save_button))
        session.changed.connect(self._show_scene_rows)

    def _show_scene_rows(self) -> None:
        simulated = self._session.simulated
        self.source.parent().setVisible(simulated)
        self.scene.native.parent().setVisible(simulated and self.source.layer is None)

    def _save(self, path: str) -> None:
        rig_file.save_rig(Path(path), self._session.settings())
        self._session.panel.say(f"Saved {path}.")

    def _load(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Load rig", "", _FILE_TYPES)[0]:
            self._session.show_settings(rig_file.load_rig(Path(name)))


class AlignPage(Column):
    """Test patterns, placement, timing and references."""

    def __init__(self, session: Session) -> None:
        super().__init__(top=True)
        self._session, self._say, button = session, session.panel.say, session.panel.button
        self.pattern = self.add(session.pattern, "Test pattern")
        self.placement, self.timing = self.add(session.placement), self.add(session.timing)
        self.exposure_button = button(
            "Find exposure", self._find_exposure, "Fill 80 % of the range with the all-on pattern."
        )
        self.settling_button = button(
            "Find settling", self._find_settling, "Find how long a new frame takes to arrive."
        )
        self.dark_button = button("Take dark", lambda: self._take("dark"), "Read black frames.")
        self.white_button = button(
            "Take white",
            lambda: self._take("white"),
            "Put a white target in place of the sample first.",
        )
        self.forget_button = button("Forget", self.forget_references, "Drop both references.")
        self.add(SideBySide(self.exposure_button, self.settling_button))
        self.add(SideBySide(self.dark_button, self.white_button, self.forget_button))
        self.references = self.add(paragraph(""))
        session.detector.name.native.currentIndexChanged.connect(self.forget_references)
        self._list_references()

    def forget_references(self) -> None:
        self._session.references.clear()
        self._list_references()

    def _find_exposure(self) -> None:
        plan, ready = self._session.plan.settings(), self._session.connector()
        self._session.job.start(
            lambda: calibration.find_exposure(ready(), plan.shape),
            lambda found: self._say(f"Set the exposure to {found:g} ms."),
        )

    def _find_settling(self) -> None:
        plan, ready = self._session.plan.settings(), self._session.connector()
        self._session.job.start(
            lambda: calibration.find_settling(ready(), plan.patterns()),
            lambda found: self._say(f"Set the settling time to {found:g} ms."),
        )

    def _take(self, name: str) -> None:
        plan, ready = self._session.plan.settings(), self._session.connector()
        white = partial(calibration.take_white, colour=bool(plan.bayer))
        take = calibration.take_dark if name == "dark" else white

        def keep(reference: Reference) -> None:
            self._session.references[name] = reference
            self._say(f"Took the {name} reference, for the runs that you start from now on.")
            self._list_references()

        self._session.job.start(lambda: take(ready(), plan.shape), keep)

    def _list_references(self) -> None:
        references = sorted(self._session.references.items())
        taken = [f"{name} at {one.exposure_ms:g} ms" for name, one in references]
        self.references.setText(f"References: {', '.join(taken) or 'none'}.")


class RunPage(Column):
    """Opens with the plan and the file of the last run, so that Continue works after a crash."""

    started, previewed, _checking = Signal(), Signal(), Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(top=True)
        self._session, panel = session, session.panel
        self._checking.connect(load_units)  # while the window is idle, and not amid the patterns
        path, plan = rig_file.remembered_run()
        self._recording = Recording(panel.viewer, path)
        self.form = self.add(session.plan)
        self.form.set_values(asdict(plan))
        tooltip = "Start takes the next free name if this one is in use."
        self.file = self.add(QLineEdit(str(path), toolTip=tooltip), "File")
        self.choose_button = panel.button("Save as…", self._choose_file)
        self.open_button = panel.button("Open a run…", self._open_run, "To continue it.")
        self.add(SideBySide(self.choose_button, self.open_button))

    def existing_run(self) -> RunFile | None:
        """Return the run that the File box names, if there is one."""
        with suppress(SpiError, OSError):
            if (file := self._run_file()).exists():
                return file
        return None

    def start(self) -> None:
        plan, references = self.form.settings(), dict(self._session.references)
        path = free_name(self._run_file().path)
        self._recording = Recording(self._session.panel.viewer, path)
        self._begin(lambda rig: Acquisition(rig, plan, path, **references))

    def resume(self) -> None:
        plan, file = self.form.settings(), self._run_file()

        def resumed(rig: Rig) -> Acquisition:
            earlier = file.earlier()
            earlier.require_same_patterns(plan)
            if earlier.done >= plan.count and file.path.exists():
                raise SpiError(f"{file.path.name} has reached that rate; raise it to go on.")
            return Acquisition.resume(rig, earlier, plan.rate)

        self._switch_run(file.path)
        self._begin(resumed)

    def _run_file(self) -> RunFile:
        if not self.file.text().strip(' "'):
            raise SpiError("Give the run a file name, on the Run tab.")
        path = typed_path(self.file.text()).absolute()
        return RunFile(path if path.suffix.lower() in (".spi", ".journal") else f"{path}.spi")

    def _switch_run(self, path: Path) -> None:
        """Keep the layers if they are this run's."""
        if path != self._recording.path:
            self._recording = Recording(self._session.panel.viewer, path)
        self._recording.forget_deleted_picture()

    def _begin(self, make: Callable[[Rig], Acquisition]) -> None:
        session, recording, ready = self._session, self._recording, self._session.connector()

        def prepared() -> Acquisition:
            acquisition = make(ready())
            acquisition.paused = session.paused
            with suppress(OSError):  # now, since the run may end in a crash
                rig_file.save_rig(rig_file.remembered_path(), acquisition.rig.settings)
                rig_file.remember_run(recording.path, acquisition.plan)
            self._checking.emit()
            return acquisition

        self.file.setText(str(recording.path))
        session.findings.report(None)
        session.job.start(recording.follow(prepared), self._show_result, self._show_preview)
        self.started.emit()

    def _show_preview(self, picture: LayerData) -> None:
        self._recording.show_preview(picture)
        self.previewed.emit()

    def _show_result(self, result: RunResult) -> None:
        self._recording.show_result(result)
        self._session.findings.report(result.findings)
        if result.failure:
            raise result.failure
        self._session.panel.say(result.summary)

    def _choose_file(self) -> None:
        # Nothing is replaced, so the dialog must not say that it will be.
        quiet = QFileDialog.Option.DontConfirmOverwrite
        name, _ = QFileDialog.getSaveFileName(self, "Run", self.file.text(), "*.spi", options=quiet)
        self.file.setText(name or self.file.text())

    def _open_run(self) -> None:
        name, _ = QFileDialog.getOpenFileName(self, "Run", self.file.text(), "*.spi *.journal")
        if not name:
            return
        file = RunFile(name)
        self._switch_run(file.path)

        def read() -> tuple[EarlierRun, RunResult]:
            earlier = file.earlier()
            summary = f"It holds {earlier.done} of {earlier.plan.count} patterns. "
            advice = "To add to it, set the rate and press Continue."
            return earlier, self._recording.result(summary + advice, earlier.measurement)

        self._session.job.start(read, lambda found: self._show_earlier(*found))

    def _show_earlier(self, earlier: EarlierRun, result: RunResult) -> None:
        self._show_result(result)
        self.file.setText(str(earlier.path))
        self.form.set_values(asdict(earlier.plan))
        self._session.show_settings(earlier.settings)


class ExportPage(Column):
    """Patterns as images, for a rig that we do not drive."""

    def __init__(self, session: Session) -> None:
        super().__init__(top=True)
        self._session = session
        self.add(paragraph("Writes the Run tab's patterns as images, placed as on the Align tab."))
        self.form = self.add(SettingsForm(ExportSettings))
        self.button = self.add(session.panel.button("Export to an empty folder…", self._export))

    def _export(self) -> None:
        session = self._session
        patterns, settings = session.plan.settings().patterns(), self.form.settings()
        placement = session.placement.settings()
        if name := QFileDialog.getExistingDirectory(self, "Export patterns"):
            session.job.start(
                export_patterns(Path(name), patterns, settings, placement),
                lambda count: session.panel.say(f"Wrote {count} images and their list to {name}."),
            )
