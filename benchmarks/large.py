"""Times the largest picture and cube, with their memory:  python -m benchmarks.large"""

import time
import tracemalloc

import napari_spi as spi
from benchmarks import unseen
from benchmarks.gauges import figure, write_table
from benchmarks.parts import tabulate

METHODS = ("pinv", "tv", "learned")


def cost(measurement, method):
    started = time.perf_counter()
    spi.reconstruct(measurement, method)
    seconds = time.perf_counter() - started
    tracemalloc.start()  # in a second run, since it slows the first
    spi.reconstruct(measurement, method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{figure(seconds)} s, {peak / 1e6:.0f} MB"


def large():
    yield "Result", *(f"`{method}`" for method in METHODS)
    for scene in unseen.picture("portrait", 1024), unseen.cube(256, 512).repeat(4, axis=0):
        measurement = spi.simulate(scene, spi.Patterns.hadamard(scene.shape[-1], 0.1), snr_db=30)
        name = f"{'×'.join(map(str, scene.shape[::-1]))}, {scene.nbytes / 1e6:.0f} MB"
        yield name, *(cost(measurement, method) for method in METHODS)


if __name__ == "__main__":
    write_table("large", tabulate(large()))
