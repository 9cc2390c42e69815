"""Time from a move of the cursor to the repainted spectrum, on a 256×256×2048 cube.

Needs a display: `python -m benchmarks.inspector`. "On screen" includes putting the whole window
together, which is slow with no graphics card; "any repaint" is that cost alone.
"""

import time
from contextlib import contextmanager

import napari
import numpy as np
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

import napari_spi as spi
from napari_spi.plugin import layers
from napari_spi.plugin.docks import open_widget
from napari_spi.scenes.catalogue import make_scene

MOVES = 50


def noisy_cube(rng: np.random.Generator) -> spi.Cube:
    data = make_scene("infrared", 256).data.repeat(4, axis=0)
    for band in data:
        band += 0.03 * rng.standard_normal(band.shape, np.float32)
    return spi.Cube(data, np.linspace(880, 1600, len(data)))


@contextmanager
def timed(milliseconds: list[float]):
    QTest.qWait(40)
    started = time.perf_counter()
    yield
    milliseconds.append(1000 * (time.perf_counter() - started))


def report(title: str, viewer: napari.Viewer, inspector, rng: np.random.Generator) -> None:
    QTest.qWait(300)
    while not inspector.up_to_date:
        QTest.qWait(50)
    QTest.qWait(300)
    drawn, shown, empty = [], [], []
    for row, column in rng.integers(0, 256, (MOVES, 2)):
        with timed(drawn):
            viewer.cursor.position = (0, row, column)
            inspector.chart.viewport().grab()
        with timed(shown):
            viewer.cursor.position = (0, column, row)
            QApplication.processEvents()
            QApplication.processEvents()
        with timed(empty):
            inspector.cubes.repaint()
    print(title)
    for name, times in (("plot redrawn", drawn), ("on screen", shown), ("any repaint", empty)):
        print(f"  {name}: median {np.median(times):.1f} ms, 95 % {np.percentile(times, 95):.1f} ms")


def main() -> None:
    rng, viewer = np.random.default_rng(0), napari.Viewer()
    layers.show(viewer, noisy_cube(rng), "cube")
    inspector = open_widget(viewer, "Spectrum inspector")
    report("cursor alone", viewer, inspector, rng)
    viewer.add_points(rng.integers(0, 256, (4, 2)))
    viewer.add_shapes([[[20, 20], [90, 90]], [[140, 30], [220, 110]]], shape_type="rectangle")
    report("with 4 pins and 2 regions", viewer, inspector, rng)
    viewer.close()


if __name__ == "__main__":
    main()
