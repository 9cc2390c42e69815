from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import napari_spi as spi
from napari_spi.hardware.frames import Placement
from napari_spi.workflows.acquire.export import ExportSettings, export_patterns
from napari_spi.workflows.acquire.plan import Plan
from tests.hardware.rigs import grey


def export(folder, patterns, **settings):
    settings = ExportSettings(**{"width": 27, "height": 16} | settings)
    layout = spi.Layout(patterns, "pairs" if settings.complements else "single")
    return export_patterns(folder, layout, settings, Placement())


def shown(folder):
    files = sorted(file for file in folder.iterdir() if file.name != "patterns.json")
    return np.array([np.asarray(Image.open(file).convert("RGB")) for file in files]) / 255


@pytest.mark.parametrize(
    "settings", [{}, {"format": "bmp"}, {"bits": 8}, {"complements": False}], ids=str
)
def test_a_rig_that_shows_the_images_recovers_the_scene(tmp_path, settings):
    list(export(tmp_path / "out", spi.Patterns.hadamard(8, order="random", seed=3), **settings))
    images = shown(tmp_path / "out")[..., 0]
    assert images.shape[1:] == (16, 27)
    assert images.sum() == images[:, :, 5:21].sum()
    readings = (images[:, ::2, 5:21:2] * grey().data).sum(axis=(1, 2))
    encoding = ExportSettings(**settings).layout(Plan()).encoding
    measurement = spi.Measurement.from_readings(readings, spi.read(tmp_path / "out"), encoding)
    assert np.allclose(spi.reconstruct(measurement, "pinv").data, grey().data, atol=1e-5)


def test_colour_patterns_read_back_from_the_list(tmp_path):
    patterns = spi.Patterns.hadamard(8, rate=0.2, bayer=2)
    list(export(tmp_path, patterns))
    images = shown(tmp_path)[:, ::2, 5:21:2]
    assert np.array_equal(images[::2] - images[1::2], patterns.to_array())
    assert spi.read(tmp_path / "patterns.json") == patterns


def test_a_cancelled_export_leaves_nothing_and_a_used_folder_is_refused(tmp_path):
    steps = export(tmp_path / "out", spi.Patterns.hadamard(8))
    next(steps)
    steps.close()
    assert not list(tmp_path.iterdir())
    (tmp_path / "000.png").write_text("mine")
    with pytest.raises(spi.SpiError, match="not an empty folder"):
        next(export(tmp_path, spi.Patterns.hadamard(8)))


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1}', '{"version": 2}'])
def test_a_damaged_list_is_refused(tmp_path, text):
    (tmp_path / "patterns.json").write_text(text)
    with pytest.raises(spi.SpiError, match=r"damaged|newer"):
        spi.read(tmp_path)


def test_a_folder_that_was_filled_only_in_part_is_refused(tmp_path, monkeypatch):
    rename = Path.rename

    def dying(source, target):
        if source.name == "064.png":
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", dying)
    with pytest.raises(KeyboardInterrupt):
        list(export(tmp_path, spi.Patterns.hadamard(8)))
    assert len(list(tmp_path.glob("*.png"))) == 64
    with pytest.raises(spi.SpiError, match="cut short"):
        spi.read(tmp_path)
