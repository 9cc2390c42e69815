"""A table reads alike however it is written, and what is ambiguous is settled by a setting."""

import gzip

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import napari_spi as spi
from napari_spi.cli import main
from napari_spi.io.formats.table import read_text

VOLTS = {"V": 1, "mV": 1e3, "µV": 1e6}
# A first column's name and unit, its values, and where they must end up.
AXES = {
    "Index": (lambda n: n, None),
    "Time (ms)": (lambda n: 0.25 * n, "time"),
    "Wavelength (nm)": (lambda n: 400.5 + 2 * n, "wavelengths"),
}


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|."]),
    title=st.sampled_from(["", "Run 12, 64x64\n\n", "# gain 2.5\n", "Exposure: 0.5 ms\n"]),
    footer=st.sampled_from(["", "\nEnd of file\n"]),
    axis=st.sampled_from([*AXES]),
    unit=st.sampled_from([*VOLTS]),
    cell=st.sampled_from(["{}", '"{}"', "{} @", "{}@", "np.float64({})"]),
    shape=st.tuples(st.integers(3, 100), st.integers(1, 4)),
    seed=st.integers(0, 99),
)
def test_marks_titles_and_units_make_no_difference(
    marks, title, footer, axis, unit, cell, shape, seed
):
    (separator, decimal), (along, field) = marks, AXES[axis]
    volts = np.random.default_rng(seed).uniform(-2, 2, shape).round(4)
    names = [f"CH{n}" + f" ({unit})" * ("@" not in cell) for n in range(shape[1])]
    lines = [[axis, *names]]
    for n, row in enumerate(volts * VOLTS[unit]):
        cells = (cell.format(f"{value:.4f}").replace("@", unit) for value in row)
        lines.append([f"{along(n):g}", *cells])
    body = "".join(separator.join(line).replace(".", decimal) + "\r\n" for line in lines)
    content = read_text(title + body.replace("np,", "np.") + footer, spi.ReadSettings())[1]
    assert_allclose(content.data, volts.T if field else volts.squeeze(), atol=1e-12)
    if field:
        scale = 1e-3 if field == "time" else 1
        assert_allclose(getattr(content, field), scale * along(np.arange(shape[0])))


@pytest.mark.parametrize("shape", [(64, 64), (8, 8), (5, 2), (4096, 2), (16, 3), (3, 2000)])
def test_a_table_of_bare_numbers_keeps_them_all(tmp_path, shape):
    for seed in range(5):
        values = np.random.default_rng(seed).normal(0, 500, shape)
        np.savetxt(tmp_path / "a.csv", values, delimiter=",")
        assert_array_equal(spi.read(tmp_path / "a.csv").data, values)


@pytest.mark.parametrize(
    ("text", "setting", "value", "expected"),
    [
        ("532,611\n498,645\n577,566\n510,633\n", "decimal", "comma", [532.611, 498.645]),
        ("532,611\n498,645\n577,566\n510,633\n", "separator", "comma", [532, 611]),
        ("0\t1,234\n1\t987\n2\t1,100\n3\t850\n", "decimal", "point", [1234, 987]),
        ("2024\n\n1.5\n2.5\n3.5\n4.5\n", "header_lines", 1, [1.5, 2.5]),
        ("Start,0.1\nMiddle,0.5\nFinish,0.2\n", "header_lines", 0, [0.1, 0.5]),
        ("t,v\n3,1.5\n2,2.5\n1,0.5\n", "column_roles", "skip", [1.5, 2.5]),
        ("4e-7,9\n4.1e-7,1\n4.2e-7,7\n", "column_roles", "Wavelength (m)", [9, 1]),
        ("0.4,9\n0.41,1\n0.42,7\n", "column_roles", "time, signal (mV)", [0.009, 0.001]),
    ],
)
def test_a_refusal_names_the_setting_that_settles_it(tmp_path, text, setting, value, expected):
    (path := tmp_path / "a.txt").write_text(text)
    with pytest.raises(spi.SpiError, match=setting):
        spi.read(path)
    assert_allclose(spi.read(path, spi.ReadSettings(**{setting: value})).data.ravel()[:2], expected)


@pytest.mark.parametrize("roles", ["tme", "time, signal, signal", "skip, skip"])
def test_roles_that_do_not_fit_are_refused(roles):
    with pytest.raises(spi.SpiError, match=r"role|no channel"):
        read_text("0.1,5\n0.2,3\n", spi.ReadSettings(column_roles=roles))


def test_the_format_is_told_in_plain_words(read):
    assert str(spi.table_format(read("Run\nt (ms);A (V);B (V)\n0;1,5;2\n1;2,5;3\n"))) == (
        "Separator: semicolon. Decimal comma. Header lines: 2. Column 1: time (ms). "
        "Columns 2–3: signal (V)."
    )


@pytest.mark.parametrize("header", ["", "Gain,Diode,Lamp\n"])
def test_the_command_chooses_a_sheet_and_a_column(tmp_path, header):
    from openpyxl import Workbook

    scene = np.random.default_rng(0).random((4, 4))
    signals = spi.Patterns.hadamard(4, order="natural").to_array().reshape(16, 16) @ scene.ravel()
    book = Workbook()
    book.active.append([1, 2])
    sheet = book.create_sheet("Run 2")
    for row in [header.strip().split(",")] + [[7, signal, 3] for signal in signals]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    flags = ["--size=4", "--order=natural", "--encoding=signed", "-mpinv", "--no-correct-faults"]
    chosen = ["--sheet", "run 2", "--column", "diode" if header else "2"]
    words = ["reconstruct", str(tmp_path / "a.xlsx"), "-o", str(tmp_path / "o.npy"), *flags]
    assert "Sheet, Run 2" in CliRunner().invoke(main, words).output
    CliRunner().invoke(main, words + chosen)
    assert_allclose(np.load(tmp_path / "o.npy"), scene, atol=1e-4)


@pytest.mark.parametrize("column", ["3", "diode", "Diode (mV)"])
@pytest.mark.parametrize("first", ["n", "Time", "Wavelength"])
def test_a_column_is_counted_as_in_the_file_and_the_others_may_be_flawed(first, column):
    text = f"{first},Lamp,Diode (mV)\n1,7,500\n2,nan,250\n3,7,750\n"
    content = read_text(text, spi.ReadSettings(column=column))[1]
    assert_allclose(content.data.ravel(), [0.5, 0.25, 0.75])
    with pytest.raises(spi.SpiError, match="those are 2 Lamp, 3 Diode"):
        read_text(text, spi.ReadSettings(column="1"))


def test_a_column_of_an_array_or_a_packed_one(tmp_path):
    np.save(tmp_path / "a.npy", table := np.random.default_rng(0).random((20, 3)))
    (tmp_path / "a.npy.gz").write_bytes(gzip.compress((tmp_path / "a.npy").read_bytes()))
    for name in ("a.npy", "a.npy.gz"):
        chosen = spi.read(tmp_path / name, spi.ReadSettings(column="2"))
        assert_array_equal(chosen.data, table[:, 1])
