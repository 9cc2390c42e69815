import numpy as np
import pandas as pd
import pytest

import napari_spi as spi
from napari_spi.data.pictures import Picture
from napari_spi.plugin import layers
from napari_spi.plugin.regions import regions
from napari_spi.plugin.widgets.cubes import (
    BandsWidget,
    CompositeWidget,
    MontageWidget,
    ReflectanceWidget,
    SimilarityWidget,
)
from napari_spi.plugin.widgets.spectra import SpectraWidget

WAVELENGTHS = np.array([900.0, 1000.0, 990.0, 1250.5])
DATA = np.random.default_rng(0).uniform(0.1, 1, (4, 8, 10)).astype(np.float32)
BOX = np.array([[0.5, 1.5], [3.5, 5.5]])  # rows 1 to 3, columns 2 to 5


@pytest.fixture
def cube(viewer):
    return layers.show(viewer, spi.Cube(DATA, WAVELENGTHS), "cube")


@pytest.fixture
def inspector(cube, open_widget):
    return open_widget(SpectraWidget)


@pytest.fixture
def settle(inspector, qtbot):
    def wait():
        qtbot.waitUntil(lambda: inspector.up_to_date)
        return {spectrum.name: spectrum for spectrum in inspector.marked}

    wait()
    return wait


def test_the_slider_reads_in_nm_while_a_cube_has_wavelengths(viewer, cube, inspector):
    viewer.dims.set_point(0, 3)
    viewer.add_image(np.eye(4))
    assert viewer.dims.axis_labels[0] == "1250.5 nm"
    viewer.add_image(DATA, rgb=False)
    assert "nm" not in viewer.dims.axis_labels[0]


def test_the_slider_names_the_cube_that_is_seen_not_the_selected_one(viewer, cube, inspector):
    short = layers.show(viewer, spi.Cube(DATA[:2], np.array([500.0, 600.0])), "short")
    viewer.layers.selection.active = cube
    viewer.dims.set_point(0, 1)
    assert viewer.dims.axis_labels[0] == "600.0 nm"
    viewer.dims.set_point(0, 2)  # past the top cube's last band
    assert viewer.dims.axis_labels[0] == "990.0 nm"
    viewer.dims.set_point(0, 1)
    short.visible = False
    assert viewer.dims.axis_labels[0] == "1000.0 nm"


def test_a_time_series_counts_frames(viewer, open_widget, qtbot, finish, tmp_path):
    layers.show(viewer, Picture(DATA, times=np.arange(4), time_unit="frame"), "series")
    inspector = open_widget(SpectraWidget)
    qtbot.waitUntil(lambda: inspector.up_to_date)
    assert viewer.dims.axis_labels[0] == "frame"
    inspector.export_csv(tmp_path / "runs.csv")
    finish(inspector.export_job)
    table = pd.read_csv(tmp_path / "runs.csv")
    assert list(table) == ["frame", "series: pixel (4, 5)"]  # the centre, until the cursor comes
    np.testing.assert_allclose(table.iloc[:, 1], DATA[:, 4, 5])


def test_the_cursor_shows_every_ticked_cube_by_wavelength(viewer, inspector, settle):
    second = layers.show(viewer, spi.Cube(2 * DATA[:2], WAVELENGTHS[:2]), "other")
    settle()
    viewer.cursor.position = (0, 2.4, 6.6)
    viewer.cursor.position = (0, 50, 50)
    other, first = inspector.chart.live
    np.testing.assert_array_equal(first.xData, np.sort(WAVELENGTHS))
    np.testing.assert_array_equal(first.yData, DATA[[0, 2, 1, 3], 2, 7])
    np.testing.assert_array_equal(other.yData, 2 * DATA[:2, 2, 7])
    inspector.cubes.boxes[second].click()
    second.name = "renamed"
    settle()
    assert len(inspector.chart.live) == 1


def test_the_marker_and_the_slider_move_each_other(viewer, inspector, settle):
    viewer.dims.set_point(0, 3)
    assert inspector.chart.marker.value() == 1250.5
    inspector.chart.band_chosen.emit(985.0)
    assert viewer.dims.current_step[0] == 2
    viewer.cursor.position = (2, 1, 7)
    assert inspector.readout.text() == f"(1, 7): {DATA[2, 1, 7]:.4g} at 990.0 nm"


def test_pins_shapes_and_labels_are_plotted_and_exported(
    viewer, inspector, settle, finish, tmp_path
):
    inspector.pin()
    viewer.layers["pins"].add([5, 6])
    inspector.draw()
    viewer.layers["regions"].add_rectangles(BOX)
    labels = viewer.add_labels(np.zeros(DATA.shape, np.uint8))
    settle()
    labels.data_setitem(tuple(np.array([[2, 2], [0, 7], [0, 9]])), 7)
    assert list(settle()) == ["cube: point 1 (5, 6)", "cube: shape 1", "cube: label 7"]
    assert viewer.layers["regions"].text.values.tolist() == [" 1"]
    inspector.export_csv(tmp_path / "spectra.csv")
    finish(inspector.export_job)
    box, pair = DATA[:, 1:4, 2:6].reshape(4, -1), DATA[:, [0, 7], [0, 9]]
    expected = [WAVELENGTHS, DATA[:, 5, 6], box.mean(1), box.std(1), pair.mean(1), pair.std(1)]
    np.testing.assert_allclose(pd.read_csv(tmp_path / "spectra.csv").to_numpy().T, expected, 1e-5)
    labels.undo()
    assert len(settle()) == 2
    viewer.layers.clear()
    assert not settle()


def test_a_cube_may_shrink_or_go_while_its_spectra_are_plotted(viewer, cube, inspector, settle):
    viewer.add_points([[1, 2], [7, 9]])
    viewer.cursor.position = (0, 7, 9)
    settle()
    cube.data = DATA[:, :4, :5]
    viewer.cursor.position = (0, 3, 4)
    assert list(settle()) == ["cube: point 1 (1, 2)"]
    cube.data = DATA
    viewer.cursor.position = (0, 7, 9)  # before the plot has caught up
    viewer.dims.set_point(0, 3)
    viewer.layers.remove(cube)
    assert not settle()


def test_regions_follow_each_layers_own_scale_and_shift(viewer, cube):
    cube.scale, cube.translate = (1, 2, 2), (0, 10, 0)
    shapes = viewer.add_shapes([2 * BOX + [10, 0]], shape_type="rectangle")
    shapes.add_ellipses([[[18, 10], [3, 3]]])
    shapes.add_lines([[[10, -4], [10, 40]]])
    box, disc, line = regions(shapes, cube).values()
    assert np.argwhere(box)[[0, -1]].tolist() == [[1, 2], [3, 5]]
    assert (disc.sum(), disc[3:6, 4:7].all()) == (9, True)
    assert (line.sum(), line[0].all()) == (10, True)
    labels = viewer.add_labels(np.kron(box, np.ones((2, 2), int)), translate=(10, 0))
    np.testing.assert_array_equal(regions(labels, cube)["label 1"], box)


def test_a_cube_splits_into_bands_that_stack_again(viewer, cube, open_widget, finish):
    widget = open_widget(BandsWidget)
    finish(widget.job, click=True)
    np.testing.assert_array_equal(viewer.layers["cube 990.0 nm"].data, DATA[2])
    viewer.layers.selection = viewer.layers[1:]
    widget.stack_button.click()
    stacked = layers.content_of(viewer.layers["stacked bands"])
    np.testing.assert_array_equal(stacked.data, DATA[[0, 2, 1, 3]])
    np.testing.assert_array_equal(stacked.wavelengths, np.sort(WAVELENGTHS))


@pytest.mark.parametrize(("tool", "count"), [(CompositeWidget, 2), (MontageWidget, 3)])
def test_a_second_press_adds_no_layers(viewer, cube, open_widget, finish, tool, count):
    widget = open_widget(tool)
    for _ in range(2):
        finish(widget.job, click=True)
    assert len(viewer.layers) == count
    assert widget.result.rgb == (tool is CompositeWidget)


def test_a_picked_pixel_is_the_most_similar_to_itself(viewer, cube, open_widget, finish):
    widget = open_widget(SimilarityWidget)
    widget.pick((0, 6.2, 2.9))
    finish(widget.job)
    assert viewer.layers["cube similarity"].data.argmin() == 6 * 10 + 3


def test_absorbance_against_a_reference_layer(viewer, cube, open_widget, finish):
    widget = open_widget(ReflectanceWidget)
    finish(widget.job, click=True)
    assert "no white reference" in widget.status.text()
    widget.white.layer = layers.show(viewer, spi.Cube(10 * DATA, WAVELENGTHS), "white")
    widget.source.layer = cube
    widget.form.set_values({"quantity": "absorbance"})
    finish(widget.job, click=True)
    np.testing.assert_allclose(viewer.layers["cube absorbance"].data, 1, 1e-5)
    assert widget.source.layer is cube


def test_a_drawn_region_balances_a_colour_picture(viewer, open_widget, finish):
    scene = np.moveaxis(DATA[:3], 0, -1).copy()
    scene[1:4, 2:6] = 1
    layers.show(viewer, Picture(scene * [1, 0.6, 0.3]), "photo")
    widget = open_widget(ReflectanceWidget)
    widget.draw_button.click()
    viewer.layers["white region"].add_rectangles(BOX)
    finish(widget.job, click=True)
    np.testing.assert_allclose(viewer.layers["photo balanced"].data, scene, 1e-5)
