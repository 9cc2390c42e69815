"""Measures `learned` against `tv`:  python -m benchmarks.learned [PART ...] [--weights FILE]

The parts "captures" and "cubes" read real data from the folder in NAPARI_SPI_TEST_DATA.
All figures are PSNR in dB, capped at 40 for single pictures, unless they say otherwise.
"""

import itertools
import os
import timeit
from functools import cache, partial
from pathlib import Path

import click
import numpy as np

import napari_spi as spi
from napari_spi.metrics.reference import psnr
from napari_spi.metrics.signals import signal_fit
from napari_spi.patterns.orders import DEFAULT_ORDER, ORDERS
from napari_spi.scenes.catalogue import make_scene
from napari_spi.scenes.photographs import HELD_OUT, SIX_PICTURES, fit_scene, photograph
from tests.cases import beads

SIZES, RATES = (64, 128), (0.05, 0.1, 0.2)
SETS = {"six": SIX_PICTURES, "held out": HELD_OUT}
TARGETS = ("beads", "text", "chart")
LEARNED = {"method": "learned"}
CONVERGED_TV = {"method": "tv", "noise": 0, "tolerance": 0, "iterations": 300}


@cache
def scene(name, size, colour=False):
    if name == "beads":
        return beads(size)
    if name in TARGETS:
        return make_scene(name, size).data
    return photograph(name, size, colour=colour)


def score(names, patterns, snr_db=None, *, method="tv", **options):
    """Return the mean PSNR of a method over scenes."""
    scores = []
    for seed, name in enumerate(names):
        truth = scene(name, patterns.shape[0], patterns.bayer is not None)
        measurement = spi.simulate(truth, patterns, snr_db=snr_db, seed=seed)
        result = spi.reconstruct(measurement, method, **options)
        scores.append(min(40, psnr(result, truth, data_range=1)))
    return np.mean(scores)


def row(label, *values, sign=""):
    print(f"{label:<34}" + "".join(f"{value:>{sign}9.2f}" for value in values), flush=True)


def default():
    """Cake-cutting with converged tv; the default order with tv, and with learned; the two gains"""
    for title, names in SETS.items():
        table = []
        for size, rate in itertools.product(SIZES, RATES):
            patterns = spi.Patterns.hadamard(size, rate)
            cake = score(names, spi.Patterns.hadamard(size, rate, "cake-cutting"), **CONVERGED_TV)
            tv, learned = score(names, patterns), score(names, patterns, **LEARNED)
            table.append([cake, tv, learned, learned - cake, learned - tv])
            row(f"{title}, {size}, {rate:.0%}", *table[-1])
        row(f"{title}, mean", *np.mean(table, axis=0))


def robustness():
    """learned minus tv, mean of all cases: the six, held out, beads, text, chart; the worst"""
    families = {o: partial(spi.Patterns.hadamard, order=o) for o in ORDERS if o != "colour"}
    families |= {"Fourier": spi.Patterns.fourier, "random ±1": spi.Patterns.random}
    families |= {"cosine": spi.Patterns.dct, "Haar": spi.Patterns.haar}
    cases = [(name, None) for name in families]
    cases += itertools.product((DEFAULT_ORDER, "cake-cutting", "random ±1"), (30, 20, 10, 5))
    for name, snr_db in cases:
        sizes = SIZES[:1] if name == "random ±1" else SIZES  # a dense matrix is slow at 128
        gains = [
            [
                score(names, patterns, snr_db, **LEARNED) - score(names, patterns, snr_db)
                for names in (SIX_PICTURES, HELD_OUT, *([target] for target in TARGETS))
            ]
            for patterns in itertools.starmap(families[name], itertools.product(sizes, RATES))
        ]
        label = name if snr_db is None else f"{name}, SNR {snr_db} dB"
        row(label, *np.mean(gains, axis=0), np.min(gains), sign="+")


def extent():
    """tv and learned at other sizes and rates, on the six pictures"""
    cases = [(64, rate, None) for rate in (0.01, 0.02, 0.5, 0.8)]
    cases += itertools.product([64], (0.5, 1), (30, 20, 10))
    cases += [(16, 0.2, None), (32, 0.1, None), (256, 0.1, None)]
    for size, rate, snr_db in cases:
        patterns = spi.Patterns.hadamard(size, rate)
        scores = (score(SIX_PICTURES, patterns, snr_db, **method) for method in ({}, LEARNED))
        row(f"{size}, {rate:.0%}, SNR {snr_db}", *scores)


def captures():
    """tv and learned from the first part of real captures, against the fully sampled picture"""
    patterns = spi.Patterns.hadamard(64, order="zigzag")
    for path in sorted(real_data("zigzag_hadamard").glob("*_*.txt")):
        measurement = spi.Measurement.from_readings(spi.read(path), patterns, "pairs")
        full = spi.reconstruct(measurement, "pinv").data
        for percent in (10, 25):
            results = (
                spi.reconstruct(measurement, percent=percent, **m)
                for m in ({"method": "tv"}, LEARNED)
            )
            row(
                f"{path.stem}, {percent} %",
                *(psnr(r, full, data_range=np.ptp(full)) for r in results),
            )


def colour():
    """At 128×128: the best extended Bayer with tv and Malvar; the default order with tv, learned"""
    sets = {"six": SIX_PICTURES, "held out": ("immunohistochemistry", "retina")}
    for (title, names), rate in itertools.product(sets.items(), (0.01, 0.05)):
        cake = partial(spi.Patterns.hadamard, 128, rate, "cake-cutting")
        extended = max(
            score(names, cake(bayer=cell), demosaic="malvar", noise=noise)
            for cell, noise in itertools.product((1, 2, 4, 8), (0, None))
        )
        patterns = spi.Patterns.hadamard(128, rate, bayer=1)
        learned = score(names, patterns, **LEARNED)
        row(f"{title}, {rate:.0%}", extended, score(names, patterns), learned, learned - extended)


def cubes():
    """Joint tv and learned on cubes of 64×64 at 10 %"""
    patterns, truths = spi.Patterns.hadamard(64, 0.1), {"infrared": make_scene("infrared", 64).data}
    for path in sorted(real_data("cubes").glob("*.npz")):
        truths[path.stem] = fit_scene(spi.read(path).data, (64, 64), kind="cube")
    table = []
    for (name, truth), snr_db in itertools.product(truths.items(), (None, 20, 10)):
        measurement = spi.simulate(truth, patterns, snr_db=snr_db)
        results = (spi.reconstruct(measurement, **method) for method in ({"method": "tv"}, LEARNED))
        tv, learned = (psnr(result, truth, data_range=truth.max()) for result in results)
        table.append([tv, learned, learned - tv])
        row(f"{name}, SNR {snr_db}", *table[-1])
    row("mean", *np.mean(table, axis=0))


def line():
    """Share of a narrow line's depth that tv and learned recover, in an object of 4×4 pixels"""
    cube, patterns = make_scene("infrared", 64), spi.Patterns.hadamard(64, 0.1)
    spot = (slice(None), slice(29, 33), slice(9, 13))
    dip = 0.15 * np.exp(-0.5 * ((cube.wavelengths - 1050) / 3) ** 2)
    marked = cube.data.copy()
    marked[spot] -= dip[:, None, None]
    for snr_db in (None, 30, 20):
        shares = []
        for method in ({"method": "tv"}, LEARNED):
            plain, lined = (
                spi.reconstruct(spi.simulate(data, patterns, snr_db=snr_db), **method).data[spot]
                for data in (cube.data, marked)
            )
            shares.append((plain - lined).mean(axis=(1, 2)) @ dip / (dip @ dip))
        row(f"SNR {snr_db}", *shares)


def honesty():
    """For tv and learned: the misfit, and what is left in a flat scene, both over the noise"""
    patterns, methods = spi.Patterns.hadamard(64, 0.1), ({"method": "tv"}, LEARNED)
    for snr_db in (30, 20, 10, 5):
        ratios = []
        for name in SIX_PICTURES:
            clean, noisy = (
                spi.simulate(scene(name, 64), patterns, snr_db=s) for s in (None, snr_db)
            )
            misfits = [
                signal_fit(spi.reconstruct(noisy, **method), noisy).rms for method in methods
            ]
            ratios.append(misfits / np.std(noisy.signals - clean.signals))
        row(f"largest misfit, SNR {snr_db} dB", *np.max(ratios, axis=0))
    left = []
    for seed in range(10):
        noise = np.random.default_rng(seed).standard_normal(len(patterns))
        flat = spi.Measurement(patterns, patterns.sums + noise)
        spread = spi.reconstruct(flat, "pinv").data.std()
        left.append([spi.reconstruct(flat, **method).data.std() / spread for method in methods])
    row("flat scene, mean", *np.mean(left, axis=0))
    row("flat scene, worst", *np.max(left, axis=0))


def speed():
    """Milliseconds for tv and learned at 10 %, the noise estimate included"""
    cases = {f"{size}×{size}": scene("camera", size) for size in (64, 128, 256, 1024)}
    cases["512 bands of 64×64"] = make_scene("infrared", 64).data
    for title, truth in cases.items():
        measurement = spi.simulate(truth, spi.Patterns.hadamard(truth.shape[-1], 0.1), snr_db=30)
        runs = (partial(spi.reconstruct, measurement, **m) for m in ({"method": "tv"}, LEARNED))
        repeat = 1 if truth.shape[-1] > 256 else 10
        row(title, *(1000 * min(timeit.repeat(run, number=1, repeat=repeat)) for run in runs))


def exits():
    """The six pictures at 128×128 and 10 %: PSNR and milliseconds by rounds, and with error bars"""
    patterns = spi.Patterns.hadamard(128, 0.1)
    measurement = spi.simulate(scene("camera", 128), patterns)
    for options in ({"rounds": 2}, {"rounds": 4}, {"rounds": 6}, {}, {"views": 4}):
        run = partial(spi.reconstruct, measurement, **LEARNED, **options)
        runs = run, lambda run=run: run().uncertainty
        times = (1000 * min(timeit.repeat(one, number=1, repeat=10)) for one in runs)
        row(str(options), score(SIX_PICTURES, patterns, **LEARNED, **options), *times)


def real_data(name):
    if "NAPARI_SPI_TEST_DATA" not in os.environ:
        raise click.ClickException("Set NAPARI_SPI_TEST_DATA to the folder of real data.")
    return Path(os.environ["NAPARI_SPI_TEST_DATA"], "real", name)


PARTS = {
    part.__name__: part
    for part in (default, robustness, extent, colour, line, honesty, speed, exits, captures, cubes)
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--weights", help="Other weights than the built-in ones.")
@click.option("--views", type=int, help="Another number of views than the default.")
def main(parts, **options):
    LEARNED.update({name: value for name, value in options.items() if value})
    for name in parts or PARTS:
        print(f"\n{name}: {PARTS[name].__doc__}")
        PARTS[name]()


if __name__ == "__main__":
    main()
