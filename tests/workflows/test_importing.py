import zipfile

import imageio.v3 as iio
import numpy as np
import pytest

import napari_spi as spi
from napari_spi.data.layout import PLAIN_ENCODINGS
from napari_spi.patterns.bayer import Bayer
from napari_spi.scenes.photographs import photograph
from napari_spi.workflows.importing import ImportSettings, import_capture, to_measurement
from tests.captures import exposed, traced
from tests.cases import psnr

SCENE = photograph("coffee", 16)
PATTERNS = spi.Patterns.hadamard(16, order="zigzag")
READINGS = spi.Readings(exposed(SCENE, PATTERNS))
LAYOUT = {"size": 16, "order": "zigzag", "encoding": "pairs"}
GAINS = np.array([1, 0.6, 0.3])


def imported(thing, **values):
    return to_measurement(thing, ImportSettings(**LAYOUT | values))


def picture(thing, **values):
    return spi.reconstruct(imported(thing, **values), "pinv").data


def correlation(result, path):
    return np.corrcoef(result.data.ravel(), iio.imread(path).ravel())[0, 1]


@pytest.fixture
def saved(tmp_path):
    def save(name, table):
        np.savetxt(tmp_path / name, table, fmt="%.10g")
        return str(tmp_path / name)

    return save


def test_a_short_run_is_the_first_patterns_of_its_order():
    assert imported(spi.Readings(READINGS.data[:100])).patterns == PATTERNS[:50]


@pytest.mark.parametrize(
    ("count", "values", "cause"),
    [
        (512, {"order": None}, "give the order"),
        (512, {"encoding": None}, "give the encoding"),
        (511, {}, "511 readings.*one may be missing"),
        (600, {}, "600 readings.*at most 512"),
        (1024, {}, "set runs to 2"),
        (512, {"exposures": 500}, "512 readings, not 500"),
        (512, {"only_run": 2}, "no run 2"),
        (512, {"dark": "missing.txt"}, "missing.txt"),
        (512, {"colour_gains": "1:2:3"}, "Bayer"),
        (512, {"bayer": 1, "colour_gains": "1:2"}, "three numbers"),
        (512, {"bayer": 1, "colour_gains": "1:0:1"}, "no light in one colour"),
    ],
)
def test_settings_that_do_not_fit_name_the_cause(count, values, cause):
    with pytest.raises(spi.SpiError, match=cause):
        imported(spi.Readings(np.resize(READINGS.data, count)), **values)


def test_missing_settings_are_suggested_but_never_assumed():
    flags = "--size 16 --order zigzag --encoding pairs"
    with pytest.raises(spi.SpiError, match=f"the size, order and encoding. .* {flags}"):
        to_measurement(READINGS)


@pytest.mark.parametrize(
    ("wrong", "advice"),
    [
        ({"encoding": "pairs-reversed"}, "less light than none"),
        ({"order": "cake-cutting"}, "--order zigzag"),
        ({"encoding": "single"}, "--encoding pairs"),
    ],
)
def test_a_layout_that_the_readings_contradict_raises_a_doubt(wrong, advice):
    scene, patterns = photograph("coffee", 32), spi.Patterns.hadamard(32, 0.5, "zigzag")
    readings = spi.Readings(exposed(scene, patterns))
    with pytest.warns(spi.SpiWarning, match=advice):
        to_measurement(readings, ImportSettings(**LAYOUT | {"size": 32} | wrong))
    measurement = to_measurement(readings, ImportSettings(**LAYOUT | {"size": 32}))
    assert measurement.doubts == ()
    assert (
        "patterns are 32×32" in to_measurement(measurement, ImportSettings(size=64)).corrections[0]
    )


def test_a_tie_between_two_other_orders_still_raises_a_doubt():
    signals = exposed(photograph("camera", 64), spi.Patterns.hadamard(64, 0.3, "zigzag"), "signed")
    settings = ImportSettings(size=64, order="walsh", encoding="signed")
    assert "try" in import_capture(spi.Readings(signals), settings).doubts[0]


@pytest.mark.parametrize("lost", [0, 300])
def test_pairs_out_of_step_raise_a_doubt(lost):
    with pytest.warns(spi.SpiWarning, match="out of step"):
        imported(spi.Readings(np.delete(READINGS.data, [lost, 511])))


@pytest.mark.parametrize("place", [0, 1, 2, 200, 201, 509, 510, 511])
def test_one_faulty_reading_is_no_slip(place):
    readings = exposed(1 + 0.01 * SCENE, PATTERNS)
    readings[place] += 50
    assert len(imported(spi.Readings(readings))) >= 255


def test_traces_tables_and_inverted_detectors_give_the_scene():
    trace = traced(READINGS.data, sync=True)
    for thing, values in (
        (trace, {}),
        (trace, {"channel": "ch1", "sync_channel": "2", "exposures": 512}),
        (spi.Readings(trace.data[0]), {"exposures": 512}),
        (spi.Readings(-READINGS.data), {}),
        (spi.Readings(200 - READINGS.data), {"inverted": True}),
    ):
        np.testing.assert_allclose(picture(thing, **values), SCENE, atol=1e-5)


def test_a_reference_column_or_channel_corrects_the_lamp():
    lamp = np.r_[1, np.random.default_rng(0).uniform(0.9, 1.1, 511)]
    table = spi.Readings(np.column_stack([lamp, READINGS.data * lamp]))
    np.testing.assert_allclose(picture(table, reference_channel="1"), SCENE, atol=1e-5)
    signal, watcher = traced(READINGS.data * lamp), traced(lamp)
    trace = spi.Trace([signal.data[0], watcher.data[0]], signal.time)
    np.testing.assert_allclose(picture(trace, reference_channel="CH2"), SCENE, atol=1e-5)


def test_runs_are_averaged_kept_apart_or_picked():
    runs = np.stack([READINGS.data, 3 * READINGS.data])
    for thing in (spi.Readings(runs.ravel()), spi.Readings(runs.T)):
        np.testing.assert_allclose(picture(thing, runs=2), 2 * SCENE, atol=1e-5)
        np.testing.assert_allclose(picture(thing, runs=2, only_run=2), 3 * SCENE, atol=1e-5)
        series = picture(thing, runs=2, time_series=True)
        np.testing.assert_allclose(series, [SCENE, 3 * SCENE], atol=1e-5)


def test_index_lists_and_pattern_files(saved, tmp_path):
    shown = spi.Patterns.hadamard(16, order="random", seed=3)
    readings = spi.Readings(exposed(SCENE, shown))
    natural = spi.Patterns.hadamard(16, order="natural").table @ (16, 1)
    rows = np.argsort(natural)[shown.table @ (16, 1)]
    spi.save(tmp_path / "patterns.spi", shown)
    for path, order in (
        (saved("uv.txt", shown.table), None),
        (saved("uv from 1.txt", shown.table + 1), None),
        (saved("rows.txt", rows), "natural"),
        (saved("rows from 1.txt", rows[None] + 1), "natural"),
        (saved("matrix.txt", shown.to_array().reshape(256, 256)), None),
        (str(tmp_path / "patterns.spi"), None),
    ):
        assert imported(readings, patterns=path, order=order).patterns == shown
    with pytest.raises(spi.SpiError, match="order that they count in"):
        imported(readings, patterns=saved("rows.txt", rows), order=None)
    with pytest.raises(spi.SpiError, match="from 0 or from 1"):
        imported(readings, patterns=saved("rows.txt", rows[rows > 1]))


@pytest.mark.parametrize("encoding", PLAIN_ENCODINGS)
@pytest.mark.parametrize("target", ["all-on reading", "capture"])
def test_a_grey_target_reads_one_half_with_dark_and_white_files(saved, encoding, target):
    dark, lamp = np.array([110.0, 90, 95, 80]), np.array([2.0, 5, 3, 1])
    white = exposed(lamp[:, None, None] * np.ones((16, 16)), PATTERNS, encoding)
    offset = dark * (encoding != "signed")
    reference = white + offset if target == "capture" else np.tile(256 * lamp + dark, (5, 1))
    measurement = imported(
        spi.Readings(0.5 * 4 * white + offset),
        encoding=encoding,
        dark=saved("dark.txt", [dark + 1, dark - 1]),
        white=saved("white.txt", reference),
        exposure_ratio=4,
    )
    result = spi.reflectance(spi.reconstruct(measurement, "pinv"))
    np.testing.assert_allclose(result.data, 0.5, atol=1e-5)


def test_the_all_on_white_reading_suits_patterns_of_eight_bits(saved):
    stack = np.random.default_rng(0).integers(0, 256, (40, 4, 4), np.uint8)
    readings = (stack / 255 * 0.5).sum(axis=(1, 2))
    grey = spi.Measurement.from_readings(readings, spi.Patterns.from_array(stack), "single")
    result = spi.reconstruct(imported(grey, white=saved("white.txt", np.full(5, 16))), "pinv")
    assert np.allclose(spi.reflectance(result).data, 0.5, atol=1e-3)


def test_without_a_dark_file_the_all_off_reading_darkens_the_white(saved):
    measurement = imported(spi.Readings(READINGS.data + 30), white=saved("w.txt", [286.0] * 9))
    np.testing.assert_allclose(measurement.white, 1)


@pytest.mark.parametrize("balance", ["target", "three values", "typed"])
def test_a_bayer_trace_with_unequal_gains_gives_the_right_colours(saved, balance):
    scene = photograph("astronaut", 32, colour=True)
    patterns = spi.Patterns.hadamard(32, 0.5, bayer=Bayer(1, "GRBG"))
    values = {
        "target": {"white": saved("w.txt", exposed(np.ones_like(scene) * GAINS, patterns))},
        "three values": {"white": saved("rgb.txt", 7 * GAINS)},
        "typed": {"colour_gains": "1 : 0,6 : 0.3"},
    }[balance]
    trace = traced(exposed(scene * GAINS, patterns), noise=1e-4)
    measurement = imported(trace, size=32, order="colour", bayer=1, bayer_phase="GRBG", **values)
    np.testing.assert_allclose(measurement.white, GAINS, rtol=1e-3)
    result = spi.reconstruct(measurement, "tv").data
    np.testing.assert_allclose(result.mean(axis=(0, 1)), scene.mean(axis=(0, 1)), atol=0.01)
    assert psnr(result, scene) > 20


def test_a_ready_measurement_passes_through_and_can_be_revised():
    drifting = READINGS.data * np.linspace(1, 0.7, 512)
    ready = spi.Measurement.from_readings(drifting, PATTERNS, "pairs")
    assert to_measurement(ready) is ready
    raw = to_measurement(ready, ImportSettings(correct_drift=False))
    np.testing.assert_array_equal(raw.signals, drifting[::2] - drifting[1::2])
    np.testing.assert_allclose(picture(ready, flip_vertical=True), SCENE[::-1], atol=1e-3)
    with pytest.raises(spi.SpiError, match="rather than the readings"):
        to_measurement(PATTERNS)


@pytest.mark.parametrize("family", ["hadamard", "dense"])
def test_decoding_anew_keeps_the_orientation_and_the_mosaic(family):
    patterns = PATTERNS if family == "hadamard" else spi.Patterns.from_array(PATTERNS.to_array())
    plain = spi.Measurement.from_readings(READINGS, patterns, "pairs")
    turned = imported(imported(plain, flip_vertical=True), transpose=True)
    assert np.allclose(picture(turned, dark="0"), SCENE[::-1].T, atol=1e-4)
    colour = imported(turned, bayer=1, colour_gains="1:2:3")
    assert np.allclose(picture(colour, dark="0"), picture(colour), atol=1e-4)


def test_decoding_anew_keeps_a_time_series():
    runs = spi.Readings(np.concatenate([READINGS.data, 2 * READINGS.data]))
    series = imported(runs, runs=2, time_series=True, dark="0")
    assert np.allclose(picture(series, correct_drift=False), [SCENE, 2 * SCENE], atol=1e-4)
    assert np.allclose(picture(series, only_run=2), 2 * SCENE, atol=1e-4)


def test_a_dark_level_that_may_be_a_thousand_is_refused():
    assert imported(READINGS, dark="0,125").dark == 0.125
    with pytest.raises(spi.SpiError, match="1,000 is ambiguous"):
        imported(READINGS, dark="1,000")


def test_files_may_be_named_in_quotes_or_from_home(saved, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    quoted = f'"{saved("dark.txt", np.full(5, 0.25))}"'
    assert (
        imported(READINGS, dark=quoted).dark == imported(READINGS, dark="~/dark.txt").dark == 0.25
    )


def test_a_white_file_of_a_few_other_wavelengths_is_refused(tmp_path):
    capture = spi.Readings(np.outer(READINGS.data, [1, 1]), [500, 900])
    spi.save(tmp_path / "white.spi", spi.Readings([[9.0, 9.0]], [540, 860]))
    with pytest.raises(spi.SpiError, match="other wavelengths"):
        imported(capture, white=str(tmp_path / "white.spi"))


def test_the_real_resolution_target(real_data):
    folder = real_data / "real" / "zigzag_hadamard"
    measurement = imported(spi.read(folder / "usaf1_271125.txt"), size=64)
    reference = folder / "usaf1_271125_reference.png"
    assert (
        "8172 to 8179, where a reading spiked or the light dropped out"
        in measurement.corrections[-1]
    )
    assert correlation(spi.reconstruct(measurement, "pinv"), reference) >= 0.99
    assert correlation(spi.reconstruct(measurement, "tv", percent=25), reference) >= 0.95


def test_the_real_car_runs(real_data, tmp_path):
    folder = real_data / "real" / "scheidt_car"
    with zipfile.ZipFile(folder / "runs.zip") as archive:
        archive.extractall(tmp_path)
    paths = sorted(tmp_path.rglob("*.mat"))
    assert len(paths) == 6
    for path in paths:
        measurement = to_measurement(spi.read(path))
        assert not measurement.offset_known
        result = spi.reconstruct(measurement, "pinv")
        assert (
            correlation(result, folder / f"{path.stem.removesuffix('_data')}_reference.png")
            >= 0.995
        )
