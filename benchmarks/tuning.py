"""Tunes a peer's total-variation solver with the truth in view."""

from contextlib import suppress

import numpy as np

from tests.cases import psnr

FIRST_WEIGHT = 0.01
MOST_STEPS = 100
CLOSE_ENOUGH = 0.1  # dB
NO_GAIN, PATIENCE = 0.02, 6  # a run ends once it has gained so few dB in so many steps


class Settled(Exception):
    """Ends a run from inside the solver."""


def tune(solve, truth):
    """Return the weight and the fewest steps that come near the best PSNR.

    `solve(weight, steps, watch)` must call `watch` with the picture of each step.
    """
    curves = {}

    def best_with(weight):
        def watch(picture):
            scores.append(psnr(np.reshape(picture, truth.shape), truth))
            if len(scores) > PATIENCE and max(scores) < max(scores[:-PATIENCE]) + NO_GAIN:
                raise Settled

        if weight not in curves:
            scores = curves[weight] = []
            with suppress(Settled):
                solve(weight, MOST_STEPS, watch)
        return max(curves[weight])

    weight = FIRST_WEIGHT
    for factor in 2, 0.5:
        while best_with(weight * factor) > best_with(weight) + NO_GAIN:
            weight *= factor
    goal = best_with(weight) - CLOSE_ENOUGH
    steps, weight = min(
        (step, weight)
        for weight, scores in curves.items()
        for step, score in enumerate(scores, 1)
        if score >= goal
    )
    return weight, steps
