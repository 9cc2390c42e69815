"""The classical route to colour: solve for the grey mosaic, then interpolate its colours."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import wraps
from typing import Literal

import numpy as np

from napari_spi.methods.base import Options, Problem, Solver, Step
from napari_spi.options import option
from napari_spi.patterns.malvar import malvar


@dataclass(frozen=True, kw_only=True)
class DemosaicOptions(Options):
    demosaic: Literal["joint", "malvar"] = option(
        "joint", "For colour: solve all channels at once, or the mosaic and then interpolate it."
    )


def with_demosaicing(solver: Solver) -> Solver:
    """Give a solver the "malvar" route."""

    @wraps(solver)
    def solve(problem: Problem, options: DemosaicOptions) -> Iterator[Step]:
        bayer = problem.patterns.bayer
        if bayer is None or options.demosaic == "joint":
            yield from solver(problem, options)
            return
        mosaic = np.sum(problem.start * bayer.mask(problem.patterns.shape), axis=1, keepdims=True)
        grey = replace(problem, patterns=replace(problem.patterns, bayer=None), start=mosaic)
        for step in solver(grey, options):
            yield replace(step, estimate=malvar(step.estimate[:, 0], bayer))

    return solve
