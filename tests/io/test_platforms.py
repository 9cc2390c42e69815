"""The acquisitions of SPAS and ONE-PIX, with readings from each platform's own formulas."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.fft import dct
from scipy.linalg import hadamard

import napari_spi as spi
from napari_spi.workflows.batch.plan import plan
from tests.io.instrument_files import save_onepix, save_spas
from tests.io.test_arrays import PAIRS, PATTERNS, SCENE, SIGNED

SPECTRA = np.outer(PAIRS @ SCENE.ravel(), [1, 2])


@pytest.mark.parametrize("name", ["", "cat_metadata.json", "cat_spectraldata.npz"])
def test_spas(tmp_path, name):
    save_spas(tmp_path, PATTERNS, SPECTRA)
    found = spi.read(tmp_path / name)
    assert found.patterns == PATTERNS
    assert_allclose(found.signals[:, 1], 2 * SIGNED @ SCENE.ravel())
    assert_array_equal(found.wavelengths, [500.5, 501.5])


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"mask_index": "[1, 2]"}, "free-form"), ({"patterns": "[0, 5, 9]"}, "not Walsh")],
)
def test_other_spas_modes_are_refused(tmp_path, changes, message):
    save_spas(tmp_path, PATTERNS, SPECTRA, **changes)
    with pytest.raises(spi.SpiError, match=message):
        spi.read(tmp_path)


def measure_onepix(folder, method, scene, waves):
    """`waves` maps the names of the two halves of each signed pattern to it."""
    light = [
        (np.maximum(sign * wave, 0) * scene).sum() for wave in waves.values() for sign in (1, -1)
    ]
    save_onepix(folder, method, list(waves), np.outer(light, [1, 2]))


def test_onepix_hadamard(tmp_path):
    waves = {
        (f"Hpos({j},{k})", f"Hneg({j},{k})"): hadamard(64)[8 * j + k].reshape(8, 8)
        for j, k in np.ndindex(8, 8)
    }
    measure_onepix(tmp_path, "HadamardSplit", SCENE, waves)
    assert_allclose(spi.reconstruct(spi.read(tmp_path), "pinv").data[0], SCENE, atol=1e-5)
    measure_onepix(tmp_path, "Addressing", SCENE, waves)
    with pytest.raises(spi.SpiError, match="method is Addressing"):
        spi.read(tmp_path)


def test_onepix_fourier(tmp_path):
    r, c = np.indices((7, 7))
    waves = {
        (f"pos{part}({a},{b})", f"neg{part}({a},{b})"): wave(2 * np.pi * ((a - 3) * r + b * c) / 7)
        for b, a in np.ndindex(4, 7)
        for part, wave in (("r", np.cos), ("im", np.sin))
    }
    measure_onepix(tmp_path, "FourierSplit", SCENE[:7, :7], waves)
    found = spi.reconstruct(spi.read(tmp_path / "spectra_1.npy"), "pinv")
    assert_allclose(found.data[0], SCENE[:7, :7], atol=1e-5)


@pytest.mark.parametrize("other_beam", [False, True])
def test_spas_with_inverted_patterns_and_repetitions(tmp_path, other_beam):
    once = SPECTRA if other_beam else SPECTRA[0] - SPECTRA
    save_spas(tmp_path, PATTERNS, np.tile(once, (3, 1)))
    about = {"class_description": "Metadata", "pattern_prefix": "Walsh_inv_8x8"}
    path = tmp_path / "cat_metadata.json"
    path.write_text(json.dumps([about, *json.loads(path.read_text())]))
    found = spi.read(path)
    assert found.layout.runs == 3
    assert_allclose(found.signals[:, 0], SIGNED @ SCENE.ravel(), atol=1e-9)


def split(parts, waves):
    return [
        (f"{part}({j},{k})", np.maximum(sign * wave, 0))
        for (j, k), wave in waves
        for part, sign in zip(parts, (1, -1), strict=True)
    ]


def separable(matrix):
    return [((j, k), np.outer(matrix[j], matrix[k])) for j, k in np.ndindex(matrix.shape)]


def shifted(shown):
    r, c = np.indices((7, 7))
    return [
        (f"p{part}({a},{b})", shown(wave(2 * np.pi * ((a - 3) * r + b * c) / 7)))
        for b, a in np.ndindex(4, 7)
        for part, wave in (("real", np.cos), ("im", np.sin))
    ]


WALSH = np.array(sorted(hadamard(8), key=lambda row: np.count_nonzero(np.diff(row))))
GREY = shifted(lambda wave: (1 + wave) / 2)
REFERENCES = [("open", np.ones((7, 7))), ("closed", np.zeros((7, 7)))]
RUNS = {
    "hadamardwalshsplit": split(("Hpos", "Hneg"), separable(WALSH)),
    "DCT": split(("posr", "negr"), separable(dct(np.eye(6), norm="ortho", axis=0))),
    "FourierShift signed": shifted(lambda wave: wave),
    "FourierShift grey": GREY,
    "fouriershift single-sided": [*REFERENCES, *GREY[:30], *REFERENCES, *GREY[30:], *REFERENCES],
}
STORED = {
    "list": np.ndarray.tolist,
    "typed": lambda a: {"dtype": "float64", "shape": a.shape, "data": a.tolist()},
    "base64": lambda a: {
        "dtype": "float32",
        "shape": a.shape,
        "encoding": "base64",
        "data": base64.b64encode(a.astype("<f4").tobytes()).decode(),
    },
}


def save_json(folder, method, exposures, stored=STORED["list"], lamp=1):
    side = len(exposures[0][1])
    light = lamp * np.array([(frame * SCENE[:side, :side]).sum() for _, frame in exposures])
    entries = {
        "metadata": {"imaging_method_name": method},
        "wavelengths": stored(np.array([500.0, 600])),
        "spectra": stored(np.outer(light, [1, 2]) + 0.5),
        "patterns_order": [name for name, _ in exposures],
    }
    (path := folder / "acquisition_results_1.json").write_text(json.dumps(entries))
    return path, SCENE[:side, :side]


@pytest.mark.parametrize("stored", STORED)
@pytest.mark.parametrize("run", RUNS)
def test_onepix_json(tmp_path, run, stored):
    path, scene = save_json(tmp_path, run.split()[0], RUNS[run], STORED[stored])
    found = spi.reconstruct(spi.read(path), "pinv")
    assert_allclose(found.data, [scene, 2 * scene], atol=1e-4)
    assert_array_equal(found.wavelengths, [500, 600])
    assert [job.source for job in plan([tmp_path], Path("out"))] == [path]


def test_onepix_references_take_out_the_lamp(tmp_path):
    exposures = RUNS["fouriershift single-sided"]
    lamp = np.linspace(1.1, 0.9, len(exposures))
    path, scene = save_json(tmp_path, "fouriershift", exposures, lamp=lamp)
    assert_allclose(spi.reconstruct(spi.read(path), "pinv").data[0], scene, atol=0.01)


def test_onepix_waves_that_were_cut_off_at_black_are_refused(tmp_path):
    path, _ = save_json(tmp_path, "FourierShift", shifted(lambda wave: wave.clip(0)))
    with pytest.raises(spi.SpiError, match="negative half"):
        spi.read(path)
