import numpy as np
from click.testing import CliRunner
from PIL import Image

from napari_spi.cli import main
from napari_spi.methods.registry import DEFAULT_METHOD


def test_with_no_display_the_pictures_go_to_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    assert CliRunner().invoke(main, ["demo"]).exit_code == 0
    ours, truth = (Image.open(f"napari-spi-demo/{name}.png") for name in (DEFAULT_METHOD, "truth"))
    assert np.corrcoef(np.ravel(ours), np.ravel(truth))[0, 1] > 0.97


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "pinv.png").write_text("mine")
    result = CliRunner().invoke(main, ["demo", "--output", str(tmp_path)])
    assert "pinv-2.png" in result.output
    assert (tmp_path / "pinv.png").read_text() == "mine"
