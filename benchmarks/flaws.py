"""Counts right, doubted and silently wrong pictures of flawed rigs:  python -m benchmarks.flaws"""

from collections import Counter
from itertools import product

import numpy as np

import napari_spi as spi
from benchmarks import unseen
from benchmarks.parts import run_parts
from napari_spi.scenes.flaws import FLAWS, simulate_readings
from tests.cases import psnr

ENCODINGS = ("pairs", "blocks", "single")
ORDERS = ("star", "cake-cutting", "natural", "random")
OUTCOMES = ("right", "doubted", "refused", "wrong")
GOOD_ENOUGH, ALLOWED_LOSS = 35, 3  # dB
CASES = 12  # per flaw and encoding


def score(readings, patterns, encoding, scene):
    """Return the default picture's PSNR after the best gain and offset, and whether in doubt."""
    result = spi.reconstruct(spi.Measurement.from_readings(readings, patterns, encoding))
    line = np.polynomial.Polynomial.fit(result.data.ravel(), scene.ravel(), 1)
    return min(psnr(line(result.data), scene), GOOD_ENOUGH), bool(result.doubts)


def outcome(rng, scenes, encoding, flaws):
    scene, order = scenes[rng.integers(len(scenes))], str(rng.choice(ORDERS))
    rate = 1 if order in ("natural", "random") else rng.choice([0.1, 0.25, 1])
    patterns, seed = spi.Patterns.hadamard(64, rate, order), int(rng.integers(2**31))
    ideal = spi.simulate(scene, patterns, snr_db=rng.choice([20, 30, 40]), seed=seed)
    flawless, _ = score(simulate_readings(ideal, encoding, seed=seed), patterns, encoding, scene)
    try:
        readings = simulate_readings(ideal, encoding, flaws, seed)
        flawed, doubted = score(readings, patterns, encoding, scene)
    except spi.SpiError:
        return "refused"
    return "doubted" if doubted else "right" if flawed >= flawless - ALLOWED_LOSS else "wrong"


def flaws(tuning):
    yield "Flaws", "Encoding", "Right", "Doubted", "Refused", "Wrong in silence"
    rng = np.random.default_rng(0 if tuning else 300)
    scenes, flawed = [unseen.picture(name, 64) for name in unseen.PICTURES], Counter()
    for count, encoding in product(range(3), ENCODINGS):
        tally = Counter()
        for flaw, _ in product(FLAWS, range(CASES if count else 2)):
            other = str(rng.choice([one for one in FLAWS if one != flaw]))
            chosen = sorted([flaw, other][:count], key=FLAWS.index)
            tally[outcome(rng, scenes, encoding, chosen)] += 1
        if count:
            flawed += tally
        yield count, f"`{encoding}`", *(tally[kind] for kind in OUTCOMES)
    yield "1 or 2", f"All {flawed.total():,}", *(flawed[kind] for kind in OUTCOMES)


if __name__ == "__main__":
    run_parts(__doc__, flaws)
