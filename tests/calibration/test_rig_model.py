from dataclasses import replace

import numpy as np
import pytest

import napari_spi as spi
from napari_spi.calibration.calibrate import calibrate
from napari_spi.data.layout import PLAIN_ENCODINGS
from napari_spi.methods.run import Run
from napari_spi.scenes.flaws import FLAWS, simulate_readings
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
    "centred beam": np.exp(-((ROWS - 31.5) ** 2 + (COLS - 31.5) ** 2) / 200),
    "right half": 1.0 * (COLS > 31),
    "bars": 1.0 * (COLS % 6 < 3),
    "checkerboard": 255.0 * ((ROWS // 8 + COLS // 8) % 2),
    "code": np.random.default_rng(0).integers(0, 2, (64, 64)),
    "black": np.zeros((64, 64)),
}
CUBE = np.einsum("bk,kij->bij", np.random.default_rng(0).random((12, 2)), [CAMERA, CAMERA.T**2])
from_readings = spi.Measurement.from_readings


def score(readings, encoding="pairs", **options):
    measurement = from_readings(readings, PATTERNS, encoding, **options)
    return psnr(spi.reconstruct(measurement, "pinv").data, CAMERA)


def kinds(measurement):
    return [correction.kind for correction in measurement.calibration]


@pytest.mark.parametrize("encoding", PLAIN_ENCODINGS)
@pytest.mark.parametrize("name", [*SCENES, "cube"])
def test_clean_readings_pass_unchanged_and_raise_no_doubt(name, encoding):
    for order, rate in (("circular", 0.1), ("natural", 1), ("random", 0.01)):
        patterns = spi.Patterns.hadamard(64, rate, order)
        for snr_db, dtype in ((None, np.float64), (None, np.float32), (20, np.float64)):
            readings = exposed(SCENES.get(name, CUBE), patterns, encoding, snr_db=snr_db)
            measurement = from_readings(readings.astype(dtype), patterns, encoding)
            if encoding == "single" and snr_db and kinds(measurement) == ["dark"]:
                continue  # the all-on reading's noise is an offset of all signals
            assert measurement.corrections == ()
            plain = measurement.layout.decode(measurement.readings.data)
            np.testing.assert_array_equal(measurement.signals, plain)


REPAIRED = {
    "pairs": set(FLAWS) - {"stall", "lost-pair"},
    "blocks": set(FLAWS) - {"stall", "lost-pair", "wander"},
    "single": set(FLAWS) - {"stall", "lost-pair", "wander", "clipping"},
    "signed": {"baseline-drift", "dark-offset", "spike", "overload"},
}


@pytest.mark.parametrize("scene", [CAMERA, CUBE], ids=["grey", "cube"])
@pytest.mark.parametrize(
    ("encoding", "flaw"),
    [(one, flaw) for one in REPAIRED for flaw in sorted(REPAIRED[one] - {"rounding"})],
)
def test_each_flaw_is_repaired_by_default(scene, encoding, flaw):
    patterns = spi.Patterns.hadamard(64, 0.25)
    ideal = spi.simulate(scene, patterns, snr_db=25)
    measurement = from_readings(simulate_readings(ideal, encoding, [flaw]), patterns, encoding)
    flawless, repaired = (psnr(spi.reconstruct(m, "tv").data, scene) for m in (ideal, measurement))
    assert repaired > flawless - 3


@pytest.mark.parametrize("flaw", ["gain-drift", "hum", "spike", "dark-offset"])
def test_the_flaws_of_a_time_series_are_repaired_and_summed_up(flaw):
    frames = np.stack([np.roll(CAMERA, shift, axis=1) for shift in range(4)])
    stills = [spi.simulate(frame, PATTERNS, snr_db=30) for frame in frames]
    runs = [simulate_readings(one, "single", [flaw], seed).data for seed, one in enumerate(stills)]
    measurement = from_readings(np.concatenate(runs), PATTERNS, "single", runs=4, series=True)
    assert measurement.corrections[0].startswith("In 4 runs") and len(measurement.corrections) < 5
    flawless = psnr(np.stack([spi.reconstruct(one, "tv").data for one in stills]), frames)
    assert psnr(spi.reconstruct(measurement, "tv").data, frames) > flawless - 3


@pytest.mark.parametrize("encoding", ["pairs", "blocks", "single", "signed"])
@pytest.mark.parametrize("flaw", ["stall", "lost-pair"])
def test_readings_out_of_step_raise_a_doubt(encoding, flaw):
    patterns = spi.Patterns.hadamard(64, 0.25)
    ideal = spi.simulate(CAMERA, patterns, snr_db=30)
    readings = np.resize(
        simulate_readings(ideal, encoding, [flaw]).data, len(exposed(CAMERA, patterns, encoding))
    )
    with pytest.warns(spi.SpiWarning, match="out of step"):
        measurement = from_readings(readings, patterns, encoding)
    if encoding != "blocks":
        measurement = replace(measurement, doubts=())
        flawless, mended = (
            psnr(spi.reconstruct(m, "tv").data, CAMERA) for m in (ideal, measurement)
        )
        assert mended > flawless - 3


@pytest.mark.parametrize("first", [1809, 2182, 2587])
def test_all_of_a_dropout_is_found_in_the_natural_order(first):
    patterns = spi.Patterns.hadamard(64, order="natural")
    readings = exposed(CAMERA, patterns, "single", snr_db=30)
    readings[first : first + 7] = 0
    lost = np.flatnonzero(~from_readings(readings, patterns, "single").trusted)
    assert lost.tolist() == list(range(first, first + 7))


def test_a_run_that_starts_without_its_all_on_pair_raises_a_doubt():
    readings = exposed(CAMERA, PATTERNS, snr_db=30)
    readings[:2] = 0
    with pytest.warns(spi.SpiWarning, match="may start elsewhere"):
        from_readings(readings, PATTERNS, "pairs")


@pytest.mark.parametrize(("fade", "dark"), [(0.2, 0), (0, 0.3)], ids=["drift", "dark"])
def test_random_masks_without_complements_are_repaired(fade, dark):
    scene, masks = photograph("camera", 32), np.random.default_rng(1).random((900, 32, 32)) < 0.5
    light = np.tensordot(masks, scene)
    readings = light * np.linspace(1, 1 - fade, 900) + dark * light.mean()
    measurement = from_readings(readings, spi.Patterns.from_array(masks), "single")
    assert psnr(spi.reconstruct(measurement).data, scene) > 32


def test_losing_one_of_the_coarsest_signals_raises_a_doubt():
    readings = exposed(CAMERA, PATTERNS, "signed")
    readings[1] = 9.9e37
    with pytest.warns(spi.SpiWarning, match="coarsest patterns"):
        from_readings(readings, PATTERNS, "signed")


def test_a_code_survives_the_loss_of_one_signal():
    patterns = spi.Patterns.hadamard(64)
    readings = exposed(SCENES["code"], patterns, "signed")
    readings[3000] = 9.9e37
    assert (
        psnr(spi.reconstruct(from_readings(readings, patterns, "signed")).data, SCENES["code"]) > 30
    )


def test_a_few_points_are_not_taken_for_noise():
    scene, patterns = np.zeros((64, 64)), spi.Patterns.hadamard(64, 0.1, "cake-cutting")
    scene[tuple(np.random.default_rng(1).integers(2, 64, (2, 5)))] = 1
    measurement = from_readings(exposed(scene, patterns, "signed", snr_db=70), patterns, "signed")
    assert spi.reconstruct(measurement).noise == 0


def test_a_hum_does_not_hide_a_stall():
    readings = simulate_readings(spi.simulate(CAMERA, PATTERNS), "pairs", ["stall", "hum"])
    with pytest.warns(spi.SpiWarning, match="out of step"):
        from_readings(readings, PATTERNS, "pairs")


def test_a_lead_in_does_not_stand_in_for_lost_readings():
    readings = np.r_[np.zeros(20), np.delete(exposed(CAMERA, PATTERNS), [100, 101])]
    with pytest.raises(spi.SpiError, match="too few for 820 exposures"):
        from_readings(readings, PATTERNS, "pairs")


@pytest.mark.parametrize("encoding", ["pairs", "blocks"])
@pytest.mark.parametrize("first", range(5000, 5008))
def test_a_step_in_a_long_run_is_placed_exactly(encoding, first):
    patterns = spi.Patterns.hadamard(64, order="random")
    readings = exposed(CAMERA, patterns, encoding, snr_db=40)
    stepped = readings + 0.1 * readings[0] * (np.arange(len(readings)) >= first)
    true, found = (from_readings(one, patterns, encoding).signals for one in (readings, stepped))
    assert np.abs(found - true).max() < 0.005 * readings[0]


@pytest.mark.parametrize("encoding", ["pairs", "blocks", "single"])
def test_coarse_rounding_is_smoothed_away(encoding):
    patterns = spi.Patterns.hadamard(64)
    readings = simulate_readings(spi.simulate(CAMERA, patterns), encoding, ["rounding"])
    measurement = from_readings(readings, patterns, encoding)
    default, plain = (psnr(spi.reconstruct(measurement, m).data, CAMERA) for m in (None, "pinv"))
    assert default > plain + 1


def test_a_wander_without_complements_raises_a_doubt():
    readings = exposed(CAMERA, PATTERNS, "single")
    readings *= 1 + 0.003 * np.cumsum(np.random.default_rng(0).normal(size=410))
    with pytest.warns(spi.SpiWarning, match="irregularly"):
        from_readings(readings, PATTERNS, "single")


def test_without_black_in_the_scene_a_dark_level_cannot_be_told_from_clipping():
    readings = exposed(1 + CAMERA, PATTERNS, "single", snr_db=30)
    readings = np.minimum(readings, 0.85 * readings[0])
    with pytest.warns(spi.SpiWarning, match="give a dark reading"):
        from_readings(readings, PATTERNS, "single")
    mended = spi.reconstruct(from_readings(readings, PATTERNS, "single", dark=0))
    assert mended.data.mean() == pytest.approx(1 + CAMERA.mean(), rel=0.01)


def test_a_baseline_is_not_divided_out_like_a_gain():
    patterns = spi.Patterns.hadamard(64, order="natural")
    clean, ramp = exposed(CAMERA, patterns, snr_db=50), np.linspace(0, 0.3, 8192)
    for readings, kind in ((clean * (1 + ramp), "gain"), (clean + 1000 * ramp, "baseline")):
        measurement = from_readings(readings, patterns, "pairs")
        assert kinds(measurement) == [kind]
        assert psnr(spi.reconstruct(measurement, "pinv").data, CAMERA) > 55


def test_pair_sums_that_vary_with_the_pattern_are_no_drift():
    patterns = spi.Patterns.hadamard(64, order="natural")
    scattered = 4.0 * patterns.indices.sum(axis=1).repeat(2)
    measurement = from_readings(exposed(CAMERA, patterns, snr_db=40) - scattered, patterns, "pairs")
    assert measurement.corrections == ()
    assert psnr(spi.reconstruct(measurement, "pinv").data, CAMERA) > 45


def test_a_signed_scene_may_have_a_negative_patch():
    scene, patterns = CAMERA - 2 * ((ROWS < 30) & (COLS > 40)), spi.Patterns.hadamard(64)
    measurement = from_readings(exposed(scene, patterns, "signed"), patterns, "signed")
    assert psnr(spi.reconstruct(measurement).data, scene) > 100


@pytest.mark.parametrize("open_share", [0.5, 0.52, 0.7])
@pytest.mark.parametrize("subtracted", [False, True])
def test_signed_readings_of_masks_show_whether_complements_were_subtracted(open_share, subtracted):
    scene, masks = CAMERA[::4, ::4], np.random.default_rng(0).random((300, 16, 16)) < open_share
    readings = np.tensordot(2.0 * masks - 1 if subtracted else masks, scene)
    measurement = from_readings(readings, spi.Patterns.from_array(masks), "signed")
    assert psnr(spi.reconstruct(measurement, "pinv").data, scene) > 60


@pytest.mark.parametrize("encoding", ["pairs", "pairs-reversed", "blocks", "single"])
@pytest.mark.parametrize("snr_db", [None, 20])
def test_a_drift_of_30_percent_costs_under_half_a_decibel(encoding, snr_db):
    clean = exposed(CAMERA, PATTERNS, encoding, snr_db=snr_db)
    drifting = clean * np.linspace(1, 0.7, len(clean)) + 50
    assert score(drifting, encoding, dark=50) > score(clean, encoding) - 0.5
    for correct in (True, False):
        measurement = calibrate(drifting, spi.Layout(PATTERNS, encoding), dark=50, drift=correct)
        assert ("gain" in kinds(measurement)) == correct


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
    assert "hum" in kinds(from_readings(readings, PATTERNS, encoding, dark=0))


@pytest.mark.parametrize("name", ["ala1_181125", "coliseo1_201125", "usaf1_271125"])
def test_a_real_lamp_is_followed_without_the_complements(real_data, name):
    readings = spi.read(real_data / "real" / "zigzag_hadamard" / f"{name}.txt").data
    patterns = spi.Patterns.hadamard(64, order="zigzag")
    both = from_readings(readings, patterns, "pairs")
    alone = calibrate(readings[::2], spi.Layout(patterns, "single"), dark=readings[1])
    pictures = [Run(each, "pinv").finish().data.ravel() for each in (both, alone)]
    assert np.corrcoef(pictures)[0, 1] > 0.8


def test_a_hot_pixel_is_no_clipped_reading():
    readings = exposed(CUBE, PATTERNS)
    readings[:, 3] = 4095
    measurement = from_readings(spi.Readings(readings, full_scale=4095), PATTERNS, "pairs")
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
    flicker = np.random.default_rng(0).normal(1, 0.1, 410).repeat(2)[:, None]
    measurement = from_readings(clean * flicker, PATTERNS, "pairs")
    assert "flicker" in kinds(measurement)
    ratio = measurement.signals / spi.simulate(CUBE, PATTERNS).signals
    np.testing.assert_allclose(ratio, np.median(ratio), rtol=1e-5)
    assert np.median(ratio) == pytest.approx(1, abs=0.02)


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
    measurement = from_readings(
        spi.Readings(np.minimum(clean, limit), full_scale=limit if known else None),
        PATTERNS,
        "pairs",
    )
    np.testing.assert_allclose(measurement.signals, spi.simulate(CUBE, PATTERNS).signals, atol=1e-6)


def test_a_clipped_signed_all_on_reading_leaves_the_offset_unknown():
    readings = exposed(CAMERA, PATTERNS, "signed")
    clipped = spi.Readings(np.minimum(readings, 1200), full_scale=1200)
    measurement = from_readings(clipped, PATTERNS, "signed", white=1)
    assert not measurement.offset_known
    result = spi.reconstruct(measurement, "pinv")
    level = CAMERA.mean() - result.data.mean()
    assert psnr(result.data + level, CAMERA) > score(exposed(CAMERA, PATTERNS)) - 0.5
    with pytest.raises(spi.SpiError, match="mean level"):
        spi.reflectance(result)


@pytest.mark.parametrize("encoding", ["pairs", "blocks", "single"])
@pytest.mark.parametrize("length", [5, 60])
def test_dropouts_get_a_large_noise(encoding, length):
    readings = exposed(CAMERA, PATTERNS, encoding, snr_db=30)
    readings[300 : 300 + length] = 0
    measurement = from_readings(readings, PATTERNS, encoding)
    assert {"outlier", "recovered"} >= set(kinds(measurement)) > set()
    lost = np.count_nonzero(~measurement.trusted)
    assert len(measurement) == len(PATTERNS) and lost <= length + 2
    assert np.abs(measurement.signals[100:]).max() < 0.05 * measurement.signals[0]
    assert calibrate(readings, measurement.layout, faults=False, drift=False).trusted.all()


def test_a_dropout_in_one_run_is_filled_by_the_other():
    readings = np.tile(exposed(CAMERA, PATTERNS), 2)
    readings[6:8] = 0
    measurement = from_readings(readings, PATTERNS, "pairs", runs=2)
    assert measurement.corrections[0].startswith("Set aside exposures 6 to 7")
    np.testing.assert_allclose(
        measurement.signals, spi.simulate(CAMERA, PATTERNS).signals, atol=1e-8
    )


def test_a_run_that_clipped_throughout_is_refused():
    readings = spi.Readings(np.full(820, 4095), full_scale=4095)
    with pytest.raises(spi.SpiError, match="clipped"):
        from_readings(readings, PATTERNS, "pairs")
