import json
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_spi as spi
from napari_spi.data.pictures import Picture
from napari_spi.hardware import registry
from napari_spi.hardware.base import Detector, Modulator
from napari_spi.hardware.frames import TEST_PATTERNS, Placement, alignment_frame
from napari_spi.hardware.rig import Rig
from napari_spi.hardware.settings import RigSettings
from tests.hardware.rigs import error, grey, quick_rig, quick_settings, record, with_device

PLAIN = replace(quick_settings(), detector_options={})


@given(st.integers(1, 5), st.integers(-9, 9), st.integers(-9, 9), st.integers(0, 99))
def test_packed_frames_equal_rendered_ones(scale, shift_x, shift_y, seed):
    area = Placement(scale=scale, shift_x=shift_x, shift_y=shift_y).area((4, 8), (41, 61))
    frame = np.random.default_rng(seed).random((4, 8)) > 0.5
    unpacked = np.unpackbits(area.pack(frame[None])[0], axis=-1, count=61)
    assert np.array_equal(255 * unpacked, area.render(frame))
    assert unpacked.sum() == scale**2 * frame.sum()


def test_the_pattern_is_as_large_as_fits():
    assert Placement().area((64, 64), (768, 1024)).bounds == [0, 128, 768, 896]
    assert Placement(shift_y=10).area((64, 64), (768, 1024)).bounds == [42, 160, 746, 864]
    for placement, side in ((Placement(), 1024), (Placement(scale=12, shift_y=1), 64)):
        with pytest.raises(spi.SpiError, match="do not fit"):
            placement.area((side, side), (768, 1024))


def test_test_patterns_differ():
    assert len({alignment_frame(name, (16, 32)).tobytes() for name in TEST_PATTERNS}) == 7


def test_the_simulated_signal_comes_from_the_frame_and_its_place():
    scene = np.zeros((8, 8))
    scene[:, :4] = 1
    with quick_rig(Picture(scene), {"noise": 0}) as rig:

        def light(name):
            rig.hold(alignment_frame(name, (8, 8)))
            return (rig.read()[0] - 1000) / (64535 / 2)

        names = ("black", "white", "left half", "top half")
        assert [light(name) for name in names] == pytest.approx([0, 1, 1, 0.5])
        rig.adjust(Placement(scale=64, shift_x=128))
        assert light("white") == pytest.approx(1 / 8)
        rig.adjust(Placement(), exposure_ms=0.05)
        assert light("white") == pytest.approx(2)  # saturated


def test_the_simulated_lamp_drifts_and_the_detector_is_noisy():
    with quick_rig(detector_options={"drift": -1000, "noise": 5}) as rig:
        assert np.std([rig.read() for _ in range(200)]) == pytest.approx(5, rel=0.25)
        rig.hold(np.ones((8, 8), bool))
        first = rig.read()
        time.sleep(0.1)
        assert rig.read() < 0.99 * first


class Lamp(Modulator):
    shape = (8, 8)

    def open(self):
        Lamp.log = []

    def display(self, image):
        Lamp.log.append(bool(image.any()))

    def close(self):
        Lamp.log.append("closed")


def test_a_modulator_with_no_clock_of_its_own_is_paced():
    lamp, frames = Lamp(None), np.array([1, 0, 1, 1], bool).reshape(4, 1, 1)
    lamp.open()
    lamp.load(frames, Placement().area((1, 1), lamp.shape))
    started = time.perf_counter()
    lamp.play(0.01)
    assert time.perf_counter() >= started + 0.039
    assert Lamp.log == frames.ravel().tolist()


def test_a_detector_that_hangs_times_out_and_the_modulator_is_still_freed(monkeypatch):
    released = threading.Event()

    class Hanging(Detector):
        def read(self):
            released.wait(60)

    settings = with_device(monkeypatch, PLAIN, "modulator", Lamp)
    with Rig(with_device(monkeypatch, settings, "detector", Hanging)) as rig:
        rig.hold(np.ones((8, 8), bool))
        rig.detector.timeout_s = 0.05
        with pytest.raises(spi.SpiError, match="did not answer"):
            rig.read()
    released.set()
    assert Lamp.log[-3:] == [True, False, "closed"]


def test_the_modulator_is_freed_if_the_detector_fails_to_open(monkeypatch):
    class Absent(Detector):
        def open(self):
            raise RuntimeError("no such port")

    settings = with_device(monkeypatch, PLAIN, "modulator", Lamp)
    with pytest.raises(spi.SpiError, match="failed: no such port"):
        Rig(with_device(monkeypatch, settings, "detector", Absent))
    assert Lamp.log == [False, "closed"]


@pytest.mark.parametrize("second", [np.nan, [1, 2], None])
def test_a_malformed_reading_is_refused(monkeypatch, second):
    values = iter([1.0, second])

    class Odd(Detector):
        def read(self):
            return next(values)

    with Rig(with_device(monkeypatch, PLAIN, "detector", Odd)) as rig:
        assert rig.read() == 1
        with pytest.raises(spi.SpiError, match="number"):
            rig.read()


LAB_PACKAGE = """
import numpy as np
from napari_spi.hardware.base import Modulator

class Slm(Modulator):
    shape = (16, 24)

    def display(self, image):
        assert (image.shape, image.dtype) == (self.shape, np.uint8)
"""


def test_a_lab_adds_its_device_through_an_entry_point(tmp_path, monkeypatch, request):
    (tmp_path / "our_lab.py").write_text(LAB_PACKAGE)
    (info := tmp_path / "our_lab-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: our-lab\nVersion: 1.0\n")
    entries = "slm = our_lab:Slm\nbroken = our_lab:Missing\nsimulated = our_lab:Slm\n"
    (info / "entry_points.txt").write_text(f"[napari_spi.modulators]\n{entries}")
    monkeypatch.syspath_prepend(tmp_path)
    registry._discovered.cache_clear()
    request.addfinalizer(registry._discovered.cache_clear)
    run = record(replace(quick_settings(), modulator="slm"), tmp_path / "run.spi", grey())
    assert error(run.measurement, grey().data) < 0.01
    assert registry.device_class("modulator", "simulated") is not sys.modules["our_lab"].Slm
    with pytest.raises(spi.SpiError, match="'broken' cannot be loaded"):
        registry.device_class("modulator", "broken")


def test_settings_survive_json():
    settings = replace(quick_settings(timing="trace"), placement=Placement(scale=3))
    assert RigSettings.from_values(json.loads(json.dumps(settings.to_values()))) == settings


@pytest.mark.parametrize("values", [[], {"lamp": None}, {"timing": 3}, {"timing": {"speed": 1}}])
def test_other_settings_are_refused(values):
    with pytest.raises(spi.SpiError):
        RigSettings.from_values(values)
