"""Ocean Optics spectrometers, through seabreeze."""

import sys
from dataclasses import dataclass
from typing import Literal

import numpy as np

from napari_spi.hardware.base import Detector
from napari_spi.options import Settings, option


@dataclass(frozen=True, kw_only=True)
class OceanOptions(Settings):
    serial: str = option("", "Serial number, or empty for the first spectrometer.", main=True)
    trigger_mode: int = option(
        3, "The model's number for an edge trigger: 3 on a QE Pro, 1 on an HDX.", low=1, high=255
    )
    saturation: float | None = option(
        None, "Counts at which it saturates, if that is below its maximum.", low=1, unset="maximum"
    )
    backend: Literal["cseabreeze", "pyseabreeze"] = option(
        "cseabreeze", "The seabreeze backend; newer models need pyseabreeze. Set once per session."
    )


class Ocean(Detector):
    title = "Ocean spectrometer"
    Options = OceanOptions
    install = 'run pip install "napari-spi[ocean]", then seabreeze_os_setup'
    discard = 2
    takes_triggers = True
    _armed = False

    def open(self) -> None:
        import seabreeze

        if "seabreeze.spectrometers" not in sys.modules:
            seabreeze.use(self.options.backend)
        from seabreeze.spectrometers import Spectrometer

        self._device = device = Spectrometer.from_serial_number(self.options.serial or None)
        self.cleanup.callback(device.close)
        self.identity = f"{device.model} {device.serial_number}"
        self.wavelengths = np.array(device.wavelengths())
        self.full_scale = float(self.options.saturation or device.max_intensity)
        shortest, longest = device.integration_time_micros_limits
        self.exposure_limits_ms = (shortest / 1000, longest / 1000)
        self.disarm()

    def set_exposure(self, exposure_ms: float) -> float:
        microseconds = round(exposure_ms * 1000)
        self._device.integration_time_micros(microseconds)
        return microseconds / 1000

    def read(self) -> np.ndarray:
        if not self._armed:
            self._clear_buffer()
        return self._device.intensities()

    def arm(self) -> None:
        if not self._armed:  # some models hang when their mode is switched often
            self._device.trigger_mode(self.options.trigger_mode)
        self._armed = True
        self._clear_buffer()

    def disarm(self) -> None:
        self._device.trigger_mode(0)
        self._armed = False

    def _clear_buffer(self) -> None:
        """Models with a buffer deliver their oldest spectrum first."""
        if buffer := getattr(self._device.f, "data_buffer", None):
            buffer.clear()
