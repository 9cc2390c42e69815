"""Folders of numbered files, and which drops on napari are ours."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import napari_spi as spi
from napari_spi.io.dispatch import is_ours
from tests.io.instrument_files import TEXT_TRACES

PATTERNS = spi.Patterns.hadamard(4, order="cake-cutting")


def spectrum(level, start=400):
    return f">>>>>Begin<<<<<\n{start}\t{level}\n500\t{2 * level}\n"


def save_images(folder, stack, name="p{}.png"):
    for number, image in enumerate(stack):
        Image.fromarray(image).save(folder / name.format(number))


def test_spectra_follow_their_numbers_not_the_alphabet(tmp_path):
    for n in range(1, 13):
        (tmp_path / f"USB4__{n}__10-{59 - n}.txt").write_text(spectrum(n))
    for other in ("dark.txt", "notes 2.txt", "._USB4__1__10-58.txt"):
        (tmp_path / other).write_text(spectrum(0))
    readings = spi.read(tmp_path)
    assert_array_equal(readings.data, np.outer(range(1, 13), [1, 2]))
    assert_array_equal(readings.wavelengths, [400, 500])
    assert is_ours(tmp_path)


def test_files_read_together_equal_those_read_alone(tmp_path):
    texts = [f"Mon 10:{n}\nnm;counts\n400;{n},5\n500;7\nEnd {n}" for n in range(9)]
    texts[3], texts[6] = texts[3].replace("Mon", "Tue\nlate"), texts[6].replace(",", ".")
    for n, text in enumerate(texts):
        (tmp_path / f"{n}.txt").write_text(text)
    assert_array_equal(spi.read(tmp_path).data, [[n + 0.5, 7] for n in range(9)])
    (tmp_path / "8.txt").write_text(texts[8].replace(";7", ";oops"))
    with pytest.raises(spi.SpiError, match=r"8.txt.*line 4"):
        spi.read(tmp_path)


def test_wavelengths_in_the_headers_must_agree(tmp_path):
    for n in range(3):
        (tmp_path / f"{n}.txt").write_text(f"400 nm,{500 + 50 * (n == 2)} nm\n1.5,2.5\n")
    with pytest.raises(spi.SpiError, match="same points"):
        spi.read(tmp_path)


def test_complements_alternate_with_their_patterns(tmp_path):
    for n in range(3):
        (tmp_path / f"pos_{n}.txt").write_text(f"{n}.5")
        (tmp_path / f"neg_{n}.txt").write_text(f"-{n}.5")
    assert_array_equal(spi.read(tmp_path).data, [0.5, -0.5, 1.5, -1.5, 2.5, -2.5])


def test_a_trace_per_pattern_gives_its_mean(tmp_path):
    for n in range(2):
        (tmp_path / f"scope_{n}.csv").write_text(TEXT_TRACES["keysight"])
    assert_allclose(spi.read(tmp_path).data, [3.5 / 3] * 2)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"5.txt": spectrum(1)}, "missing between 3.txt and 5.txt"),
        ({"4.txt": spectrum(1, start=450)}, "same points"),
        ({"4.txt": "1.5"}, r"4.txt holds 1 value\(s\)"),
        ({"4.txt": ""}, "4.txt: The file is empty"),
        ({"03.txt": spectrum(1)}, "same number"),
        ({f"b{n}.txt": spectrum(1) for n in range(4)}, "several series"),
        ({f"neg{n}.txt": spectrum(1) for n in range(3)}, "3.txt has no partner"),
    ],
)
def test_a_flawed_series_is_refused(tmp_path, files, message):
    for name, text in ({f"{n}.txt": spectrum(n) for n in range(4)} | files).items():
        (tmp_path / name).write_text(text)
    with pytest.raises(spi.SpiError, match=message):
        spi.read(tmp_path)


def test_hadamard_images_enlarged_and_framed_for_a_modulator(tmp_path):
    for name, sign in (("{}_pos.bmp", 1), ("{}_neg.bmp", -1)):
        large = (sign * PATTERNS.to_array() > 0).repeat(70, 1).repeat(70, 2)
        save_images(tmp_path, np.pad(large, [(0, 0), (0, 0), (33, 47)]), name)
    assert spi.read(tmp_path) == PATTERNS
    assert is_ours(tmp_path)


def test_other_pattern_images_are_dense(tmp_path):
    stack = spi.Patterns.random(6, 0.5).to_array() > 0
    save_images(tmp_path, stack.astype(np.uint8) * 255)
    assert_array_equal(spi.read(tmp_path).to_array(), stack)
    assert not is_ours(tmp_path)


def test_a_tiff_stack_of_patterns(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PATTERNS.to_array() > 0, photometric="minisblack")
    assert spi.read(tmp_path / "a.tif") == PATTERNS


@pytest.mark.parametrize(
    ("text", "ours"),
    [
        ("0,872\t0,040\t0,468\t" * 9000, True),
        ("n,signal\n0,1.5\n1,2.5\n", True),
        (TEXT_TRACES["tektronix-beside"], True),
        ("name,age\nAnna,31\nBruno,45\nCarla,27\n", False),
        ("index,axis-0,axis-1\n0,1.5,2.5\n1,3.5,1.5\n", False),
        ("Dear all,\nthe 2 lamps have arrived.\n", False),
        ("", False),
    ],
    ids=["row", "table", "scope", "names", "napari-points", "prose", "empty"],
)
def test_only_tables_of_readings_are_taken_from_a_drop(tmp_path, text, ours):
    (tmp_path / "a.csv").write_text(text)
    assert is_ours(tmp_path / "a.csv") is ours


def test_ordinary_pictures_are_left_to_napari(tmp_path):
    image = np.arange(16, dtype=np.uint8).reshape(4, 4)
    for name in ("plain.png", "plain.tif"):
        Image.fromarray(image).save(tmp_path / name)
    np.save(tmp_path / "plain.npy", image)
    np.save(tmp_path / "readings.npy", image.ravel())
    spi.save(tmp_path / "saved.tif", spi.Cube(image[None], [500]))
    taken = {path.name for path in (tmp_path, *tmp_path.iterdir()) if is_ours(path)}
    assert taken == {"readings.npy", "saved.tif"}
