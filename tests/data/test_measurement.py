import numpy as np
import pytest

import napari_spi as spi
from napari_spi.data.layout import PLAIN_ENCODINGS
from napari_spi.patterns.bayer import Bayer
from tests.captures import exposed

SCENE = np.random.default_rng(0).random((16, 16))
PATTERNS = spi.Patterns.hadamard(16)
from_readings = spi.Measurement.from_readings


def picture(measurement):
    return spi.reconstruct(measurement, "pinv").data


@pytest.mark.parametrize("encoding", PLAIN_ENCODINGS)
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_every_encoding_returns_the_scene_in_its_own_units(encoding, scale):
    readings = exposed(SCENE * scale, PATTERNS, encoding)
    measurement = from_readings(readings, PATTERNS, encoding)
    np.testing.assert_allclose(picture(measurement), SCENE * scale, atol=1e-5 * scale)
    np.testing.assert_array_equal(measurement.readings.data, readings)
    assert measurement.layout == spi.Layout(PATTERNS, encoding)
    assert measurement.corrections == ()


@pytest.mark.parametrize("encoding", PLAIN_ENCODINGS)
def test_a_grey_target_reads_one_half_with_dark_and_white(encoding):
    lamp, dark = np.array([2.0, 5.0, 3.0, 0.5]), np.array([90.0, 110.0, 95.0, 100.0])
    readings = exposed(0.5 * lamp[:, None, None] * np.ones((16, 16)), PATTERNS, encoding)
    readings += 0 if encoding == "signed" else dark
    measurement = from_readings(readings, PATTERNS, encoding, dark=dark, white=lamp)
    result = spi.reflectance(spi.reconstruct(measurement, "pinv"))
    np.testing.assert_allclose(result.data, 0.5, atol=1e-5)


@pytest.mark.parametrize("encoding", ["pairs", "single"])
@pytest.mark.parametrize("low", [0, -1])
def test_dense_patterns_are_decoded_as_they_were_shown(encoding, low):
    lit = np.random.default_rng(1).random((40, 4, 4)) > 0.5
    scene = SCENE[:4, :4]
    shown, complement = (np.sum(mask * scene, axis=(1, 2)) for mask in (lit, ~lit))
    readings = shown if encoding == "single" else np.column_stack([shown, complement]).ravel()
    patterns = spi.Patterns.from_array(np.where(lit, 1, low))
    np.testing.assert_allclose(
        picture(from_readings(readings, patterns, encoding)), scene, atol=1e-4
    )


@pytest.mark.parametrize("encoding", ["pairs", "blocks", "single"])
def test_runs_and_repeats_are_averaged(encoding):
    one = exposed(SCENE, PATTERNS, encoding)
    readings = np.concatenate([0.5 * one, 1.5 * one])[:, None] + [-1, 0, 1]
    measurement = from_readings(readings.ravel(), PATTERNS, encoding, runs=2, repeats=3)
    np.testing.assert_allclose(picture(measurement), SCENE, atol=1e-5)
    assert len(measurement.readings) == measurement.layout.exposures == 6 * len(one)


@pytest.mark.parametrize("kind", ["grey", "colour", "cube"])
def test_runs_can_stay_a_time_series(kind):
    patterns = spi.Patterns.hadamard(16, bayer=1 if kind == "colour" else None)
    scene = {
        "grey": SCENE,
        "colour": np.full((16, 16, 3), [1, 2, 3]),
        "cube": np.stack([SCENE, SCENE.T]),
    }
    frames = np.multiply.outer([1, 2, 0.1], scene[kind])
    readings = np.concatenate([exposed(frame, patterns) for frame in frames])
    readings = spi.Readings(readings, times=5 + np.arange(1536) / 1024)
    result = spi.reconstruct(from_readings(readings, patterns, "pairs", runs=3, series=True), "tv")
    assert (result.kind, result.times.tolist(), result.time_unit) == (kind, [0, 0.5, 1], "s")
    np.testing.assert_allclose(result.data, frames, atol=0.02)


@pytest.mark.parametrize(
    ("noise", "cause"), [(-1, "negative"), (np.ones(3), "does not fit"), (np.nan, "NaN")]
)
def test_a_noise_that_does_not_fit_is_refused(noise, cause):
    with pytest.raises(spi.SpiError, match=cause):
        spi.Measurement(PATTERNS, np.ones(256), noise=noise)


def test_the_noise_follows_its_signals():
    measurement = spi.Measurement(
        PATTERNS, np.ones((2, 256, 3)), noise=np.arange(256)[:, None], times=[0, 1]
    )
    assert measurement[5:7].frame(1).noise.tolist() == [[5] * 3, [6] * 3]
    assert spi.Measurement(PATTERNS, np.ones(256)).noise is None


def test_a_file_keeps_the_raw_readings_and_what_was_done(tmp_path):
    lamp = np.linspace(1, 0.7, 1024)
    readings = np.tile(exposed(SCENE, PATTERNS), 2) * lamp
    spi.save(tmp_path / "a.spi", from_readings(readings, PATTERNS, "pairs", runs=2, reference=lamp))
    loaded = spi.read(tmp_path / "a.spi")
    assert loaded.layout.runs == 2
    assert "30 %" in loaded.corrections[0]
    np.testing.assert_array_equal(loaded.readings.data, readings)
    np.testing.assert_array_equal(loaded.reference, lamp)


@pytest.mark.parametrize(
    ("readings", "options", "cause"),
    [
        (np.ones(511), {}, "511 readings.*need 512"),
        (np.r_[np.nan, np.ones(511)], {}, "NaN"),
        (np.ones(512), {"runs": 2}, "read 2 times"),
        (np.ones(512), {"repeats": 0}, "whole numbers"),
        (np.ones(512), {"dark": [[1, 2]]}, "dark reading has 2 values"),
        (np.ones(512), {"reference": np.ones(5)}, "5 reference values"),
        (np.ones(512), {"reference": np.zeros(512)}, "no steady light"),
    ],
)
def test_bad_input_names_its_cause(readings, options, cause):
    with pytest.raises(spi.SpiError, match=cause):
        from_readings(readings, PATTERNS, "pairs", **options)


@pytest.mark.parametrize(
    "patterns",
    [
        spi.Patterns.hadamard((8, 16), 0.5),
        spi.Patterns.hadamard((8, 16), 0.5, bayer=Bayer(2, "GRBG")),
        spi.Patterns.random((8, 16), 0.5),
        spi.Patterns.fourier((8, 16)),
        spi.Patterns.fourier((9, 7), 21 / 63),
    ],
    ids=["hadamard", "bayer", "dense", "fourier", "short fourier"],
)
@pytest.mark.parametrize("turns", [(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1)])
def test_orienting_a_measurement_equals_measuring_the_oriented_scene(patterns, turns):
    scene = np.random.default_rng(2).random(patterns.shape + (3,) * bool(patterns.bayer))
    transpose, vertical, horizontal = turns
    measurement = spi.simulate(scene, patterns).oriented(*turns)
    scene = (scene.swapaxes(0, 1) if transpose else scene)[
        :: 1 - 2 * vertical, :: 1 - 2 * horizontal
    ]
    assert len(measurement) == len(patterns)
    expected = spi.simulate(scene, measurement.patterns).signals
    np.testing.assert_allclose(measurement.signals, expected, atol=1e-6)
