import pytest

import napari_spi as spi
from napari_spi.plugin import layers
from napari_spi.plugin.widgets.train import TrainWidget
from napari_spi.scenes.photographs import photograph
from tests.tiny_model import save_tiny_model

SCENE = photograph("brick", 32)
MEASUREMENT = spi.simulate(SCENE, spi.Patterns.hadamard(32, 0.2))


@pytest.fixture
def widget(open_widget, viewer, tmp_path):
    widget = open_widget(TrainWidget)
    widget.pictures[0].layer = viewer.add_image(SCENE)
    widget.output.value = tmp_path / "my modèle"
    widget.forms.choose("apd").set_values({"model": save_tiny_model(tmp_path / "tiny"), "steps": 2})
    return widget


def test_finetuning_on_a_layer_gives_a_model_for_apd(widget, finish):
    finish(widget.job, click=True)
    folder = str(widget.output.value)
    assert widget.status.text().endswith(f"set model to {folder}")
    result = spi.reconstruct(MEASUREMENT, "apd", model=folder, steps=1)
    assert result.data.mean() == pytest.approx(SCENE.mean(), rel=0.01)


def test_cancel_leaves_nothing_behind(widget, finish, qtbot, tmp_path):
    widget.forms.choose("apd").set_values({"steps": 10**5})
    widget.job.button.click()
    qtbot.waitUntil(lambda: "training" in widget.losses.plots, timeout=120_000)
    widget.job.cancel()
    finish(widget.job)
    assert widget.status.text() == "Cancelled."
    assert [path.name for path in tmp_path.iterdir()] == ["tiny"]


def test_pidl_takes_its_patterns_from_a_layer(widget, viewer, finish):
    widget.choice.value = "pidl"
    widget.forms.choose("pidl").set_values({"minutes": 0.001})
    finish(widget.job, click=True)
    assert "Open the patterns first" in widget.status.text()
    layers.show(viewer, MEASUREMENT, "run")
    finish(widget.job, click=True)
    weights = f"{widget.output.value}.safetensors"
    assert not spi.reconstruct(MEASUREMENT, "pidl", weights=weights).history
