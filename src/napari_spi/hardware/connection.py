"""A rig that stays connected between jobs, and reads its detector while it has none."""

import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import asdict, replace

import numpy as np

from napari_spi.data.pictures import Picture
from napari_spi.errors import SpiError
from napari_spi.hardware.frames import Placement
from napari_spi.hardware.rig import Busy, Rig
from napari_spi.hardware.settings import RigSettings, Timing

_IDLE_S = 0.08
_AFTER_FAULT_S = 1.0


class Connection:
    """`ready` and `close` wait for the devices, so they belong on a worker thread."""

    def __init__(self, stop: threading.Event) -> None:
        self.rig: Rig | None = None
        self.faults: deque[SpiError] = deque(maxlen=1)  # between jobs, for the owner to show
        self._stop, self._ended = stop, False
        self._devices: tuple[RigSettings, object] | None = None
        self._pending: deque[tuple[RigSettings, np.ndarray]] = deque(maxlen=1)

    def ready(self, settings: RigSettings, scene: Picture | None = None) -> Rig:
        """Return a rig with these settings, connecting only if a device has changed or failed."""
        seen = None if scene is None else hash(np.asarray(scene.data).tobytes())
        devices = replace(settings, timing=Timing(), placement=Placement()), seen
        self._pending.clear()
        rig = self.rig
        failed = rig and (rig.modulator_thread.failed or rig.detector_thread.failed)
        if rig and devices == self._devices and not failed:
            with rig.alone():
                rig.adjust(settings.placement, **asdict(settings.timing))
            return rig
        self.close()
        rig = Rig(settings, scene)
        rig.stop = self._stop
        self.rig, self._devices = rig, devices
        threading.Thread(target=self._watch, args=(rig,), name="live signal", daemon=True).start()
        return rig

    def show_soon(self, settings: RigSettings, frame: np.ndarray) -> None:
        """Have this timing and placement applied, and `frame` shown, when the rig is free."""
        self._pending.append((settings, frame))

    def close(self) -> None:
        rig, self.rig = self.rig, None
        if rig:
            rig.close()

    def end(self) -> None:
        """Stop any job, and have the devices freed as soon as it lets go of them. Never waits."""
        self._ended = True
        self._stop.set()

    def _watch(self, rig: Rig) -> None:
        while rig.is_open:
            try:
                with suppress(Busy), rig.alone():
                    if self._ended:
                        rig.close()
                        return
                    self._show_pending(rig)
                    rig.read()
            except SpiError as error:
                if rig.is_open:
                    self.faults.append(error)
                time.sleep(_AFTER_FAULT_S)
            time.sleep(_IDLE_S)

    def _show_pending(self, rig: Rig) -> None:
        try:
            settings, frame = self._pending.pop()
        except IndexError:
            return
        try:
            rig.adjust(settings.placement, **asdict(settings.timing))
            rig.hold(frame)
        except SpiError as error:  # such as a pattern that does not fit
            self.faults.append(error)
