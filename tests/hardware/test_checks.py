"""Faults in the timing are caught, and never saved as good data."""

import numpy as np
import pytest

import napari_spi as spi
from napari_spi.hardware.simulated import Bench
from napari_spi.workflows.acquire.acquisition import Acquisition
from napari_spi.workflows.acquire.plan import Plan
from tests.hardware.rigs import cube, error, grey, quick_rig, quick_settings, record

SLOWER = {"saturation_ms": 1}
TIMINGS = {
    "step": quick_settings(),
    "trigger": quick_settings(SLOWER, timing="trigger", exposure_ms=0.5, readout_ms=0.1),
    "trace": quick_settings(SLOWER, timing="trace", exposure_ms=0.5),
}
timings = pytest.mark.parametrize("timing", TIMINGS)


def tamper(monkeypatch, change):
    """Let `change(number, light, before)` choose the light of each frame that is shown."""
    original, history = Bench.change, []

    def tampered(bench, lights, period_s=0.0):
        for light in lights:
            history.append(change(len(history), light, history))
        original(bench, np.array(history[-len(lights) :]), period_s)

    monkeypatch.setattr(Bench, "change", tampered)


@timings
@pytest.mark.parametrize("repeats", [1, 3])
def test_a_sound_rig_recovers_the_scene(tmp_path, timing, repeats):
    run = record(TIMINGS[timing], tmp_path / "run.spi", grey(), repeats=repeats)
    assert error(run.measurement, grey().data) < 0.005
    assert len(run.measurement.readings) == 128 * repeats
    assert run.repeated == 0


@timings
def test_a_dropped_frame_is_measured_again(monkeypatch, tmp_path, timing):
    tamper(monkeypatch, lambda number, light, before: before[-1] if number == 101 else light)
    run = record(TIMINGS[timing], tmp_path / "run.spi", grey())
    assert run.repeated >= 1
    assert error(run.measurement, grey().data) < 0.005


def test_without_the_check_that_frame_spoils_the_picture(monkeypatch, tmp_path):
    tamper(monkeypatch, lambda number, light, before: before[-1] if number == 101 else light)
    run = record(quick_settings(check=False), tmp_path / "run.spi", grey())
    assert error(run.measurement, grey().data) > 0.005


@pytest.mark.parametrize("lag", range(1, 32))
def test_readings_that_lag_whole_frames_are_refused(monkeypatch, tmp_path, lag):
    true = []
    tamper(monkeypatch, lambda number, light, _: true.append(light) or true[max(0, number - lag)])
    with pytest.raises(spi.SpiError, match="settle_ms"):
        record(quick_settings(), tmp_path / "run.spi", grey())
    assert not list(tmp_path.iterdir())


def test_a_little_of_the_last_frame_is_refused(monkeypatch, tmp_path):
    tamper(monkeypatch, lambda n, light, before: 0.97 * light + 0.03 * before[-1] if n else light)
    with pytest.raises(spi.SpiError, match="raise settle_ms"):
        record(quick_settings(), tmp_path / "run.spi", grey())


def test_settling_shorter_than_the_latency_is_refused(tmp_path):
    options = {"latency_ms": 30}
    with pytest.raises(spi.SpiError, match="settle_ms"):
        record(quick_settings(options), tmp_path / "run.spi", grey(2), size=2)
    run = record(quick_settings(options, settle_ms=31), tmp_path / "run.spi", grey(2), size=2)
    assert error(run.measurement, grey(2).data) < 0.005


@pytest.mark.parametrize("fault", ["stuck", "slipped", "dark"])
def test_a_fault_that_begins_midway_ends_the_run(monkeypatch, tmp_path, fault):
    broken, true = [], []

    def change(number, light, before):
        true.append(light)
        faulty = {
            "stuck": lambda: before[-1],
            "slipped": lambda: true[-2],
            "dark": lambda: 0 * light,
        }
        return faulty[fault]() if broken else light

    tamper(monkeypatch, change)
    monkeypatch.setattr("napari_spi.workflows.acquire.acquisition._BATCH_PIXELS", 32 * 64)
    with quick_rig() as rig, pytest.raises(spi.SpiError, match="patterns are safe"):
        Acquisition(rig, Plan(size=8, rate=1), tmp_path / "run.spi").run(lambda: broken.append(1))
    saved = spi.read(tmp_path / "run.spi")
    expected = spi.simulate(grey(), saved.patterns).signals
    assert len(saved) <= 16
    assert np.allclose(saved.signals / saved.signals[0], expected / expected[0], atol=1e-3)


def test_a_lamp_that_steps_is_measured_through_and_corrected(monkeypatch, tmp_path):
    tamper(monkeypatch, lambda number, light, _: light * (0.98 if number > 100 else 1))
    run = record(quick_settings(), tmp_path / "run.spi", grey())
    assert error(run.measurement, grey().data) < 0.02


def test_optics_that_are_not_quite_linear_pass(monkeypatch, tmp_path):
    tamper(monkeypatch, lambda number, light, _: light - 0.01 * light**2)
    assert len(record(quick_settings(), tmp_path / "run.spi", grey()).measurement) == 64


def test_a_noisy_rig_is_not_mistaken_for_a_faulty_one(tmp_path):
    for seed in range(10):
        settings = quick_settings({"noise": 300, "seed": seed})
        assert record(settings, tmp_path / f"{seed}.spi", grey()).done == 64


def test_a_clipped_all_on_reading_is_recovered(tmp_path):
    run = record(quick_settings(exposure_ms=0.025), tmp_path / "run.spi", grey())
    assert "clipped" in run.summary()
    assert error(run.measurement, grey().data) < 0.005


def test_saturation_is_refused(tmp_path):
    with pytest.raises(spi.SpiError, match="saturates"):
        record(quick_settings(exposure_ms=0.06), tmp_path / "run.spi", cube())


def test_no_light_is_refused(monkeypatch, tmp_path):
    tamper(monkeypatch, lambda number, light, _: 0 * light)
    with pytest.raises(spi.SpiError, match="check the light"):
        record(quick_settings(), tmp_path / "run.spi", grey())


def test_a_spectrometer_has_no_trace_and_no_colour(tmp_path):
    with pytest.raises(spi.SpiError, match="records no trace"):
        record(TIMINGS["trace"], tmp_path / "run.spi", cube())
    with pytest.raises(spi.SpiError, match="need a photodiode"):
        record(quick_settings(), tmp_path / "run.spi", cube(), bayer=1)
