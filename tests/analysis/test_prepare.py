import numpy as np
import pytest
import spectral
from scipy.signal import savgol_filter

import napari_spi as spi
from napari_spi.workflows.samples import sample_path

RNG = np.random.default_rng(0)
EVEN = np.linspace(900, 1098, 100)
UNEVEN = RNG.permutation(900 + np.cumsum(RNG.uniform(0.2, 4, 100)))
DATA = RNG.uniform(0.2, 1, (100, 3, 4)).astype(np.float32)


def cube_of(spectrum, nm):
    return spi.Cube(np.reshape(spectrum, (-1, 1, 1)), nm)


@pytest.mark.parametrize("derivative", [0, 1, 2])
def test_even_steps_give_scipys_filter(derivative):
    made = spi.prepare(spi.Cube(DATA, EVEN), smooth=20, derivative=derivative)
    expected = savgol_filter(DATA.astype(float), 11, 2, derivative, delta=2, axis=0)
    np.testing.assert_allclose(made.data, expected, atol=1e-6)


@pytest.mark.parametrize("smooth", [0, 15, 1e4])
@pytest.mark.parametrize("nm", [UNEVEN, np.r_[EVEN, EVEN[40:45]], np.r_[EVEN[:3], EVEN[50:]]])
def test_a_parabola_comes_through_any_spacing(nm, smooth):
    parabola = np.polynomial.Polynomial([1, 0.5, 2], domain=(900, 1100))
    for order in range(3):
        made = spi.prepare(cube_of(parabola(nm), nm), smooth=smooth, derivative=order)
        np.testing.assert_allclose(made.data.ravel(), parabola.deriv(order)(nm), atol=1e-5)


def test_the_continuum_is_that_of_spectral_python_on_a_real_cube():
    cube = spi.read(sample_path("indian_pines.spi"))
    data, order = cube.data[:, :8, :8], np.argsort(cube.wavelengths)
    expected = spectral.remove_continuum(data[order].T.astype(float), cube.wavelengths[order])
    made = spi.prepare(spi.Cube(data, cube.wavelengths), baseline="continuum")
    np.testing.assert_allclose(made.data[order].T, expected, atol=1e-5)
    assert made.quantity == "continuum-removed intensity"


def test_a_faint_pixel_keeps_its_continuum_beside_bright_and_black_ones():
    spectrum = 1 - 0.3 * np.exp(-(((UNEVEN - 1000) / 9) ** 2))
    cube = spi.Cube(spectrum[:, None, None] * [[1e9, 1e-9, 0]], UNEVEN)
    made = spi.prepare(cube, baseline="continuum").data[:, 0]
    np.testing.assert_allclose(made[:, :2].T, [spectrum] * 2, atol=1e-5)
    assert np.isnan(made[:, 2]).all()


@pytest.mark.parametrize(("baseline", "bend"), [("rubberband", 0), ("polynomial", -2)])
def test_a_peak_is_freed_of_its_baseline(baseline, bend):
    x, peak = (UNEVEN - 1000) / 100, np.exp(-(((UNEVEN - 980) / 8) ** 2))
    made = spi.prepare(cube_of(peak + 5 + x + bend * x**2, UNEVEN), baseline=baseline)
    np.testing.assert_allclose(made.data.ravel(), peak, atol=0.005)


def test_normalisations_leave_out_masked_bands():
    order = np.argsort(UNEVEN)
    spoilt = np.concatenate([DATA, np.full((1, 3, 4), 99)])
    cube = spi.Cube(spoilt, [*UNEVEN, 2000])
    expected = {
        "maximum": DATA / DATA.max(axis=0),
        "area": DATA / np.trapezoid(DATA[order], UNEVEN[order], axis=0),
        "snv": (DATA - DATA.mean(axis=0)) / DATA.std(axis=0, ddof=1),
    }
    for name, values in expected.items():
        made = spi.prepare(cube, normalise=name, mask="2000").data
        np.testing.assert_allclose(made[:-1], values, atol=2e-6)
        assert np.isnan(made[-1]).all()


@pytest.mark.parametrize("name", ["maximum", "area"])
def test_a_whole_cube_is_normalised_as_one_with_a_masked_band(name):
    data = np.concatenate([DATA, DATA[:1]]).astype(np.float32)
    data[:, 1, 2] = 0
    masked = spi.prepare(spi.Cube(data, [*UNEVEN, 2000]), normalise=name, mask="2000").data
    whole = spi.prepare(spi.Cube(data[:-1], UNEVEN), normalise=name).data
    np.testing.assert_allclose(whole, masked[:-1], rtol=1e-6)
    assert whole.dtype == np.float32
    assert np.isnan(whole[:, 1, 2]).all()


def test_a_derivative_is_of_the_normalised_spectrum_and_smoothed_once():
    made = spi.prepare(spi.Cube(DATA, EVEN), smooth=20, normalise="maximum", derivative=1)
    size = savgol_filter(DATA, 11, 2, axis=0).max(axis=0)
    expected = savgol_filter(DATA, 11, 2, 1, delta=2, axis=0) / size
    np.testing.assert_allclose(made.data, expected, atol=1e-6)


@pytest.mark.parametrize("baseline", ["none", "continuum", "rubberband", "polynomial"])
def test_masked_values_stay_masked_and_spread_nowhere(baseline):
    data = DATA.copy()
    data[RNG.random(data.shape) < 0.2], data[7], data[:, 1, 1] = np.nan, np.nan, np.nan
    options = {"smooth": 12, "baseline": baseline, "normalise": "snv", "derivative": 1}
    made = spi.prepare(spi.Cube(data, UNEVEN), **options)
    np.testing.assert_array_equal(np.isnan(made.data), np.isnan(data))


@pytest.mark.parametrize(
    "text", ["904-908,1000,951-951.5", "908 – 904 nm 1000.4", "903,5 to 908,5; 1000"]
)
def test_bad_bands_as_people_type_them(text):
    masked = np.isnan(spi.prepare(spi.Cube(DATA, EVEN), mask=text).data[:, 0, 0])
    assert EVEN[masked].tolist() == [904, 906, 908, 1000]


def test_error_bars_survive_only_a_mask():
    patterns = spi.Patterns.hadamard(4)
    cube = spi.reconstruct(spi.simulate(RNG.random((6, 4, 4)), patterns, snr_db=20), "pinv")
    masked = spi.prepare(cube, mask="0")
    np.testing.assert_array_equal(masked.uncertainty[1:], cube.uncertainty[1:])
    assert np.isnan(masked.uncertainty[0]).all()
    assert spi.prepare(cube, smooth=4).uncertainty is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mask": "water"}, "like 1350-1450"),
        ({"mask": "1.35-1.45"}, "covers 900 to 1098 nm"),
        ({"mask": "0-5000"}, "every band"),
        ({"mask": "903-5000", "smooth": 5}, "three unmasked"),
        ({"smoothe": 5}, "no option 'smoothe'"),
    ],
)
def test_a_fault_is_named(options, cause):
    with pytest.raises(spi.SpiError, match=cause):
        spi.prepare(spi.Cube(DATA, EVEN), **options)
