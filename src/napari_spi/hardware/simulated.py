"""A modulator and a detector for trying everything without a rig."""

import time
from dataclasses import dataclass

import numpy as np

from napari_spi.data.raw import Trace
from napari_spi.errors import SpiError
from napari_spi.hardware.base import Modulator, Recorder, sleep_until
from napari_spi.hardware.bench import Bench
from napari_spi.options import Settings, option

_DARK_COUNTS = 1000.0
_SAMPLES_PER_EXPOSURE = 32


@dataclass(frozen=True, kw_only=True)
class SimulatedModulatorOptions(Settings):
    colour: bool = option(True, "Whether it shows colour like a projector, or not, like a DMD.")


class SimulatedModulator(Modulator):
    title = "simulated modulator"
    Options = SimulatedModulatorOptions
    shape = (1024, 1024)
    sends_triggers = True
    settle_ms = 0.5

    def open(self) -> None:
        self.colour = self.options.colour

    def show(self, index: int) -> None:
        """Do nothing, since only a `Bench` sees the frames."""

    def play(self, period_s: float) -> None:
        time.sleep(len(self._frames) * period_s)


@dataclass(frozen=True, kw_only=True)
class SimulatedDetectorOptions(Settings):
    noise: float = option(2.0, "Standard deviation of a reading, in counts.", low=0, high=1e5)
    latency_ms: float = option(0.0, "Delay from a new frame to its light, in ms.", low=0, high=1000)
    drift: float = option(0.0, "Change of the lamp, in % a minute.", low=-1000, high=1000)
    saturation_ms: float = option(
        20.0, "Exposure at which the all-on pattern saturates, in ms.", low=0.001, high=1e6
    )
    record_s: float = option(1.0, "Time base: the length of a trace, in s.", low=0.01, high=60)
    seed: int = option(0, "Seed of the noise.", low=0, high=2**31 - 1)


class SimulatedDetector(Recorder):
    """A 16-bit photodiode or, looking at a cube, a spectrometer. It takes as long as a real one."""

    title = "simulated detector"
    Options = SimulatedDetectorOptions
    full_scale = 65535.0
    exposure_limits_ms = (0.001, 60_000.0)
    takes_triggers = True
    bench: Bench

    def open(self) -> None:
        self.wavelengths = self.bench.wavelengths
        self.bench.memory_s += self.options.record_s
        self._rng = np.random.default_rng(self.options.seed)
        self._opened, self._latency_s = time.perf_counter(), self.options.latency_ms / 1000
        self._armed_at: float | None = None

    def set_exposure(self, exposure_ms: float) -> float:
        self._exposure_s = exposure_ms / 1000
        return exposure_ms

    def read(self) -> np.ndarray:
        start = time.perf_counter() if self._armed_at is None else self._next_pulse()
        stop = start + self._exposure_s
        sleep_until(stop)
        return self._counts(self.bench.mean(start - self._latency_s, stop - self._latency_s), start)

    def arm(self) -> None:
        self._armed_at = time.perf_counter()

    def disarm(self) -> None:
        self._armed_at = None

    def window(self) -> tuple[float, float]:
        if self.bench.bands > 1:
            raise SpiError("A spectrometer records no trace; choose the step or trigger timing.")
        return self.options.record_s, self._exposure_s / _SAMPLES_PER_EXPOSURE

    def start_record(self) -> None:
        self._record_start = time.perf_counter()

    def fetch_record(self) -> Trace:
        start, interval = self._record_start, self.window()[1]
        margin = 3 * self._exposure_s + self._latency_s
        sleep_until(stop := time.perf_counter() + margin)
        times = np.arange(start - margin, stop, interval)
        light = self.bench.sample(times - self._latency_s)
        # A reading averages about 60 % of an exposure's samples.
        channels = [self._counts(light, times, np.sqrt(0.6 * _SAMPLES_PER_EXPOSURE))]
        if self.has_sync:
            pulses = self.bench.pulses
            since = times - pulses[np.maximum(np.searchsorted(pulses, times) - 1, 0)]
            channels.append(3.3 * ((since > 0) & (since < self._exposure_s / 2)))
        return Trace(np.array(channels), times - start, ("signal", "sync")[: len(channels)])

    def _next_pulse(self) -> float:
        after = self._armed_at or 0.0
        self.wait_until(lambda: (self.bench.pulses[-1:] > after).any(), "was not triggered")
        pulses = self.bench.pulses
        self._armed_at = pulse = float(pulses[np.searchsorted(pulses, after, side="right")])
        return pulse

    def _counts(
        self, light: np.ndarray, moment: np.ndarray | float, noisier: float = 1.0
    ) -> np.ndarray:
        options = self.options
        lamp = np.exp(np.minimum(options.drift / 100 * (moment - self._opened) / 60, 50))
        gain = (self.full_scale - _DARK_COUNTS) * 1000 * self._exposure_s / options.saturation_ms
        counts = self._rng.normal(_DARK_COUNTS, options.noise * noisier, len(light))
        counts += gain * lamp * light
        return counts.clip(0, self.full_scale)
