"""The image of least total variation that fits the signals: the problem that TVAL3 solves."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from napari_spi.methods.base import Method, Problem, Step
from napari_spi.methods.demosaic import ROUTE_HELP, DemosaicOptions, Route, with_demosaicing
from napari_spi.methods.huber import HuberVariation
from napari_spi.methods.variation import TotalVariation, typical_signal, weight_for
from napari_spi.options import option

_FIRST_CHECK, _CHECK_GROWTH = 16, 1.25
# Artefacts look like texture too, but they fade steadily: by a fifth of the whole change in the
# last fifth of the steps. So a change counts as hidden in the texture only below this share.
_SLOWED = 0.12
# Spectral components share their edges. Each has a say that grows gently with its strength, and
# leaning on the others it needs less smoothing than it would alone.
_SAY_EXPONENT, _SHARED_SMOOTHING = 0.2, 0.45


@dataclass(frozen=True, kw_only=True)
class TvOptions(DemosaicOptions):
    weight: float | None = option(
        None,
        "How much to smooth, relative to the image's range: 0 fits exactly, 0.1 is strong.",
        low=0,
        high=100,
        main=True,
    )
    demosaic: Route = option("joint", ROUTE_HELP)
    isotropic: bool = option(True, "Treat slanted edges like upright ones.")
    iterations: int = option(2000, "The most steps to take.", low=1, high=10**6)
    tolerance: float = option(
        0.03,
        "Stop once the last fifth of the steps made up only this share of the whole change, or of "
        "the image's fine texture.",
        low=0,
        high=1,
    )

    @property
    def keeps_to_data(self) -> bool:
        return super().keeps_to_data and self.weight is None


@with_demosaicing
def solve(problem: Problem, options: TvOptions) -> Iterator[Step]:
    return minimise(problem, options, rounded=options.weight is None)


def minimise(problem: Problem, options: TvOptions, rounded: bool) -> Iterator[Step]:
    """Yield steps until the images have settled; `rounded` is for Huber's total variation."""
    patterns, start, signals = problem.patterns, problem.start, problem.signals
    typical, step_factor = typical_signal(patterns, signals), 1.0
    if options.weight is None:
        weight = weight_for(patterns, problem.noise, typical)
    else:
        weight = np.full(len(start), options.weight, np.float32)
    coupled = problem.zero is None and len(start) > 1
    say = np.ones(len(start), np.float32)
    if coupled:
        say = problem.scale**_SAY_EXPONENT
        own = say * np.sqrt(np.maximum(typical**2 - problem.noise**2, 0.1 * typical**2) + 1e-8)
        dilution = np.linalg.norm(own) / own
        weight = (_SHARED_SMOOTHING * say * dilution * weight).astype(np.float32)
        step_factor = dilution.min()
        signals, start = signals * say[:, None], start * say.reshape(-1, 1, 1, 1)
    solver = (
        HuberVariation(patterns, signals, start, options.isotropic)
        if rounded and not coupled  # gradients summed over components would all pass for texture
        else TotalVariation(patterns, signals, start, step_factor, options.isotropic, coupled)
    )

    worth = problem.scale / say

    def distance(first: np.ndarray, second: np.ndarray) -> float:
        apart = (first - second).reshape(len(start), -1)
        return math.sqrt(np.vecdot(apart, apart) @ worth**2)

    # What the last steps change averages out over a large image, so it may stop sooner.
    tolerance = options.tolerance * min(max(patterns.pixels / 64**2, 1), 16) ** 0.4
    checked, next_check = start, _FIRST_CHECK
    for count in range(1, options.iterations + 1):
        estimate = solver.step(weight)
        progress = max(count / options.iterations, count / (count + 30))
        yield Step(estimate / say.reshape(-1, 1, 1, 1) if coupled else estimate, progress)
        if count == next_check:
            whole = max(distance(estimate, start), 1e-3)
            grain = np.linalg.norm(solver.grain * worth)
            hidden = min(tolerance * grain * start[0].size ** 0.5, _SLOWED * whole)
            if distance(estimate, checked) <= max(tolerance * whole, hidden):
                return
            checked, next_check = estimate, int(count * _CHECK_GROWTH)


METHOD = Method(
    "tv",
    "Total variation",
    "Sharp edges and flat areas, with nothing to tune.",
    solve,
    TvOptions,
    batch_pixels=lambda options: 2**22 if options.joint else 2**16,
)
