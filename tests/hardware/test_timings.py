"""Traces with no sync pulses, on a clock that only moves when the rig waits."""

import math
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from napari_spi.calibration.traces.levels import Channel
from napari_spi.hardware import base, rig, simulated, timings
from napari_spi.hardware.base import Glitch, Modulator
from tests.hardware.rigs import error, grey, quick_settings, record, with_device


class Clock:
    now = 0.0

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def record_on_screen(monkeypatch, tmp_path):
    """Record through a screen that takes 1 to 4 ms to paint, and then waits for its refresh."""
    clock = Clock()
    stand_in = SimpleNamespace(**vars(time) | {"perf_counter": lambda: clock.now})
    stand_in.sleep = clock.sleep
    for module in (base, rig, simulated, timings):
        monkeypatch.setattr(module, "time", stand_in)

    def run(seed, refresh_ms=1000 / 60, stalled_frame=None, **timing):
        rng, shown = np.random.default_rng(seed), []

        class Screen(Modulator):
            shape = (64, 64)

            def open(self):
                self.refresh_ms = refresh_ms

            def display(self, image):
                shown.append(clock.now)
                clock.sleep(0.1 if len(shown) == stalled_frame else rng.uniform(0.001, 0.004))
                if refresh_s := refresh_ms / 1000:
                    clock.now = math.ceil(clock.now / refresh_s) * refresh_s

        options = {"saturation_ms": 21, "record_s": 12, "latency_ms": 20, "seed": seed}
        settings = with_device(monkeypatch, quick_settings(options), "modulator", Screen)
        settings = replace(settings, timing=replace(settings.timing, timing="trace", **timing))
        return record(settings, tmp_path / "run.spi", grey(seed=seed))

    return run


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("refresh_ms", [0, 1000 / 60], ids=["at once", "at 60 Hz"])
@pytest.mark.parametrize(("exposure_ms", "settle_ms"), [(16.67, 100), (16.67, 48.5), (10, 24.5)])
def test_a_trace_paced_by_software_recovers_the_scene(
    record_on_screen, seed, refresh_ms, exposure_ms, settle_ms
):
    run = record_on_screen(seed, refresh_ms, exposure_ms=exposure_ms, settle_ms=settle_ms)
    assert error(run.measurement, grey(seed=seed).data) < 0.002
    assert run.repeated == 0


def test_a_frame_that_comes_late_is_measured_again(record_on_screen):
    run = record_on_screen(0, stalled_frame=100, exposure_ms=16.67, settle_ms=100)
    assert run.repeated == 1
    assert error(run.measurement, grey().data) < 0.002


@pytest.mark.parametrize("ppm", [-150, 0, 150])
def test_the_markers_absorb_the_drift_between_two_clocks(ppm):
    rng = np.random.default_rng(0)
    shown = timings.with_markers(np.zeros(timings.MOST_FRAMES_WITHOUT_SYNC - timings.MARKERS))
    shown[8:-9] = truth = np.append([1, 0], rng.uniform(0.4, 0.6, len(shown) - 19))
    frame = (np.arange(50_000) - 333.3) // (20 * (1 + ppm / 1e6))
    signal = Channel(np.pad(shown, 1)[np.clip(frame + 1, 0, len(shown) + 1).astype(int)])

    def cut(period):
        edges = timings.frame_edges(signal, len(shown), period)
        return timings.without_markers(signal.slices(edges, np.array([0.2, 0.8]))[:, 0])

    assert np.allclose(cut(20), truth)
    with pytest.raises(Glitch, match="markers"):
        cut(21)
