"""How often a flawed rig's readings give the right picture, a doubt, or a wrong one in silence.

Run as `python -m benchmarks.flaws [SEED]`. Only the patterns and the encoding are given.
"""

import sys
import warnings
from collections import Counter, defaultdict
from itertools import product

import numpy as np

import napari_spi as spi
from benchmarks import unseen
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


def main(seed=0):
    warnings.simplefilter("ignore", spi.SpiWarning)
    rng, scenes = np.random.default_rng(seed), [unseen.picture(n, 64) for n in unseen.PICTURES]
    tallies = defaultdict(Counter)
    rows = {"none": 0, "one": 1, "two": 2}
    for (row, count), encoding, flaw in product(rows.items(), ENCODINGS, FLAWS):
        for _ in range(CASES if count else 2):
            other = rng.choice([one for one in FLAWS if one != flaw])
            flaws = sorted([flaw, str(other)][:count], key=FLAWS.index)
            tallies[row, encoding][found := outcome(rng, scenes, encoding, flaws)] += 1
            if found == "wrong":
                print("wrong in silence:", encoding, *flaws)
    print("| Flaws | Encoding | Right | Doubted | Refused | Wrong in silence |")
    for (row, encoding), tally in tallies.items():
        print(f"| {row} | `{encoding}` | " + " | ".join(str(tally[o]) for o in OUTCOMES) + " |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
