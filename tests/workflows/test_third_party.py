"""The package of docs/extend.md, laid out on the path as pip would install it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import napari_spi as spi
from napari_spi.plugin.widgets.compare import CompareWidget
from napari_spi.workflows.batch.recipe import Recipe
from napari_spi.workflows.compare.engine import compare
from napari_spi.workflows.compare.study import Grid, Study, Variant, list_cases

PAGE = Path(__file__).parents[2] / "docs" / "extend.md"


@pytest.fixture
def site(tmp_path, monkeypatch):
    module = re.search(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1]
    (tmp_path / "spi_smooth.py").write_text(module, encoding="utf-8")
    (record := tmp_path / "spi_smooth-1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: spi-smooth\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(
        "[napari_spi.methods]\nsmooth = spi_smooth:METHOD\nbroken = spi_missing:METHOD\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    sys.modules.pop("spi_smooth", None)


def test_it_is_compared_like_any_other(site):
    plain, smooth = compare(["camera"], ["pinv", "smooth:blur=0.7"], size=32, order="circular")
    assert smooth.scores["psnr"] > plain.scores["psnr"] + 0.3
    with pytest.raises(spi.SpiError, match="'broken' failed to load"):
        compare(["camera"], ["broken"])


def test_finished_work_is_stale_once_its_code_has_changed(site):
    def digests():
        study = Study("", [Grid("", ["camera"], [Variant.parse("smooth"), Variant.parse("tv")])])
        return [case.key for case in list_cases(study)] + [Recipe("smooth").digest(PAGE)]

    before = digests()
    with (site / "spi_smooth.py").open("a") as module:
        module.write("# edited")
    assert [old == new for old, new in zip(before, digests(), strict=True)] == [False, True, False]


def test_it_has_flags_on_the_command_line(site):
    measurement = spi.simulate(np.eye(8), spi.Patterns.hadamard(8, 0.5))
    spi.save(site / "run.spi", measurement)
    command = [sys.executable, "-c", "from napari_spi.cli import main; main()", "reconstruct"]
    command += ["run.spi", "-o", "run.npy", "-m", "smooth", "--blur", "2"]
    path = os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])
    subprocess.run(command, cwd=site, env=os.environ | {"PYTHONPATH": path}, check=True)
    expected = spi.reconstruct(measurement, "smooth", blur=2)
    np.testing.assert_array_equal(np.load(site / "run.npy"), expected.data)


def test_it_and_its_options_appear_in_the_compare_widget(site, qtbot):
    from napari.components import ViewerModel

    qtbot.addWidget(widget := CompareWidget(ViewerModel()))
    widget.choices.methods["smooth"].setChecked(True)
    widget.choices.sweeps[0].choose("blur")
    (grid,) = widget.choices.study().grids
    assert (grid.variants[-1].method, grid.sweep) == ("smooth", {"blur": [1.0]})
