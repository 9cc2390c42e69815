"""ENVI, TIFF, PNG and NPY."""

import numpy as np
import pytest
import spectral
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import napari_spi as spi
from napari_spi.data.pictures import Picture

CUBE = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
AWKWARD = {"note": "µ }\nbands = 9\n; {%41", "list": [1, None]}
PICTURES = {
    "grey": Picture(CUBE[0], metadata=AWKWARD),
    "one-row": Picture(CUBE[0, :1]),
    "colour": Picture(CUBE.T.copy()),
    "cube": spi.Cube(CUBE, [900.125, 700, 800], AWKWARD),
    "one-band": spi.Cube(CUBE[:1], [500]),
    "three-columns": spi.Cube(CUBE.T.copy()),
    "reconstruction": spi.Reconstruction(
        np.where(CUBE > 50, np.nan, CUBE),
        [1, 2, 3],
        method="tv",
        options={"weight": 0.1},
        white=np.array([0.5, 1, 2]),
    ),
}
HEADER = "ENVI\n; a {comment\nsamples = 5\nLines=4\nbands = 3\ndata type = 2\n"


@pytest.mark.parametrize("suffix", [".hdr", ".tif"])
@pytest.mark.parametrize("name", PICTURES)
def test_a_picture_reads_back_as_saved(tmp_path, name, suffix):
    saved, path = PICTURES[name], tmp_path / f"é 1.5{suffix}"
    spi.save(path, saved)
    found = spi.read(path)
    assert (type(found), found.kind, found.provenance) == (
        type(saved),
        saved.kind,
        saved.provenance,
    )
    assert_array_equal(found.data, saved.data, strict=True)
    assert_array_equal(found.wavelengths, saved.wavelengths)
    assert_array_equal(getattr(found, "white", None), getattr(saved, "white", None))


def test_the_spectral_package_reads_our_envi(tmp_path):
    spi.save(tmp_path / "a.hdr", PICTURES["cube"])
    image = spectral.open_image(str(tmp_path / "a.hdr"))
    assert_array_equal(np.moveaxis(image.open_memmap(), -1, 0), CUBE)
    assert image.bands.centers == [900.125, 700, 800]


@pytest.mark.parametrize(
    ("interleave", "axes"), [("BSQ", (0, 1, 2)), ("bil", (1, 0, 2)), ("bip", (1, 2, 0))]
)
def test_envi_of_other_programs_is_mapped(tmp_path, read, interleave, axes):
    (tmp_path / "a.raw").write_bytes(bytes(7) + CUBE.transpose(axes).astype("<i2").tobytes())
    more = f"header offset = 7\ninterleave = {interleave}\nWavelength = {{ 400,\n 500, 600}}\n"
    cube = read(HEADER + more, "a.hdr")
    assert isinstance(cube.data, np.memmap)
    assert_array_equal(cube.data, CUBE)
    assert_array_equal(cube.wavelengths, [400, 500, 600])
    assert_array_equal(spi.read(tmp_path / "a.raw").data, CUBE)


def test_big_endian_envi_in_micrometres(tmp_path, read):
    (tmp_path / "a").write_bytes(CUBE.astype(">i2").tobytes())
    more = "interleave=bsq\nbyte order=1\nwavelength={0.4,0.5,0.6}\nwavelength units=Micrometers"
    cube = read(HEADER + more, "a.hdr")
    assert_array_equal(cube.data, CUBE.astype(np.int16), strict=True)
    assert_allclose(cube.wavelengths, [400, 500, 600])


@pytest.mark.parametrize(
    ("size", "message"), [(None, "missing"), (119, "cut off"), (240, "another")]
)
def test_envi_data_must_fit_its_header(tmp_path, read, size, message):
    if size:
        (tmp_path / "a.img").write_bytes(bytes(size))
    with pytest.raises(spi.SpiError, match=message):
        read(HEADER + "interleave = bsq\n", "a.hdr")


@pytest.mark.parametrize("name", ["a.img", "a"])
def test_saving_envi_spares_an_unrelated_file(tmp_path, name):
    (tmp_path / name).write_text("precious")
    with pytest.raises(spi.SpiError, match="rename"):
        spi.save(tmp_path / "a.hdr", PICTURES["cube"], overwrite=True)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: "precious"}


def test_overwriting_envi_replaces_its_own_data_only(tmp_path):
    (tmp_path / "a.dat").write_text("1.5\n2.5\n")
    spi.save(tmp_path / "a.hdr", PICTURES["cube"])
    spi.save(tmp_path / "a.hdr", PICTURES["grey"], overwrite=True)
    assert_array_equal(spi.read(tmp_path / "a.hdr").data, CUBE[0])
    assert_array_equal(spi.read(tmp_path / "a.dat").data, [1.5, 2.5])


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp"])
def test_ordinary_images_are_pictures(tmp_path, suffix):
    for data in (CUBE[0].astype(np.uint8), CUBE.T.astype(np.uint8)):
        Image.fromarray(data).save(path := tmp_path / f"a{suffix}")
        assert_array_equal(spi.read(path).data, data)


def test_a_cut_off_tiff_stack_is_refused(tmp_path, read):
    for band in CUBE:
        tifffile.imwrite(tmp_path / "a.tif", band, append=True)
    content = (tmp_path / "a.tif").read_bytes()
    assert_array_equal(read(content).data, CUBE)
    with pytest.raises(spi.SpiError, match="cut off"):
        read(content[: len(content) * 2 // 3])


@pytest.mark.parametrize("bands", [2, 3, 4, 10])
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_tiff_keeps_every_band(tmp_path, bands, planar, dtype):
    cube = np.random.default_rng(0).integers(0, 200, (bands, 6, 7)).astype(dtype)
    options = {"photometric": "minisblack", "planarconfig": "separate" if planar else "contig"}
    tifffile.imwrite(tmp_path / "a.tif", cube if planar else cube.transpose(1, 2, 0), **options)
    found = spi.read(tmp_path / "a.tif")
    assert found.kind == "cube"
    assert_array_equal(found.data, cube)


@pytest.mark.parametrize(
    ("dtype", "extra", "opaque", "kind"),
    [
        (np.uint8, "unassalpha", False, "colour"),
        (np.uint16, "unassalpha", True, "colour"),
        (np.float32, "unassalpha", False, "cube"),  # what tifffile makes of any four bands
        (np.uint8, "unspecified", False, "cube"),  # red, green, blue and infrared
    ],
)
def test_only_opacity_is_dropped_from_a_colour_tiff(tmp_path, dtype, extra, opaque, kind):
    data = np.random.default_rng(0).integers(0, 200, (6, 7, 4)).astype(dtype)
    data[..., 3] = 255 if opaque else data[..., 3]
    tifffile.imwrite(tmp_path / "a.tif", data, photometric="rgb", extrasamples=[extra])
    found = spi.read(tmp_path / "a.tif")
    assert found.kind == kind
    assert_array_equal(found.data, data[..., :3] if kind == "colour" else data.transpose(2, 0, 1))


def test_imagej_labels_give_wavelengths(tmp_path):
    metadata = {"axes": "ZYX", "Labels": ["400.0 nm", "410.5 nm", "420.0 nm"]}
    tifffile.imwrite(tmp_path / "a.tif", CUBE, imagej=True, metadata=metadata)
    found = spi.read(tmp_path / "a.tif")
    assert_array_equal(found.data, CUBE)
    assert_array_equal(found.wavelengths, [400, 410.5, 420])


@pytest.mark.parametrize(
    ("lines", "wavelengths", "unit"),
    [
        ("wavelength units =\nwavelength = {400, 500, 600}", [400, 500, 600], None),
        ("Wavelengths = [400 500\r\n 600]\r\nwavelength units = nm", [400, 500, 600], None),
        ("wavelength = {0.4, 0.5, 0.6,}", [400, 500, 600], None),
        ("wavelength = {1, 2, 3}", None, "band"),
        ("wavelength = {900, 950, 990}\nwavelength units = Wavenumber", None, "Wavenumber"),
        ("wavelength = {900, 950, 990}\nz plot titles = {Raman shift, Counts}", None, "1/cm"),
    ],
)
def test_envi_spectral_axes(tmp_path, read, lines, wavelengths, unit):
    (tmp_path / "a.cube").write_bytes(CUBE.astype("<i2").tobytes())
    cube = read(f"{HEADER}interleave = bsq\n{lines}\n", "a.hdr")
    assert_array_equal(cube.data, CUBE)
    assert_array_equal(cube.wavelengths, wavelengths)
    assert cube.metadata.get("axis_unit") == unit


def test_an_envi_spectral_library_is_spectra(tmp_path):
    about = {"wavelength": [400, 410, 420, 430, 440], "spectra names": list("abcd")}
    spectral.envi.SpectralLibrary(CUBE[0], about).save(str(tmp_path / "a"))
    for name in ("a.hdr", "a.sli"):
        found = spi.read(tmp_path / name)
        assert isinstance(found, spi.Readings)
        assert_array_equal(found.data, CUBE[0])
        assert_array_equal(found.wavelengths, about["wavelength"])
        assert found.metadata["names"] == list("abcd")


def test_an_esri_header(tmp_path, read):
    stored = (-CUBE).transpose(1, 0, 2).astype(">i2").tobytes()
    (tmp_path / "a.bil").write_bytes(stored)
    header = "byteorder M\nnrows 4\nncols 5\nnbands 3\nnbits 16\npixeltype signedint\n"
    assert_array_equal(read(header, "a.hdr").data, -CUBE)
    (tmp_path / "a.bil").write_bytes(stored + bytes(8))
    with pytest.raises(spi.SpiError, match="where the header describes"):
        read(header + "totalrowbytes 32\n", "a.hdr")


def test_png_is_stretched_whatever_the_units(tmp_path):
    spi.save(tmp_path / "a.png", spi.Cube(np.where(CUBE < 20, np.nan, CUBE) * 1e-9))
    assert_allclose(spi.read(tmp_path / "a.png").data, CUBE[0] * 255 / 19, atol=2)


def test_npy_holds_float32(tmp_path):
    spi.save(tmp_path / "a.npy", spi.Cube(CUBE.astype(int)))
    assert_array_equal(np.load(tmp_path / "a.npy"), CUBE, strict=True)


@pytest.mark.parametrize("suffix", [".hdr", ".tif", ".png"])
def test_readings_are_no_picture(tmp_path, suffix):
    with pytest.raises(spi.SpiError, match="not a Readings"):
        spi.save(tmp_path / f"a{suffix}", spi.Readings(np.ones(3)))
    assert not any(tmp_path.iterdir())
