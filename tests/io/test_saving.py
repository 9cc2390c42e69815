"""Saves that are killed, that race each other, or that run out of disk."""

import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
import spectral

import napari_spi as spi
from napari_spi.io import atomic
from napari_spi.io.saving import protect_inputs

SUFFIXES = [".spi", ".tif", ".hdr", ".npy", ".png", ".csv"]
CUBES = """
import os, sys, numpy as np, napari_spi as spi
def cube(n, side=8):
    return spi.Cube(np.full((3, side, side), n, np.float32), 400 + n + np.arange(3))
"""
# The process ends at once before its nth change to a folder.
DIES = """
save, left = spi.save, [int(sys.argv[2])]
def count(event, arguments):
    if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir") and ".spi-" in str(arguments):
        left[0] -= 1
        left[0] < 0 and os._exit(9)
sys.addaudithook(count)
save(sys.argv[1], cube(2), overwrite=True)
"""
REPLACES = """
for n in range(10**6):
    spi.save(sys.argv[1], cube(n, 400), overwrite=True)
    n or print(flush=True)
"""


def content(suffix, n, side=8):
    values = np.random.default_rng(n).random((3, side, side), np.float32)
    return spi.Readings(values.ravel()) if suffix == ".csv" else spi.Cube(values, [400, 500, 600])


def python(code, *arguments):
    return [sys.executable, "-c", CUBES + code, *map(str, arguments)]


def number_of(path):
    """Return which save a cube is, if its data and its wavelengths agree on that."""
    cube = spi.read(path)
    assert (cube.data == cube.wavelengths[0] - 400).all()
    return cube.data[0, 0, 0]


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture(autouse=True)
def always_sweep(monkeypatch):
    monkeypatch.setattr(atomic, "_SWEEP_SHARE", float("inf"))


def test_a_kill_at_any_step_leaves_the_old_envi_cube_or_the_new(tmp_path):
    path, found = tmp_path / "a.hdr", []
    for step in range(40):
        spi.save(path, spi.Cube(np.ones((3, 8, 8)), [401, 402, 403]), overwrite=True)
        status = subprocess.run(python(DIES, path, step)).returncode
        if (tmp_path / "a.img").exists():  # Another program finds a matching pair, or no data.
            other = spectral.open_image(str(path))
            assert other.read_pixel(0, 0)[0] == other.bands.centers[0] - 400
            del other  # Windows cannot replace an open file.
        found.append(number_of(path))
        spi.save(tmp_path / "b.npy", content(".npy", 0), overwrite=True)
        assert names(tmp_path) == ["a.hdr", "a.img", "b.npy"]
        if status == 0:
            break
    assert status == 0
    assert found == sorted(found)
    assert found.count(1) > 3 and found.count(2) > 3


@pytest.mark.parametrize("suffix", [".hdr", ".spi"])
def test_real_kills_leave_a_whole_file_and_nothing_for_good(tmp_path, suffix):
    path, rng = tmp_path / f"a{suffix}", random.Random(0)
    for _ in range(int(os.environ.get("NAPARI_SPI_KILLS", 3))):
        with subprocess.Popen(python(REPLACES, path), stdout=subprocess.PIPE) as child:
            child.stdout.readline()
            time.sleep(rng.uniform(0, 0.05))
            child.kill()
        number_of(path)
    spi.save(tmp_path / "b.npy", content(".npy", 0))
    assert not [name for name in names(tmp_path) if name[0] == "."]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_of_racing_saves_exactly_one_succeeds(tmp_path, suffix):
    start = Barrier(4)

    def attempt(n):
        start.wait()
        try:
            spi.save(tmp_path / "race" / f"a{suffix}", content(suffix, n, 64))
        except spi.SpiError as error:
            assert "exists already" in str(error)
            return False
        return True

    with ThreadPoolExecutor(4) as pool:
        won = list(pool.map(attempt, range(4)))
    assert sum(won) == 1
    spi.save(tmp_path / f"a{suffix}", content(suffix, won.index(True), 64))
    expected, found = (spi.read(at / f"a{suffix}").data for at in (tmp_path, tmp_path / "race"))
    np.testing.assert_array_equal(found, expected)
    assert set(names(tmp_path / "race")) <= {f"a{suffix}", "a.img"}


def test_a_save_spares_one_in_progress_and_a_file_that_appears_meanwhile(tmp_path):
    with (
        pytest.raises(FileExistsError),
        atomic.atomic_path(tmp_path / "a", overwrite=False) as partial,
    ):
        partial.write_text("ours")
        spi.save(tmp_path / "b.npy", content(".npy", 0))
        assert partial.read_text() == "ours"
        (tmp_path / "a").write_text("theirs")
    assert (names(tmp_path), (tmp_path / "a").read_text()) == (["a", "b.npy"], "theirs")


@pytest.mark.skipif(not hasattr(signal, "SIGXFSZ"), reason="Windows has no limit on a file's size")
def test_a_full_disk_gives_an_error_and_keeps_the_old_file(tmp_path):
    for suffix in SUFFIXES:
        spi.save(tmp_path / f"a{suffix}", content(suffix, 0))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    code = """
import resource
from tests.io.test_saving import SUFFIXES, content
for limit in (0, 100, 3000, 20000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
    for suffix in SUFFIXES:
        try:
            spi.save(f"{sys.argv[1]}/a{suffix}", content(suffix, 1, 200), overwrite=True)
        except spi.SpiError as error:
            print(error)
"""
    done = subprocess.run(python(code, tmp_path), capture_output=True, text=True)
    assert done.returncode == 0
    assert done.stdout.count("Cannot save") == 4 * len(SUFFIXES)
    assert done.stdout.count("a.spi: File too large") == 4
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("source", "target"),
    [("a.hdr", "run/../a.hdr"), ("a.img", "a.hdr"), ("run", "run/2.png"), ("run/1.png", "b.png")],
)
def test_an_input_is_known_under_any_name(tmp_path, source, target):
    for name in ("a.hdr", "run/1.png", "run/2.png", "run/result.png"):
        spi.save(tmp_path / name, content(".png", 0))
    os.link(tmp_path / "run/1.png", tmp_path / "b.png")
    with pytest.raises(spi.SpiError, match="would replace the input"):
        protect_inputs([tmp_path / source], [tmp_path / target])
    protect_inputs([tmp_path / source], [tmp_path / "run/result.png"])
