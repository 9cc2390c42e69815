import numpy as np
import pytest
from PIL import Image

from napari_spi.errors import SpiError
from napari_spi.scenes.drawings import GENERATORS
from napari_spi.scenes.training import ScenePool, image_paths, reductions


@pytest.mark.parametrize("draw", GENERATORS)
def test_drawings_repeat_with_their_seed_and_are_not_blank(draw):
    first, again, other = (draw(np.random.default_rng(s), 64) for s in (1, 1, 2))
    assert first.shape == (64, 64, 3)
    assert 0 <= first.min() < first.max() <= 1
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(("colour", "channels"), [(False, 1), (True, 3)])
def test_draws_depend_only_on_the_seeds(colour, channels):
    used, fresh = ScenePool(32, generated=4), ScenePool(32, generated=4)
    used.draw(np.random.default_rng(9), 3, (32, 32))
    scenes = [p.draw(np.random.default_rng(0), 5, (16, 32), colour=colour) for p in (used, fresh)]
    assert scenes[0].shape == (5, channels, 16, 32)
    assert scenes[0].dtype == np.float32
    np.testing.assert_array_equal(*scenes)


def test_signed_scenes_have_both_signs():
    scenes = ScenePool(16, generated=2).draw_signed(np.random.default_rng(0), 12, (16, 16))
    assert scenes.min() < 0 < scenes.max()


def test_scenes_come_from_the_images(tmp_path):
    Image.new("RGB", (20, 300), (51, 51, 51)).save(tmp_path / "grün.PNG")
    (tmp_path / "notes.txt").write_text("not an image")
    (tmp_path / "._grün.PNG").write_text("left by macOS")
    pool = ScenePool(32, image_paths(tmp_path), image_share=1)
    np.testing.assert_allclose(pool.draw(np.random.default_rng(0), 8, (32, 32)), 0.2, atol=1e-3)


def test_sixteen_bit_images_are_not_clipped(tmp_path):
    ramp = np.tile(np.linspace(0, 4000, 32), (32, 1)).astype(np.uint16)
    Image.fromarray(ramp).save(tmp_path / "ramp.tif")
    (copy,) = reductions(tmp_path / "ramp.tif", 32)
    np.testing.assert_allclose(copy[..., 1], ramp / 4000, atol=1e-3)


def test_unusable_folders_are_named(tmp_path):
    with pytest.raises(SpiError, match="no folder"):
        image_paths(tmp_path / "absent")
    with pytest.raises(SpiError, match="holds no images"):
        image_paths(tmp_path)
    (tmp_path / "broken.png").write_text("text")
    with pytest.raises(SpiError, match=r"broken\.png cannot be read"):
        ScenePool(16, image_paths(tmp_path))
