"""The rig model of an adaptive run, whose references and checks stand in for the pair sums.

Whatever the references leave of a drift, and any noise, flicker or fault, shows in the empty column
of the group that it reaches.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_spi.calibration.faults import paired_signals
from napari_spi.calibration.noise import worthless_noise
from napari_spi.calibration.references import DARKEST, Steadied, steadied
from napari_spi.calibration.robust import OVERLOAD, clipped_rms, rounding_step, without_hot_pixels
from napari_spi.data import Correction, Measurement, Multiplex, Readings, over_bands

_OUT_OF_LINE = 6  # standard deviations of the noise
_CAUTION = 3  # one check is one draw of a fault, and may understate it by so much
_ENOUGH_CHECKS = 12  # to measure the noise without the opening's pair sums
_DIM = 0.1  # of a half-lit frame: a darker group says little about the noise of the others
_QUIETEST = 0.03  # of a half-lit frame's variance, in the dark
_EVIDENCE = 5  # twice the log-likelihood that noise which grows with the light must add
_NEIGHBOUR_BANDS = 9  # share their estimates of the noise
_PRECISION = 3e-7  # of the light, in single precision
_GROSS = 30  # standard deviations; such a group is worthless, whatever its check happens to be
_SUSPECT = 2.5  # standard deviations, next to a group that is worthless
_HELD = 5  # changes of the frame
_STUCK = 0.003  # of all the light: the least that a group should have differed from its reference
_NOTABLE = 1e-3  # of the light: a smaller drift is removed without a word
_LONGEST_LAG, _FASTEST_LEAK = 0.2, 0.05


class Response(NamedTuple):
    """How a detector's reading depends on earlier frames."""

    lag: float = 0.0  # the share of a step that is still to come, as it settles
    leak: float = 0.0  # the share of a level that AC coupling takes away in each exposure

    def undone(self, readings: np.ndarray) -> np.ndarray:
        if self.leak:
            readings = readings + self.leak * (np.cumsum(readings, axis=0) - readings)
        if self.lag:
            readings = readings + self.lag * np.diff(readings, axis=0, prepend=readings[:1])
        return readings


class Examined(NamedTuple):
    """Variances of one exposure, in the unit of steadied light."""

    usual: np.ndarray  # (bands,): of a half-lit frame
    groups: np.ndarray  # (groups, bands)
    faulty: np.ndarray  # (groups, bands): whether that is a fault's rather than the noise's


def examined(layout: Multiplex, run: Steadied, step: float = 0) -> Examined:
    """Measure the noise, and find the groups whose check exceeds it. Readings round to `step`."""
    light, end = run.light, 2 * layout.paired
    gains = _per_group(np.minimum, run.gain, layout.spans)[:, None]
    checks = layout.checks(light.astype(np.float64, copy=False)) * gains
    sums = light[2:end:2].astype(np.float64) + light[3:end:2]
    levels = over_bands(light)
    lit = 2 * _per_group(np.add, levels, layout.spans) / np.diff(layout.spans)[:, 0]
    lit = (lit / (abs(sums.sum()) / len(sums) + 1e-300)).clip(0, 1)
    bright = lit > _DIM
    few = [np.diff(sums, axis=0) / 2] * int(bright.sum() < _ENOUGH_CHECKS)
    shares = _shares(over_bands(checks) if len(lit) else lit, lit, [*map(over_bands, few)])[:, None]
    checks = checks / np.sqrt(shares)
    usual = clipped_rms(np.vstack([checks[bright], *few]), 0.5) ** 2
    if len(usual) > _NEIGHBOUR_BANDS:
        from scipy.ndimage import uniform_filter1d

        shared = uniform_filter1d(usual, _NEIGHBOUR_BANDS)
        usual = np.where(usual > 3 * shared, usual, shared)  # a bright line keeps its own
    floor = step**2 / 12 + (_PRECISION * np.abs(sums).max(axis=0)) ** 2 + 1e-300
    usual = np.maximum(usual, floor)
    faulty = checks**2 > _OUT_OF_LINE**2 * usual
    # A fault that is spread over the bands may stand out only in their sum.
    together = np.abs(over_bands(checks)) if len(checks) else np.zeros(0)
    if checks.shape[1] > 1 and len(checks) >= _ENOUGH_CHECKS:
        faulty[together > _OUT_OF_LINE * clipped_rms(together, 0.5) + usual.mean() ** 0.5] = True
    variances = (usual + faulty * (_CAUTION * checks) ** 2) * shares / gains**2
    lost = (gains <= 2 * DARKEST) | (checks**2 > _GROSS**2 * usual)
    if faulty.any() or lost.any():
        beside = np.pad(lost, [(1, 1), (0, 0)])  # a fault seldom ends with its group
        lost |= (beside[:-2] | beside[2:]) & (checks**2 > _SUSPECT**2 * usual)
        lost |= faulty & _held(layout, levels, float(np.sqrt(usual).sum()))[:, None]
    lost |= _stuck(layout, levels, float(np.sqrt(usual).sum()))[:, None]
    return Examined(usual, np.where(lost, np.inf, variances), faulty | lost)


def _shares(checks: np.ndarray, lit: np.ndarray, others: list[np.ndarray]) -> np.ndarray:
    """Return each group's variance over a half-lit frame's, of which it has the share `lit`.

    Read noise is the same for all; shot noise grows with the light, and flicker with its square.
    """
    powers = np.arange(3)
    shares = _QUIETEST + (1 - _QUIETEST) * lit[:, None] ** powers
    scaled = np.vstack([checks[:, None] / np.sqrt(shares), *(np.c_[o, o, o] for o in others)])
    bright = np.append(lit > _DIM, np.ones(len(scaled) - len(lit), bool))
    variance, squares = clipped_rms(scaled[bright], 0.5) ** 2 + 1e-300, scaled**2
    # Student's likelihood, which a fault cannot sway.
    costs = np.log(variance) + 9 * np.log1p(squares / (8 * variance + 1e-30 * squares))
    return shares[:, np.argmin(costs.sum(0) + np.log(shares).sum(0) + _EVIDENCE * (powers > 0))]


def _per_group(function: np.ufunc, values: np.ndarray, spans: np.ndarray) -> np.ndarray:
    return function.reduceat(np.append(values, 0), spans.ravel())[::2]


def _held(layout: Multiplex, levels: np.ndarray, noise: float) -> np.ndarray:
    """Return which groups repeat one reading for a while, as a frame that was not changed does."""
    same = np.convolve(np.abs(np.diff(levels, prepend=0)) < 5 * noise, np.ones(_HELD), "same")
    return _per_group(np.maximum, same, layout.spans) >= _HELD


def _stuck(layout: Multiplex, levels: np.ndarray, noise: float) -> np.ndarray:
    """Return which groups read like their reference throughout, though the picture says not."""
    low, high = (_per_group(f, levels, layout.spans - [1, 0]) for f in (np.minimum, np.maximum))
    near = _STUCK * abs(levels[0]) + 10 * noise
    stuck = high - low < near / 10 + 9 * noise
    if stuck.any():
        operator, signals = replace(layout.patterns, bayer=None).operator, layout.decode(levels)
        picture = operator.pinv(signals)[0]
        for n in np.flatnonzero(stuck):
            group = layout.groups[n]
            miss = picture[layout.owners(group) != 0].sum() / 2 - levels[group.exposures.start]
            stuck[n] = abs(miss) > near
    return stuck


def calibrate_multiplexed(
    readings: Readings, layout: Multiplex, dark: np.ndarray | None, white: np.ndarray | None
) -> Measurement:
    """Return one signal for each pattern, however often it was shown, with its noise."""
    repeats = layout.split(readings.data.reshape(len(readings), -1))
    raw = repeats[:, 0] if layout.repeats == 1 else repeats.mean(axis=1)
    raw = raw.astype(np.result_type(raw, "f4"), copy=False)
    lost = np.abs(raw) >= OVERLOAD
    bad = repeats.max(axis=1) >= (np.inf if readings.full_scale is None else readings.full_scale)
    bad = lost | without_hot_pixels(bad)
    raw = np.where(lost, np.median(raw, axis=0), raw) if lost.any() else raw

    detector = response(layout, over_bands(raw))
    run = steadied(layout, detector.undone(raw))
    records = [Correction("settling")] * bool(detector.lag)
    records += [Correction("coupling", 1 / detector.leak)] if detector.leak else []
    usual, variances, faulty = examined(layout, run, rounding_step(raw))
    end = 2 * layout.paired
    opening = paired_signals(layout.opening, run.light[:end], raw[:end], bad[:end])
    signals = layout.decode(run.light)
    signals[: layout.paired] = opening.values
    weights = np.empty(signals.shape)
    weights[: layout.paired] = ~opening.untrusted / usual
    flags = {kind: np.zeros(len(raw), bool) for kind in ("saturated", "outlier")}
    for group, variance, fault in zip(layout.groups, variances, faulty, strict=True):
        clipped = bad[group.exposures].any(axis=0)
        weights[group.patterns] = ~clipped / variance
        flags["saturated" if clipped.any() else "outlier"][group.exposures] = (
            clipped | fault
        ).any()
    weights /= layout.variances[:, None]
    records += [*_drifts(layout, run), *opening.corrections]
    records += [Correction.at(kind, which) for kind, which in flags.items() if which.any()]
    records += [Correction("repeats", layout.repeats)] * (layout.repeats > 1)

    first, signals, noise = _merged(layout.patterns.table, signals, weights)
    if readings.data.ndim == 1:
        signals, noise = signals[:, 0], noise[:, 0]
    measurement = Measurement(
        *(layout.patterns[first], signals, readings.wavelengths, readings, layout, dark, white),
        noise=noise,
        noise_source="checks",
        calibration=(*readings.calibration, *records),
        judged=True,
    )
    return replace(measurement, doubts=_doubts(layout, run, measurement, faulty))


def response(layout: Multiplex, levels: np.ndarray) -> Response:
    """Fit the detector's response to the checks, given the readings (exposures,) so far.

    The step from a reference to its group is far larger than any signal, so the checks show it.
    """

    def checks(trial: Response) -> np.ndarray:
        return layout.checks(steadied(layout, trial.undone(levels[:, None])).light)[:, 0]

    found = Response()
    if len(layout.groups) < _ENOUGH_CHECKS // 2:
        return found
    plain = checks(found)
    for term, most in (("leak", _FASTEST_LEAK), ("lag", _LONGEST_LAG)):
        trial, left = found, plain
        for _ in range(2):
            value = getattr(trial, term)
            effect = (checks(trial._replace(**{term: value + most / 500})) - left) / (most / 500)
            order = np.argsort(ratios := -left / (effect + 1e-300))
            weights = np.cumsum(np.abs(effect[order]))
            value += ratios[order][np.searchsorted(weights, weights[-1] / 2)]  # a weighted median
            trial = trial._replace(**{term: float(np.clip(value, 0, most))})
            left = checks(trial)
        if np.median(np.abs(left)) < np.median(np.abs(plain)) / 3:
            found, plain = trial, left
    return found


def _drifts(layout: Multiplex, run: Steadied) -> list[Correction]:
    total = np.abs(over_bands(run.light[2:4]).sum()) + 1e-300
    blur = (
        _OUT_OF_LINE * np.median(np.abs(over_bands(layout.checks(run.light))))
        if layout.groups
        else 0
    )
    sizes = {"gain": np.ptp(run.gain), "baseline": np.ptp(over_bands(run.baseline)) / total}
    return [
        Correction(kind, size, "the reference frames")
        for kind, size in sizes.items()
        if size > _NOTABLE + 5 * blur / total
    ]


def _merged(
    table: np.ndarray, signals: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return where each pattern is first shown, and the weighted mean and noise of its signals."""
    _, first, which = np.unique(table, return_index=True, return_inverse=True, axis=0)
    which = np.argsort(np.argsort(first))[which.ravel()]
    order = np.argsort(which, kind="stable")
    starts = np.flatnonzero(np.diff(which[order], prepend=-1))
    total = np.add.reduceat(weights[order], starts)
    known, total = total > 0, total + 1e-300
    mean = (np.add.reduceat((weights * signals)[order], starts) / total).astype(signals.dtype)
    return np.sort(first), mean, np.where(known, total**-0.5, worthless_noise(mean))


def _doubts(
    layout: Multiplex, run: Steadied, measurement: Measurement, faulty: np.ndarray
) -> tuple[str, ...]:
    if over_bands(run.light[2:4]).sum() < -_OUT_OF_LINE * np.max(measurement.noise[0]):
        return ("More light gives a lower reading; invert the detector's signal.",)
    if not measurement.trusted[: layout.paired].all():
        return ("Faulty readings hit the coarsest patterns, so the shading may be wrong.",)
    if faulty.mean() > 1 / 3 if faulty.size else False:
        return (
            "The checks of many groups of patterns failed: frames were dropped, readings were "
            "stale, or the light was unsteady. The picture lacks their detail.",
        )
    return ()
