"""Total variation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from napari_spi.methods.base import Method, Options, Problem, Step
from napari_spi.options import option


@dataclass(frozen=True, kw_only=True)
class TvOptions(Options):
    weight: float | None = option(
        None, "Weight of the total variation.", low=0, high=100, main=True
    )
    iterations: int = option(60, "The most steps to take.", low=1, high=10**6)


def solve(problem: Problem, options: TvOptions) -> Iterator[Step]:
    x, tau = problem.start, 0.02
    weight = 0.5 * problem.noise[:, None] if options.weight is None else options.weight
    p = np.zeros((2, *x.shape), np.float32)
    for k in range(options.iterations):
        z = problem.operator.project(
            x
            + tau
            * (
                np.diff(p[0], axis=-2, prepend=np.float32(0))
                + np.diff(p[1], axis=-1, prepend=np.float32(0))
            ),
            problem.signals,
            weight / tau,
        )
        b, x = (2 * z - x) / (8 * tau), z
        p[0, ..., :-1, :] += np.diff(b, axis=-2)
        p[1, ..., :-1] += np.diff(b, axis=-1)
        p /= np.maximum(1, np.sqrt((p**2).sum(axis=(0, 2), keepdims=True)))
        yield Step(x, (k + 1) / options.iterations)


METHOD = Method(
    "tv", "Total variation", "Sharp edges and flat areas, with nothing to tune.", solve, TvOptions
)
