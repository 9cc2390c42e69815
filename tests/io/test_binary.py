"""Binary files of oscilloscopes and spectrometers."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import napari_spi as spi
from tests.io.instrument_files import CODES, avantes, isf, scope_bin, spc, tdms, trc

TRACES = {
    "isf": isf(),
    "keysight": scope_bin(b"AG10"),
    "rigol": scope_bin(b"RG01"),
    "rigol-64-bit": scope_bin(b"RG03"),
    "lecroy": trc(),
    "lecroy-2-2": trc(template=b"LECROY_2_2"),
    "lecroy-big-endian": trc(order=">"),
    "lecroy-non-ascii-prefix": trc(b"\xc2\xb5\xff#9000000358"),
}


@pytest.mark.parametrize("name", TRACES)
def test_volts_are_scaled_once_and_the_last_time_is_n_minus_one_steps_on(read, name):
    trace = read(TRACES[name])
    assert_allclose(trace.data, [CODES / 2 - 1])
    assert_allclose(trace.time, -2e-3 + np.arange(6) * 1e-3, atol=1e-9)


def test_segments_are_counted_and_timed(read):
    lecroy, keysight = read(trc(segments=2)), read(scope_bin(labels=("1", "1", "2", "2")))
    assert lecroy.metadata == keysight.metadata == {"segments": 2}
    assert_allclose(lecroy.time[[0, 3]], [-0.002, 0.998])
    assert_allclose(keysight.time[[0, 6]], [-0.002, 0.998])
    assert keysight.channels == ("CH1", "CH2")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (spc(), [CODES]),
        (spc(2, listed=True), [CODES, 2 * CODES]),
        (avantes(), [CODES]),
        (avantes(frames=2), [CODES, CODES]),
    ],
    ids=["spc", "spc-several", "raw8", "str8"],
)
def test_spectra(read, content, expected):
    readings = read(content, "a.SPC")
    assert_array_equal(readings.data, expected)
    assert_array_equal(readings.wavelengths, [400, 410, 420, 430, 440, 450])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (isf("ENV"), "envelope"),
        (scope_bin(b"RG01", points=5), "contradict"),
        (trc(template=b"LECROY_1_0"), "template"),
        (trc()[:346], "cut off"),
        (b"\x01\xff\xff\xff" + bytes(100), "DS1000Z.*CSV"),
        (b"\xa5\xa58\0" + bytes(100), "damaged"),
        (b"\0\x4d" + bytes(300), "old .spc"),
        (avantes()[:-16], "cut off"),
        (b"\0\1\2\3" * 50, "no format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_would_read_wrongly_is_refused(read, content, message):
    with pytest.raises(spi.SpiError, match=message):
        read(content, "a.spc")


def test_tdms_joins_segments_and_keeps_time(read):
    part = {"diode": CODES / 2, "sync": CODES * 1.0}
    trace = read(tdms(part, part, wf_increment=0.5, wf_start_offset=1.0))
    assert trace.channels == ("diode", "sync")
    assert_array_equal(trace.data, [np.tile(CODES / 2, 2), np.tile(CODES, 2)])
    assert_array_equal(trace.time, 1 + 0.5 * np.arange(12))


def test_tdms_without_timing_is_readings(read):
    assert_array_equal(read(tdms({"diode": CODES / 2})).data, CODES / 2)


@pytest.mark.parametrize("lost", [1, 8, 47, 60])
def test_a_cut_off_tdms_is_never_padded(read, lost):
    with pytest.raises(spi.SpiError, match="cut off"):
        read(tdms({"a": CODES / 2}, {"a": CODES / 2})[:-lost])


def test_tdms_channels_of_unequal_length_are_named(read):
    with pytest.raises(spi.SpiError, match="set variable to one of g/a, g/b"):
        read(tdms({"a": CODES / 2, "b": np.ones(2)}))


def test_tdms_waveforms_go_before_a_summary_unless_that_is_named(read, tmp_path):
    content = tdms({"diode": CODES / 2}, wf_increment=0.5) + tdms({"mean": np.ones(2)})
    assert read(content).channels == ("diode",)
    chosen = spi.read(tmp_path / "file.dat", spi.ReadSettings(variable="g/mean"))
    assert chosen.data.tolist() == [1, 1]


def test_a_missing_library_names_its_extra(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "nptdms", None)
    with pytest.raises(spi.SpiError, match=r"napari-spi\[tdms\]"):
        read(b"TDSm" + bytes(24))
