"""Gradient descent on ‖A·x − y‖², with Nesterov's momentum and optional non-negativity."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from napari_spi.methods.base import Method, Problem, Step
from napari_spi.methods.demosaic import DemosaicOptions, with_demosaicing
from napari_spi.options import option
from napari_spi.patterns.operators import Operator


@dataclass(frozen=True, kw_only=True)
class GdOptions(DemosaicOptions):
    iterations: int = option(200, "The most steps to take.", low=1, high=10**6, main=True)
    step_size: float = option(
        1.0, "Step size, as a fraction of the largest safe one.", low=1e-6, high=1
    )


@with_demosaicing
def solve(problem: Problem, options: GdOptions) -> Iterator[Step]:
    operator, signals = problem.operator, problem.signals
    rate = options.step_size / _squared_norm(operator)
    floor = problem.zero if options.nonnegative else None
    level = problem.start.mean(axis=(1, 2, 3), keepdims=True)
    image = ahead = np.broadcast_to(level, problem.start.shape).copy()
    for count in range(1, options.iterations + 1):
        residual = operator.forward(ahead) - signals
        previous, image = image, ahead - rate * operator.adjoint(residual)
        if floor is not None:
            np.maximum(image, floor.reshape(-1, 1, 1, 1), out=image)
        change = image - previous
        ahead = image + (count - 1) / (count + 2) * change
        misfit = np.mean(residual**2) / operator.gain
        yield Step(image, count / options.iterations, {"misfit": misfit})
        if np.abs(change).max() < 1e-5 * rate * operator.gain:
            return


def _squared_norm(operator: Operator) -> float:
    """Return a close upper bound on the largest eigenvalue of AᵀA, by power iteration."""
    image = np.random.default_rng(0).normal(0.1, 1, operator.image_shape).astype(np.float32)
    value = 0.0
    for _ in range(30):
        image = operator.adjoint(operator.forward(image / np.linalg.norm(image)))
        previous, value = value, float(np.linalg.norm(image.astype(np.float64)))
        if abs(value - previous) < 1e-5 * value:
            return value
    return 1.1 * value


METHOD = Method(
    "gd",
    "Gradient descent",
    "Plain least squares, optionally kept non-negative: a baseline with no prior.",
    solve,
    GdOptions,
)
