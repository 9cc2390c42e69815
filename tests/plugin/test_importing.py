import imageio.v3 as iio
import numpy as np
import pytest

import napari_spi as spi
from napari_spi.plugin import layers
from napari_spi.plugin.widgets.importing import ImportWidget
from napari_spi.plugin.widgets.reconstruct import ReconstructWidget
from napari_spi.scenes.photographs import photograph
from napari_spi.workflows.importing import ImportSettings, import_capture
from tests.captures import exposed, traced
from tests.workflows.test_import_frames import stream

SCENE = photograph("coffee", 32)
PATTERNS = spi.Patterns.hadamard(32, order="cake-cutting")
READINGS = exposed(SCENE, PATTERNS)


@pytest.fixture
def widget(open_widget):
    return open_widget(ImportWidget)


@pytest.fixture
def settle(widget, qtbot):
    return lambda: qtbot.waitUntil(lambda: not widget.busy, timeout=120_000)


@pytest.fixture
def drop(viewer, settle):
    def add(thing):
        layers.show(viewer, thing, "capture")
        settle()

    return add


@pytest.fixture
def edit(widget, settle):
    def change(**values):
        widget.form.set_values(values)
        widget.form.changed.emit()
        settle()

    return change


@pytest.fixture
def press_import(widget, viewer, settle):
    def press():
        widget.import_button.click()
        settle()
        assert widget.status.text().startswith("Imported")
        return layers.content_of(viewer.layers.selection.active)

    return press


def picture(measurement):
    return spi.reconstruct(measurement, "pinv").data


def test_without_a_capture_it_says_what_to_do(widget):
    assert "Drop a capture" in widget.verdict.text()
    assert not widget.reconstruct_button.isEnabled()


def test_the_canvas_shows_a_preview_that_follows_the_settings(widget, viewer, drop, edit):
    widget.show()
    drop(spi.Readings(READINGS))
    edit(flip_vertical=True)
    raw, preview = viewer.layers
    assert not raw.visible
    assert np.corrcoef(preview.data.ravel(), SCENE[::-1].ravel())[0, 1] > 0.999
    preview.name = "mine"
    edit(flip_vertical=False)
    assert [layer.name for layer in viewer.layers] == ["capture", "mine", "capture preview"]
    edit(size=16)
    assert [layer.name for layer in viewer.layers] == ["capture", "mine"]


def test_a_first_guess_shows_with_a_warning_until_all_layouts_are_tried(widget, viewer, drop):
    seen = []
    widget.show()
    viewer.layers.events.inserted.connect(
        lambda event: seen.append((event.value.data, widget.verdict.text()))
    )
    drop(spi.Readings(READINGS))
    guess, warning = seen[-1]
    assert np.corrcoef(guess.ravel(), SCENE.ravel())[0, 1] > 0.999
    assert "first guess" in warning
    assert "first guess" not in widget.verdict.text()
    assert [layer.name for layer in viewer.layers] == ["capture", "capture preview"]


def test_one_click_leads_to_the_final_picture(
    widget, viewer, drop, open_widget, monkeypatch, qtbot, finish
):
    following = open_widget(ReconstructWidget)
    following.choice.value = "pinv"
    monkeypatch.setattr(f"{ImportWidget.__module__}.open_widget", lambda *_: following)
    widget.show()
    drop(spi.Readings(READINGS))
    widget.reconstruct_button.click()
    widget.reconstruct_button.click()
    qtbot.waitUntil(lambda: viewer.layers[-1].name.endswith("pinv"), timeout=120_000)
    finish(following.job)
    assert len(viewer.layers) == 3
    np.testing.assert_allclose(viewer.layers[-1].data, SCENE, atol=1e-5)


def test_a_capture_deleted_while_it_is_imported_adds_nothing(widget, viewer, settle, qtbot):
    widget.show()
    layers.show(viewer, traced(READINGS), "capture")
    widget.reconstruct_button.click()
    qtbot.waitUntil(lambda: widget.job.running, timeout=120_000)
    viewer.layers.clear()
    settle()
    assert len(viewer.layers) == 0


def test_a_trace_that_cannot_be_cut_unfolds_the_rows_that_help(widget, drop):
    drop(spi.Trace(np.random.default_rng(0).normal(size=999), np.arange(999.0)))
    assert "number of exposures" in widget.status.text()
    assert widget.form.fields["exposures"].native.isVisibleTo(widget)


def test_import_pressed_at_once_takes_the_best_guess(widget, viewer, press_import):
    layers.show(viewer, spi.Readings(READINGS), "capture")
    np.testing.assert_allclose(picture(press_import()), SCENE, atol=1e-5)
    assert widget.gallery.buttons[0].isChecked()
    assert widget.gallery.buttons[0].text().split() == ["cake-cutting", "32×32", "pairs"]


def test_a_click_chooses_another_guess_and_updates_the_same_layer(
    widget, viewer, drop, settle, press_import
):
    drop(spi.Readings(READINGS))
    press_import()
    widget.gallery.buttons[1].click()
    assert press_import().patterns.order == widget.gallery.buttons[1].text().split()[0]
    assert [button.isChecked() for button in widget.gallery.buttons] == [False, True, False]
    assert len(viewer.layers) == 2


def test_a_short_run_is_in_doubt_until_its_size_is_set(widget, drop, edit, press_import):
    scene, patterns = photograph("coffee", 64), spi.Patterns.hadamard(64, 0.1, "circular")
    drop(spi.Readings(exposed(scene, patterns)))
    assert "does not reveal its size" in widget.verdict.text()
    edit(size=64, transpose=True, flip_horizontal=True)
    assert "size" not in widget.verdict.text()
    expected = picture(spi.simulate(scene, patterns)).T[:, ::-1]
    np.testing.assert_allclose(picture(press_import()), expected, atol=1e-5)


def test_a_trace_is_drawn_with_its_cuts_and_corrections(widget, drop, press_import):
    drop(traced(READINGS * np.linspace(1, 0.7, 2048)))
    cuts = np.unique(widget.plot.cuts.getData()[0])
    np.testing.assert_allclose(cuts[:20], (37.3 + np.arange(20)) * 20.02e-6, atol=1.5e-6)
    np.testing.assert_allclose(widget.plot.levels.getData()[1][:6:2], READINGS[:3], atol=0.5)
    assert "lamp drift of 30" in widget.findings.notes.text()
    np.testing.assert_allclose(picture(press_import()), SCENE, atol=1e-3)


def test_settings_that_do_not_fit_are_a_sentence_and_add_nothing(
    widget, viewer, drop, edit, settle
):
    drop(spi.Readings(READINGS))
    edit(size=16)
    widget.import_button.click()
    settle()
    assert "2048 readings" in widget.status.text()
    assert len(viewer.layers) == 1


def test_an_index_list_replaces_the_guess(widget, drop, edit, press_import, tmp_path):
    shown = spi.Patterns.hadamard(32, order="random", seed=7)
    np.savetxt(tmp_path / "list.txt", shown.table, fmt="%d")
    drop(spi.Readings(exposed(SCENE, shown)))
    assert "none of these" in widget.verdict.text()
    edit(patterns=str(tmp_path / "list.txt"), size=32)
    assert press_import().patterns == shown


def test_runs_of_spectra_become_one_series(widget, viewer, drop, edit, press_import):
    widget.show()
    one = exposed(np.stack([SCENE, SCENE**2]), PATTERNS)
    drop(spi.Readings(np.concatenate([one, 1.5 * one]), [500, 600]))
    edit(time_series=True)
    assert viewer.dims.axis_labels[0] == "frame"
    np.testing.assert_allclose(picture(press_import())[:, 0], [SCENE, 1.5 * SCENE], atol=1e-5)
    assert [layer.ndim for layer in viewer.layers] == [2, 4, 4]
    assert viewer.dims.nsteps[:2] == (2, 1)


def test_runs_in_colour_become_one_series(drop, edit, press_import):
    patterns = spi.Patterns.hadamard(32, order="zigzag", bayer=2)
    one = exposed(photograph("coffee", 32, colour=True), patterns)
    drop(spi.Readings(np.concatenate([one, 1.5 * one])))
    edit(bayer=2, time_series=True)
    assert picture(press_import()).shape == (2, 32, 32, 3)


def test_a_wrong_order_gets_the_doubts_of_the_command_until_it_is_mended(widget, drop, edit):
    drop(spi.Readings(READINGS))
    assert widget.findings.doubts.isHidden()
    edit(order="natural")
    settings = ImportSettings(size=32, order="natural", encoding="pairs")
    doubts = import_capture(spi.Readings(READINGS), settings).doubts
    assert doubts
    assert tuple(widget.findings.doubts.text().splitlines()[1:]) == doubts
    edit(order="cake-cutting")
    assert widget.findings.doubts.isHidden()


def test_readings_after_a_trace_are_not_counted_in_its_milliseconds(widget, drop):
    drop(spi.Trace(np.arange(100.0), 1e-5 * np.arange(100)))
    drop(spi.Readings(READINGS))
    axis = widget.plot.getAxis("bottom")
    assert axis.tickStrings([500], axis.autoSIPrefixScale, 500) == ["500"]


def test_a_drawn_region_balances_the_colours(widget, viewer, drop, edit, settle, press_import):
    scene = photograph("coffee", 32, colour=True)
    scene[4:16, 4:16] = 1
    patterns = spi.Patterns.hadamard(32, order="zigzag", bayer=2)
    drop(spi.Readings(exposed(scene * (1, 0.6, 0.3), patterns)))
    edit(bayer=2)
    viewer.add_shapes([[(6, 6), (13, 13)]], shape_type="rectangle")
    widget.balance_button.click()
    settle()
    measurement = press_import()
    np.testing.assert_allclose(measurement.white, (1, 0.6, 0.3), atol=0.02)
    result = spi.reconstruct(measurement, "tv").data
    np.testing.assert_allclose(result.mean(axis=(0, 1)), scene.mean(axis=(0, 1)), atol=0.03)


def test_the_real_resolution_target(widget, real_data, settle, press_import):
    folder = real_data / "real" / "zigzag_hadamard"
    widget.open(folder / "usaf1_271125.txt")
    settle()
    assert "8172 to 8179" in widget.findings.notes.text()
    assert "pair sums" in widget.findings.noise.text()
    assert widget.findings.doubts.isHidden()
    measurement, reference = press_import(), iio.imread(folder / "usaf1_271125_reference.png")
    for method, percent, least in (("pinv", 100, 0.99), ("tv", 25, 0.95)):
        result = spi.reconstruct(measurement, method, percent=percent).data
        assert np.corrcoef(result.ravel(), reference.ravel())[0, 1] >= least


def test_the_format_is_shown_and_a_correction_reads_the_file_again(
    widget, viewer, settle, edit, press_import, tmp_path
):
    np.savetxt(tmp_path / "a.csv", np.c_[np.ones(len(READINGS)), READINGS], delimiter=";")
    widget.open(tmp_path / "a.csv")
    settle()
    assert "semicolon" in widget.form.file.found.text()
    edit(column_roles="skip", flip_vertical=True)
    assert "Column 1: skip" in widget.form.file.found.text()
    assert np.allclose(picture(press_import()), SCENE[::-1], atol=1e-3)
    edit(header_lines=10**5)
    assert "no rows" in widget.status.text()
    count = len(viewer.layers)
    widget.import_button.click()
    settle()
    assert (len(viewer.layers), "no rows" in widget.status.text()) == (count, True)


def test_an_ambiguous_file_offers_its_parts(widget, settle, press_import, tmp_path):
    np.savez(tmp_path / "a.npz", first=READINGS[::-1], second=READINGS)
    widget.open(tmp_path / "a.npz")
    settle()
    assert "unclear" in widget.status.text()
    actions = widget.form.choices["variable"].menu().actions()
    assert [action.text() for action in actions] == ["first", "second"]
    actions[1].trigger()
    settle()
    assert np.allclose(picture(press_import()), SCENE, atol=1e-3)


def test_a_size_may_be_typed_as_rows_by_columns(drop, edit, press_import):
    drop(spi.Readings(SCENE[:20, :30].ravel()))
    edit(family="scan", size="20x30")
    assert np.allclose(picture(press_import()), SCENE[:20, :30], atol=1e-3)


def test_a_stream_of_frames_is_recognised_and_takes_a_time(widget, viewer, drop, edit):
    drop(spi.Readings(stream()[0][40:]))
    edit(size=16, frame_s=2)
    widget.run()
    edit()
    assert layers.content_of(viewer.layers[-1]).times.tolist() == [0, 2, 4, 6, 8]
