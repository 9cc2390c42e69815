"""The differential ghost image ⟨y·P⟩ − (⟨y⟩ / ⟨R⟩)·⟨R·P⟩, where R is the sum of pattern P."""

from collections.abc import Iterator

import numpy as np

from napari_spi.methods.base import Method, Problem, Step
from napari_spi.methods.demosaic import DemosaicOptions, with_demosaicing


def ghost_image(problem: Problem) -> np.ndarray:
    """Return the differential ghost images, up to scale and offset.

    The formula cancels a uniform scene, whose level is ⟨y⟩ / ⟨R⟩. For patterns that can be
    negative ⟨R⟩ is next to nothing, so the level is fitted by least squares instead.
    """
    patterns, signals = problem.patterns, problem.signals.astype(np.float64)
    if patterns.levels[0] >= 0:
        level = signals.mean(axis=1) / patterns.sums.mean()
    else:
        level = patterns.mean_level(signals)
    varying = patterns.without_level(signals, level) / problem.operator.norms
    return problem.operator.adjoint(varying.astype(np.float32))


@with_demosaicing
def solve(problem: Problem, options: DemosaicOptions) -> Iterator[Step]:
    yield Step(ghost_image(problem))


METHOD = Method(
    "dgi",
    "Differential ghost imaging",
    "Correlates signals with patterns: the classical baseline for random patterns.",
    solve,
    DemosaicOptions,
    raw=True,
    loses_scale=True,
)
