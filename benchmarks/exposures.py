"""Measures what planned runs save, and draws their picture:  python -m benchmarks.exposures"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import napari_spi as spi
from benchmarks import unseen
from benchmarks.parts import run_parts
from benchmarks.scenes import in_an_oval, psnr, scenes
from napari_spi.data import Picture
from napari_spi.scenes.rigs import SimulatedExposures

RIG = {"noise": 1e-5, "ambient": 0.3}
FACTORS = (1, 2, 3, 4, 5, 6, 8, 10)


def budget(size):
    """Return the exposures of 10 % in pairs."""
    return 2 * round(0.1 * size**2)


def measured(scene, exposures, rig=RIG, seed=0, **plan):
    picture = Picture(scene) if scene.ndim == 2 else spi.Cube(scene)
    expose = SimulatedExposures(picture, seed=seed, **rig)
    run = spi.acquire(expose, scene.shape[-2:], exposures, **plan)
    assert expose.count <= exposures
    return run


def peers(scene, factor):
    """Pairs in the cake-cutting order, and total variation until it has converged."""
    size = scene.shape[1]
    patterns = spi.Patterns.hadamard(size, factor / 10, "cake-cutting")
    sigma = 2**0.5 * RIG["noise"] * scene.sum(axis=(-2, -1)).mean()
    signals = spi.simulate(scene if scene.ndim == 2 else spi.Cube(scene), patterns).signals
    signals = signals + sigma * np.random.default_rng(0).standard_normal(signals.shape)
    known = spi.Measurement(patterns, signals, noise=sigma, judged=True)
    return psnr(spi.reconstruct(known, "tv", tolerance=0.003), scene)


def exposures(tuning):
    yield "Scenes", "Exposures", "Pairs, `tv`", "Pairs, `learned`", "Planned", "Factor"
    sets = [(kind, size) for kind in ("photographs", "objects") for size in (64, 128)]
    for kind, size in [*sets, ("cubes", 64)]:
        found = scenes(kind, size, tuning)
        pairs, planned = (
            np.mean([psnr(spi.reconstruct(measured(x, budget(size), **plan)), x) for x in found])
            for plan in ({"order": "star"}, {})
        )
        theirs = []
        while len(theirs) < len(FACTORS) and max(theirs, default=0) < planned:
            theirs.append(np.mean([peers(x, FACTORS[len(theirs)]) for x in found]))
        factor = np.interp(planned, theirs, FACTORS[: len(theirs)])
        cells = (f"{value:.1f}" for value in (theirs[0], pairs, planned))
        yield f"{kind.title()}, {size}×{size}", f"{budget(size):,}", *cells, f"**{factor:.1f}**"
    if not tuning:
        draw()


def wandering(size, seed=1):
    walk = np.cumsum(np.random.default_rng(seed).normal(0, size / 820**0.5, 2**15))
    return lambda t: 1 + walk[t.astype(int)]


RIGS = {
    "As above": {},
    "Noise of 0.0003": {"noise": 3e-4},
    "Noise of 0.001": {"noise": 1e-3},
    "Noise of 0.01": {"noise": 1e-2},
    "A million photons": {"photons": 1e6},
    "Lamp fades 30 %": {"gain": lambda t: 0.7 + 0.3 * np.exp(-t / 400)},
    "Lamp wanders 2 %": {"gain": wandering(0.02)},
    "Lamp hums 1 %": {"gain": lambda t: 1 + 0.01 * np.sin(0.7 * t)},
    "Room light hums": {"baseline": lambda t: 1e-3 * np.sin(0.3 * t)},
    "Room light goes on": {"baseline": lambda t: 0.1 * (t > 300)},
}


def rigs(tuning):
    kinds = ("photographs", "objects", "charts")
    yield "Rig", *map(str.title, kinds)
    for name, flaw in RIGS.items():
        cells = []
        for kind in kinds:
            gains, adaptive = [], []
            for seed, scene in enumerate(scenes(kind, 64, tuning)[:6]):
                runs = [
                    measured(scene, 820, RIG | flaw, seed, **p) for p in ({}, {"order": "star"})
                ]
                gains.append(np.subtract(*(psnr(spi.reconstruct(run), scene) for run in runs)))
                adaptive.append(runs[0].layout.encoding == "multiplex")
            cells.append(f"{np.mean(gains):+z.1f} ({sum(adaptive)}/{len(adaptive)})")
        yield name, *cells


def draw():
    figure, size = Figure(figsize=(8, 5.5), layout="constrained"), 128
    found = (portrait := unseen.picture("portrait", size)), in_an_oval(portrait)
    for axes, scene in zip(figure.subplots(2, 4), found, strict=True):
        shown = {"The scene": scene}
        for factor in (1, 4):
            run = measured(scene, factor * budget(size), order="cake-cutting")
            shown[f"Pairs and TV\n{len(run.readings):,} exposures"] = spi.reconstruct(
                run, "tv", tolerance=0.003
            )
        shown[f"Planned run\n{budget(size):,} exposures"] = spi.reconstruct(
            measured(scene, budget(size))
        )
        for one, (title, result) in zip(axes, shown.items(), strict=True):
            score = "" if result is scene else f"{psnr(result, scene):.1f} dB"
            one.imshow(scene if result is scene else result.data, "gray", vmin=0, vmax=scene.max())
            one.set(xticks=[], yticks=[], xlabel=score)
            one.set_title(title, fontsize=10)
    figure.savefig(Path(__file__).parents[1] / "docs/images/exposures.png", dpi=110)


if __name__ == "__main__":
    run_parts(__doc__, exposures, rigs)
