"""Text tables, as instruments, scripts and spreadsheets write them."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import napari_spi as spi
from napari_spi.io.text import lines, table
from tests.io.instrument_files import TEXT_SPECTRA, TEXT_TRACES

COUNTS = "2000\n1500\n1800\n1700\n"
SERIES = {
    "column": "0.5\n-1.25\n3\n0.04\n",
    "no-final-newline": "0.5\r-1.25\r3\r0.04",
    "column-of-commas": "0,5\n-1,25\n3\n0,04\n",
    "row": "0.5,-1.25,3,0.04",
    "row-of-commas": "0,5\t-1,25\t3\t0,04\t\r\n",
    "row-with-spaces": "  0.5   -1.25 3 4e-2\n",
    "title-and-footer": "\ufeffRun 12, 64x64\n\nSignal\n-----\n0.5\n−1.25\n3\n0.04\n\nEnd\n",
    "indexed": "n;volts\n1;0,5\n2;-1,25\n;\n3;3\n4;0,04\nTotal;2,29\n",
    "indexed-row": "0,1,2,3\n0.5,-1.25,3,0.04\n",
    "pairs-numbered": "0,pos,0.5\n0,neg,-1.25\n1,pos,3\n1,neg,0.04\n",
    "quoted": '"n","v"\n"0","0,5"\n"1","-1,25"\n"2","3"\n"3","0,04"\n',
    "time-stamps": "".join(
        f"2020-01-05 10:00:0{n},{v}\n" for n, v in enumerate([0.5, -1.25, 3, 0.04])
    ),
    "stamps-and-settings": "Gain\t2\n10:00\t0.5\n10:01\t-1.25\n10:02\t3\n10:03\t0.04\nTook:\t4\n",
    "dates-in-words": "5 Jan 2024 10:00,0.5\n5 Jan 2024 10:01,-1.25\n"
    "5 Jan 2024 10:02,3\n5 Jan 2024 10:03,0.04\n",
    "index-last": "signal,index\n0.5,0\n-1.25,1\n3,2\n0.04,3\n",
    "padded-header": "Serial number: A123\0\0\0\nSignal\n0.5\n-1.25\n3\n0.04\n",
    "hash-numbered": "#1,0.5\n#2,-1.25\n#3,3\n#4,0.04\n",
    "comments": "# made by a script\n0.5\n-1.25\n# half way\n3\n0.04\n",
    "matlab-comments": "% run\n0.5\n  % half way\n-1.25\n3\n0.04\n% 0.7\n",
    "remarks": "0\t0.5\n1\t-1.25\tlamp on\n2\t3\n3\t0.04\t\n",
    "commas-in-labels": "a, b;0.5\nc, d;-1.25\ne, f;3\ng, h;0.04\n",
    "points-in-dates": "05.01.2024;0,5\n05.01.2024;-1,25\n05.01.2024;3\n05.01.2024;0,04\n",
    "labels-and-empty-rows": "a,0.5\nb,-1.25\n\nc,3\n,\nd,0.04\n",
    "labelled-row": "run 1,0.5,-1.25,3,0.04,done\n",
    "printed-by-numpy": "np.float64(0.5)\nnp.float32(-1.25)\nnp.int64(3)\nnp.float64(0.04)\n",
    "printed-list": "[np.float64(0.5), np.float64(-1.25), np.float64(3), np.float64(4e-2)]",
    "printed-arrays": "[0.5]\n[-1.25]\n[3.]\n[0.04]\n",
    "printed-tuples": "(0, 0.5)\n(1, -1.25)\n(2, 3)\n(3, 0.04)\n",
    "mixed-units": "500 mV\n-1.25 V\n3V\n40 mV\n",
    "indexed-units": "n,ADC\n0,500 mV\n1,-1250 mV\n2,3000 mV\n3,40 mV\n",
    "units-after-spaces": "0 500 mV\n1 -1.25 V\n2 3 V\n3 40 mV\n",
    "units-in-a-column": "Value;Unit\n500;mV\n-1,25;V\n3;V\n40;mV\n",
    "unit-in-header": "Signal (mV)\n500\n-1250\n3000\n40\n",
    "other-unit": "0.5 counts\n-1.25 counts\n3 counts\n0.04 counts\n",
    "thousands": 'n,"U (mV)"\n0,500\n1,"-1,250.0"\n2,"3,000.0"\n3,40\n',
    "scpi-block": "#218+0.5,-1.25,+3,0.04\n",
    "utf-16": "Signal\r\n0.5\r\n-1.25\r\n3\r\n0.04\r\n".encode("utf-16"),
    "double-spaced": "0.5\r\r\n-1.25\r\r\n3\r\r\n0.04\r\r\n",
}
SPECTRA = {
    "rows": "400,410,420,430\n9,1,7,2\n3,8,4,6\n",
    "rows-indexed": ",400,410,420,430\n0,9,1,7,2\n1,3,8,4,6\n",
    "rows-corner-zero": "0,400,410,420,430\n1,9,1,7,2\n2,3,8,4,6\n",
    "rows-named": "pattern;400 nm;410 nm;420 nm;430 nm\na;9;1;7;2\nb;3;8;4;6\n",
    "rows-timed": "time,400,410,420,430\n0.1,9,1,7,2\n0.2,3,8,4,6\n",
    "rows-labelled": "wavelength,400,410,420,430\np0,9,1,7,2\np1,3,8,4,6\n",
    "rows-with-more": "n,400,410,420,430,Gain,Note\n0,9,1,7,2,5,a\n1,3,8,4,6,1,b\n",
    "rows-last-band-empty": "n,400,410,420,430,440\n0,9,1,7,2,\n1,3,8,4,6,\n",
    "rows-short-header": "400 410 420 430\n0 9 1 7 2\n1 3 8 4 6\n",
    "rows-set-apart": "400;410;420;430\n;;;\n9;1;7;2\n3;8;4;6\n",
    "rows-after-settings": "Mode,Gain,Sum,nm,400,410,420,430\nRaw,2,9,,9,1,7,2\nRaw,1,9,,3,8,4,6",
    "columns-with-units": "Gain\t2.5\n400nm\t9\t3\n410nm\t1\t8\n0.42um\t7\t4\n430nm\t2\t6\n",
    "columns-after-a-setting": "Exposure\t500\t1.5\n400\t9\t3\n410\t1\t8\n420\t7\t4\n430\t2\t6\n",
    "columns": "400 9 3\n410 1 8\n420 7 4\n430 2 6\n",
    "columns-from-pandas": ",a,b,wavelength\n0,9,3,400\n1,1,8,410\n2,7,4,420\n3,2,6,430\n",
    "columns-named": "Wavelength,1,2\n400,9,3\n410,1,8\n420,7,4\n430,2,6\n",
}
FLAWED = {
    "empty": ("", "is empty"),
    "header-only": ("time,volts\n", "no rows of numbers"),
    "nan-first": ("NaN\n1.5\n2.5\n", "line 1, column 1 is 'NaN'"),
    "nan-in-row": ("1.5\t2.5\tnan\t3.5\n", "line 1, column 3 is 'nan'"),
    "nan-last": ("1.5\n2.5\n#N/A\n", "line 3, column 1 is '#N/A'"),
    "over-range": ("Time,A\n(s),(V)\n\n0,1.5\n1,∞\n2,1.5\n", "line 5.*over range"),
    "word": ("1.5\n2.5\nerror\n3.5\n", "line 3.*'error'"),
    "mistyped-first": ("1.5x\n2.5\n3.5\n", "'1.5x'"),
    "hedged-first-of-two": ("about 0.5,7.5\n2.5,1.5\n1.5,3.5\n", "line 1.*'about 0.5'"),
    "hedged-first-spaced": ("about 0.5 7.5\n2.5 1.5\n1.5 3.5\n", "Line 1 has more"),
    "hedged-first-in-row": ("about 0.5,2.5,1.5,3.5\n", "column 1 is 'about 0.5'"),
    "hedged-last-in-row": ("2.5,1.5,3.5,<0.1\n", "column 4 is '<0.1'"),
    "hedged-first-time": ("t (ms),v\n~0,1.5\n1,2.5\n2,1.5\n", "line 2.*'~0'"),
    "hedged-wavelength": (">>>>>\nca. 400\t1.5\n401\t2.5\n402\t1.5\n", "line 2.*'ca. 400'"),
    "word-for-first-number": ("x,0.5\n1,2.5\n2,1.5\n3,1.5\n", "line 1.*'x'"),
    "word-for-last-number": ("0,0.5\n1,2.5\n2,1.5\nx,1.5\n", "line 4.*'x'"),
    "words-in-first-row": ("0,error,error\n1,2.5,1\n2,1.5,1\n3,1.5,1\n", "line 1.*'error'"),
    "unit-missing": ("0,0.5 V\n1,700\n2,0.6 V\n", "line 2.*'700'"),
    "unit-of-another-kind": ("0.5 V\n0.7 A\n0.6 V\n", "line 2.*'0.7 A'"),
    "accountants-minus": ("0,1.5,(0.5)\n1,2.5,(0.7)\n", r"line 1.*\(0.5\)"),
    "words-among-spectra": ("n,400,410,420\n0,5,off,2\n1,3,off,1\n2,4,off,1\n", "Column 3"),
    "hole-like-wavelengths": (
        "time,v\n,1641.9\n0.25,1975.1\n0.5,1.5\n0.75,1.5\n",
        "line 2, column 1",
    ),
    "times-alone": ("Time (s),CH1\n0.1,\n0.2,\n0.3,\n", "no channel"),
    "mixed-marks": ("7\t0,5\n2\t1,5\n3\t2.5\n", "line 3.*not written like"),
    "too-large": ("1.5\n1e999\n2.5\n", "line 2.*over range"),
    "word-after-comments": ("1.5\r\n# a\r\n#b\r\n" * 9 + "oops\r\n2.5\r\n", "line 28.*'oops'"),
    "empty-after-comments": ("1.5\n# a\n" * 9 + "\n2.5\n", "Line 19 is empty"),
    "hole-last-stamped": ("10:00:00,1.5\n10:00:01,0.5\n10:00:02,\n", "no value at line 3"),
    "hole-last-quoted": ('1.5\n0.5\n""\n', "no value at line 3"),
    "long-row-of-trailing": ("0,1.5,\n1,2.5,7\n2,1.5,\n3,1.5,\n", "Line 2 has more"),
    "hole": ("0,1.5\n1,\n2,3.5\n3,1.5\n", "no value at line 2"),
    "hole-in-row": ("1.5,2.5,,3.5,4.5\n", "no value at line 1, column 3"),
    "mistyped-in-row": ("1.5,2.5x,3.5,4.5\n", "column 2 is '2.5x'"),
    "word-in-row": ("1.5,2.5,error,3.5,4.5\n", "line 1, column 3"),
    "hole-first": ("0,\n1,2.5\n2,3.5\n3,1.5\n", "no value at line 1"),
    "hole-first-column": (",1.5\n7.5,2.5\n2.5,3.5\n3.5,1.5\n", "no value at line 1"),
    "hole-last-column": ("7.5,2.5\n2.5,3.5\n3.5,1.5\n,1.5\n", "no value at line 4"),
    "hole-first-stamped": ("10:00:00,\n10:00:01,1.5\n10:00:02,0.5\n", "no value at line 1"),
    "hole-first-quoted": ('""\n1.5\n0.5\n', "no value at line 1"),
    "index-alone": ("Index,Signal\n0,\n1,\n2,\n", "no channel"),
    "hole-in-wavelengths": ("n,?,410,420\n0,5,1,2\n1,3,4,1\n", "only 2 wavelengths"),
    "zeroed-by-a-crash": ("1.5\n" * 9 + "1.5\0\0\0\0.5\n2.5\n", "line 10"),
    "empty-line": ("1.5\n\n2.5\n3.5\n4.5\n", "Line 2 is empty"),
    "invisible-cell": ("1.5\n\u00a0\n2.5\n3.5\n", "no value at line 2"),
    "lost-row": ("".join(f"{n},1.5\n" for n in range(20) if n != 7), "from 6 to 8"),
    "long-row": ("0,1.5\n1,2.5,2,3.5\n3,1.5\n4,1.5\n5,1.5\n", "Line 2 has more"),
    "cut-in-row": ("0,1.5,2.5\n1,1.5,2.5\n2,1.5", "cut off inside line 3"),
    "cut-in-exponent": ("1.5e-3\n2.5e-3\n3.5e-", "cut off"),
    "cut-in-number": ("0.1234\t" * 40 + "0.12", "cut off inside its last number"),
    "cut-in-row-exponent": ("1.5e-3,2.5e-3,3.5e-", "cut off"),
    "ambiguous-comma": ("532,611\n498,645\n577,566\n510,633\n", "one decimal number or two"),
    "thousands": ("0\t987\n1\t1,234\n2\t1,100\n3\t850\n", "thousands"),
    "thousands-far-down": ("7\t987\n" * 99 + "7\t1,234\n" + "7\t987\n" * 99, "thousands"),
    "overload-marker": ("1.5\n-9.9E+37\n2.5\n", "line 2.*over range"),
    "empty-spectrum": ("Wavelength,a,b,c\n400,1,,2\n410,3,,4\n", "Column 3"),
    "empty-first-spectrum": ("400\t\t1\n410\t\t3\n420\t\t2\n430\t\t5\n", "Column 2"),
    "time-backwards": ("t (ms),v\n3,1.5\n2,2.5\n1,0.5\n", "runs backwards.*column_roles"),
    "metres-or-seconds": ("4e-7,9\n4.1e-7,1\n4.2e-7,7\n", r"wavelength \(m\)"),
    "settings": ("Timebase,0.001\nOffset,0.5\nPoints,1000\n", "settings, not readings"),
    "cut-block": ("#2401.5,2.5,3.5,4.5", "cut off"),
    "open-quote": ('a,1.5\n"b,2.5\nc",3.5\nd,4.5\n', "quotation mark|no value"),
}


@pytest.fixture(params=["whole", "in-pieces"])
def either_parser(request, monkeypatch):
    if request.param == "in-pieces":
        monkeypatch.setattr(table, "_PIECE_CHARACTERS", 20)


@pytest.mark.parametrize("name", SERIES)
def test_a_series_reads_alike_however_it_is_saved(read, either_parser, name):
    assert_array_equal(read(SERIES[name]).data, [0.5, -1.25, 3, 0.04])


@pytest.mark.parametrize("name", SPECTRA)
def test_spectra_in_rows_or_columns(read, either_parser, name):
    readings = read(SPECTRA[name])
    assert_array_equal(readings.data, [[9, 1, 7, 2], [3, 8, 4, 6]])
    assert_array_equal(readings.wavelengths, [400, 410, 420, 430])


@pytest.mark.parametrize("name", FLAWED)
def test_a_flaw_is_named(read, either_parser, name):
    content, message = FLAWED[name]
    with pytest.raises(spi.SpiError, match=message):
        read(content)


@pytest.mark.parametrize(
    "cell",
    [
        *("about 0.5", "about 3", "ca.0,5", "~3", "<0.001", ">=3", "0.5?", "3 V", "O.5", "0..5"),
        *("0.5 ± 0.1", "1.5e-3 (lamp flickered)", "peak 4095", "1 234", "Overload", "?"),
    ],
)
def test_a_mistyped_reading_is_no_title_or_footer(read, cell):
    for text, line in ((f"Signal\n{cell}\n{COUNTS}", 2), (f"{COUNTS}{cell}\n", 5)):
        with pytest.raises(spi.SpiError, match=rf"[Ll]ine {line}\b.*{re.escape(cell)}"):
            read(text)


@pytest.mark.parametrize(
    "note",
    [
        *("Run 12", "CH1", "v1.2", "64x64", "2024-01-05", "05.01.2024", "10:30", "Gain: 0.5"),
        *("Exposure 0.5 ms", "Signal at 632.8 nm", "32 patterns", "# about 0.5", "Signal (V)"),
    ],
)
def test_a_title_or_footer_may_hold_a_number(read, note):
    assert read(f"{note}\n{COUNTS}{note}\n").data.tolist() == [2000, 1500, 1800, 1700]


@pytest.mark.parametrize(
    "between", ["\n", "\r\r\n", " \n", ";\n", "# block\n", "% block\n\n", ""], ids=repr
)
@pytest.mark.parametrize("row", ["{};−0,5\n", "{};-0.5;ok\r\n", '"{}";"-0,5";\r'], ids=repr)
def test_no_valid_table_is_read_cell_by_cell(read, either_parser, monkeypatch, row, between):
    monkeypatch.setattr(table, "value_of", lambda cell, *_: np.nan if cell == "ok" else 1 / 0)
    trace = read("time;v\n" + between.join(row.format(2 * n) for n in range(6)))
    assert (trace.time.tolist(), trace.data.tolist()) == ([0, 2, 4, 6, 8, 10], [[-0.5] * 6])


@pytest.mark.parametrize("cells", ["0,5\t-2\t", "0.5, -2,", "0.5  -2 "])
def test_a_long_row_keeps_its_values_and_names_its_flaws(read, cells):
    assert read(cells * 5000 + "\r\n").data.tolist() == [0.5, -2] * 5000
    with pytest.raises(spi.SpiError, match="line 1, column 10002 is '#'"):
        read(cells * 5000 + cells.replace("-2", "#") + cells)


def test_long_rows_under_a_title_keep_their_shape(read):
    values = np.random.default_rng(0).random((2, 9000)).round(4)
    text = "".join(";".join(map(str, row)) + "\n" for row in values)
    assert_array_equal(read(f"Run 12\n{text}").data, values)
    assert_array_equal(read("pos;" + text.replace("\n", "\nneg;", 1)).data, values)


def test_a_decimal_comma_far_down_is_read(read, either_parser):
    readings = read("7\t987\n" * 50 + "7\t1,5\n" + "7\t987\n" * 50)
    assert readings.data[49:52, 1].tolist() == [987, 1.5, 987]


def test_millivolts_are_scaled_once_through_a_save(read, tmp_path):
    trace = read(TEXT_TRACES["rigol-new"])
    assert trace.channels == ("CH1(V)",)
    spi.save(tmp_path / "a.csv", spi.Trace(trace.data, trace.time, ("A (mV)",)))
    assert_array_equal(spi.read(tmp_path / "a.csv").data, [[0.5, 1, 2]])


@pytest.mark.parametrize("name", TEXT_TRACES)
def test_oscilloscope_exports_give_seconds_and_volts_with_no_second_probe_factor(
    read, either_parser, name
):
    trace = read(TEXT_TRACES[name])
    assert_allclose(trace.data, [[0.5, 1, 2]])
    assert_allclose(trace.time, [0, 1e-3, 2e-3], atol=1e-12)


@pytest.mark.parametrize("name", TEXT_SPECTRA)
def test_spectrometer_exports(read, name):
    readings = read(TEXT_SPECTRA[name])
    assert_allclose(readings.data, [[12.25, 13, 13]])
    assert_allclose(readings.wavelengths, [400.5, 401.5, 402.5])
    assert "someone" not in str(readings.metadata)


def test_an_exponent_partway_down_loses_no_row(read, either_parser):
    body = [f"{n / 1000},{'1.0e+00' if n == 300 else 1}\n" for n in range(600)]
    assert_array_equal(read("Time,CH1\n" + "".join(body)).data, np.ones((1, 600)))


def test_counts_of_three_digits_are_no_millions(read):
    assert read("512,611,498\n645,577,566\n").data.tolist() == [[512, 611, 498], [645, 577, 566]]


def test_uneven_times_are_honoured(read):
    assert_array_equal(read("time,v\n0,1\n0.1,2\n0.7,3\n").time, [0, 0.1, 0.7])


def test_a_latin_1_micro_sign_scales_the_time(read):
    assert_allclose(read("Time,A\n(µs),(V)\n0,1.5\n2,2.5\n".encode("latin-1")).time, [0, 2e-6])


def test_a_wrong_declared_count_warns(read):
    with pytest.warns(UserWarning, match="announces 9 points"):
        trace = read("Record Length,9\nTIME,CH1\n0,1.5\n1,2.5\n2,3.5\n")
    assert trace.data.shape == (1, 3)


def test_lecroy_segments_follow_their_triggers(read):
    text = (
        "LECROY;1;Waveform\nSegments;2;SegmentSize;2\nSegment;TrigTime;TimeSinceSegment1\n"
        "#1;01-Jan-2020 10:00:00;0\n#2;01-Jan-2020 10:00:05;5\nTime;Ampl\n0;1\n0.1;2\n0;3\n"
    )
    trace = read(text + "0.1;4\n")
    assert trace.metadata == {"segments": 2}
    assert_allclose(trace.time, [0, 0.1, 5, 5.1])
    with pytest.raises(spi.SpiError, match="cut off"):
        read(text)


@pytest.mark.parametrize("header", ["", "u,v\n"])
def test_an_index_list_is_two_columns(read, header):
    indices = spi.Patterns.hadamard(16, order="zigzag").indices
    assert_array_equal(read(header + "".join(f"{u},{v}\n" for u, v in indices)).data, indices)


def test_named_columns_keep_their_names(read):
    readings = read("n,signal,reference\n0,1.5,9\n1,2.5,8\n")
    assert readings.metadata == {"columns": ["signal", "reference"]}


def test_a_pixel_or_wavenumber_axis_is_not_called_wavelengths(read):
    for text in (
        "XAxis mode: Pixels\n>>>>>Begin<<<<<\n400\t1.5\n401\t2.5\n",
        "Wavenumber,A\n400,1.5\n401,2.5\n",
    ):
        readings = read(text)
        assert (readings.wavelengths, readings.metadata["axis"]) == (None, [400, 401])


def test_linked_jcamp_blocks_labelled_datatype_stay_separate(read):
    blocks = TEXT_SPECTRA["jcamp-plain"] + TEXT_SPECTRA["jcamp-commas"]
    readings = read(f"##TITLE=both\n##DATATYPE=LINK\n{blocks}##END=\n")
    assert_allclose(readings.data, [[12.25, 13, 13]] * 2)


def test_a_failed_jcamp_check_value_is_refused(read):
    with pytest.raises(spi.SpiError, match="check value"):
        read(TEXT_SPECTRA["jcamp-differences"].replace("401E2", "401E3"))


@pytest.mark.parametrize(
    "thing",
    [
        spi.Readings(np.array([0.5])),
        spi.Readings(np.array([[400, 410, 420, 430], [9, 1, 7, 2]])),
        spi.Readings(np.array([[0, 1, 2, 3], [9, 1, 7, 2]])),
        spi.Readings(np.array([0.1, 1 / 3, -2e-9])),
        spi.Readings(np.array([[1.5, 2], [3, 4], [5, 6]]), [1500.25, 40]),
        spi.Readings(np.array([[1.5, 2, 3]]), [500, 400, 450]),
        spi.Readings(np.array([[1.5, 2], [3, 1]]), metadata={"columns": ["a, b", 'say "c"']}),
        spi.Trace(np.array([[1.5, 2], [3, 4]]), np.array([0, 1e-9]), ("A", "B")),
    ],
)
def test_csv_reads_back_as_saved(tmp_path, thing):
    spi.save(tmp_path / "a.csv", thing)
    np.testing.assert_equal(vars(spi.read(tmp_path / "a.csv")), vars(thing))


def test_an_oversized_text_file_is_refused(read, monkeypatch):
    monkeypatch.setattr(lines, "MAX_BYTES", 4)
    with pytest.raises(spi.SpiError, match="go up to"):
        read("1.5\n2.5\n")
