"""NumPy, MATLAB and HDF5 files."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat, savemat

import napari_spi as spi
from napari_spi.io.dispatch import is_ours
from napari_spi.io.settings import ReadSettings
from tests.io.instrument_files import save_hdf5_mat

SCENE = np.random.default_rng(0).random((8, 8))
PATTERNS = spi.Patterns.hadamard(8, 0.75, "zigzag")
SIGNED = PATTERNS.to_array().reshape(48, 64)
ON, OFF = (SIGNED > 0).astype(np.uint8), (SIGNED < 0).astype(np.uint8)
PAIRS = np.stack([ON, OFF], axis=1).reshape(96, 64)


def save_hdf5(path, variables):
    with h5py.File(path, "w") as file:
        file.create_group("run").update(variables)
        file["note"] = "text"


def cells(items):
    array = np.empty((1, len(items)), object)
    array[0] = list(items)
    return array


SAVERS = {
    "a.h5": save_hdf5,
    "a.npz": lambda path, variables: np.savez(path, **variables),
    "v4.mat": lambda path, variables: savemat(path, variables, format="4"),
    "struct.mat": lambda path, variables: savemat(path, {"run": variables, "note": "text"}),
    "v73.mat": save_hdf5_mat,
}


@pytest.fixture
def read_arrays(tmp_path):
    def read_arrays(name="a.npz", variable=None, **variables):
        SAVERS[name](tmp_path / name, variables)
        return spi.read(tmp_path / name, ReadSettings(variable=variable))

    return read_arrays


@pytest.mark.parametrize("name", SAVERS)
def test_a_hadamard_matrix_becomes_indices(read_arrays, name):
    found = read_arrays(name, vecs=SIGNED * 1.0, out=SIGNED @ SCENE.ravel(), n=np.array(8.0))
    assert (found.patterns, found.patterns.order) == (PATTERNS, "zigzag")
    assert_allclose(found.signals, SIGNED @ SCENE.ravel())


@pytest.mark.parametrize(
    ("matrix", "shown", "encoding"),
    [
        (ON, ON, "single"),
        (SIGNED, ON, "single"),
        (ON, SIGNED, "signed"),
        (PAIRS, PAIRS, "pairs"),
        (1 - PAIRS, 1 - PAIRS, "pairs-reversed"),
        (np.r_[ON, OFF], np.r_[ON, OFF], "blocks"),
        (SIGNED, PAIRS, "pairs"),
        (SIGNED, 1 - PAIRS, "pairs-reversed"),
        (SIGNED.T, np.r_[ON, OFF], "blocks"),
        (np.moveaxis(SIGNED.reshape(48, 8, 8), 0, -1), SIGNED, "signed"),
    ],
)
def test_the_encoding_follows_from_the_file(read_arrays, matrix, shown, encoding):
    found = read_arrays(patterns=matrix, y=shown @ SCENE.ravel(), truth=SCENE)
    assert (found.patterns, found.layout.encoding) == (PATTERNS, encoding)
    assert_allclose(found.signals, SIGNED @ SCENE.ravel(), atol=1e-9)


@pytest.mark.parametrize("subtracted", [False, True])
def test_random_masks_give_the_scene_with_or_without_their_complements(read_arrays, subtracted):
    masks = np.random.default_rng(0).integers(0, 2, (100, 64))
    found = read_arrays(masks=masks, y=(2 * masks - 1 if subtracted else masks) @ SCENE.ravel())
    assert_allclose(spi.reconstruct(found, "pinv").data, SCENE, atol=1e-4)


def test_any_other_matrix_is_dense(read_arrays):
    matrix = np.random.default_rng(1).normal(size=(20, 64))
    spectra = np.outer(matrix @ SCENE.ravel(), [1, 2, 3])
    found = read_arrays(A=matrix, spectra=spectra.T, wavelengths=[400, 500, 600])
    assert_array_equal(found.patterns.to_array().reshape(20, 64), matrix)
    assert_allclose(found.signals, spectra)
    assert_array_equal(found.wavelengths, [400, 500, 600])


def test_arrays_without_patterns(read_arrays):
    table = SCENE[:, :5]
    assert_array_equal(read_arrays(x=table[:, :1]).data, table[:, 0])
    assert_array_equal(read_arrays(x=table.T, wl=np.arange(5)).data, table)
    assert_array_equal(read_arrays(x=table.T, names=list("abcde")).data, table)
    assert read_arrays(t=np.arange(8), a=SCENE[0], b=SCENE[1]).channels == ("a", "b")
    assert read_arrays(x=SCENE).kind == "grey"
    assert read_arrays(x=np.ones((4, 4, 6)), wavelength=np.arange(6)).data.shape == (6, 4, 4)
    assert read_arrays(x=PAIRS) == PATTERNS


def test_unclear_files_are_refused(read_arrays):
    with pytest.raises(spi.SpiError, match=r"one of F \(8×8\), W .* --variable"):
        read_arrays(F=SCENE, W=SCENE)
    with pytest.raises(spi.SpiError, match="one reading per square pattern"):
        read_arrays(patterns=SIGNED, y=np.ones(47))


@pytest.mark.parametrize("name", SAVERS)
def test_a_variable_can_be_chosen(read_arrays, name):
    variables = {"patterns": SIGNED, "first": SIGNED[:, 1], "second": SIGNED @ SCENE.ravel()}
    assert_allclose(read_arrays(name, "second", **variables).signals, variables["second"])
    assert_array_equal(read_arrays(name, "W", W=SCENE, **variables).data, SCENE)
    with pytest.raises(spi.SpiError, match=r"named 'third'; choose one of .*second \(.*48"):
        read_arrays(name, "third", **variables)


@pytest.mark.parametrize("name", ["GT", "letter"])
@pytest.mark.parametrize("count", [16, 40])
def test_a_two_level_scene_is_not_taken_for_patterns(read_arrays, name, count):
    scene, readings = np.pad(np.eye(8), 4), SCENE.ravel()[:count]
    found = read_arrays(y=readings, blurred=scene + 0.1, **{name: scene})
    assert_array_equal(found.data, readings)


@pytest.mark.parametrize("count_last", [False, True])
def test_oblong_patterns_come_as_a_stack(read_arrays, count_last):
    masks, scene = np.random.default_rng(0).normal(size=(30, 4, 6)), SCENE[:4, :6]
    stack = np.moveaxis(masks, 0, -1) if count_last else masks
    found = read_arrays(masks=stack, y=(masks * scene).sum(axis=(1, 2)))
    assert_allclose(spi.reconstruct(found, "pinv").data, scene, atol=1e-4)


def test_a_cell_array_is_frames(tmp_path, read_arrays):
    frames = np.outer([1, 2, 3], SIGNED @ SCENE.ravel())
    save_hdf5_mat(tmp_path / "b.mat", {f"#refs#/{n}": frame for n, frame in enumerate(frames)})
    with h5py.File(tmp_path / "b.mat", "a") as file:
        file["all"] = np.array([[item.ref] for item in file["#refs#"].values()], h5py.ref_dtype)
    for found in (read_arrays("struct.mat", all=cells(frames)), spi.read(tmp_path / "b.mat")):
        assert_array_equal(found.data, frames.T)
        assert found.metadata == {"frames": 3}
    series = read_arrays("struct.mat", y=cells(frames), masks=cells(SIGNED.reshape(48, 8, 8)))
    assert (series.patterns, series.frames) == (PATTERNS, 3)
    assert_allclose(series.signals, frames)
    uneven = cells([frames[0], frames[1, :9]])
    assert_array_equal(read_arrays("struct.mat", "y{2}", y=uneven).data, frames[1, :9])


def test_hdf5_tables_units_and_scales(tmp_path):
    with h5py.File(path := tmp_path / "a.hdf5", "w") as file:
        file["log"] = np.rec.fromarrays([np.arange(8), SCENE[0]], names="time,volts")
    assert_array_equal(spi.read(path).data, SCENE[:1])
    assert not is_ours(path)
    cube = np.random.default_rng(0).random((6, 6, 6))
    with h5py.File(path, "w") as file:
        file.update(datacube=cube, y=np.arange(6), wavelength=np.linspace(0.4, 0.9, 6))
        file["y"].make_scale()
        file["wavelength"].attrs["units"] = "um"
    assert_array_equal(spi.read(path).data, cube.transpose(2, 0, 1))
    assert_allclose(spi.read(path).wavelengths, np.linspace(400, 900, 6))
    assert is_ours(path)


def test_a_renamed_spi_file_is_not_taken_for_loose_arrays(tmp_path):
    spi.save(tmp_path / "a.spi", spi.simulate(SCENE, PATTERNS))
    assert spi.read((tmp_path / "a.spi").rename(tmp_path / "a.h5")).patterns == PATTERNS


def test_real_matlab_files_keep_all_their_numbers(real_data):
    for name, variable in [
        ("jaszczak_haar/Jaszczak_Haar_4_128x128", "W"),
        ("gaussian_blocks/house_cs_meas_0_10", "cs_meas_0_10"),
        ("gaussian_blocks/phi_0_10_1089", "phi"),
    ]:
        path = real_data / f"real/{name}.mat"
        found = spi.read(path, ReadSettings(variable=variable))
        assert_array_equal(found.data, loadmat(path)[variable])
    video = spi.read(real_data / "real/light_sensor/gesture_video.mat")
    assert (video.data.shape, video.metadata) == ((496, 49), {"frames": 49})


def test_a_matlab_file_that_crashes_scipy_is_refused(tmp_path, read):
    savemat(tmp_path / "a.mat", {"y": SCENE})
    content = bytearray((tmp_path / "a.mat").read_bytes())
    content[176] = 0  # the type of the numbers
    with pytest.raises(spi.SpiError, match="damaged"):
        read(bytes(content))


def test_pickles_are_never_loaded(tmp_path, read_arrays):
    np.save(tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(spi.SpiError, match="pickled"):
        spi.read(tmp_path / "a.npy")
    assert_array_equal(read_arrays(x=SCENE[0], settings=np.array([{}])).data, SCENE[0])
