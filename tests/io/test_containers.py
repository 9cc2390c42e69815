"""Archives, workbooks and sound files."""

import gzip
import io
import wave
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from openpyxl import Workbook

import napari_spi as spi
from napari_spi.io.formats import archives
from tests.io.instrument_files import CODES, trc


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(**sheets):
    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_any_format_may_be_packed(read):
    assert_allclose(read(gzip.compress(trc()), "a.trc.gz").data, [CODES / 2 - 1])
    book = workbook(run=[["Signal"], [1.5], [2.5]])
    assert read(zipped({"x/a.xlsx": book, "__MACOSX/x": ""}), "a.zip").data.tolist() == [1.5, 2.5]


def test_a_zipped_folder_is_one_capture(read):
    files = {f"run/s{n}.txt": f"nm,counts\n400,{n}\n500,{2 * n}\n" for n in range(12)}
    assert_array_equal(read(zipped(files), "a.zip").data, np.outer(range(12), [1, 2]))


def test_a_zipped_cube_outlives_its_files(read):
    header = (
        "ENVI\nsamples=2\nlines=2\nbands=2\ninterleave=bsq\ndata type=1\nwavelength={400,500}\n"
    )
    cube = read(zipped({"a.hdr": header, "a.img": bytes(range(8))}), "a.zip")
    assert_array_equal(cube.data.ravel(), range(8))


@pytest.mark.parametrize(
    ("name", "content", "part"),
    [
        ("a.zip", zipped({"cat.txt": "1\n2\n", "dog.txt": "3\n4\n"}), "dog.txt"),
        ("a.xlsx", workbook(cat=[[1], [2]], notes=[["none"]], dog=[[3], [4]]), "dog"),
    ],
    ids=["zip", "xlsx"],
)
def test_one_of_several_parts_is_chosen_by_name(read, tmp_path, name, content, part):
    with pytest.raises(spi.SpiError, match=rf"set variable to one of cat\S* {part}"):
        read(content, name)
    assert spi.read(tmp_path / name, spi.ReadSettings(variable=part)).data.tolist() == [3, 4]


def test_a_member_stays_in_its_folder(read, tmp_path):
    name = "../" * 30 + (tmp_path / "out.txt").relative_to(tmp_path.anchor).as_posix()
    assert read(zipped({name: "1.5\n2.5\n"}), "a.zip").data.tolist() == [1.5, 2.5]
    assert not (tmp_path / "out.txt").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.gz", gzip.compress(b"1\n" * 10**5), "unpack to at most"),
        ("a.zip", zipped({"a.txt": "1\n" * 10**5}), "unpack to at most"),
        ("a.xlsx", zipped({"a.xml": "1\n" * 10**5}), "unpack to at most"),
        ("a.gz", gzip.compress(gzip.compress(b"1\n")), "another archive"),
        ("a.gz", gzip.compress(b"1\n2\n")[:-5], "cut off"),
        ("a.zip", zipped({"a.txt": "1\n"})[:-30], "cut off"),
        ("a.xlsx", workbook(a=[[1.5], ["#DIV/0!"], [2.5]]), "line 2.*DIV"),
        ("a.xlsx", workbook(a=[[1.5], [2.5], [], [3.5], [1]]), "Line 3 is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_too_large_or_damaged_is_refused(read, monkeypatch, name, content, message):
    monkeypatch.setattr(archives, "MAX_BYTES", 10**5)
    with pytest.raises(spi.SpiError, match=message):
        read(content, name)


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_sound_is_a_fraction_of_full_scale(read, width):
    levels = [0.5, -0.25, 0, -1]
    codes = (int(level * 2 ** (8 * width - 1)) + 128 * (width == 1) for level in levels)
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((2, width, 8000, 0, "NONE", ""))
        sound.writeframes(b"".join(n.to_bytes(width, "little", signed=width > 1) for n in codes))
    trace = read(file.getvalue())
    assert (trace.data.tolist(), trace.time.tolist()) == ([[0.5, 0], [-0.25, -1]], [0, 1 / 8000])
    with pytest.raises(spi.SpiError, match="cut off"):
        read(file.getvalue()[: -2 * width])
