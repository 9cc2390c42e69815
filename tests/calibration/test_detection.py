from itertools import cycle

import numpy as np
import pytest

import napari_spi as spi
from napari_spi.calibration.detection import guess_layouts
from napari_spi.data.layout import PLAIN_ENCODINGS
from napari_spi.patterns.orders import KNOWN_ORDERS
from napari_spi.scenes.photographs import photograph
from tests.captures import exposed

COFFEE = photograph("coffee", 32)
GREY_ORDERS = [order for order in KNOWN_ORDERS if order not in ("colour", "triangle")]
ZIGZAG = ["ala1_181125", "coliseo1_201125", "usaf1_271125"]


@pytest.mark.parametrize(("order", "encoding"), [*zip(GREY_ORDERS, cycle(PLAIN_ENCODINGS))])
def test_a_whole_run_reveals_its_layout(order, encoding):
    patterns = spi.Patterns.hadamard(32, 1, order)
    best, *others = spi.detect_layouts(exposed(COFFEE, patterns, encoding, snr_db=25))
    assert best == spi.Layout(patterns, encoding)
    assert others


def test_other_orders_follow_their_definitions():
    first = {name: spi.Patterns.hadamard(4, 1, name).table[:6].tolist() for name in GREY_ORDERS}
    assert first["diagonal"] == [[0, 0], [0, 1], [1, 0], [0, 2], [1, 1], [2, 0]]
    assert first["raster"] == [[0, 0], [0, 1], [0, 2], [0, 3], [1, 0], [1, 1]]
    assert first["square"] == [[0, 0], [0, 1], [1, 0], [1, 1], [0, 2], [2, 0]]
    assert first["xy"] == [[0, 0], [0, 1], [1, 0], [0, 2], [2, 0], [1, 1]]
    assert first["cake-cutting-natural"] == [[0, 0], [0, 1], [1, 0], [0, 2], [2, 0], [0, 3]]


def test_spectra_oblong_and_colour_runs_are_recognised():
    for scene, patterns in (
        (np.stack([COFFEE, COFFEE**2]), spi.Patterns.hadamard(32, order="haar")),
        (COFFEE[8:24], spi.Patterns.hadamard((16, 32), order="walsh")),
        (photograph("coffee", 32, colour=True), spi.Patterns.hadamard(32, bayer=1)),
    ):
        assert spi.detect_layouts(exposed(scene, patterns))[0] == spi.Layout(patterns, "pairs")


@pytest.mark.parametrize(("runs", "repeats"), [(3, 1), (1, 4), (2, 5)])
def test_runs_and_repeats_are_recognised(runs, repeats):
    patterns = spi.Patterns.hadamard(32)
    readings = np.tile(exposed(COFFEE, patterns).repeat(repeats), runs)
    readings += np.random.default_rng(0).normal(0, 0.1, len(readings))
    assert spi.detect_layouts(readings)[0] == spi.Layout(patterns, "pairs", runs, repeats)


def test_a_quarter_of_a_large_run_is_not_taken_for_a_whole_smaller_one():
    patterns = spi.Patterns.hadamard(512, 0.25, "zigzag")
    guesses = guess_layouts(exposed(photograph("camera", 512), patterns))
    assert guesses.layouts[0] == spi.Layout(patterns, "pairs")


def test_doubts_are_never_silent():
    short = exposed(COFFEE, spi.Patterns.hadamard(32, 0.4, "cake-cutting"))
    with pytest.warns(UserWarning, match="does not reveal its size"):
        spi.detect_layouts(short)
    assert guess_layouts(short, 32).doubts == ()
    unknown = exposed(COFFEE, spi.Patterns.hadamard(32, order="random", seed=5))
    for readings in (unknown, np.random.default_rng(0).random(2048)):
        with pytest.warns(UserWarning, match="order is unsure"):
            spi.detect_layouts(readings)


@pytest.mark.parametrize(
    ("readings", "size", "cause"),
    [
        (np.arange(8), None, "at least 16"),
        (np.ones(512), None, "not all alike"),
        (exposed(COFFEE, spi.Patterns.hadamard(32)), 16, "too many for 16×16"),
        (np.arange(512), 2000, "up to 1024"),
    ],
)
def test_bad_input_names_its_cause(readings, size, cause):
    with pytest.raises(spi.SpiError, match=cause):
        spi.detect_layouts(readings, size)


@pytest.mark.parametrize("name", ZIGZAG)
def test_real_zigzag_captures(real_data, name):
    readings = spi.read(real_data / "real" / "zigzag_hadamard" / f"{name}.txt")
    patterns = spi.Patterns.hadamard(64, order="zigzag")
    guesses = guess_layouts(readings)
    assert (guesses.layouts[0], guesses.doubts) == (spi.Layout(patterns, "pairs"), ())
    assert guess_layouts(readings.data[:820], 64).layouts[0] == spi.Layout(patterns[:410], "pairs")


def test_real_car_runs(real_data):
    patterns = spi.Patterns.hadamard(32, order="natural")
    for run in np.load(real_data / "real" / "scheidt_car" / "all_runs.npz")["data"][::9]:
        assert spi.detect_layouts(run)[0] == spi.Layout(patterns, "signed")
        assert guess_layouts(run[:102], 32).layouts[0] == spi.Layout(patterns[:102], "signed")
