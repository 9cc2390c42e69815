"""Measures how often the error bars hold:  python -m benchmarks.uncertainty"""

from itertools import product, starmap

import numpy as np

import napari_spi as spi
from benchmarks.parts import run_parts
from benchmarks.scenes import captures, scenes
from napari_spi.analysis.significance import SIGMAS_95
from napari_spi.data import Picture
from napari_spi.scenes.rigs import SimulatedExposures

SIZE, RATES, SNRS = 64, (0.05, 0.1, 0.25, 0.5, 1), (None, 30, 15, 5)
TRIALS = 40  # regions in each result
CASES = {
    "Photographs": {},
    "The same, `tv`": {"method": "tv"},
    "The same, `pinv`": {"method": "pinv"},
    "The same, adaptive": {"adaptive": True},
    "Objects": {"kind": "objects"},
    "Colour": {"kind": "colour"},
    "Cubes": {"kind": "cubes"},
}


def results(rate, snr_db, tuning, kind="photographs", method="learned", adaptive=False):
    """Yield each result, with its truth as (frames, bands or colours, rows, cols)."""
    patterns = spi.Patterns.hadamard(SIZE, rate, bayer=1 if kind == "colour" else None)
    for seed, scene in enumerate(scenes(kind, SIZE, tuning)):
        known = spi.simulate(scene, patterns, snr_db=snr_db, seed=seed)
        if adaptive:  # as many exposures as those pairs, on a rig as noisy
            noise = 0 if snr_db is None else known.noise[0] / 2**0.5 / scene.sum()
            rig = SimulatedExposures(Picture(scene), noise, seed=seed)
            known = spi.acquire(rig, SIZE, 2 * len(patterns), adaptive=True)
        yield spi.reconstruct(known, method), Picture(scene).channels


def squares(rng):
    """Return a 5×5 region at a random place, and the ring of three pixels around it."""
    top, left = rng.integers(SIZE - 4, size=2) + 2
    distance = np.maximum(*np.abs(np.indices((SIZE, SIZE)) - [[[top]], [[left]]]))
    return distance <= 2, (distance > 2) & (distance <= 5)


def score(result, truth):
    """Return the shares of pixels inside their bars, and of regions outside their interval."""
    covered = np.mean(np.abs(result.channels - truth) <= SIGMAS_95 * result.error_model.std)
    rng, missed = np.random.default_rng(0), []
    for region, ring in (squares(rng) for _ in range(TRIALS)):
        test = spi.contrast_test(result, region, ring)
        true = truth[..., region].mean(axis=2) - truth[..., ring].mean(axis=2)
        missed.append(
            np.abs(np.ravel(test.difference) - true.ravel()) > SIGMAS_95 * np.ravel(test.error)
        )
    return covered, np.mean(missed)


def span(shares):
    return f"{100 * min(shares):.0f}–{100 * max(shares):.0f}"


def coverage(tuning):
    yield "%", "Pixels covered", "Regions missed", "At worst"
    for name, case in CASES.items():
        means = [
            np.mean([*starmap(score, results(rate, snr_db, tuning, **case))], axis=0)
            for rate, snr_db in product(RATES, SNRS)
            if (rate, snr_db) != (1, None)  # exact but for rounding
            and not (case.get("adaptive") and rate > 0.25)  # which would be a full set
        ]
        covered, missed = np.transpose(means)
        yield name, span(covered), f"{100 * missed.mean():.1f}", f"{100 * missed.max():.1f}"
    covered = []
    for measurement, percent in product(captures(), (10, 25)):
        full = spi.reconstruct(measurement, "pinv")
        part = spi.reconstruct(measurement, percent=percent)
        bar = SIGMAS_95 * np.hypot(part.uncertainty, full.noise / SIZE)
        covered.append(np.mean(np.abs(part.data - full.data) <= bar))
    yield "Real captures", span(covered), "", ""


if __name__ == "__main__":
    run_parts(__doc__, coverage)
