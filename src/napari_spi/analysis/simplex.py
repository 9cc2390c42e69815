"""The pure spectra of a set of mixtures, and each mixture's shares, in a few dimensions.

Mixtures fill a cone, whose edges are the pure spectra. On each of its faces one material is absent.
The cone is fitted by maximum likelihood, with two parts to each material's abundance:

- Where it is present, the abundance is exponential. That favours the narrowest cone around the
  pixels, and so finds edges that no pixel reaches (minimum volume).
- Where it is absent, the abundance is noise about zero, with the heavy tails of a reconstruction's
  errors. That lays a face through the middle of such pixels, and so averages over pure regions.

How often each material is absent, and the noise there, are fitted too. Brightness plays no part,
so shading and a dark ground do no harm. The constants were chosen on the tuning scenes of
`benchmarks/mixtures.py`, and are in units of a material's mean abundance.
"""

import numpy as np

from napari_spi.analysis.subspace import representatives

_FITTED_PIXELS = 1500
_STEEPNESS, _BLUR = 100, 0.01  # of the exponential's fall below zero, and of its corner
_LEAST_NOISE, _MOST_NOISE = 0.003, 0.2
_PULL = 0.1  # towards the purest pixels, which settles what the likelihood leaves open
_NEGATIVE_COST = 100  # of the share of a spectrum's energy that lies below zero
_ODDS = (-8, 5)  # the range of the log-odds that a material is absent
_GUESSES = 32  # steps, after which most pixels need only one exact solution
_VALUES_AT_ONCE = 2**20


def purest(points: np.ndarray) -> np.ndarray:
    """Return the columns of `points`, (count, pixels), that span the widest cone (N-FINDR)."""
    brightness = points.mean(axis=1) @ points
    # The direction of a dark pixel is mostly noise.
    scaled = points / np.maximum(brightness, brightness.mean() / 2 + 1e-9)
    rest, chosen = scaled.copy(), []
    for _ in points:
        chosen.append(np.argmax(np.einsum("kn,kn->n", rest, rest)))
        rest -= np.outer(rest[:, chosen[-1]], np.linalg.pinv(rest[:, chosen[-1:]]) @ rest)
    for index in np.tile(np.arange(len(points)), 3):
        chosen[index] = np.argmax(np.abs(np.linalg.pinv(scaled[:, chosen])[index] @ scaled))
    return points[:, chosen]


def fit_cone(
    points: np.ndarray, start: np.ndarray, errors: np.ndarray, basis: np.ndarray | None
) -> np.ndarray:
    """Return the cone's edges as columns, at any scale.

    `points` are (count, pixels), uncorrelated and with a mean square of 1, and `start` is a guess.
    The covariance `errors` bounds their noise. Given a `basis` (bands, count), the edges'
    spectra on it are held above zero.
    """
    from scipy.optimize import minimize

    count = len(points)
    start = start * np.abs(np.linalg.solve(start, points)).mean(axis=1)
    chosen, weights = representatives(points, _FITTED_PIXELS)
    spectra = None if basis is None else basis @ start
    faces = np.linalg.inv(start)
    most = np.log(np.sqrt(np.sum(faces @ errors * faces, axis=1)).clip(_LEAST_NOISE, _MOST_NOISE))
    found = minimize(
        _cost,
        np.r_[np.eye(count).ravel(), np.full(count, -1), most],
        args=((faces @ points[:, chosen]).astype(np.float32), weights.astype(np.float32), spectra),
        method="L-BFGS-B",
        jac=True,
        bounds=[(None, None)] * count**2
        + [_ODDS] * count
        + [(np.log(_LEAST_NOISE), one) for one in most],
        options={"maxiter": 400, "ftol": 1e-8, "maxcor": 40},
    )
    return start @ np.linalg.inv(found.x[: count**2].reshape(count, count))


def _cost(
    values: np.ndarray, points: np.ndarray, weights: np.ndarray, spectra: np.ndarray | None
) -> tuple[float, np.ndarray]:
    """Return the negative log-posterior per pixel, and its gradient."""
    count = len(points)
    faces = values[: count**2].reshape(count, count)
    odds, log_noise = values[count**2 :].reshape(2, count, 1).astype(points.dtype)
    edges, shares, absent = (
        np.linalg.pinv(faces),
        faces.astype(points.dtype) @ points,
        1 / (1 + np.exp(-odds)),
    )

    outside = shares / -_BLUR
    outside = np.maximum(outside, 0) + np.log1p(np.exp(-np.minimum(np.abs(outside), 30)))
    slab = (1 - absent) * np.exp(np.maximum(-shares - _STEEPNESS * _BLUR * outside, -60))
    variance = np.exp(2 * log_noise)
    inverse = 1 / (2 * variance + shares**2)
    spike = absent * variance * inverse * np.sqrt(inverse)  # Student's t, 2 degrees of freedom
    density = slab + spike
    of_spike = spike / density
    cost = -np.linalg.slogdet(faces)[1] - (np.log(density) * weights).sum(dtype=float)
    slope = (1 - of_spike) * (1 + _STEEPNESS * np.expm1(-outside)) + 3 * of_spike * shares * inverse
    gradient = (slope * weights) @ points.T - edges.T

    own = np.diag(faces)[:, None]
    tilt = faces / own - np.eye(count)
    cost += _PULL * np.sum(tilt**2)
    gradient += 2 * _PULL * (tilt - np.diag(np.sum(tilt**2, axis=1))) / own

    if spectra is not None and (pure := spectra @ edges).min() < 0:
        energy, negative = np.sum(pure**2, axis=0), np.minimum(pure, 0)
        below = np.sum(negative**2, axis=0) / energy
        cost += _NEGATIVE_COST * below.sum()
        gradient -= 2 * _NEGATIVE_COST * pure.T @ ((negative - pure * below) / energy) @ edges.T

    of_noise = (of_spike * (6 * variance * inverse - 2)) @ weights
    return cost, np.r_[gradient.ravel(), absent[:, 0] - of_spike @ weights, of_noise]


def non_negative(gram: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return x ≥ 0 that minimises |Ax − b| for each b, given AᵀA and the rows bᵀA.

    By block principal pivoting, on all rows at once (Kim and Park, SIAM J. Sci. Comput. 33, 3261).
    """
    count, found = len(gram), targets @ np.linalg.inv(gram)
    slack = 1e-10 * np.abs(targets).max()
    unsettled = np.flatnonzero((found < 0).any(axis=1))
    for rows in np.array_split(unsettled, 1 + len(unsettled) * count**2 // _VALUES_AT_ONCE):
        free = _likely_positive(gram, targets[rows])
        for turn in range(20 * count):
            found[rows] = x = _solved(gram, targets[rows], free)
            wrong = np.where(free, x * np.diag(gram), x @ gram - targets[rows]) < -slack
            if turn >= count:  # exchanging all at once can cycle; one at a time cannot
                wrong &= np.cumsum(wrong, axis=1) == 1
            again = wrong.any(axis=1)
            rows, free = rows[again], (free ^ wrong)[again]
            if not len(rows):
                break
    return np.maximum(found, 0)


def _likely_positive(gram: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Guess which unknowns are above 0, by cheap steps of Douglas–Rachford splitting."""
    lengths, identity = np.sqrt(np.diag(gram)), np.eye(len(gram))
    cosines = gram / lengths / lengths[:, None]
    stiffness = np.exp(np.linalg.slogdet(cosines)[1] / len(gram))
    inverse = np.linalg.inv(cosines + stiffness * identity)
    pull = (targets / lengths) @ inverse  # Only the signs matter, so any scale will do.
    pull = (pull / np.abs(pull).max(axis=1, keepdims=True)).astype(np.float32)
    reflection, guess = (2 * stiffness * inverse - identity).astype(np.float32), 0 * pull
    for _ in range(_GUESSES):
        guess += 0.9 * (np.abs(guess) @ reflection + pull - guess)
    return guess > 0


def _solved(gram: np.ndarray, targets: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Solve each row for its `free` unknowns, with the others at 0."""
    found, sizes = np.zeros(targets.shape), free.sum(axis=1)
    for size in np.unique(sizes[sizes > 0]):
        rows = np.flatnonzero(sizes == size)
        which = np.nonzero(free[rows])[1].reshape(-1, size)
        system = gram.take(len(gram) * which[..., None] + which[:, None])
        at = rows[:, None], which
        found[at] = np.linalg.solve(system, targets[at][..., None])[..., 0]
    return found
