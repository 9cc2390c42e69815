import csv

import numpy as np
import pytest

import napari_spi as spi
from napari_spi.plugin import layers
from napari_spi.plugin.widgets import drawn, metrics
from napari_spi.plugin.widgets.reconstruct import ReconstructWidget
from napari_spi.plugin.widgets.spectra import SpectraWidget
from napari_spi.scenes.photographs import photograph

BOX, WIDER = [[9.6, 9.6], [14.4, 14.4]], [[5.6, 5.6], [18.4, 18.4]]
SPOT, AROUND = np.zeros((2, 32, 32), bool)
SPOT[10:15, 10:15] = AROUND[6:19, 6:19] = True


@pytest.fixture(scope="module")
def cube():
    scene = np.ones((9, 1, 1)) * (1 + photograph("coffee", 32) / 5)
    scene[4, SPOT] -= 0.3
    patterns, wavelengths = spi.Patterns.hadamard(32, 0.5), np.arange(900, 990, 10)
    return spi.reconstruct(spi.simulate(scene, patterns, snr_db=25, wavelengths=wavelengths))


@pytest.fixture(scope="module")
def measurement():
    return spi.simulate(photograph("coffee", 32), spi.Patterns.hadamard(32, 0.3), snr_db=20)


def mark(viewer, widget, qtbot, *boxes):
    widget.draw_button.click()
    viewer.layers[-1].add_rectangles(list(boxes))
    qtbot.waitUntil(lambda: widget.report is not None, timeout=60_000)


@pytest.mark.parametrize("boxes", [(BOX, WIDER), (WIDER, BOX)])
def test_is_it_real_states_the_difference_and_its_error(
    viewer, open_widget, qtbot, measurement, boxes
):
    layers.show(viewer, result := spi.reconstruct(measurement), "result")
    mark(viewer, widget := open_widget(drawn.SignificanceWidget), qtbot, *boxes)
    test = spi.contrast_test(result, SPOT, AROUND)
    assert widget.headline.text() == f"{test.difference:+.3g} ± {test.error:.2g}: {test.verdict}"
    assert "(25 pixels) differs from its surroundings by" in widget.details.text()


def test_is_it_real_tests_a_line(viewer, open_widget, qtbot, cube, tmp_path):
    layers.show(viewer, cube, "cube")
    widget = open_widget(drawn.SignificanceWidget)
    widget.form.set_values({"spectral_line": 10})
    mark(viewer, widget, qtbot, BOX)
    assert widget.report.value == pytest.approx(-0.3, abs=0.04)
    assert widget.headline.text().endswith(": real")
    assert "line, at 940.0 nm" in widget.details.text()
    widget.export(tmp_path / "test.csv")
    with (tmp_path / "test.csv").open(encoding="utf-8-sig") as file:
        errors = [float(row["error (1 sd)"]) for row in list(csv.DictReader(file))[1:]]
    np.testing.assert_allclose(errors, widget.report.curve.error, rtol=1e-5)


def test_a_picture_that_was_edited_has_no_bars(viewer, open_widget, qtbot, measurement):
    layer = layers.show(viewer, spi.reconstruct(measurement), "result")
    layer.data = 2 * layer.data
    widget = open_widget(drawn.SignificanceWidget)
    widget.draw_button.click()
    viewer.layers[-1].add_rectangles([BOX])
    qtbot.waitUntil(lambda: "no error bars" in widget.status.text())


def test_the_inspector_shades_and_exports_the_errors(
    viewer, open_widget, qtbot, finish, cube, tmp_path
):
    layers.show(viewer, cube, "cube")
    viewer.add_points([[12, 12]])
    widget = open_widget(SpectraWidget)
    qtbot.waitUntil(lambda: widget.up_to_date and bool(widget.marked), timeout=60_000)
    values, error = cube.data[:, 12, 12], cube.uncertainty[:, 12, 12]
    shaded = widget.chart.bands[1][1].path().boundingRect()
    reach = (values - 1.96 * error).min(), (values + 1.96 * error).max()
    assert (shaded.top(), shaded.bottom()) == pytest.approx(reach)
    widget.export_csv(tmp_path / "spectra.csv")
    finish(widget.export_job)
    table = np.loadtxt(tmp_path / "spectra.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(table[:, 1:].T, [values, error], rtol=1e-5)


def test_reconstruct_adds_the_bars_and_metrics_state_the_noise(
    viewer, open_widget, finish, qtbot, measurement
):
    layers.show(viewer, measurement, "run")
    finish((reconstruct := open_widget(ReconstructWidget)).job, click=True)
    reconstruct.errors_button.click()
    finish(reconstruct.job)
    bars, result = viewer.layers["run learned error bars"], viewer.layers["run learned"]
    np.testing.assert_array_equal(bars.data, layers.content_of(result).uncertainty)
    finish(reconstruct.job, click=True)
    assert bars not in viewer.layers
    noise = f"The noise is {measurement.noise[0]:.2g} per signal"
    meanings = {metrics.SignalFitWidget: "explains them", metrics.WithheldWidget: "cannot guess"}
    for kind, meaning in meanings.items():
        finish((widget := open_widget(kind)).job, click=True)
        assert noise in widget.details.text()
        assert meaning in widget.details.text()
    mark(viewer, widget := open_widget(drawn.ContrastWidget), qtbot, BOX, WIDER)
    assert noise in widget.details.text()
    assert "The regions differ by" in widget.details.text()
