"""The classical route to colour: solve for the grey mosaic, then interpolate its colours."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import wraps
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np

from napari_spi.methods.base import Options, Problem, Solver, Step
from napari_spi.options import option
from napari_spi.patterns.bayer import malvar
from napari_spi.patterns.operators import Operator
from napari_spi.patterns.patterns import Patterns
from napari_spi.patterns.symmetry import mosaic_patterns

Route = Literal["malvar", "joint"]
ROUTE_HELP = "For colour: solve the mosaic and then interpolate it, or all channels at once."
# Kept as long as the colour operator lives: building a mosaic's takes longer than a pseudo-inverse.
_MOSAICS: WeakKeyDictionary[Operator, tuple[Patterns, np.ndarray]] = WeakKeyDictionary()


@dataclass(frozen=True, kw_only=True)
class DemosaicOptions(Options):
    # With no prior to fill the gaps, solving all channels at once returns the bare mosaic.
    demosaic: Route = option("malvar", ROUTE_HELP)


def with_demosaicing(solver: Solver) -> Solver:
    """Give a solver the "malvar" route."""

    @wraps(solver)
    def solve(problem: Problem, options: DemosaicOptions) -> Iterator[Step]:
        bayer = problem.patterns.bayer
        if bayer is None or options.demosaic == "joint":
            yield from solver(problem, options)
            return
        if problem.operator not in _MOSAICS:
            _MOSAICS[problem.operator] = mosaic_patterns(problem.patterns, bayer)
        patterns, copied = _MOSAICS[problem.operator]
        sign = -1 if bayer.phase[0] == "G" else 1
        signals = np.hstack([problem.signals, sign * problem.signals[:, copied]])
        start = np.sum(problem.start * bayer.mask(patterns.shape), axis=1, keepdims=True)
        start = patterns.operator.project(start, signals)
        grey = replace(problem, patterns=patterns, signals=signals, start=start)
        for step in solver(grey, options):
            yield replace(step, estimate=malvar(step.estimate[:, 0], bayer))

    return solve
