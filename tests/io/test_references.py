"""A spectrometer's dark and reference are kept as such, and are never exposures."""

import pytest
from numpy.testing import assert_array_equal

import napari_spi as spi
from tests.io.instrument_files import avantes


def jcamp(**blocks):
    """Each block has its title, and its unit and two values."""
    one = "##TITLE={}\n##XUNITS=Wavelength (nm)\n##YUNITS={}\n##XYPOINTS=(XY..XY)\n400,{} 500,{}\n"
    parts = (one.format(f"{title} SPECTRUM", *rest) + "##END=\n" for title, rest in blocks.items())
    return f"##TITLE=all\n##DATA TYPE=LINK\n{''.join(parts)}##END=\n"


REFERENCES = {"DARK": ("Counts", 1, 2), "REFERENCE": ("Counts", 90, 80)}
FILES = {
    "ocean": ">>>>>Begin\nW\tD\tR\tS\tP\n400\t1\t90\t12\tnan\n500\t2\t80\t13\t14\n>>>>>End\n"
    ">>>>>Begin Calibration\n0.5\n0.6\n",
    "avantes": "Wave;Sample;Dark;Reference;Transmittance\n[nm];[cts];[cts];[cts];[%]\n"
    "400;12;1;90;12,4\n500;13;2;80;14,1\n",
    "columns": "Pixel,Wavelength,Processed,Raw,Dark,Ref\n7,400,0.1,12,1,90\n8,500,0.2,13,2,80\n",
    "one-pattern": "nm,dark spectrum,white reference,pattern 1\n400,1,90,12\n500,2,80,13\n",
    "rows": ",400,500\ndark,1,2\nwhite,90,80\np0,12,13\n",
    "jcamp": jcamp(PROCESSED=("Counts", 12, 13), **REFERENCES),
}


@pytest.mark.parametrize("name", FILES)
def test_they_are_kept_in_a_file_and_in_a_folder(read, tmp_path, name):
    for count in (1, 2, 3):
        readings = read(FILES[name], f"{count}.txt")
        readings = spi.read(tmp_path) if count > 1 else readings
        assert_array_equal(readings.data, [[12, 13]] * count)
        stored = [readings.wavelengths, readings.dark, readings.white]
        assert_array_equal(stored, [[400, 500], [1, 2], [90, 80]])


@pytest.mark.parametrize(
    "text",
    [
        jcamp(PROCESSED=("Transmission (%)", 12, 13), **REFERENCES),
        "nm,Dark,Reference,Reflectance\n400,1,90,12\n500,2,80,13\n",
        "nm,Dark,Reference,Sample\n400,0,0,12\n500,0,0,13\n",
        "nm,Dark\n400,12\n500,13\n",
        "nm,dark chocolate\n400,12\n500,13\n",
    ],
    ids=["applied-in-jcamp", "applied", "never-taken", "alone", "a-name"],
)
def test_none_is_kept_that_must_not_be_applied(read, text):
    readings = read(text)
    assert (readings.data.tolist(), readings.dark, readings.white) == ([[12, 13]], None, None)


@pytest.mark.parametrize("frames", [0, 2])
def test_avasoft_keeps_its_dark_and_no_white_without_light(read, frames):
    readings = read(avantes(frames))
    assert (readings.dark.tolist(), readings.white) == ([1] * 6, None)
