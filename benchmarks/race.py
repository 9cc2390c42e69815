"""Times us beside deepinv and spyrit on the same signals: `python -m benchmarks.race`.

It needs an environment with benchmarks/peers.txt. Each time is the median of several runs.
"""

import statistics
import time
from functools import partial

import napari_spi as spi
from benchmarks import peers
from benchmarks.cases import psnr
from napari_spi.scenes.catalogue import make_scene
from napari_spi.scenes.photographs import photograph

WEIGHTS = (0, 0.002, 0.005, 0.01, 0.02)


def timed(solve, truth, seconds=1.0):
    """Return the median time of `solve` in ms, and the PSNR of what it returns."""
    time.sleep(0.3)  # until the other library's threads stop spinning
    quality, times = psnr(solve(), truth), []
    while sum(times) < seconds:
        started = time.perf_counter()
        solve()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times), quality


def ours(measurement, method, **options):
    return lambda: spi.reconstruct(measurement, method, **options).data


def best(make, weights, truth):
    """Return the solver with the weight that comes closest to the truth."""
    return max((make(weight=weight) for weight in weights), key=lambda solve: psnr(solve(), truth))


def row(case, name, mine, peer, theirs, scored=True):
    quality = f"{theirs[1]:.2f}" if scored else "untrained"
    print(
        f"| {case} | {name} | {mine[0]:.1f} | {mine[1]:.2f} | {peer} | {theirs[0]:.1f} "
        f"| {quality} | {theirs[0] / mine[0]:.1f}× |",
        flush=True,
    )


def race_image(name, size, snr_db):
    truth = photograph(name, size)
    measurement = spi.simulate(
        truth, spi.Patterns.hadamard(size, 0.1, "cake-cutting"), snr_db=snr_db
    )
    case = f"{name} {size}², " + ("no noise" if snr_db is None else f"{snr_db} dB")
    theirs = timed(
        best(partial(peers.deepinv_tv, measurement), peers.DEEPINV_WEIGHTS, truth), truth
    )
    given = best(partial(ours, measurement, "tv"), WEIGHTS, truth)
    row(case, "`tv`, given its weight", timed(given, truth), "deepinv TV", theirs)
    for method in "tv", "learned":
        row(case, f"`{method}`", timed(ours(measurement, method), truth), "deepinv TV", theirs)


def race_cube():
    truth = make_scene("infrared", 64).data
    measurement = spi.simulate(truth, spi.Patterns.hadamard(64, 0.1, "cake-cutting"), snr_db=30)
    case = "infrared 64² × 512, 30 dB"
    # Tuning on every 16th band finds the same weight in a fraction of the time.
    sample = spi.Measurement(measurement.patterns, measurement.signals[:, ::16])
    weight = max(
        peers.DEEPINV_WEIGHTS,
        key=lambda weight: psnr(peers.deepinv_tv(sample, weight)(), truth[::16]),
    )
    theirs = timed(peers.deepinv_tv(measurement, weight), truth)
    for method in "tv", "learned":
        row(case, f"`{method}`", timed(ours(measurement, method), truth), "deepinv TV", theirs)
    theirs = timed(peers.spyrit_pinv(measurement), truth)
    row(case, "`pinv`", timed(ours(measurement, "pinv"), truth), "spyrit pinv", theirs)
    theirs = timed(peers.spyrit_pinv(measurement, unet=True), truth)
    mine = timed(ours(measurement, "learned"), truth)
    row(case, "`learned`", mine, "spyrit U-Net", theirs, scored=False)


def main():
    print("| Scene | Ours | ms | dB | Peer | ms | dB | Lead |\n" + "| --- " * 8 + "|")
    for size in 64, 256:
        race_image("camera", size, None)
        race_image("coins", size, 20)
    race_cube()


if __name__ == "__main__":
    main()
