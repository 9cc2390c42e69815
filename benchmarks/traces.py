"""Counts how the cuts of traces with no sync channel go:  python -m benchmarks.traces"""

from collections import Counter

import numpy as np

import napari_spi as spi
from benchmarks.parts import run_parts
from napari_spi.calibration.traces.levels import Channel
from napari_spi.data.layout import PLAIN_ENCODINGS
from napari_spi.scenes.photographs import HELD_OUT, SIX_PICTURES, photograph
from napari_spi.workflows.importing import ImportSettings, to_measurement
from tests.captures import exposed, traced
from tests.cases import psnr

TRACES = 300
ORDERS = ("circular", "cake-cutting", "zigzag", "natural", "random", "walsh")
GOOD_ENOUGH = 45  # dB


def draw_flaws(rng, exposures):
    return {
        "samples": rng.choice([5, 8, 10, 20, 50]) * rng.choice([1.001, 0.999]),
        "lead": rng.choice([3, 20, 150]) * rng.uniform(0.5, 1.5),
        "tail": rng.choice([0, 2.5, 40]),
        "noise": rng.choice([0, 5e-4, 2e-3]),
        "settling": rng.choice([0, 0, 0.05, 0.15]),
        "ripple": rng.choice([0, 0, 0.003]),
        "ripple_period": rng.uniform(2, 80),
        "wander": rng.choice([0, 0, 0, 2e-4]) * exposures,
    }


def with_noise_alone(readings, flaws):
    """Return the readings that a perfect cut would give: they hold the trace's very noise."""
    noise = traced(readings, **flaws).data[0] - traced(readings, **flaws | {"noise": 0}).data[0]
    place = np.arange(len(readings) + 1)
    place = place - flaws["wander"] * np.sin(np.pi * place / len(readings))
    return readings + Channel(noise).cores((place + flaws["lead"]) * flaws["samples"] + 0.5)


def outcomes(seed, scenes):
    """Yield whether the number of exposures was given, and how the cut went."""
    rng = np.random.default_rng(seed)
    scene, order = scenes[rng.integers(len(scenes))], str(rng.choice(ORDERS))
    encoding = str(rng.choice(["pairs"] * 5 + list(PLAIN_ENCODINGS)))
    patterns = spi.Patterns.hadamard(64, rng.choice([0.02, 0.1, 0.1, 0.25]), order)
    readings = exposed(scene, patterns, encoding)
    flaws = draw_flaws(rng, len(readings)) | {"seed": seed}
    trace = traced(readings, **flaws)
    offset = rng.choice([0, 0.1]) * readings.max() * (encoding not in ("single", "signed"))
    trace = spi.Trace(rng.choice([1, 1, -1]) * trace.data + offset, trace.time)

    def score(measurement):
        return min(GOOD_ENOUGH, psnr(spi.reconstruct(measurement, "pinv").data, scene))

    best = score(
        spi.Measurement.from_readings(with_noise_alone(readings, flaws), patterns, encoding)
    )
    for count in [len(readings)] + [None] * (encoding != "signed"):
        settings = ImportSettings(size=64, order=order, encoding=encoding, exposures=count)
        try:
            loss = best - score(measurement := to_measurement(trace, settings))
        except spi.SpiError:
            yield bool(count), "refused"
        else:
            worse = "doubted" if measurement.doubts else "near" if loss <= 1 else "wrong"
            yield bool(count), "right" if loss <= 0.5 else worse


def traces(tuning):
    yield "Exposures", "Within 0.5 dB", "Within 1 dB", "Doubted", "Refused", "Wrong in silence"
    seeds = np.arange(TRACES) + (0 if tuning else 1000)
    rows, cols = np.mgrid[:64, :64]
    # Plain shapes are the hardest, since most of their signals are zero.
    shapes = [(rows - 40) ** 2 + (cols - 45) ** 2 < 200, np.pad(np.ones((32, 32)), 16)]
    scenes = [photograph(name, 64) for name in SIX_PICTURES + HELD_OUT] + [1.0 * s for s in shapes]
    tally = Counter(outcome for seed in seeds.tolist() for outcome in outcomes(seed, scenes))
    for given, name in ((True, "Given"), (False, "Not given")):
        yield name, *(tally[given, k] for k in ("right", "near", "doubted", "refused", "wrong"))


if __name__ == "__main__":
    run_parts(__doc__, traces)
