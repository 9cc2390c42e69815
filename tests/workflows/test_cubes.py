import numpy as np
import pandas as pd
import pytest

from napari_spi.data.pictures import Cube, Picture
from napari_spi.errors import SpiError
from napari_spi.scenes.catalogue import make_scene
from napari_spi.workflows.composites import CompositeSettings, composite
from napari_spi.workflows.cubes import (
    BandChoice,
    PixelChoice,
    montage,
    similarity_map,
    split_bands,
    stack_bands,
)
from napari_spi.workflows.spectra import Spectrum, region_spectrum, write_spectra

INFRARED = make_scene("infrared", 16)


def test_a_montage_takes_a_band_every_50_nm():
    sheet = montage(INFRARED, BandChoice())
    wavelengths = [float(caption.split()[0]) for caption in sheet.metadata["captions"]]
    np.testing.assert_allclose(wavelengths, np.arange(900, 1601, 50), atol=0.75)
    top, left = sheet.metadata["corners"][-1]
    np.testing.assert_array_equal(sheet.data[top : top + 16, left : left + 16], INFRARED.data[-1])


@pytest.mark.parametrize(
    ("choice", "cause"), [({"every": 0}, "512 bands"), ({"wavelength_min": 2000}, "880 to 1600")]
)
def test_too_many_bands_or_none_are_refused(choice, cause):
    with pytest.raises(SpiError, match=cause):
        split_bands(INFRARED, BandChoice(**choice))


def test_bands_stack_by_the_wavelengths_in_their_names():
    names = ["run2_1000nm", "run2 950,5 NM", "run2_1200_nm_b"]
    cube = stack_bands({name: Picture(np.full((2, 3), n)) for n, name in enumerate(names)})
    assert cube.wavelengths.tolist() == [950.5, 1000, 1200]
    assert cube.data[:, 0, 0].tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({}, "two or more"),
        ({"b": np.eye(2)}, "b has no wavelength"),
        ({"1 nm": np.eye(3)}, "shape"),
    ],
)
def test_bands_that_do_not_belong_together_are_refused(other, cause):
    bands = {"5 nm": np.eye(2), **other}
    with pytest.raises(SpiError, match=cause):
        stack_bands({name: Picture(data) for name, data in bands.items()})


def test_similarity_ignores_brightness_and_masked_bands():
    spectra = np.array([[1, 0, np.nan], [5, 0, np.nan], [1, 1, np.nan], [0, 2, np.nan]])
    angles = similarity_map(Cube(spectra.T.reshape(3, 1, 4)), PixelChoice())
    np.testing.assert_allclose(angles.data, [[0, 0, 45, 90]], atol=1e-4)


def test_true_colour_gives_grey_blue_green_and_red_from_uneven_descending_bands():
    wavelengths = np.geomspace(900, 400, 80)
    peaks = [np.exp(-(((wavelengths - peak) / 15) ** 2)) for peak in (450, 530, 630)]
    data = np.column_stack([np.ones(80), *peaks])[:, None]
    data[40] = np.nan
    grey, *pure = composite(Cube(data, wavelengths), CompositeSettings()).data[0]
    assert np.ptp(grey) < 1e-4
    assert np.argmax(pure, axis=1).tolist() == [2, 1, 0]


def test_false_colour_shows_the_bands_named():
    picture = composite(INFRARED, CompositeSettings(red=1450, green=1212, blue=900))
    assert picture.data[4, 11, 0] < 0.05 < picture.data[4, 11, 2]  # water is dark at 1450 nm
    for settings, cause in (({"colours": "true"}, "450 to 650"), ({"red": 650}, "leaves out 650")):
        with pytest.raises(SpiError, match=cause):
            composite(INFRARED, CompositeSettings(**settings))


def test_a_region_leaves_out_masked_values():
    cube = Cube(np.array([[[1, 3, np.nan]], [[np.nan] * 3]]))
    spectrum = region_spectrum(cube, np.ones((1, 3), bool), "all")
    np.testing.assert_array_equal([spectrum.values, spectrum.spread], [[2, np.nan], [1, np.nan]])


def test_spectra_on_other_wavelengths_get_their_own_column_and_names_stay_text(tmp_path):
    first = Spectrum("=1+1", np.array([500.0, 400.0]), np.array([0.5, np.nan]))
    write_spectra(tmp_path / "a.csv", [first, Spectrum("b", np.array([450.0]), np.array([2.0]))])
    table = pd.read_csv(tmp_path / "a.csv")
    assert table.columns[1] == "'=1+1"
    np.testing.assert_array_equal(table, [[500, 0.5, 450, 2], [400, np.nan, np.nan, np.nan]])
