"""Weighs the least-norm, the total-variation and the refined image against each other.

Either of the first two is exact for some scenes, such as a code on the patterns' own grid or a few
points, and refining could only blur it. What gives an exact image away is how sparse it is.
"""

from typing import Any

from napari_spi.methods.builtin.learned.evidence import FACTS, Evidence, per_image
from napari_spi.methods.builtin.learned.layers import Weights, perceptron
from napari_spi.patterns.operators import library_of

CLUES = FACTS + 3 * 4 + 3
_SAMPLE_PIXELS = 2**13


def clues(evidence: Evidence, refined: Any) -> Any:
    """Return (batch, CLUES): the facts, each candidate's sparsity, and how far apart they lie."""
    library, (_, span) = library_of(refined), evidence.range
    rows, cols = refined.shape[-2:]
    every = rows * cols // _SAMPLE_PIXELS | 1  # odd, so as not to follow the patterns' grid

    def log_size(values: Any, floor: float) -> Any:
        return library.log(abs(values) / span + floor).mean((1, 2, 3)) + 4

    columns, candidates = [], (evidence.start, evidence.rough, refined)
    for image in candidates:
        lines = [part for part in (image, image.swapaxes(-2, -1)) if part.shape[-1] > 2] or [image]
        lines = [part[..., ::every, :] for part in lines]
        steps = [library.roll(part, 1, -1) - part for part in lines]
        bends = [library.roll(part, 1, -1) - part for part in steps]
        for parts, floor in ((steps, 3e-4), (steps, 1e-2), (bends, 3e-4)):
            columns.append(sum(log_size(part, floor) for part in parts) / len(parts))
        low, high = (per_image(f(image, (1, 2, 3))) for f in (library.amin, library.amax))
        columns.append(log_size(library.minimum(lines[0] - low, high - lines[0]), 2e-3))
    for n, image in enumerate(candidates):
        apart = (image - candidates[n - 1])[..., ::every, :] / span
        columns.append(library.log((apart**2).mean((1, 2, 3)) + 1e-8) / 2 + 4)
    return library.concatenate([evidence.facts, library.stack(columns, 1)], 1)


def shares(weights: Weights, evidence: Evidence, refined: Any) -> Any:
    """Return (3, batch): how much the least-norm, the rough and the refined images count."""
    odds = library_of(refined).exp(
        perceptron(weights, "judge", clues(evidence, refined)).clip(-40, 40)
    )
    return odds.T / odds.sum(1)


def best_of(weights: Weights, evidence: Evidence, refined: Any) -> Any:
    """Return the blend by the judge's shares, without the least-norm image where the rough leads.

    That one may then be exact, and a few per cent of the other's ringing would spoil it.
    """
    of_start, of_rough, of_refined = shares(weights, evidence, refined)
    parts = library_of(refined).stack([of_start * (of_rough < 0.5), of_rough, of_refined])
    return blend(evidence, refined, parts / parts.sum(0))


def blend(evidence: Evidence, refined: Any, parts: Any) -> Any:
    """Return the mixture of the candidates, which fits the signals if each of them does."""
    of_start, of_rough, _ = map(per_image, parts)
    return refined + of_start * (evidence.start - refined) + of_rough * (evidence.rough - refined)
