from dataclasses import fields, is_dataclass, replace
from pathlib import Path

import h5py
import numpy as np
import pytest

import napari_spi as spi
from napari_spi.data import Deferred
from napari_spi.data.records import Correction, Geometry
from napari_spi.io.formats import spi as spi_format
from napari_spi.methods.run import Run
from napari_spi.patterns.bayer import Bayer
from napari_spi.workflows.importing import ImportSettings, to_measurement

RNG = np.random.default_rng(0)
PATTERNS = spi.Patterns.hadamard((8, 16), 0.25, "random", seed=5)
READINGS = spi.Readings(RNG.random((64, 3)), [900, 1200, 1100], {"exposure_ms": 5, "note": "é\n=1"})
MEASUREMENT = replace(
    spi.Measurement.from_readings(READINGS, PATTERNS, "pairs", dark=0.1, white=[1, 2, 3]),
    calibration=(
        Correction("gain", 0.2, "the pair sums"),
        Correction("outlier", exposures=[(3, 5)]),
    ),
    geometry=Geometry(0.05, (0, 128, 768, 896), flipped_vertical=True),
    doubts=("It may be wrong.",),
    metadata={"devices": {"detector": "simulated"}},
)
THINGS = {
    "measurement": MEASUREMENT,
    "part of a measurement": MEASUREMENT[:9],
    "reconstruction": Run(MEASUREMENT, "gd", snapshot_every=1).finish(),
    "spectral series": (
        SERIES := spi.simulate(RNG.random((2, 3, 8, 16)), PATTERNS, photons=99, times=[0, 0.5])
    ),
    "reconstructed series": spi.reflectance(spi.reconstruct(SERIES, "pinv"), 2),
    "odd names": spi.Reconstruction(
        np.ones((2, 2), np.float32), method="own", history={"fit/tv": np.ones(2)}, extras={"n": 3}
    ),
    "readings": READINGS,
    "trace": spi.Trace(RNG.random((2, 9)), np.arange(9) * 1e-3, ("signal", "sync")),
    "cube": spi.Cube(np.full((2, 4, 3), np.nan, np.float32)),
    "dense patterns": spi.Patterns.random(4, bayer=Bayer(2, "GRBG")),
    "fourier patterns": spi.Patterns.fourier(6),
}


def assert_same(first, second):
    second = second() if isinstance(second, Deferred) else second
    assert type(first) is type(second)
    if is_dataclass(first):
        for field in fields(first):
            assert_same(getattr(first, field.name), getattr(second, field.name))
    else:
        np.testing.assert_equal(first, second)


@pytest.mark.parametrize("name", THINGS)
def test_everything_comes_back_whole(tmp_path, name):
    path = tmp_path / "Größe 1" / "run é.SPI"
    spi.save(path, THINGS[name])
    assert_same(spi.read(path), THINGS[name])


def test_files_of_format_version_1_open_whole():
    folder = Path(__file__).parent / "released"  # never written again
    measurement = spi.read(folder / "measurement-v1.spi")
    assert measurement.layout == spi.Layout(PATTERNS, "pairs")
    assert measurement.readings.metadata == READINGS.metadata
    assert measurement.readings.data.shape == (64, 3)
    assert measurement.signals.shape == (len(measurement.patterns), 3)
    assert measurement.wavelengths.tolist() == [900, 1200, 1100]
    assert (measurement.dark.tolist(), measurement.white.tolist()) == ([0.1] * 3, [1, 2, 3])
    assert measurement.corrections == ("Corrected drift.",)
    assert measurement.metadata == {"devices": {"detector": "simulated"}}
    result = spi.read(folder / "reconstruction-v1.spi")
    assert (result.method, result.options["snapshot_every"]) == ("gd", 1)
    assert len(result.extras["snapshots"]) == len(result.history["misfit"])
    fitted = spi.simulate(result, measurement.patterns).signals
    np.testing.assert_allclose(fitted, measurement.signals, atol=1e-4)


RELEASED = Path(__file__).parent / "released"
RAMP = np.arange(32.0).reshape(4, 8) ** 2 / 1000  # the scene of the files below


@pytest.mark.parametrize("suffix", ["spi", "tif"])
def test_saved_error_bars_open_whole(suffix):
    result = spi.read(RELEASED / f"error-bars-v2.{suffix}")
    assert result.uncertainty[:, 1, 2] == pytest.approx([0.03988, 0.03934], abs=1e-5)
    error = spi.contrast_test(result, RAMP > 0.5, RAMP < 0.2).error
    assert error == pytest.approx([0.02386, 0.02357], abs=1e-5)


def test_files_of_version_2_open_whole():
    measurement, result = (
        spi.read(RELEASED / f"{name}-v2.spi") for name in ("series", "series-reconstruction")
    )
    for each in (measurement, result):
        assert (each.times.tolist(), each.time_unit, each.doubts) == ([0, 0.5], "s", ("A doubt.",))
        assert each.geometry == Geometry(0.25, (0, 0, 4, 8), flipped_vertical=True)
        assert (each.calibration, each.noise_source) == ((Correction("series", 2),), "given")
    assert measurement.noise[:, 5].tolist() == [0.001, 0.002]
    assert (measurement.readings.full_scale, measurement.readings.times[64]) == (99, 0.5)
    for each in (result, spi.reconstruct(replace(measurement, doubts=()), "pinv")):
        np.testing.assert_allclose(each.data, [RAMP[::-1], 2 * RAMP[::-1]], atol=1e-5)


def test_the_flips_and_the_full_scale_of_version_1_become_fields():
    measurement = spi.read(RELEASED / "flipped-v1.spi")  # transposed and flipped down, twice
    assert measurement.geometry.orientation == (False, True, True)
    assert (measurement.readings.full_scale, measurement.readings.polarity) == (99, -1)
    anew = to_measurement(measurement, ImportSettings(dark="0"))
    for each in (measurement, anew):
        np.testing.assert_allclose(spi.reconstruct(each).data, RAMP[::-1, ::-1], atol=1e-5)


@pytest.mark.parametrize("name", ["series-v1.spi", "series-without-readings-v1.spi"])
def test_a_time_series_of_version_1_gets_its_axis(name):
    measurement = spi.read(RELEASED / name)
    assert (measurement.signals.shape, measurement.bands) == ((3, 32), 1)
    assert (measurement.times.tolist(), measurement.time_unit) == ([0, 1, 2], "frame")
    result = spi.reflectance(spi.reconstruct(measurement))
    np.testing.assert_allclose(result.data, [RAMP * k / 2 for k in (1, 2, 3)], atol=1e-5)


@pytest.mark.parametrize("suffix", ["spi", "tif"])
def test_a_finished_series_of_version_1_keeps_its_time_and_its_quantity(suffix):
    result = spi.read(RELEASED / f"series-reflectance-v1.{suffix}")
    assert (result.kind, result.times.tolist(), result.quantity) == (
        "grey",
        [0, 1, 2],
        "reflectance",
    )
    assert result.provenance["corrections"] == ["Kept 3 runs as a time series."]
    np.testing.assert_allclose(result.data[1], RAMP, atol=1e-5)


@pytest.mark.parametrize("suffix", ["tif", "hdr"])
@pytest.mark.parametrize("shape", [(2, 8, 16), (2, 8, 16, 3), (2, 3, 8, 16)])
def test_picture_files_keep_every_field_of_a_series(tmp_path, shape, suffix):
    known = {name: getattr(MEASUREMENT, name) for name in ("geometry", "calibration", "doubts")}
    data, wavelengths = RNG.random(shape, np.float32), [1, 2, 3] if shape[1] == 3 else None
    result = spi.Reconstruction(data, wavelengths, times=[0, 0.5], method="tv", noise=0.5, **known)
    spi.save(path := tmp_path / f"series.{suffix}", result)
    found = spi.read(path)
    assert_same(replace(found, data=np.array(found.data)), result)


def test_the_file_lists_the_patterns_and_not_just_their_order(tmp_path):
    spi.save(tmp_path / "run.spi", MEASUREMENT)
    with h5py.File(tmp_path / "run.spi") as file:
        assert file.attrs["version"] == 2
        np.testing.assert_array_equal(file["patterns/table"], PATTERNS.indices)
        np.testing.assert_array_equal(file["readings/data"], READINGS.data)


def test_a_file_is_replaced_only_on_request_and_only_by_a_whole_one(tmp_path):
    path = tmp_path / "run.spi"
    spi.save(path, MEASUREMENT)
    with pytest.raises(spi.SpiError, match="exists already"):
        spi.save(path, READINGS)
    with pytest.raises(spi.SpiError, match="cannot store"):
        spi.save(path, replace(READINGS, metadata={"odd": object()}), overwrite=True)
    assert list(tmp_path.iterdir()) == [path]
    assert_same(spi.read(path), MEASUREMENT)
    spi.save(path, READINGS, overwrite=True)
    assert_same(spi.read(path), READINGS)


@pytest.mark.parametrize("kept", [0.0, 0.1, 0.5, 0.99])
def test_a_cut_off_file_says_so(tmp_path, kept):
    path = tmp_path / "run.spi"
    spi.save(path, MEASUREMENT)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(spi.SpiError, match="cut off" if kept else "empty"):
        spi.read(path)


def test_a_changed_value_is_noticed(tmp_path):
    path = tmp_path / "run.spi"
    spi.save(path, MEASUREMENT)
    value = MEASUREMENT.signals[3, 1].tobytes()
    path.write_bytes(path.read_bytes().replace(value, bytes(8)))
    with pytest.raises(spi.SpiError, match="damaged"):
        spi.read(path)


def test_a_newer_version_asks_for_an_upgrade(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(spi_format, "VERSION", 3)
        spi.save(tmp_path / "run.spi", READINGS)
    with pytest.raises(spi.SpiError, match="upgrade napari-spi"):
        spi.read(tmp_path / "run.spi")
