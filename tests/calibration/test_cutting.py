from dataclasses import replace

import numpy as np
import pytest

import napari_spi as spi
from napari_spi.calibration.cutting import find_cut
from napari_spi.scenes.photographs import photograph
from tests.captures import exposed, traced
from tests.cases import psnr

CAMERA = photograph("camera", 64)
PATTERNS = spi.Patterns.hadamard(64, 0.1)
READINGS = exposed(CAMERA, PATTERNS) / 1000
RIGS = {
    "0.1 % clock error and a lead-in": {},
    "four samples": {"samples": 4.004},
    "200 samples": {"samples": 199.8},
    "no lead-in or tail": {"samples": 16, "lead": 0, "tail": 0},
    "long lead-in": {"lead": 900.4, "tail": 0},
    "noise": {"noise": 0.003},
    "clock drift": {"wander": 1.5, "noise": 0.001},
    "slow ripple": {"ripple": 0.02, "noise": 0.001},
    "fast ripple": {"ripple": 0.05, "ripple_period": 4.3, "noise": 0.001},
    "slow settling": {"settling": 0.4, "noise": 0.001},
    "dark between patterns": {"lit": 0.5, "noise": 0.001},
    "lit lead-in": {"idle": READINGS[0]},
    "everything": {"wander": 0.5, "settling": 0.2, "ripple": 0.01, "noise": 0.001},
}


def score(readings):
    measurement = spi.Measurement.from_readings(readings, PATTERNS, "pairs")
    return psnr(1000 * spi.reconstruct(measurement, "pinv").data, CAMERA)


def with_channels(trace, *channels):
    return spi.Trace(np.stack(channels), trace.time)


@pytest.mark.parametrize("hints", [{"exposures": 820}, {}, {"sync_channel": "CH2"}], ids=str)
@pytest.mark.parametrize("rig", RIGS)
def test_the_picture_is_within_half_a_decibel_of_the_true_readings(rig, hints):
    trace = traced(READINGS, **RIGS[rig], sync="sync_channel" in hints)
    assert score(spi.cut_trace(trace, **hints)) > score(READINGS) - 0.5


@pytest.mark.parametrize("seed", range(6))
def test_no_slot_slips_where_the_clock_drifts_and_the_steps_are_faint(seed):
    cut = spi.cut_trace(traced(READINGS, wander=1.5, noise=0.001, seed=seed))
    np.testing.assert_allclose(cut.data, READINGS, atol=0.01)


@pytest.mark.parametrize("encoding", ["pairs-reversed", "blocks", "single", "signed"])
@pytest.mark.parametrize("count", [True, False])
def test_every_encoding_is_cut_exactly(encoding, count):
    readings = exposed(CAMERA, PATTERNS, encoding)
    cut = spi.cut_trace(traced(readings), len(readings) if count or encoding == "signed" else None)
    np.testing.assert_allclose(cut.data, readings, atol=1e-5)


@pytest.mark.parametrize("offset", [0, 5, -5])
def test_an_inverted_detector_is_turned_over(offset):
    trace = traced(READINGS, noise=0.001)
    readings = spi.cut_trace(with_channels(trace, offset - trace.data[0]), 820)
    assert score(readings) > score(READINGS) - 0.5
    assert readings.polarity == -1
    upright = spi.cut_trace(with_channels(trace, offset + trace.data[0]), 820)
    assert upright.polarity == 1


@pytest.mark.parametrize("hints", [{"exposures": 820}, {"markers": 4}], ids=str)
def test_markers_around_the_run_are_skipped(hints):
    markers = READINGS[[0, 1, 0, 1]]
    readings = spi.cut_trace(traced(np.concatenate([markers, READINGS, markers])), **hints)
    np.testing.assert_allclose(readings.data, READINGS, atol=1e-8)


@pytest.mark.parametrize("exposures", [820, None])
@pytest.mark.parametrize("kind", ["low pulses", "toggle", "per pair", "early", "gate", "endless"])
def test_other_sync_signals(kind, exposures):
    trace = traced(READINGS, noise=0.0005, sync=True)
    place = np.arange(len(trace.time)) / 20.02 - 37.3
    running = (place >= 0) & (place < 820)
    sync = {
        "low pulses": 3.3 - trace.data[1],
        "toggle": running & (place % 2 < 1),
        "per pair": running & (place % 2 < 0.3),
        "early": np.roll(trace.data[1], -8),
        "gate": running,
        "endless": place % 1 < 0.25,
    }[kind] + np.random.default_rng(0).normal(0, 0.02, len(place))
    readings = spi.cut_trace(with_channels(trace, sync, trace.data[0]), exposures, sync_channel=0)
    np.testing.assert_allclose(readings.data, READINGS, atol=0.003)


def test_a_sync_channel_is_not_taken_for_the_detector():
    trace = traced(READINGS, sync=True)
    readings = spi.cut_trace(with_channels(trace, *trace.data[::-1]))
    np.testing.assert_allclose(readings.data, READINGS, atol=1e-8)
    assert [*map(str, readings.calibration)] == ["Took CH2 for the detector."]


def test_too_few_steps_are_refused_unless_a_channel_holds_pulses():
    square = np.pad(np.ones((32, 32)), 16)
    readings = exposed(square, spi.Patterns.hadamard(64, 0.1, "walsh"))
    for exposures in (None, 820):
        with pytest.raises(spi.SpiError, match="no regular steps"):
            spi.cut_trace(traced(readings, tail=0), exposures)
        cut = spi.cut_trace(traced(readings, tail=0, sync=True), exposures)
        np.testing.assert_allclose(cut.data, readings, atol=1e-6)


def test_a_missed_sync_pulse_is_refused():
    trace = traced(READINGS, sync=True)
    trace.data[1, round(46.9 * 20.02) : round(47.9 * 20.02)] = 0
    with pytest.raises(spi.SpiError, match="misses a pulse after exposure 9"):
        spi.cut_trace(trace, sync_channel=1)


@pytest.mark.parametrize("encoding", ["pairs", "blocks"])
def test_the_clock_is_carried_across_steps_that_noise_hides(encoding):
    readings = exposed(CAMERA, spi.Patterns.hadamard(64, 0.25, "natural"), encoding)
    trace = traced(readings, samples=5.005, wander=0.4, settling=0.05, noise=0.001)
    np.testing.assert_allclose(spi.cut_trace(trace).data, readings, atol=0.01 * readings[0])


def test_uneven_times_are_honoured():
    trace = traced(READINGS, samples=40.04)
    kept = (np.arange(len(trace.time)) % 2 == 0) | (trace.time > trace.time.mean())
    readings = spi.cut_trace(spi.Trace(trace.data[:, kept], trace.time[kept]), 820)
    np.testing.assert_allclose(readings.data, READINGS, atol=1e-6)


def test_one_sample_or_segment_per_exposure_needs_no_search():
    logged = spi.Trace(READINGS, np.arange(820.0))
    segments = spi.Trace(READINGS.repeat(10), np.arange(8200.0), metadata={"segments": 820})
    for trace in (logged, segments):
        for exposures in (820, None):
            np.testing.assert_allclose(spi.cut_trace(trace, exposures).data, READINGS, atol=1e-9)


def test_the_cuts_lie_on_the_steps():
    times = find_cut(traced(READINGS), 820, 0, None, 0, None).times
    np.testing.assert_allclose(times, (37.3 + np.arange(821)) * 20.02e-6, atol=1.5e-6)


def test_a_surplus_of_exposures_is_reported():
    readings = spi.cut_trace(traced(READINGS), 400)
    np.testing.assert_allclose(readings.data, READINGS[:400], atol=1e-8)
    assert "420 readings after" in str(readings.calibration[0])


@pytest.mark.parametrize(
    ("hints", "cause"),
    [
        ({"exposures": 850}, "holds 820 exposures, not 850"),
        ({"exposures": 2048}, "for 2048 exposures"),
        ({"exposures": 1640}, "too seldom for 1640"),
        ({"exposures": 818, "sync_channel": 1}, "marks 820 exposures, not 818"),
        ({"exposures": 10**6}, "too few"),
        ({"exposures": 0}, "whole number"),
        ({"channel": "CH3"}, "channels are CH1, CH2"),
    ],
)
def test_hints_that_do_not_fit_name_the_cause(hints, cause):
    with pytest.raises(spi.SpiError, match=cause):
        spi.cut_trace(traced(READINGS, sync=True), **hints)


def test_traces_without_a_run_are_refused():
    trace = traced(READINGS)
    noise = np.random.default_rng(0).normal(size=trace.data.shape)
    for exposures in (None, 820):
        with pytest.raises(spi.SpiError, match="never changes"):
            spi.cut_trace(replace(trace, data=0 * noise), exposures)
        with pytest.raises(spi.SpiError, match="no regular steps"):
            spi.cut_trace(replace(trace, data=noise), exposures)
