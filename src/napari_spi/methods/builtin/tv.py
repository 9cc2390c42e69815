"""The image of least total variation that fits the signals: the problem that TVAL3 solves."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from napari_spi.methods.base import Method, Problem, Step
from napari_spi.methods.demosaic import DemosaicOptions, with_demosaicing
from napari_spi.methods.variation import TotalVariation, step_size_for, typical_signal, weight_for
from napari_spi.options import option

_FIRST_CHECK = 16
_CHECK_GROWTH = 1.25


@dataclass(frozen=True, kw_only=True)
class TvOptions(DemosaicOptions):
    weight: float | None = option(
        None,
        "How much to smooth, for an image scaled to 0–1: 0 fits the signals exactly, 0.1 is strong.",
        low=0,
        high=100,
        main=True,
    )
    isotropic: bool = option(True, "Treat slanted edges like upright ones.")
    iterations: int = option(2000, "The most steps to take.", low=1, high=10**6)
    tolerance: float = option(
        0.03,
        "Stop once the last fifth of the steps changed the image by this share of all change so far.",
        low=0,
        high=1,
    )


@with_demosaicing
def solve(problem: Problem, options: TvOptions) -> Iterator[Step]:
    patterns, start = problem.patterns, problem.start
    if options.weight is None:
        weight = weight_for(patterns, problem.noise, typical_signal(patterns, problem.signals))
    else:
        weight = np.full(len(start), options.weight, np.float32)
    step_size = step_size_for(patterns)
    solver = TotalVariation(problem.operator, problem.signals, start, step_size, options.isotropic)

    def distance(first: np.ndarray, second: np.ndarray) -> float:
        return float(
            np.linalg.norm((first - second).reshape(len(start), -1) * problem.scale[:, None])
        )

    checked, next_check = start, _FIRST_CHECK
    for count in range(1, options.iterations + 1):
        estimate = solver.step(weight)
        yield Step(estimate, max(count / options.iterations, count / (count + 30)))
        if count == next_check:
            settled = options.tolerance * max(distance(estimate, start), 1e-3)
            if distance(estimate, checked) <= settled:
                return
            checked, next_check = estimate, int(count * _CHECK_GROWTH)


METHOD = Method(
    "tv",
    "Total variation",
    "Sharp edges and flat areas, with nothing to tune.",
    solve,
    TvOptions,
)
