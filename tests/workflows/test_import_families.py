"""Every family through the command, from readings made with the textbook formulas."""

import os
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import fft, io, linalg, ndimage, signal
from skimage import data, transform

import napari_spi as spi
from napari_spi.cli import main
from napari_spi.io.stacks import recognise
from napari_spi.scenes.flaws import simulate_readings
from napari_spi.workflows.importing import ImportSettings, to_measurement

AMBIENT = 37.0


def scene_of(rows, cols):
    return transform.resize(data.camera() / 255, (rows, cols), anti_aliasing=True)


def walsh(size):
    matrix = linalg.hadamard(size)
    return matrix[np.argsort(np.count_nonzero(np.diff(matrix), axis=1))]


def in_pairs(signals, total):
    return np.column_stack([total + signals, total - signals]).ravel() / 2


def fringes(shape, waves, steps):
    r, c = np.indices(shape)
    turns = (
        a * r / shape[0] + b * c / shape[1] + k / steps for a, b in waves for k in range(steps)
    )
    return np.array([0.5 + 0.5 * np.cos(2 * np.pi * turn) for turn in turns])


def half_plane(shape):
    return [w for w in np.ndindex(shape) if w <= (-w[0] % shape[0], -w[1] % shape[1])]


def pyramid(scene, levels, scale=1.0, sign=1):
    table, (rows, cols) = scene.copy(), scene.shape
    for level in range(levels):
        block = table[: rows >> level, : cols >> level]
        for part in block, block.T:
            part[:] = scale * np.vstack([part[::2] + part[1::2], sign * (part[::2] - part[1::2])])
    return table


def s_matrix(count):
    row = signal.max_len_seq(count.bit_length())[0]
    return np.array([np.roll(row, -k) for k in range(count)])


@pytest.fixture
def reconstruct(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(readings, flags, status=0):
        source = readings if isinstance(readings, Path) else "readings.npy"
        if source is not readings:
            np.save(source, readings)
        words = ["reconstruct", str(source), "-o", "out.npy", "--overwrite", "-m", "pinv"]
        result = CliRunner().invoke(main, [*words, *flags.split()])
        assert result.exit_code == status, result.output
        return result.stderr if status else np.load("out.npy")

    return run


@pytest.mark.parametrize("steps", [3, 4])
@pytest.mark.parametrize("plane", ["half", "whole", "centred list", "counted from 1"])
def test_fourier_phase_steps(reconstruct, steps, plane):
    scene, flags = scene_of(15, 20), "--order raster"
    waves = half_plane(scene.shape) if plane == "half" else list(np.ndindex(scene.shape))
    if plane == "centred list":
        waves = np.subtract(waves, (7, 10))
    if plane in ("centred list", "counted from 1"):
        np.savetxt("waves.txt", np.add(waves, plane == "counted from 1"), "%d")
        flags = "--patterns waves.txt"
    readings = np.tensordot(fringes(scene.shape, waves, steps), scene) + AMBIENT
    picture = reconstruct(
        readings, f"--family fourier --size 15x20 --encoding {steps}-step {flags}"
    )
    np.testing.assert_allclose(picture, scene, atol=1e-4)


@pytest.mark.parametrize("split", [False, True])
def test_cosine_pairs_in_grey_or_on_black(reconstruct, split):
    scene = scene_of(15, 20)
    down, across = (fft.dct(np.eye(side), axis=0) / 2 for side in scene.shape)
    signals, passed = down @ scene @ across.T, np.abs(down) @ scene @ np.abs(across).T
    readings = in_pairs(signals.ravel(), passed.ravel() if split else scene.sum()) + AMBIENT
    picture = reconstruct(readings, "--family dct --size 15x20 --order raster --encoding pairs")
    np.testing.assert_allclose(picture, scene, atol=1e-4)


def test_haar_pairs(reconstruct):
    scene = scene_of(32, 32)
    readings = in_pairs(pyramid(scene, 5).ravel(), scene.sum()) + AMBIENT
    picture = reconstruct(readings, "--family haar --size 32 --order raster --encoding pairs")
    np.testing.assert_allclose(picture, scene, atol=1e-4)


def test_cropped_hadamard_and_a_doubt_if_it_was_not(reconstruct):
    scene, flags = scene_of(45, 60), "--size 45x60 --order raster --encoding pairs"
    signals = walsh(64)[:, :45] @ scene @ walsh(64)[:, :60].T
    picture = reconstruct(in_pairs(signals.ravel(), scene.sum()) + AMBIENT, flags)
    np.testing.assert_allclose(picture, scene, atol=1e-4)
    assert "light outside" in reconstruct(in_pairs(signals.T.ravel(), scene.sum()), flags, 3)


def test_the_triangle(reconstruct):
    scene = scene_of(32, 32)
    table = walsh(32) @ scene @ walsh(32).T * (np.add.outer(range(32), range(32)) <= 20)
    signals = np.array([table[u, v] for v in range(21) for u in range(21 - v)])
    picture = reconstruct(signals, "--size 32 --order triangle --encoding signed")
    np.testing.assert_allclose(picture, walsh(32).T @ table @ walsh(32) / 1024, atol=1e-4)


@pytest.mark.parametrize("family", ["scan", "s-matrix"])
def test_masks_need_only_their_size_and_a_dark_reading(reconstruct, family):
    scene = scene_of(15, 17)
    readings = (np.eye(255) if family == "scan" else s_matrix(255)) @ scene.ravel() + AMBIENT
    picture = reconstruct(readings, f"--family {family} --size 15x17 --dark {AMBIENT}")
    np.testing.assert_allclose(picture, scene, atol=1e-4)
    assert f"--family {family} --size 15 --columns 17" in reconstruct(readings, "", 1)
    assert "--size 15x17" in reconstruct(readings, f"--family {family} --size 17x15", 3)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("whole", [False, True])
def test_a_labs_own_s_matrix(reconstruct, direction, whole):
    scene, row = scene_of(15, 17), signal.max_len_seq(8, taps=[4, 3, 2])[0]
    matrix = np.array([np.roll(row, direction * k - 40) for k in range(255)])
    np.save("own.npy", matrix if whole else matrix[0])
    flags = "--family s-matrix --size 15x17 --patterns own.npy"
    np.testing.assert_allclose(reconstruct(matrix @ scene.ravel(), flags), scene, atol=1e-4)
    assert recognise(matrix.reshape(-1, 15, 17))[0].family == "s-matrix"


def test_the_order_raster_is_no_point_scan(reconstruct):
    scene = scene_of(32, 32)
    doubt = reconstruct(scene.ravel(), "--size 32 --order raster --encoding single", 3)
    assert "--family scan" in doubt
    light = ((walsh(32) @ scene @ walsh(32).T).ravel() + scene.sum()) / 2
    assert "--order raster --encoding single" in reconstruct(light, "--family scan --size 32", 3)


@pytest.mark.parametrize("shown", ["hadamard", "dct", "haar"])
@pytest.mark.parametrize("given", ["hadamard", "dct", "haar", "fourier"])
def test_a_wrong_family_gets_a_doubt_that_names_the_right_one(reconstruct, shown, given):
    signals = spi.simulate(scene_of(32, 32), spi.Patterns.of(shown, 32, 1, "raster"), snr_db=30)
    flags = f"--family {given} --size 32 --order raster --encoding signed"
    outcome = reconstruct(signals.signals, flags, 3 * (shown != given))
    assert shown == given or f"--family {shown}" in outcome


@pytest.mark.parametrize(
    ("family", "order", "encoding"),
    [
        ("fourier", "circular", "3-step"),
        ("fourier", "square", "4-step"),
        ("fourier", "raster", "4-step"),
        ("dct", "zigzag", "pairs"),
        ("haar", "pyramid", "pairs"),
        ("scan", "serpentine", "single"),
    ],
)
def test_a_whole_run_reveals_its_family(family, order, encoding):
    layout = spi.Layout(spi.Patterns.of(family, 32, 1, order), encoding)
    readings = np.tensordot(layout.light(), scene_of(32, 32)) + AMBIENT
    noise = 0.01 * np.random.default_rng(0).standard_normal(len(readings))
    assert spi.detect_layouts(readings + noise)[0] == layout


@pytest.mark.parametrize(
    ("family", "encoding"),
    [
        *(("fourier", one) for one in ("3-step", "4-step", "pairs")),
        *(("dct", one) for one in ("pairs", "single")),
        *(("haar", one) for one in ("pairs", "single")),
        *((one, "single") for one in ("hadamard", "s-matrix", "scan")),
    ],
)
def test_stacks_of_8_bit_frames_are_recognised(family, encoding):
    layout = spi.Layout(spi.Patterns.of(family, (7, 9)), encoding)
    found = spi.Layout(*recognise((255 * layout.light()).round().astype(np.uint8)))
    assert (found.patterns.family, found.encoding) == (family, encoding)
    np.testing.assert_allclose(found.light(), layout.light(), atol=1e-5)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("encoding", ["pairs", "3-step", "4-step"])
def test_exposures_in_columns_are_no_bands(reconstruct, encoding, turned):
    scene, family = scene_of(16, 16), "hadamard" if encoding == "pairs" else "fourier"
    layout = spi.Layout(spi.Patterns.of(family, 16, order="circular"), encoding)
    table = (np.tensordot(layout.light(), scene) + AMBIENT).reshape(-1, layout.stride)
    flags = f"--size 16 --order circular --encoding {encoding}"
    np.testing.assert_allclose(reconstruct(table.T if turned else table, flags), scene, atol=1e-4)
    bands = np.outer(table, np.linspace(1, 0.9, layout.stride))
    assert reconstruct(bands, flags).shape == (layout.stride, 16, 16)


def test_bands_of_opposite_contrast_stay_bands(reconstruct):
    cube = np.stack([scene_of(16, 16), 1 - scene_of(16, 16)])
    signals = (walsh(16) @ cube @ walsh(16).T).reshape(2, -1).T
    pictures = reconstruct(signals, "--size 16 --order raster --encoding signed")
    np.testing.assert_allclose(pictures, cube, atol=1e-4)


def test_a_scan_reveals_its_width(reconstruct):
    readings = scene_of(45, 60).ravel()
    assert spi.detect_layouts(readings)[0].patterns.shape == (45, 60)
    assert "--size 45x60" in reconstruct(readings, "--family scan --size 50x54", 3)


def test_two_detectors_of_unequal_gain_are_matched(reconstruct):
    scene = scene_of(16, 16)
    table = in_pairs((walsh(16) @ scene @ walsh(16).T).ravel(), scene.sum()).reshape(-1, 2)
    picture = reconstruct(table * (1, 0.8) + (3, 5), "--size 16 --order raster --encoding pairs")
    np.testing.assert_allclose(picture, scene, atol=0.1)


@pytest.mark.parametrize(
    "flaw", ["gain-drift", "hum", "room-light", "spike", "dropout", "clipping"]
)
@pytest.mark.parametrize(
    ("family", "encoding"), [("fourier", "3-step"), ("fourier", "4-step"), ("haar", "single")]
)
def test_the_rig_model_mends_other_families(family, encoding, flaw):
    patterns = spi.Patterns.of(family, 32, 0.5)
    ideal = spi.simulate(scene_of(32, 32), patterns, snr_db=45)
    readings = simulate_readings(ideal, encoding, [flaw], seed=5)
    mended = spi.Measurement.from_readings(readings, patterns, encoding)
    clean, picture = (spi.reconstruct(one, "pinv").data for one in (ideal, mended))
    assert mended.corrections and np.std(picture - clean) < 0.1 * clean.std()


@pytest.mark.parametrize("steps", [3, 4])
def test_phase_steps_measure_their_own_noise(steps):
    scene, waves = scene_of(32, 32), half_plane((32, 32))
    readings = np.tensordot(fringes(scene.shape, waves, steps), scene)
    readings += np.random.default_rng(0).normal(AMBIENT, 0.05, len(readings))
    patterns = spi.Patterns.fourier(32, indices=waves)
    measurement = spi.Measurement.from_readings(readings, patterns, f"{steps}-step")
    error = measurement.signals - spi.simulate(scene, patterns).signals
    assert (measurement.noise_source, measurement.corrections) == ("step sums", ())
    assert measurement.noise[0] == pytest.approx(error.std(), rel=0.1)


@pytest.mark.parametrize("method", ["dgi", "gd", "tv", "learned"])
@pytest.mark.parametrize("family", ["hadamard", "fourier", "dct", "haar", "s-matrix", "scan"])
def test_methods_return_a_fully_sampled_cube(family, method):
    cube = np.stack([scene_of(15, 17), 3 * scene_of(15, 17)[::-1]])
    measurement = spi.simulate(cube, spi.Patterns.of(family, (15, 17)))
    np.testing.assert_allclose(spi.reconstruct(measurement, method).data, cube, atol=0.02)


TABLES = {
    "walsh": ("hadamard", lambda x: walsh(32) @ x @ walsh(32).T),
    "natural": ("hadamard", lambda x: linalg.hadamard(32) @ x @ linalg.hadamard(32)),
    "cosine sums": ("dct", lambda x: fft.dctn(x) / 4),
    "orthonormal cosines": ("dct", lambda x: fft.dctn(x, norm="ortho")),
    "haar sums": ("haar", lambda x: pyramid(x, 5)),
    "orthonormal haar": ("haar", lambda x: pyramid(x, 5, 0.5**0.5)),
    "haar means": ("haar", lambda x: pyramid(x, 3, 0.5)),
    "one level": ("haar", lambda x: pyramid(x, 1)),
    "other sign": ("haar", lambda x: pyramid(x, 2, 0.5**0.5, -1)),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_of_coefficients(reconstruct, name):
    scene, (family, table_of) = scene_of(32, 32), TABLES[name]
    np.savetxt("table.csv", table_of(scene), delimiter=",")
    for source in table_of(scene), Path("table.csv"):
        picture = reconstruct(source, f"--family {family} --encoding coefficients")
        np.testing.assert_allclose(picture, scene, atol=1e-4)


@pytest.mark.parametrize("name", ["moon", "coins", "page", "text"])
def test_cosines_of_a_scene_without_black_ask_for_their_scaling(reconstruct, name):
    scene = transform.resize(getattr(data, name)() / 255, (32, 32), anti_aliasing=True)
    flags = "--family dct --encoding coefficients"
    assert "--scaling sums" in reconstruct(fft.dctn(scene) / 4, flags, 3)
    assert "--scaling orthonormal" in reconstruct(fft.dctn(scene, norm="ortho"), flags, 3)
    np.testing.assert_allclose(np.load("out.npy"), scene, atol=1e-4)
    picture = reconstruct(fft.dctn(scene) / 4, f"{flags} --scaling sums")
    np.testing.assert_allclose(picture, scene, atol=1e-4)


@pytest.mark.parametrize("listed", [True, False])
def test_four_columns_of_a_plain_scene_are_phase_steps(reconstruct, listed):
    scene = 0.5 + 0.02 * scene_of(12, 16)
    waves = [(a, b) for a in range(7) for b in range(-8, 8)]
    if not listed:
        waves = spi.Patterns.fourier(scene.shape, order="raster").indices[:, :2]
        waves = list(dict.fromkeys(map(tuple, waves)))
    np.savetxt("waves.txt", waves, "%d")
    table = np.tensordot(fringes(scene.shape, waves, 4), scene).reshape(-1, 4) + AMBIENT
    flags = "--patterns waves.txt" if listed else "--order raster"
    picture = reconstruct(table, f"--family fourier --size 12x16 --encoding 4-step {flags}")
    np.testing.assert_allclose(picture, scene, atol=1e-4)


def test_corrections_of_phase_steps_name_their_sums():
    patterns = spi.Patterns.fourier(32, 0.5)
    ideal = spi.simulate(scene_of(32, 32), patterns, snr_db=45)
    readings = simulate_readings(ideal, "4-step", ["gain-drift", "spike"], seed=5)
    notes = spi.Measurement.from_readings(readings, patterns, "4-step").corrections
    assert sum("sums of the phase steps" in note for note in notes) == 2
    assert "pair" not in " ".join(notes)


@pytest.mark.parametrize("name", ["camera", "coins", "text", "page", "grass", "brick", "moon"])
def test_an_s_matrix_is_told_from_a_scan(reconstruct, name):
    scene = transform.resize(getattr(data, name)() / 255, (31, 33), anti_aliasing=True)
    masked = s_matrix(1023) @ scene.ravel() + np.random.default_rng(0).normal(0, 0.3, 1023)
    assert "--family s-matrix" in reconstruct(masked, "--family scan --size 31x33", 3)
    assert np.std(reconstruct(masked, "--family s-matrix --size 31x33") - scene) < 0.025
    scanned = reconstruct(scene.ravel(), "--family scan --size 31x33")
    np.testing.assert_allclose(scanned, scene, atol=1e-4)


def test_the_size_of_a_scan_is_found_or_doubted():
    assert spi.detect_layouts(scene_of(45, 60).ravel())[0].patterns.shape == (45, 60)
    mirrored = transform.resize(data.shepp_logan_phantom(), (45, 60), anti_aliasing=True)
    with pytest.warns(spi.SpiWarning, match="size is unsure"):
        spi.detect_layouts(mirrored.ravel())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("flaw", ["dark level", "clipping"])
def test_noise_on_a_black_background_is_no_sign_of_clipping(reconstruct, flaw, seed):
    rng, beads = np.random.default_rng(seed), np.zeros((32, 32))
    beads[*rng.integers(3, 29, (2, 7))] = 1
    beads = ndimage.gaussian_filter(beads / beads.sum(), 0.8)
    readings = (1 + walsh(32) @ beads @ walsh(32).T).ravel() / 2 + rng.normal(0, 0.003, 1024)
    readings = readings + 0.2 if flaw == "dark level" else readings.clip(max=0.87)
    picture = reconstruct(readings, "--size 32 --order raster --encoding single")
    assert picture.sum() == pytest.approx(1, abs=0.06)


def test_zeros_are_unmeasured_unless_rounding_explains_them():
    scene, inside = scene_of(32, 32), np.hypot(*np.indices((32, 32))) < 20
    table, settings = (
        walsh(32) @ scene @ walsh(32).T * inside,
        ImportSettings(encoding="coefficients"),
    )
    assert len(to_measurement(spi.Readings(table), settings)) == inside.sum()
    assert np.count_nonzero(table.round()) < 0.93 * inside.sum()
    assert 0.95 < len(to_measurement(spi.Readings(table.round()), settings)) / inside.sum() <= 1


@pytest.mark.parametrize(
    ("readings", "flags", "cause"),
    [
        (np.ones((8, 8)), "--family fourier --encoding coefficients", "one of the families"),
        (np.ones((6, 6)), "--encoding coefficients", "does not fit"),
        (np.ones(64), "--encoding coefficients", "one table"),
        (np.eye(9) / 3 + 1, "--size 9 --order raster --encoding signed", "coefficients"),
        (np.ones(64), "--family dct --size 8 --order raster --encoding 4-step", "fourier only"),
        (np.ones(64), "--family dct --size 8 --order natural --encoding pairs", "no Cosine order"),
        (np.ones(64), "--family s-matrix --size 8", "7×9"),
        (np.ones(65), "--family scan --size 8", "at most 64"),
        (np.ones(64), "--family scan --size 8x8 --columns 4", "leave out --columns"),
    ],
)
def test_bad_input_names_its_cause(reconstruct, readings, flags, cause):
    assert cause in reconstruct(readings, flags, 1)


def test_a_list_that_lost_its_first_wave_is_refused(reconstruct):
    waves = list(np.ndindex(8, 8))
    np.savetxt("waves.txt", waves[1:], "%d")
    readings = np.tensordot(fringes((8, 8), waves, 4), scene_of(8, 8))
    assert "at most 252" in reconstruct(
        readings, "--size 8 --patterns waves.txt --encoding 4-step", 1
    )


def test_a_sampling_map_marks_the_indices_row_by_row(reconstruct):
    scene, marks = scene_of(16, 16), np.multiply.outer(range(1, 17), range(1, 17)) < 60
    np.save("map.npy", marks)
    table = walsh(16) @ scene @ walsh(16).T * marks
    readings = in_pairs(table[marks], scene.sum())
    picture = reconstruct(readings, "--size 16 --patterns map.npy --encoding pairs")
    np.testing.assert_allclose(picture, walsh(16).T @ table @ walsh(16) / 256, atol=1e-4)


def test_patterns_and_readings_along_the_other_axis(reconstruct):
    scenes = np.stack([scene_of(6, 6), scene_of(6, 6).T]).reshape(2, 36)
    matrix = np.random.default_rng(0).normal(size=(36, 40))
    np.save("phi.npy", matrix)
    pictures = reconstruct(scenes @ matrix, "--patterns phi.npy --encoding signed")
    np.testing.assert_allclose(pictures.reshape(2, 36), scenes, atol=1e-3)


def test_a_cell_array_of_frames_is_a_time_series(reconstruct):
    frames, cells = np.stack([scene_of(8, 8) * gain for gain in (1, 2, 3)]), np.empty(3, object)
    cells[:] = [(walsh(8) @ frame @ walsh(8).T).ravel() for frame in frames]
    io.savemat("video.mat", {"frames": cells})
    settings = ImportSettings(size=8, order="raster", encoding="signed")
    video = spi.reconstruct(to_measurement(spi.read("video.mat"), settings), "pinv")
    assert video.times.tolist() == [0, 1, 2]
    np.testing.assert_allclose(video.data, frames, atol=1e-4)


@pytest.fixture
def shared():
    if not (folder := os.environ.get("NAPARI_SPI_TEST_DATA")):
        pytest.skip("NAPARI_SPI_TEST_DATA is not set")
    return Path(folder)


def test_the_real_haar_capture_matches_its_reference(reconstruct, shared):
    folder, flags = (
        shared / "real/jaszczak_haar",
        "--variable W --family haar --encoding coefficients",
    )
    picture = reconstruct(folder / "Jaszczak_Haar_4_128x128.mat", flags)
    reference = spi.read(folder / "reference.png").data.astype(float)
    picture = transform.downscale_local_mean(picture, len(picture) // len(reference))
    assert np.corrcoef(picture.ravel(), reference.ravel())[0, 1] > 0.999


def test_the_real_video_and_blocks_import(shared):
    folder = shared / "real/light_sensor"
    readings = spi.read(folder / "gesture_video.mat")
    listed = ImportSettings(
        size=32, patterns=str(folder / "gesture_indices.txt"), encoding="signed"
    )
    video = to_measurement(readings, listed)
    assert video.signals.shape == (49, 496)
    named = to_measurement(readings, ImportSettings(size=32, order="triangle", encoding="signed"))
    assert named.patterns == video.patterns
    folder = shared / "real/gaussian_blocks"
    settings = ImportSettings(patterns=str(folder / "phi_0_10_1089.mat"), encoding="signed")
    blocks = to_measurement(spi.read(folder / "house_cs_meas_0_10.mat"), settings)
    assert (blocks.signals.shape, blocks.patterns.shape) == ((109, 404), (33, 33))


@pytest.mark.parametrize(
    ("name", "flags", "first"),
    [
        ("dmd_frames_a", "_patterns.npz --encoding single", [0.833, 0.652, 0.249, 0.934]),
        (
            "sampling_map_a",
            "_map.npy --size 16 --encoding pairs",
            [0.19646, 0.2418, 0.17904, 0.1697],
        ),
    ],
)
def test_reported_pattern_files(reconstruct, shared, name, flags, first):
    stem = shared / "reported" / name
    picture = reconstruct(stem.with_suffix(".txt"), f"--patterns {stem}{flags}")
    np.testing.assert_allclose(picture.ravel()[:4], first, atol=1e-3)
