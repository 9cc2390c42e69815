"""Total-variation minimisation by over-relaxed primal-dual steps (Chambolle and Pock, 2011).

Minimises  weight·TV(x) + ‖A·x − y‖² / (2·gain);  with weight 0, TV(x) subject to A·x = y.
The data step is the operator's exact projection, so each step is cheap and none can diverge.
"""

import numpy as np

from napari_spi.patterns.patterns import Patterns

EXACT_RECOVERY = 0.25  # edges per signal; total variation finds so few only if they are true
RELAXATION = np.float32(1.8)
_GRADIENT_NORM = 8  # squared, of the two-dimensional forward difference
# The orthonormal opponent colours: brightness, red − blue and magenta − green.
OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
# Edges in brightness cost less. All three share one norm, so colour changes where brightness does.
_BRIGHTNESS_COST = 0.6
COLOUR_MIX = (OPPONENT * [[_BRIGHTNESS_COST], [1], [1]]).astype(np.float32)


def edges_per_signal(images: np.ndarray, patterns: Patterns) -> np.ndarray:
    """Count each image's steps of over 0.01 between neighbours, relative to the signals."""
    steps = (np.abs(np.diff(images, axis=axis)) > 0.01 for axis in (-2, -1))
    return sum(step.sum(axis=(1, 2, 3)) for step in steps) / (images.shape[1] * len(patterns))


def typical_signal(patterns: Patterns, signals: np.ndarray) -> np.ndarray:
    """Return the robust spread of each image's signals, per pixel like `Problem.noise`."""
    sizes = np.abs(patterns.without_level(signals))
    middle = len(patterns) // 2
    return np.partition(sizes, middle)[:, middle] / (0.6745 * np.sqrt(patterns.operator.gain))


def weight_for(patterns: Patterns, noise: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Return the weight that suits this noise: about σ^1.5 over the root of the clean signal.

    The form and constants were fitted to the best weights for photographs at SNR 3 to 30 dB.
    """
    share = np.minimum(noise / (typical + 1e-30), 0.95)
    factor = 0.3 * (1 + patterns.coarse_share) * np.sqrt(share / np.sqrt(1 - share**2))
    return (factor * noise).astype(np.float32)


def scattered(patterns: Patterns) -> bool:
    """Whether the patterns sample all scales alike, instead of the coarse ones first."""
    return patterns.coarse_share < 0.7


class TotalVariation:
    """The solver's state for a batch of images in about 0–1. `weight` may change between steps.

    With `coupled`, the images share one gradient norm, so an edge in one is cheap in all.
    """

    grain: np.ndarray | float = 0  # the size of the fine texture, for a solver that allows for it

    def __init__(
        self,
        patterns: Patterns,
        signals: np.ndarray,
        start: np.ndarray,
        step_factor: float = 1,
        isotropic: bool = True,
        coupled: bool = False,
    ) -> None:
        self._operator, self._signals = patterns.operator, signals
        self._isotropic, self._coupled = isotropic, coupled
        # Missing coarse structure has to diffuse in, which needs a long primal step.
        step = 0.07 if patterns.sequencies is None else 0.05 / max(patterns.coarse_share**2, 0.12)
        self._step_size = np.float32(step * step_factor)
        self._image, self._dual_step = start.copy(), np.float32(1 / _GRADIENT_NORM)
        # The dual variable, times the step size; then work space, since allocation is not free.
        self._dual, self._edges, self._norm = np.zeros((3, 2, *start.shape), np.float32)
        self._pulled, self._multipliers = np.empty_like(self._image), None
        # NumPy finds the greater of two arrays five times quicker than that of array and number.
        shape = (1 if coupled else len(start), 1, *start.shape[2:])
        self._least_length = np.full(shape, self._step_size)

    def step(self, weight: np.ndarray) -> np.ndarray:
        """Take one step with `weight` (batch,) or (batch, M), and return the new estimate."""
        operator, image, pulled = self._operator, self._image, self._pull()
        ridge = weight.reshape(len(image), -1) / self._step_size * operator.gain
        # As `project`, but each step's multipliers are a good guess at the next one's.
        residual = self._signals - operator.forward(pulled)
        self._multipliers = operator.solve_gram(residual, ridge, self._multipliers)
        estimate = pulled + operator.adjoint(self._multipliers)
        move = np.subtract(estimate, image, out=self._pulled)
        ahead = np.add(estimate, move, out=self._norm[0])
        ahead *= self._dual_step
        move *= RELAXATION
        image += move
        self._ascend(ahead)
        return estimate

    def _pull(self) -> np.ndarray:
        """Return the images, moved against the dual variable."""
        pulled = mixed(divergence(self._dual, self._pulled), COLOUR_MIX.T)
        return np.add(pulled, self._image, out=pulled)

    def _ascend(self, ahead: np.ndarray) -> None:
        """Take the dual step, from the extrapolated images times its size."""
        gradient(mixed(ahead, COLOUR_MIX), edges := self._edges)
        edges += self._dual
        self._relax(self._dual, edges, self._pace(edges))

    @staticmethod
    def _relax(dual: np.ndarray, target: np.ndarray, pace: np.ndarray | np.floating) -> None:
        target *= pace
        dual *= 1 - RELAXATION
        dual += target

    def _pace(self, edges: np.ndarray) -> np.ndarray:
        """Return how much of each edge's dual variable lies within its bound, over-relaxed."""
        length = self._length(edges)
        np.maximum(length, self._least_length, out=length)
        return np.divide(RELAXATION * self._step_size, length, out=length)

    def _length(self, edges: np.ndarray) -> np.ndarray:
        if self._coupled or edges.shape[2] > 1:
            kept = ("" if self._isotropic else "d") + ("" if self._coupled else "b")
            squares = np.einsum(f"dbcij,dbcij->{kept}ij", edges, edges)
            squares = squares.reshape(1 if self._isotropic else 2, -1, 1, *edges.shape[3:])
        else:
            squares = np.multiply(edges, edges, out=self._norm)
            if self._isotropic:
                squares = np.add(squares[0], squares[1], out=squares[0])
        return np.sqrt(squares, out=squares)


def mixed(images: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply a `matrix` to the colours of images (..., channels, rows, cols), unless grey."""
    if images.shape[-3] == 1:
        return images
    return (matrix @ images.reshape(*images.shape[:-2], -1)).reshape(
        *images.shape[:-3], -1, *images.shape[-2:]
    )


# Both differences run over the flattened batch, which is several times quicker than slicing rows.
# The last row or column of each difference is zero, so nothing leaks between rows or images.


def gradient(images: np.ndarray, out: np.ndarray) -> None:
    """Write the differences down and across into `out`, (2, *images.shape)."""
    flat, (down, right), cols = images.reshape(-1), out.reshape(2, -1), images.shape[-1]
    np.subtract(flat[cols:], flat[:-cols], out=down[:-cols])
    np.subtract(flat[1:], flat[:-1], out=right[:-1])
    out[0, ..., -1, :] = 0
    out[1, ..., -1] = 0


def divergence(edges: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Write minus the adjoint of `gradient` into `out`."""
    flat, (down, right), cols = out.reshape(-1), edges.reshape(2, -1), out.shape[-1]
    np.add(down, right, out=flat)
    flat[cols:] -= down[:-cols]
    flat[1:] -= right[:-1]
    return out
