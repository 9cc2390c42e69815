"""How often the recommended method is within 0.5 dB of the truly best one.

Each case draws a scene, patterns, a rate, a noise level and four candidates. The recommendation
sees only the measurement. Run as `python -m benchmarks.recommend [--cases N] [--seed N]`.
"""

from collections import Counter, defaultdict
from dataclasses import replace

import click
import numpy as np

import napari_spi as spi
from napari_spi.metrics.reference import psnr
from napari_spi.scenes.photographs import HELD_OUT, SIX_PICTURES
from napari_spi.workflows.compare.advice import advise
from napari_spi.workflows.compare.engine import compare
from napari_spi.workflows.compare.scenes import SceneSettings, measure

SCENES = (*SIX_PICTURES, *HELD_OUT, "chart", "text")
PATTERNS = (
    *({"order": order} for order in ("circular", "cake-cutting", "zigzag", "haar", "random")),
    {"family": "fourier"},
)
RATES = (0.05, 0.1, 0.2, 0.3, 0.5)
SNRS_DB = (None, 30, 20, 15, 10, 5)
CANDIDATES = (
    "dgi",
    "pinv",
    "gd:nonnegative=true",
    "tv",
    "tv:isotropic=false",
    "tv:weight=0",
    "tv:weight=0.03",
    "tv:weight=0.15",
)


def draw(rng, choices):
    return choices[rng.integers(len(choices))]


def gain_from_doubling(truth, measurement, settings, rng):
    """Return what `tv` gains in dB if the run goes on for as long again, at the same noise."""
    patterns = replace(settings, rate=2 * settings.rate).patterns()
    signals, count = spi.simulate(truth, patterns).signals, len(measurement)
    noise = np.std(measurement.signals - signals[:count])
    further = signals[count:] + noise * rng.standard_normal(len(signals) - count)
    longer = spi.Measurement(patterns, np.concatenate([measurement.signals, further]))
    before, after = (spi.reconstruct(one, "tv") for one in (measurement, longer))
    return psnr(after, truth, data_range=1) - psnr(before, truth, data_range=1)


@click.command()
@click.option("--cases", default=50, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(cases, seed):
    rng = np.random.default_rng(seed)
    losses, blind, winners, methods, gains = [], [], Counter(), Counter(), defaultdict(list)
    for number in range(cases):
        scene, rate, snr_db = (draw(rng, choices) for choices in (SCENES, RATES, SNRS_DB))
        settings = SceneSettings(rate=rate, snr_db=snr_db, seed=number, **draw(rng, PATTERNS))
        truth, measurement, _ = measure(scene, settings)
        rows = compare({scene: measurement}, rng.choice(CANDIDATES, 4, replace=False).tolist())
        (advice,) = advise(rows)
        quality = {row: psnr(row.image, truth, data_range=1) for row in rows}
        best = max(rows, key=quality.get)
        winners[best.case.label] += 1
        methods[best.case.method] += 1
        losses.append(quality[best] - quality[advice.best])
        blind += (quality[best] - value for value in quality.values())
        gains[advice.outlook.verdict].append(gain_from_doubling(truth, measurement, settings, rng))
        if losses[-1] > 0.5:
            print(f"  missed by {losses[-1]:.1f} dB: {measurement.patterns}, SNR {snr_db}, {scene}")
    hits = np.sum(np.array(losses) <= 0.5)
    print(f"Within 0.5 dB of the best: {hits} of {cases}; mean loss {np.mean(losses):.2f} dB.")
    print(f"A blind choice would be within 0.5 dB in {np.mean(np.array(blind) <= 0.5):.0%}.")
    print(f"Truly best, by candidate: {dict(winners.most_common())}")
    print(f"Truly best, by method: {dict(methods.most_common())}")
    for verdict, values in sorted(gains.items()):
        low, median, high = np.percentile(values, [10, 50, 90])
        print(
            f"More patterns would help {verdict}: {len(values)} cases; doubling gains "
            f"{median:.1f} dB ({low:.1f} to {high:.1f} in 80 % of them)."
        )


if __name__ == "__main__":
    main()
