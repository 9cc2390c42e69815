import numpy as np
import pytest

import napari_spi as spi
from napari_spi.data.layout import ENCODINGS
from napari_spi.scenes.photographs import photograph
from tests.captures import exposed
from tests.cases import psnr

CAMERA = photograph("camera", 64)
PATTERNS = spi.Patterns.hadamard(64, 0.1)
ROWS, COLS = np.mgrid[:64, :64]
SCENES = {
    "photograph": CAMERA,
    "point": 1.0 * ((ROWS == 20) & (COLS == 31)),
    "corner spot": np.exp(-(ROWS**2 + COLS**2) / 200),
    "right half": 1.0 * (COLS > 31),
    "checkerboard": 255.0 * ((ROWS // 8 + COLS // 8) % 2),
    "black": np.zeros((64, 64)),
}
CUBE = np.einsum("bk,kij->bij", np.random.default_rng(0).random((12, 2)), [CAMERA, CAMERA.T**2])
from_readings = spi.Measurement.from_readings


def score(readings, encoding="pairs", **options):
    measurement = from_readings(readings, PATTERNS, encoding, **options)
    return psnr(spi.reconstruct(measurement, "pinv").data, CAMERA)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("name", [*SCENES, "cube"])
def test_clean_readings_pass_unchanged(name, encoding):
    for order, rate in (("circular", 0.1), ("natural", 1), ("random", 0.01)):
        patterns = spi.Patterns.hadamard(64, rate, order)
        for snr_db, dtype in ((None, np.float64), (None, np.float32), (20, np.float64)):
            readings = exposed(SCENES.get(name, CUBE), patterns, encoding, snr_db=snr_db)
            measurement = from_readings(readings.astype(dtype), patterns, encoding)
            assert measurement.corrections == ()
            _, plain = measurement.layout.decode(measurement.readings.data)
            np.testing.assert_array_equal(measurement.signals, plain)


def test_readings_that_are_no_light_at_all_are_only_subtracted():
    for readings in (np.arange(820.0), np.random.default_rng(0).normal(size=820)):
        measurement = from_readings(readings, PATTERNS, "pairs")
        np.testing.assert_array_equal(measurement.signals, readings[::2] - readings[1::2])


@pytest.mark.parametrize("encoding", ["pairs", "pairs-reversed", "blocks", "single"])
@pytest.mark.parametrize("snr_db", [None, 20])
def test_a_drift_of_30_percent_costs_under_half_a_decibel(encoding, snr_db):
    clean = exposed(CAMERA, PATTERNS, encoding, snr_db=snr_db)
    drifting = clean * np.linspace(1, 0.7, len(clean)) + 50
    assert score(drifting, encoding, dark=50) > score(clean, encoding) - 0.5
    for correct, count in ((True, 1), (False, 0)):
        measurement = from_readings(drifting, PATTERNS, encoding, dark=50, correct_drift=correct)
        assert sum("lamp drift" in note for note in measurement.corrections) == count


def test_pairs_need_no_dark_reading_to_lose_drift_and_ripple():
    clean, time = exposed(CAMERA, PATTERNS, snr_db=30), np.linspace(0, 1, 820)
    lamp = 0.7 + 0.3 * np.exp(-3 * time) + 0.03 * np.sin(100 * time)
    assert score(clean * lamp + 300) > score(clean) - 0.5


@pytest.mark.parametrize("encoding", ["pairs", "blocks", "single"])
@pytest.mark.parametrize("period", [9.7, 64.4])
def test_a_lamp_ripple_costs_under_half_a_decibel(encoding, period):
    clean = exposed(CAMERA, PATTERNS, encoding, snr_db=30)
    ripple = 1 + 0.03 * np.sin(2 * np.pi * np.arange(len(clean)) / period)
    readings = clean * ripple * np.linspace(1, 0.7, len(clean))
    assert score(readings, encoding, dark=0) > score(clean, encoding) - 0.5
    assert "ripple" in from_readings(readings, PATTERNS, encoding, dark=0).corrections[0]


@pytest.mark.parametrize("name", ["ala1_181125", "coliseo1_201125", "usaf1_271125"])
def test_a_real_lamp_is_followed_without_the_complements(real_data, name):
    readings = spi.read(real_data / "real" / "zigzag_hadamard" / f"{name}.txt").data
    patterns = spi.Patterns.hadamard(64, order="zigzag")
    both = from_readings(readings, patterns, "pairs")
    alone = from_readings(readings[::2], patterns, "single", dark=readings[1])
    pictures = [spi.reconstruct(each, "pinv").data.ravel() for each in (both, alone)]
    assert np.corrcoef(pictures)[0, 1] > 0.8


def test_a_hot_pixel_is_no_clipped_reading():
    readings = exposed(CUBE, PATTERNS)
    readings[:, 3] = 4095
    measurement = from_readings(
        spi.Readings(readings, metadata={"full_scale": 4095}), PATTERNS, "pairs"
    )
    np.testing.assert_array_equal(measurement.signals, readings[::2] - readings[1::2])


@pytest.mark.parametrize("encoding", ["pairs", "single", "signed"])
def test_a_reference_photodiode_removes_flicker(encoding):
    clean = exposed(CAMERA, PATTERNS, encoding)
    lamp = np.linspace(1, 0.7, len(clean)) * np.random.default_rng(0).normal(1, 0.02, len(clean))
    lamp /= lamp[0]
    assert score(clean * lamp, encoding, reference=3 * lamp) > score(clean, encoding) - 0.1


def test_a_noisy_reference_adds_no_noise():
    clean, lamp = exposed(CAMERA, PATTERNS), np.linspace(1, 0.7, 820)
    reference = lamp + np.random.default_rng(0).normal(0, 0.02, 820)
    assert score(clean * lamp, reference=reference) > score(clean) - 0.5


def test_flicker_common_to_all_bands_is_removed():
    clean = exposed(CUBE, PATTERNS)
    flicker = np.random.default_rng(0).normal(1, 0.003, 410).repeat(2)[:, None]
    measurement = from_readings(clean * flicker, PATTERNS, "pairs")
    assert "flicker" in measurement.corrections[-1]
    ratio = measurement.signals / spi.simulate(CUBE, PATTERNS).signals
    np.testing.assert_allclose(ratio, np.median(ratio), rtol=1e-5)
    assert np.median(ratio) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("encoding", ["pairs", "pairs-reversed", "blocks", "single"])
def test_a_clipped_all_on_reading_is_recovered(encoding):
    clean = exposed(CAMERA, PATTERNS, encoding, snr_db=30) + 40
    clipped = np.minimum(clean, 0.8 * clean.max())
    assert score(clipped, encoding, dark=40) > score(clean, encoding, dark=40) - 0.5
    assert "Recovered" in from_readings(clipped, PATTERNS, encoding, dark=40).corrections[0]


@pytest.mark.parametrize("known", [True, False])
def test_spectra_that_clip_in_their_brightest_bands_are_recovered(known):
    clean = exposed(CUBE, PATTERNS) + 100
    limit = 0.6 * clean.max()
    metadata = {"full_scale": limit} if known else {}
    measurement = from_readings(
        spi.Readings(np.minimum(clean, limit), metadata=metadata), PATTERNS, "pairs"
    )
    np.testing.assert_allclose(measurement.signals, spi.simulate(CUBE, PATTERNS).signals, atol=1e-6)


@pytest.mark.parametrize("encoding", ["single", "signed"])
def test_an_all_on_reading_beyond_recovery_leaves_the_offset_unknown(encoding):
    readings = exposed(CAMERA, PATTERNS, encoding)
    readings[0] *= 0.6
    measurement = from_readings(readings, PATTERNS, encoding, white=1)
    assert not measurement.offset_known
    result = spi.reconstruct(measurement, "pinv")
    level = CAMERA.mean() - result.data.mean()
    assert psnr(result.data + level, CAMERA) > score(exposed(CAMERA, PATTERNS)) - 0.5
    with pytest.raises(spi.SpiError, match="mean level"):
        spi.reflectance(result)


@pytest.mark.parametrize("encoding", ["pairs", "blocks", "single"])
@pytest.mark.parametrize("length", [5, 60])
def test_dropouts_are_left_out(encoding, length):
    readings = exposed(CAMERA, PATTERNS, encoding, snr_db=30)
    readings[300 : 300 + length] = 0
    measurement = from_readings(readings, PATTERNS, encoding)
    assert "dropped out" in measurement.corrections[0]
    assert length / 2 <= len(PATTERNS) - len(measurement) <= length + 2
    assert np.abs(measurement.signals[100:]).max() < 0.05 * measurement.signals[0]
    assert len(from_readings(readings, PATTERNS, encoding, correct_faults=False)) == len(PATTERNS)


def test_a_dropout_in_one_run_is_filled_by_the_other():
    readings = np.tile(exposed(CAMERA, PATTERNS), 2)
    readings[7] = 0
    measurement = from_readings(readings, PATTERNS, "pairs", runs=2)
    assert measurement.corrections[0].startswith("Run 1: Left out 1 pattern")
    np.testing.assert_allclose(
        measurement.signals, spi.simulate(CAMERA, PATTERNS).signals, atol=1e-8
    )


def test_a_run_that_clipped_throughout_is_refused():
    readings = spi.Readings(np.full(820, 4095), metadata={"full_scale": 4095})
    with pytest.raises(spi.SpiError, match="clipped"):
        from_readings(readings, PATTERNS, "pairs")
