from dataclasses import replace
from threading import Event

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import napari_spi as spi
from napari_spi.methods.builtin import dgi
from napari_spi.scenes.photographs import photograph
from napari_spi.workflows.compare import engine
from napari_spi.workflows.compare.engine import compare, run_cases
from napari_spi.workflows.compare.study import Grid, Study, Variant, list_cases
from napari_spi.workflows.compare.tables import curves, means_table

PINV, TV = Variant("pinv", "pinv"), Variant("smooth", "tv", {"weight": 0.1})
RATES = Grid("rates", ["camera"], [PINV, TV], {"rate": [0.1, 0.3]}, {"size": 16})


@pytest.fixture
def runs(monkeypatch):
    """The cases that really ran."""
    ran, score_case = [], engine.score_case

    def counted(case, cancel):
        ran.append(case)
        return score_case(case, cancel)

    monkeypatch.setattr(engine, "score_case", counted)
    return ran


def test_a_row_equals_the_same_steps_by_hand():
    (row,) = compare(["camera"], ["tv:weight=0.02"], size=32, rate=0.2, order="haar", snr_db=20)
    truth = photograph("camera", 32)
    measurement = spi.simulate(truth, spi.Patterns.hadamard(32, 0.2, "haar"), snr_db=20)
    image = spi.reconstruct(measurement, "tv", weight=0.02).data
    np.testing.assert_array_equal(row.image, image)
    assert row.scores["psnr"] == pytest.approx(peak_signal_noise_ratio(truth, image, data_range=1))
    assert row.scores["ssim"] == pytest.approx(
        structural_similarity(truth, image, data_range=1), abs=1e-5
    )


def test_noise_on_the_picture_is_scored_against_the_clean_one():
    (row,) = compare(["camera"], ["pinv"], size=32, rate=1, picture_noise=0.1)
    assert row.scores["psnr"] == pytest.approx(20, abs=0.5)


def test_colour_and_binned_cubes_are_scored():
    rows = compare(["chart"], ["pinv"], {"bayer": [None, 2]}, size=16)
    assert [row.image.shape for row in rows] == [(16, 16), (16, 16, 3)]
    cube = spi.Cube(np.random.default_rng(0).random((5, 8, 8)), [500, 510, 520, 530, 540])
    (row,) = compare({"cube": cube}, ["pinv:binning=2,wavelength_min=505"], size=8, rate=1)
    assert row.scores["psnr"] > 100
    assert row.scores["spectral_angle"] < 1e-3


def test_a_method_without_the_swept_option_runs_once(runs):
    rows = compare(["camera"], ["pinv", "tv"], {"weight": [0.01, 1]}, size=16)
    assert len(runs) == 3
    lines = curves(rows, "psnr")
    assert lines["pinv"][0.01] == lines["pinv"][1]
    assert lines["tv"][0.01] > lines["tv"][1] + 1


def test_one_failure_ends_nothing_and_spoils_only_its_own_mean(monkeypatch):
    def solve(problem, options):
        if problem.signals[0, 0] > 120:  # the brighter scene
            raise RuntimeError("out of luck")
        return dgi.solve(problem, options)

    monkeypatch.setattr(dgi, "METHOD", replace(dgi.METHOD, solver=solve))
    rows = compare(["camera", "coffee"], ["dgi", "pinv"], size=16)
    assert rows[0].error.startswith(f"RuntimeError: out of luck (in {__name__}, line ")
    assert [row.error for row in rows[1:]] == ["", "", ""]
    header, lines = means_table(rows)
    failed, good = (dict(zip(header, line, strict=True)) for line in lines)
    assert (failed["scenes"], failed["psnr"], good["scenes"]) == (1, None, 2)
    assert good["psnr"] == pytest.approx((rows[1].scores["psnr"] + rows[3].scores["psnr"]) / 2)


def test_a_cancelled_study_resumes_from_its_finished_rows(tmp_path, runs):
    cases, cancel, kept = list_cases(Study("", [RATES])), Event(), []
    for row in run_cases(cases, store=tmp_path, cancel=cancel):
        kept.append(row)
        if len(kept) == 2:
            cancel.set()
    assert [row.error for row in kept] == ["", ""]
    runs.clear()
    rows = list(run_cases(cases, store=tmp_path))
    assert runs == cases[2:]
    assert [row.scores for row in rows[:2]] == [row.scores for row in kept]


def test_damaged_rows_and_changed_scenes_run_again(tmp_path, runs):
    def run(level):
        scenes = {"mine": spi.Cube(np.full((2, 8, 8), level))}
        cases = list_cases(Study("", [Grid("", scenes, [PINV], fixed={"size": 8})]))
        return next(run_cases(cases, store=tmp_path)).image.mean()

    assert [run(1.0), run(1.0), run(2.0)] == pytest.approx([1, 1, 2])
    for path in tmp_path.iterdir():
        path.write_bytes(b"cut")
    assert run(1.0) == pytest.approx(1)
    assert len(runs) == 3


@pytest.mark.parametrize("spelling", ["{}", '"{}"'])
def test_a_finished_row_is_stale_once_its_weights_have_changed(tmp_path, spelling):
    weights = tmp_path / "mine.safetensors"
    variant = Variant("", "learned", {"weights": spelling.format(weights)})
    study = Study("", [Grid("", ["camera"], [variant])])
    keys = []
    for content in ("early", "early", "trained for longer"):
        weights.write_text(content)
        keys.append(list_cases(study)[0].key)
    assert keys[0] == keys[1] != keys[2]


def test_a_study_can_be_narrowed_and_changed():
    study = Study("", [RATES, replace(RATES, name="weights", sweep={"weight": [0.1, 0.2]})])
    narrowed = study.only(variants=["pinv"], scenes=["text"]).with_values({"rate": 0.5}, {})
    described = [(c.grid, c.scene, c.label, c.settings.rate) for c in list_cases(narrowed)]
    assert described == [("rates", "text", "pinv", 0.5), ("weights", "text", "pinv", 0.5)]
    assert {c.label for c in list_cases(study.only(grids=["rates"], variants=["tv"]))} == {"smooth"}
    with pytest.raises(spi.SpiError, match="no variant 'gd'"):
        study.only(variants=["gd"])


@pytest.mark.parametrize(
    ("scenes", "methods", "sweep", "message"),
    [
        (["nowhere"], ["pinv"], {}, "no scene"),
        (["camera"], ["magic"], {}, "no method"),
        (["camera"], ["pinv"], {"weight": [1]}, "no option 'weight'"),
        (["camera"], ["tv"], {"weight": [1, -1]}, "must lie from"),
        (["camera"], ["pinv", "pinv"], {}, "same label"),
        (["camera"], [], {}, "nothing to compare"),
        (["camera"], ["pinv"], {"seed": range(10**6)}, "sweep fewer"),
    ],
)
def test_a_faulty_study_is_refused_before_any_work(scenes, methods, sweep, message, runs):
    with pytest.raises(spi.SpiError, match=message):
        compare(scenes, methods, sweep)
    assert not runs
