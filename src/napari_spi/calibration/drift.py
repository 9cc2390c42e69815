"""The slow and periodic terms of the rig model: reading = gain·light + baseline + noise.

Each pattern gives up to two observations of them. The sum of a pair is all the light, to within
the noise. A signal is zero, to within the size that the scene is likely to give it. Both go into
one Bayesian linear model, and a term enters only if it raises the marginal likelihood.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander

from napari_spi.calibration.plausibility import (
    expected_sizes,
    offset_weights,
    phase_coherence,
    picture_cost,
)
from napari_spi.calibration.robust import clipped_rms, jitter, sample
from napari_spi.data.layout import Layout
from napari_spi.data.records import Correction
from napari_spi.errors import SpiError

_MOST_READINGS = 2**12  # to fit; a random choice of a longer run's serves as well
_MOST_TERMS = 6
_ENTRY = -2 * np.log(1e-4)  # the prior odds against any one term, as twice their logarithm
_SLOW_ENTRY = -2 * np.log(0.03)  # the same against a drift, which many rigs have
_FREEDOM = 4  # of Student's t, for the observations
_LEAST_GAIN = 0.25  # light that fades further has gone out, or was never light
_CLEAR_SCALE = 0.5  # the coherence by which a picture must overrule a term's usual kind
_PRECISION = 1e-6  # of single-precision readings, with room to spare
_DEGREE, _WAVES = 5, 32
# The priors of the slow term, in shares of the level: none, a line, smooth curves, and random walks.
_POWERS = np.r_[0.2 / 3.0 ** np.arange(_DEGREE), np.zeros(_WAVES)]
_LINE, _WALK = (
    _POWERS * (_POWERS[0] == _POWERS),
    np.r_[np.zeros(_DEGREE), 1 / np.arange(1, _WAVES + 1)],
)
_SMOOTH = [0 * _LINE, _LINE, _POWERS, _POWERS / 6]
_SLOW = np.vstack([*_SMOOTH, _LINE / 4 + np.outer([3e-4, 2e-3, 0.01, 0.05], _WALK)])


@dataclass(frozen=True)
class _Term:
    """A `basis`, from exposure numbers to columns, and the `prior` spread of their coefficients."""

    name: str
    basis: Callable[[np.ndarray], np.ndarray]
    prior: tuple[float, ...]
    tries: int = 1  # how many like it were searched
    rate: float = 0.0  # of a hum, in radians per exposure


@dataclass(frozen=True)
class _Fit:
    """The `level`, and coefficients for each of `terms`: the last, `slow`, has a row of `_SLOW`."""

    terms: tuple[_Term, ...]
    slow: int
    level: Any  # one per band, if it was fitted to bands
    coefficients: list[np.ndarray]
    residual: np.ndarray
    cost: float


def remove_drift(
    layout: Layout, light: np.ndarray, faulty: np.ndarray
) -> tuple[np.ndarray, list[Correction]]:
    """Return one run's `light` (exposures, bands) without the terms found in it, and those.

    The `faulty` patterns are not heeded. If there is no term, `light` itself is returned.
    """
    model = _Model(layout, light, faulty)
    fit = model.best_fit()
    return model.corrected(fit, model.gains(fit), light) if fit else (light, [])


def remove_flicker(layout: Layout, light: np.ndarray) -> tuple[np.ndarray, list[Correction]]:
    """Divide out what both readings of a pair share, if it scales the signals as a lamp would."""
    values = light.sum(axis=1, dtype=np.float64)
    sums = values[::2] + values[1::2]
    gain = sums / (np.median(sums) or np.inf)
    gain = np.where(np.abs(gain - 1) < 6 * clipped_rms(gain - 1), gain, 1)
    if gain.min() > _LEAST_GAIN and np.ptp(gain) > _PRECISION:
        signals = layout.decode(values) / np.stack([gain, np.ones_like(gain)])
        if np.subtract(*phase_coherence(layout.patterns, signals, power=1)) > 0:
            return light / gain.repeat(2)[:, None], [Correction("flicker", gain.std())]
    return light, []


def reference_gain(
    reference: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, list[Correction]]:
    """Return the lamp's level relative to its start, from a reference; both (runs, exposures)."""
    gain = reference.ravel() / (np.median(reference) or np.inf)
    if len(gain) < 2 or not np.median(gain) > 5 * jitter(gain):
        raise SpiError("The reference channel holds no steady light; choose another channel.")
    gain = np.where(gain > _LEAST_GAIN, gain, 1.0)  # the lamp was off: a dropout, and not a drift
    if len(gain) >= 64 and np.ptp(gain) > 0:
        # The reference's own noise would enter every reading, unless it is real flicker.
        smooth = np.polynomial.Legendre.fit(np.arange(len(gain)), gain, _DEGREE).linspace(
            len(gain)
        )[1]
        quick, slow = (jitter(levels.ravel() / each) for each in (gain, smooth))
        gain = smooth if slow < quick and smooth.min() > 0 else gain
    record = Correction("gain", np.ptp(gain) / gain.max(), "the reference channel")
    return (gain / gain[0]).reshape(reference.shape), [record] * bool(record.size)


class _Model:
    def __init__(self, layout: Layout, light: np.ndarray, faulty: np.ndarray) -> None:
        self.layout, self.light, self.faulty = layout, light, faulty
        patterns, parts = layout.patterns, layout.pair_slices or (slice(None),)
        self.values, self.paired = light.sum(axis=1, dtype=np.float64), len(parts) == 2
        # Coupling, an unknown dark level and clipping all set the all-on reading apart.
        chosen = np.flatnonzero(~(faulty | patterns.all_on))
        if len(chosen) > (most := _MOST_READINGS // len(parts)):
            chosen = np.sort(np.random.default_rng(0).choice(chosen, most, False))
        self.chosen, self.part, self.count = chosen, patterns[chosen], len(chosen)
        self.exposures = np.concatenate([np.arange(len(light))[one][chosen] for one in parts])
        # What a uniform scene gives at each exposure, relative to a pattern that is half open.
        share = patterns.sums[chosen] / (patterns.levels[1] * patterns.pixels)
        self.flat = np.r_[1 + share, 1 - share][: len(self.exposures)]
        if patterns.sequencies is None and (layout.encoding == "signed" or patterns.levels[0] >= 0):
            self.flat = share / (np.abs(share).max() or 1)
        self.unit = max(abs(np.median(self.values)), np.abs(self.values).max() / 10)
        # Each band has a nonlinearity of its own, so their sum has less of one.
        spectrum = np.abs(sample(light, 16)).mean(axis=0, dtype=np.float64) + 1e-100
        self.curvature = spectrum @ spectrum / (spectrum.sum() * self.unit) ** 2
        self.slow = _Term("drift", self._slow_basis, ())
        self.slow_columns = self._rows(self._slow_basis(self.exposures))
        self.columns: dict[_Term, np.ndarray] = {}
        self.observed, self.weights = self._rows(self.values[self.exposures]), np.zeros(0)

    def best_fit(self) -> _Fit | None:
        """Add, or drop, the term that helps most, until none does."""
        flat = self._rows(self.flat)
        level = float(np.median(self.observed[flat != 0] / flat[flat != 0])) if flat.any() else 0.0
        fit = _Fit((), 0, level, [], self.observed - level * flat, np.inf)
        if np.abs(fit.residual[: self.count]).max() <= _PRECISION * self.unit:
            return None
        if not self.paired and jitter(self.observed) > 0.3 * np.ptp(self.values):
            return None  # a point source reads all or nothing, which hides any drift
        for _ in range(_MOST_TERMS):
            fit = self._reweighted(fit)
            options = sorted(map(self._solve, self._proposals(fit)), key=lambda one: one.cost)
            options = [one for one in options if one.cost < fit.cost - 1]
            if not (better := next((one for one in options if self._credible(one, fit)), None)):
                break
            fit = self._reweighted(better)
        return fit if fit.slow or len(fit.terms) > 1 else None

    def gains(self, fit: _Fit) -> set[str]:
        """Name the terms that are gains. In the sums they look like baselines, but scale signals."""
        gains, present = (
            self._usual_gains(fit),
            {term.name for term in fit.terms[: None if fit.slow else -1]},
        )
        slow = {"drift", "pattern"} if fit.slow else {"pattern"}  # patterns grow finer with time
        # In an order from coarse to fine, a wrong slow gain only blurs, which a picture favours.
        mixed = (
            abs(
                np.corrcoef(
                    self.part.fineness + 1e-9 * np.arange(self.count), np.arange(self.count)
                )[0, 1]
            )
            < 0.7
            or self.part.indices is None
        )
        for names in (slow, {"step"}, {"hum"}):
            if names & present and self._allows(fit, gains ^ names):
                both = [
                    self.corrected(fit, one, self.values[:, None])[0]
                    for one in (gains ^ names, gains)
                ]
                both, lead = np.hstack(both), 0.0
                if mixed or "hum" in names:
                    signals = self.layout.decode(both).T * ~self.faulty
                    lead = np.subtract(*phase_coherence(self.layout.patterns, signals, power=1))
                if self.paired:  # the two readings of a pair have different light to scale
                    sums, signals = np.split(self._rows(both[self.exposures]), 2)
                    errors = np.abs(np.diff(sums, axis=0)) + _PRECISION * self.unit
                    scale = (
                        np.abs(signals[1:]) + _PRECISION * self.unit
                    )  # a gain scales the noise too
                    lead -= (
                        np.subtract(*np.log(errors / scale).mean(axis=0)) * np.sqrt(self.count) / 2
                    )
                gains = gains ^ names if lead > _CLEAR_SCALE else gains
        return gains

    def corrected(
        self, fit: _Fit, gains: set[str], raw: np.ndarray
    ) -> tuple[np.ndarray, list[Correction]]:
        """Return `raw` (exposures, bands) as it would be without the terms, and their records."""
        # A baseline has a spectrum of its own, and one may hide beneath a gain.
        bands = (
            self._solve(fit.terms[:-1], fit.slow, raw[self.exposures]) if raw.shape[1] > 1 else fit
        )
        light, gain, every, changes = raw.copy(), 1.0, np.arange(len(raw)), {}
        for term, values, spectrum in zip(
            fit.terms, fit.coefficients, bands.coefficients, strict=True
        ):
            if not values.any():
                continue
            change, kind = self._evaluate(term, values, every), term.name
            if term.name in gains:
                gain = gain + change[:, None] / fit.level
                if bands is not fit and not self.layout.adjacent:
                    light -= self._evaluate(
                        term, spectrum - np.outer(values, bands.level / fit.level), every
                    )
            elif term.name == "coupling":
                light -= values[0] * _charge(raw) / len(raw)
            elif term.name == "nonlinearity":
                light -= (
                    values[0] * raw**2 * (self.unit**-2 if raw is self.light else self.curvature)
                )
            else:
                light -= self._evaluate(term, spectrum, every).reshape(len(raw), -1)
            if kind in ("drift", "step") or (kind == "pattern" and fit.slow):
                kind = "gain" if term.name in gains else "baseline"
            changes[kind] = changes.get(kind, 0) + change
        light /= gain
        single = raw is self.light and self.layout.encoding == "single"
        light, walked = self._without_walk(light) if single else (light, False)
        source, records = "the pair sums" if self.paired else "the level of the readings", []
        for kind, change in changes.items():
            size = np.ptp(change) / self.unit / (2 if kind in ("hum", "dark") else 1)
            size *= self.unit / (fit.level + change.max()) if kind == "gain" else 1
            size = self._time_constant(fit) if kind == "coupling" else size
            if not (kind == "pattern" and self.paired and kind not in gains):  # that cancels
                records.append(Correction(kind, size, source * (kind == "gain")))
        wanders = walked or (raw is self.light and self._wanders(fit))
        return light, records + [Correction("wander")] * bool(wanders)

    def _wanders(self, fit: _Fit) -> bool:
        """Whether the light is irregular, which only adjacent complements can cancel."""
        if fit.slow < len(_SMOOTH) or self.layout.encoding not in ("single", "blocks"):
            return False
        smooth = min(self._solve(fit.terms[:-1], slow).cost for slow in range(len(_SMOOTH)))
        return smooth > fit.cost + _SLOW_ENTRY / 2

    def _without_walk(self, light: np.ndarray) -> tuple[np.ndarray, bool]:
        """Take off the likeliest random walk, too quick for the slow term, if one stands clear."""
        from scipy.linalg import cho_solve_banded, cholesky_banded

        values, weights = light.sum(axis=1, dtype=np.float64), np.zeros(len(light))
        level, fits = np.median(values), []
        steps = np.diff(values, prepend=level)[self.exposures] / 2**0.5
        weights[self.exposures] = 1 / (expected_sizes(self.part, steps)[0] ** 2 + steps**2 / 4)
        for stiffness in np.median(weights[self.exposures]) * np.array([1e8, 1e3, 100, 10]):
            bands = np.stack([np.full(len(values), -stiffness), weights + 2 * stiffness])
            factor = cholesky_banded(bands)
            walk = cho_solve_banded((factor, False), weights * (values - level))
            cost = 2 * np.log(factor[1]).sum() - len(values) * np.log(stiffness)
            fits.append((cost - weights @ (walk * (values - level)), walk))
        cost, walk = min(fits, key=lambda one: one[0])
        signals = self.layout.decode(np.column_stack([values - walk, values])).T * ~self.faulty
        # Neighbouring patterns of a symmetric scene are alike too, but that explains far less.
        if cost > fits[0][0] - 2 * _ENTRY - self.count / 4 or not self._likelier(signals):
            return light, False
        return light - np.outer(walk / level, np.median(light, axis=0)).astype(light.dtype), True

    def _rows(self, values: np.ndarray) -> np.ndarray:
        """Turn values at `exposures` into observations: pair sums, if any, then signals."""
        if not self.paired:
            return values
        shown, complement = values[: self.count], values[self.count :]
        return np.concatenate([shown + complement, shown - complement])

    def _solve(
        self, terms: tuple[_Term, ...], slow: int | None = None, bands: np.ndarray | None = None
    ) -> _Fit:
        """Fit `terms`, with the prior `slow` or else the likeliest; or fit them to other `bands`."""
        for term in set(terms) - self.columns.keys():
            self.columns[term] = self._rows(term.basis(self.exposures))
        columns = np.column_stack([self._rows(self.flat), *map(self.columns.get, terms)])  # type: ignore[list-item]
        weighted = columns.T * self.weights
        cross = weighted @ self.slow_columns
        gram = np.block([[weighted @ columns, cross], [cross.T, self.slow_gram]])
        choices = np.arange(len(_SLOW)) if slow is None else np.array([slow])
        fixed = np.tile(np.concatenate([[10], *(term.prior for term in terms)]), (len(choices), 1))
        priors = self.unit * np.hstack([fixed, _SLOW[choices]])
        precision = gram * priors[:, None] * priors[..., None] + np.eye(len(gram))
        # Relative to the level, or the sums of squares would cancel to rounding errors.
        target = self.observed - self.level * columns[:, 0] if bands is None else self._rows(bands)
        pushes = np.concatenate(
            [weighted @ target, (target.T * self.weights @ self.slow_columns).T]
        )
        pushes = priors[..., None] * pushes.reshape(len(gram), -1)
        solved = np.linalg.solve(precision, pushes)
        costs = np.linalg.slogdet(precision)[1] - np.sum(solved * pushes, axis=(1, 2))
        best = int(np.argmin(costs + _SLOW_ENTRY * (choices > 0)))
        values = (priors[best, :, None] * solved[best]).reshape(len(gram), *target.shape[1:])
        width = columns.shape[1]
        residual = target - columns @ values[:width] - self.slow_columns @ values[width:]
        cost = costs[best] + _SLOW_ENTRY * (choices[best] > 0)
        cost += sum(_ENTRY + 2 * np.log(term.tries) for term in terms)
        level, *parts = np.split(values, np.cumsum([1, *(len(term.prior) for term in terms)]))
        level = level[0] + (self.level if bands is None else 0)
        return _Fit((*terms, self.slow), int(choices[best]), level, parts, residual, cost)

    def _reweighted(self, fit: _Fit) -> _Fit:
        """Weigh each observation by its likely size, as Student's t does, and fit again."""
        spread = expected_sizes(self.part, fit.residual[-self.count :])[0]
        if self.paired:
            spread = np.r_[np.full(self.count, clipped_rms(fit.residual[: self.count])), spread]
        spread = spread + 10 * _PRECISION * self.unit
        self.weights = (_FREEDOM + 1) / (_FREEDOM * spread**2 + fit.residual**2)
        self.level, self.slow_gram = (
            fit.level,
            (self.slow_columns.T * self.weights) @ self.slow_columns,
        )
        terms = []
        for term, values in zip(fit.terms[:-1], fit.coefficients, strict=False):
            if term.name == "hum":  # its growth, out of phase, is an error of its rate
                size, growth = values[::2] + 1j * values[1::2]
                error = np.clip((growth / (size or np.inf)).imag, -1, 1) * 2 / len(self.values)
                term = self._hum(term.rate - error)
            terms.append(term)
        return self._solve(tuple(terms), fit.slow)

    def _proposals(self, fit: _Fit) -> Iterator[tuple[_Term, ...]]:
        """Yield the terms so far, and those with one fewer or one more."""
        terms, present = fit.terms[:-1], {term.name for term in fit.terms} - {"hum", "step"}
        yield from (terms[:n] + terms[n + 1 :] for n in range(len(terms) + 1))
        yield from ((*terms, new) for new in self._new_terms(fit) if new.name not in present)

    def _new_terms(self, fit: _Fit) -> Iterator[_Term]:
        count, layout, patterns = len(self.values), self.layout, self.layout.patterns
        # A hum is the line that stands out most from the spectrum of the sums, or of the signals.
        for row in (self.weights * fit.residual).reshape(-1, self.count):
            power = np.abs(np.fft.rfft(np.bincount(self.chosen, row), 8 * len(patterns))[1:]) ** 2
            around = np.median(np.resize(power, (-(-len(power) // 256), 256)), axis=1).repeat(256)
            power *= power > around[: len(power)] * np.log2(1e3 * count)
            if power[16:].any():  # fewer than two cycles are a drift
                rate = (17 + power[16:].argmax()) * np.pi / (4 * len(patterns))
                yield from map(
                    self._hum, (rate / 2, np.pi - rate / 2) if layout.adjacent else (rate,)
                )
        # How the residual pushes the baseline at each exposure, and how firmly that is held.
        push, hold = np.zeros((2, count))
        push[self.exposures] = self._rows(self.weights * fit.residual)
        hold[self.exposures] = np.tile(
            self.weights.reshape(-1, self.count).sum(axis=0), 1 + self.paired
        )
        # A step, as when a room light goes on, is where the residual jumps most.
        width = max(4, count // 64 * 2)
        pushes, holds = (np.cumsum(np.pad(one, (width + 1, width))) for one in (push, hold))
        holds = holds[width:] - holds[:-width] + 1e-9 * hold.max()
        means = (pushes[width:] - pushes[:-width]) / holds
        jumps = (means[width:] - means[:-width]) ** 2 / (1 / holds[width:] + 1 / holds[:-width])
        if jumps[at := int(jumps.argmax())] > _ENTRY:
            twin = [(at + count // 2) % count] * (layout.encoding == "blocks")
            for first in (at - 1, at, at + 1, *twin):
                yield _Term(
                    "step", lambda t, first=first: 1.0 * (t >= first)[:, None], (0.2,), count
                )  # type: ignore[misc]
        if layout.encoding == "signed":
            return
        charge = _charge(self.values) / count
        yield _Term("coupling", lambda t: charge[t, None], (10 / self.unit,))
        if layout.adjacent:  # a² + b² varies as (a − b)² / 2 does
            squares = self.curvature * layout.decode(self.values).repeat(2) ** 2 / 4
            yield _Term("nonlinearity", lambda t: squares[t, None], (0.1,))
        if patterns.sequencies is not None:  # diffraction takes more light from finer patterns
            u, v = layout.per_exposure(patterns.sequencies / patterns.shape).T
            shapes = np.column_stack([u, v, u * u, v * v, u * v])
            yield _Term("pattern", lambda t: shapes[t], (0.1,) * 5)
        elif not self.paired:  # elsewhere, a dark level cancels or is one pixel
            yield _Term("dark", lambda t: np.ones((len(t), 1)), (1.0,))

    def _hum(self, rate: float) -> _Term:
        def basis(exposures: np.ndarray) -> np.ndarray:
            wave = np.exp(1j * rate * exposures)
            return np.column_stack([wave, wave * self._place(exposures)]).view(np.float64)

        return _Term("hum", basis, (0.03, 0.03, 0.01, 0.01), len(self.values), rate)

    def _slow_basis(self, exposures: np.ndarray) -> np.ndarray:
        """Return polynomials and cosines, shifted to be zero at the start of the run."""
        place = np.r_[-1, self._place(exposures)]
        waves = np.polynomial.chebyshev.chebvander(-np.sin(np.pi / 2 * place), _WAVES)
        columns = np.hstack([legvander(place, _DEGREE)[:, 1:], waves[:, 1:]])
        return columns[1:] - columns[0]

    def _place(self, exposures: np.ndarray) -> np.ndarray:
        return exposures * (2 / (len(self.values) - 1)) - 1

    def _evaluate(self, term: _Term, values: np.ndarray, exposures: np.ndarray) -> np.ndarray:
        pieces = np.array_split(exposures, len(exposures) // 2**15 + 1)
        return np.concatenate([term.basis(piece) @ values for piece in pieces])

    def _credible(self, new: _Fit, old: _Fit) -> bool:
        """Whether the pair sums call for `new`, or else the picture does: scenes mimic drift."""
        names, last = {term.name for term in new.terms}, np.median(self.values[-16:])
        if "coupling" in names and not (
            self._time_constant(new) > 8 and last < 0.6 * max(new.level, self.unit)
        ):
            return False  # a capacitor takes most of the level away, and not at once
        if not (
            names & {"coupling"}
            or self.layout.encoding == "signed"
            or self._allows(new, names & {"step"})
        ):
            return False  # a dropout
        if "nonlinearity" in names and not self._fits_all_on(new):
            return False
        gained = self.weights * (old.residual**2 - new.residual**2)
        by_sums = self.paired and gained[: self.count].sum() > (old.cost - new.cost) / 2
        if by_sums or len(new.terms) < len(old.terms):
            return True
        signals = np.stack([self._signals(one, self._usual_gains(one)) for one in (new, old)])
        return self._likelier(signals)

    def _likelier(self, signals: np.ndarray) -> bool:
        """Whether the first of two sets of signals gives the likelier picture, corner aside."""
        if self.layout.patterns.sequencies is not None:
            patterns = self.layout.patterns
            signals = signals - np.outer(signals @ offset_weights(patterns), ~patterns.all_on)
        return bool(np.less(*picture_cost(self.layout.patterns, signals)))

    def _fits_all_on(self, fit: _Fit) -> bool:
        """Whether the all-on pair, where a nonlinearity acts most, bears it out."""
        pair = np.flatnonzero(self.layout.patterns.all_on.repeat(2))
        terms = zip(fit.terms, fit.coefficients, strict=True)
        parts = {term.name: np.sum(term.basis(pair) @ values) for term, values in terms}
        error = np.sum(self.values[pair] - fit.level) - sum(parts.values())
        return bool(abs(error) < abs(parts["nonlinearity"]) / 2)

    def _time_constant(self, fit: _Fit) -> float:
        """Return that of the AC coupling, in exposures."""
        index = [term.name for term in fit.terms].index("coupling")
        return -len(self.values) / fit.coefficients[index][0]

    def _usual_gains(self, fit: _Fit) -> set[str]:
        gains = {"drift", "hum", "pattern"} if fit.slow else {"hum"}
        return gains if self._allows(fit, gains) else set()

    def _allows(self, fit: _Fit, gains: set[str]) -> bool:
        """Whether there is light throughout, if these terms scale it."""
        level = np.full(len(self.exposures) // 8 + 1, fit.level)
        for term, values in zip(fit.terms, fit.coefficients, strict=True):
            if term.name in gains:
                level += term.basis(np.resize(self.exposures[::8], len(level))) @ values
        lit = self.layout.encoding != "signed" and level.min() > _LEAST_GAIN * max(level.max(), 0)
        return lit or not gains

    def _signals(self, fit: _Fit, gains: set[str]) -> np.ndarray:
        light = self.corrected(fit, gains, self.values[:, None])[0][:, 0]
        return self.layout.decode(light) * ~self.faulty


def _charge(readings: np.ndarray) -> np.ndarray:
    """Return what a coupling capacitor has gathered before each reading."""
    return np.cumsum(readings, axis=0, dtype=np.float64) - readings
