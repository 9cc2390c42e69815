"""How close `tv` comes to its best, and what solving bands together gains.

`python -m benchmarks.quality [image|cubes|line|memory]`; "cubes" needs NAPARI_SPI_TEST_DATA.
"""

import sys
import time
import tracemalloc
from itertools import product

import numpy as np

import napari_spi as spi
from napari_spi.scenes.catalogue import make_scene
from napari_spi.scenes.photographs import HELD_OUT, SIX_PICTURES, photograph
from tests.cases import REAL_CUBES, narrow_line_scores, psnr, real_cube

WEIGHTS = (0, 0.002, 0.004, 0.008, 0.016, 0.028, 0.045, 0.07, 0.11)


def tv_psnr(measurement, truth, **options):
    return psnr(spi.reconstruct(measurement, "tv", **options).data, truth)


def shortfall(scene, patterns, snr_db, seed, bare):
    """Return how many dB untuned `tv` is below the converged minimiser, or the best weight."""
    measurement = spi.simulate(scene, patterns, snr_db=snr_db, seed=seed)
    if bare:
        measurement = spi.Measurement(patterns, measurement.signals)
    if snr_db is None:
        best = tv_psnr(measurement, scene, weight=0, tolerance=0, iterations=1000)
    else:
        best = max(tv_psnr(measurement, scene, weight=weight) for weight in WEIGHTS)
    return best - tv_psnr(measurement, scene)


def image():
    sets = [
        spi.Patterns.hadamard(64, rate, order)
        for order, rate in product(("circular", "cake-cutting"), (0.05, 0.1, 0.2))
    ]
    print("pictures, SNR: mean shortfall, worst pattern set, worst single case, in dB")
    for bare, (label, names), snr_db in product(
        (True, False), (("six", SIX_PICTURES), ("other", HELD_OUT)), (None, 30, 20, 10)
    ):
        label += ", bare signals" if bare else ", noise known"
        scenes = [photograph(name, 64) for name in names]
        loss = np.array(
            [[shortfall(x, p, snr_db, 100 + n, bare) for n, x in enumerate(scenes)] for p in sets]
        )
        print(f"{label}, {snr_db}: {loss.mean():.2f}, {loss.mean(1).max():.2f}, {loss.max():.2f}")


def cubes():
    print("cube, rate, SNR: band by band at its best weight, joint, in dB")
    for snr_db, name, rate in product((10, None), REAL_CUBES, (0.1, 0.2)):
        cube = real_cube(name)
        patterns = spi.Patterns.hadamard(64, rate, "cake-cutting")
        measurement = spi.simulate(cube, patterns, snr_db=snr_db)
        weights = WEIGHTS[4:] if snr_db else WEIGHTS[:1]
        apart = max(tv_psnr(measurement, cube, joint=False, weight=weight) for weight in weights)
        print(f"{name}, {rate}, {snr_db}: {apart:.2f}, {tv_psnr(measurement, cube):.2f}")


def line():
    print("scene: depth of a 50 % line and worst false line, band by band and then joint")
    for name in "infrared", *REAL_CUBES:
        plain = make_scene(name, 64).data if name == "infrared" else real_cube(name)
        bands = slice(len(plain) // 3, len(plain) // 3 + 3)
        apart = narrow_line_scores(plain, bands, joint=False)
        print(name, *(f"{value:.3f}" for value in (*apart, *narrow_line_scores(plain, bands))))


def memory():
    large = make_scene("infrared", 256).data.repeat(4, axis=0)
    for scene in photograph("camera", 1024), large:
        measurement = spi.simulate(scene, spi.Patterns.hadamard(scene.shape[-1], 0.1), snr_db=30)
        for method in "pinv", "tv", "learned":
            tracemalloc.start()
            started = time.perf_counter()
            result = spi.reconstruct(measurement, method).data
            seconds, peak = time.perf_counter() - started, tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(
                f"{scene.shape} {method}: {seconds:.1f} s, peak {peak / 1e6:.0f} MB, "
                f"{peak / scene.nbytes:.2f} times the result, {psnr(result, scene):.1f} dB"
            )


if __name__ == "__main__":
    for part in sys.argv[1:] or ("image", "cubes", "line", "memory"):
        {"image": image, "cubes": cubes, "line": line, "memory": memory}[part]()
