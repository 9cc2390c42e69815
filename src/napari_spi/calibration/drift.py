"""The slow and periodic terms of the rig model: reading = gain·light + baseline + noise.

Each pattern gives up to two observations of them. The sum of a pair, or of phase steps, is all
the light, to within the noise. A signal is zero, to within the size that the scene is likely to
give it. Both go into one Bayesian linear model, and a term enters only if it raises the marginal
likelihood.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre

from napari_spi.calibration import plausibility as scene
from napari_spi.calibration.robust import clipped_rms, jitter, rounding_step, running_median, sample
from napari_spi.data import Correction, Layout, over_bands
from napari_spi.errors import SpiError

_MOST_READINGS, _MOST_TERMS = 2**12, 6  # a random choice of a longer run's readings serves as well
# Twice the logarithm of the prior odds against any one term, and against a drift.
_ENTRY, _SLOW_ENTRY = -2 * np.log([1e-4, 0.03])
_FREEDOM = 4  # of Student's t, for the observations
_LEAST_GAIN = 0.25  # light that fades further has gone out, or was never light
_CLEAR_SCALE = 0.5  # the evidence, in standard deviations, that overrules a term's usual kind
_PRECISION = 1e-6  # of single-precision readings, with room to spare
_DEGREE, _WAVES = 5, 32
# The slow term's priors, in shares of the level: none, a line, smooth curves, and random walks.
_CURVE = np.r_[0.2 / 3.0 ** np.arange(_DEGREE), np.zeros(_WAVES)]
_LINE = np.r_[0.2, np.zeros(_DEGREE + _WAVES - 1)]
_WALK = np.r_[np.zeros(_DEGREE), 1 / np.arange(1, _WAVES + 1)]
_SMOOTH = [0 * _LINE, _LINE, _CURVE, _CURVE / 6]
_SLOW = np.vstack([*_SMOOTH, _LINE / 4 + np.outer([3e-4, 2e-3, 0.01, 0.05], _WALK)])

Corrected = tuple[np.ndarray, list[Correction]]


class _Term(NamedTuple):
    name: str
    basis: Callable[[np.ndarray], np.ndarray]  # from exposure numbers to columns
    prior: tuple[float, ...]  # the spread of each coefficient
    tries: int = 1  # how many like it were searched
    rate: float = 0.0  # of a hum, in radians per exposure


class _Fit(NamedTuple):
    terms: dict[_Term, np.ndarray]  # with their coefficients; the slow one comes last
    slow: int  # its row of `_SLOW`
    level: Any
    residual: np.ndarray
    cost: float

    @property
    def others(self) -> tuple[_Term, ...]:
        return tuple(self.terms)[:-1]

    @property
    def named(self) -> dict[str, np.ndarray]:
        return {term.name: values for term, values in self.terms.items() if values.any()}


def remove_drift(layout: Layout, light: np.ndarray, faulty: np.ndarray, dark: float) -> Corrected:
    """Return one run's `light` (exposures, bands) without the terms found in it, and those.

    The `faulty` patterns are not heeded. `dark` has been taken off, summed over the bands.
    """
    model = _Model(layout, light, faulty, dark)
    if not (fit := model.best_fit()):
        return light, []
    corrected, records = model.corrected(fit, model.gains(fit), light)
    if np.abs(sample(corrected) - sample(light)).max() <= rounding_step(light):
        return light, []  # with no noise to dither them, rounding errors follow the scene
    steady = model.without_walk(corrected) if layout.encoding == "single" else corrected
    if steady is not corrected or model.wanders(fit):
        records.append(Correction("wander"))
    return steady, records


def remove_flicker(layout: Layout, light: np.ndarray) -> Corrected:
    """Divide out what all readings of a pattern share, if it scales the signals as a lamp would."""
    values = over_bands(light)
    sums = values.reshape(-1, layout.stride).sum(axis=1)
    gain = sums / (np.median(sums) or np.inf)
    gain = np.where(np.abs(gain - 1) < 6 * clipped_rms(gain - 1), gain, 1)
    if gain.min() > _LEAST_GAIN and np.ptp(gain) > _PRECISION:
        signals = layout.decode(values) / np.stack([gain, np.ones_like(gain)])[:, layout.groups]
        if (
            np.subtract(*scene.phase_coherence(layout.patterns, signals, power=1))
            > _CLEAR_SCALE / 2
        ):
            return light / gain.repeat(layout.stride)[:, None], [Correction("flicker", gain.std())]
    return light, []


def reference_gain(reference: np.ndarray, levels: np.ndarray) -> Corrected:
    """Return the lamp's level relative to its start, from a reference; both (runs, exposures)."""
    gain = reference.ravel() / (np.median(reference) or np.inf)
    if len(gain) < 2 or not np.median(gain) > 5 * jitter(gain):
        raise SpiError("The reference channel holds no steady light; choose another channel.")
    gain = np.where(gain > _LEAST_GAIN, gain, 1.0)  # the lamp was off: a dropout, and not a drift
    if len(gain) >= 64 and np.ptp(gain) > 0:
        # The reference's own noise would enter every reading, unless it is real flicker.
        smooth = legendre.Legendre.fit(np.arange(len(gain)), gain, _DEGREE).linspace(len(gain))[1]
        quick, slow = (jitter(levels.ravel() / each) for each in (gain, smooth))
        gain = smooth if slow < quick and smooth.min() > 0 else gain
    record = Correction("gain", np.ptp(gain) / gain.max(), "the reference channel")
    return (gain / gain[0]).reshape(reference.shape), [record] * bool(record.size)


class _Model:
    def __init__(self, layout: Layout, light: np.ndarray, faulty: np.ndarray, dark: float) -> None:
        self.layout, self.light, self.faulty, self.dark = layout, light, faulty, dark
        patterns, parts = layout.patterns, layout.parts or (slice(None),)
        self.values, self.paired = over_bands(light), len(parts) > 1
        # Coupling, an unknown dark level and clipping all set the all-on reading apart.
        chosen = np.flatnonzero(~(faulty | patterns.all_on))
        # A step must be placed exactly, so heed all the patterns around the level's largest jump.
        level = running_median(np.sum([self.values[one] for one in parts], axis=0), 9)
        self.jump = 1 + int(np.abs(np.diff(level)).argmax())
        if len(chosen) > (most := _MOST_READINGS // len(parts)):
            near = chosen[np.abs(chosen - self.jump) < 8]
            chosen = np.union1d(np.random.default_rng(0).choice(chosen, most, False), near)
        self.chosen, self.part, self.count = chosen, patterns[chosen], len(chosen)
        self.exposures = np.concatenate([np.arange(len(light))[one][chosen] for one in parts])
        # What a uniform scene gives at each exposure, relative to a pattern that is half open.
        share = patterns.sums[chosen] / (patterns.levels[1] * patterns.pixels)
        self.mix = layout.weights[:, chosen]
        flat = np.ravel(1 + share * self.mix)
        if patterns.sequencies is None and not self.paired:
            flat = share / (np.abs(share).mean() or 1)
        self.flat, self.observed = self._rows(flat), self._rows(self.values[self.exposures])
        self.unit = max(abs(np.median(self.values)), np.abs(self.values).max() / 10)
        # Each band has a nonlinearity of its own, so their sum has less of one.
        spectrum = np.abs(sample(light, 16)).mean(axis=0, dtype=np.float64) + 1e-100
        self.curvature = spectrum @ spectrum / (spectrum.sum() * self.unit) ** 2
        self.slow = _Term("drift", self._slow_basis, ())
        self.columns = {self.slow: self._rows(self._slow_basis(self.exposures))}

    def best_fit(self) -> _Fit | None:
        """Add, or drop, the term that helps most, until none does."""
        lit = self.flat != 0
        level = float(np.median(self.observed[lit] / self.flat[lit])) if lit.any() else 0.0
        fit = _Fit({}, 0, level, self.observed - level * self.flat, np.inf)
        if np.abs(fit.residual[: self.count]).max() <= _PRECISION * self.unit:
            return None
        if not self.paired and jitter(self.observed) > 0.3 * np.ptp(self.values):
            return None  # a point source reads all or nothing, which hides any drift
        for _ in range(_MOST_TERMS):
            fit = self._reweighted(fit)
            terms, present = fit.others, fit.named.keys() - {"hum", "step"}
            tried = [terms[:n] + terms[n + 1 :] for n in range(len(terms) + 1)]
            tried += [(*terms, new) for new in self._new_terms(fit) if new.name not in present]
            fits = sorted(map(self._solve, tried), key=lambda one: one.cost)
            better = (one for one in fits if one.cost < fit.cost - 1 and self._credible(one, fit))
            if not (best := next(better, None)):
                break
            fit = self._reweighted(best)
        return fit if fit.named else None

    def gains(self, fit: _Fit) -> set[str]:
        """Name the terms that are gains. Sums show them like baselines, but they scale signals."""
        gains = self._usual_gains(fit)
        if self.light.shape[1] > 1:  # a gain has the spectrum of the light
            bands = self._solve(fit.others, fit.slow, self.light[self.exposures])
            for term, spectra in bands.terms.items():
                own = np.outer(fit.terms[term], bands.level / fit.level)
                size, unlike = (
                    np.linalg.norm(self.columns[term] @ x) for x in (own, spectra - own)
                )
                gains -= {term.name} if unlike > size / 3 else set()
        # In an order from coarse to fine, a wrong slow gain only blurs, which a picture favours.
        trend = np.cov(self.part.fineness, np.linspace(0, 1, self.count))
        mixed = trend[0, 1] ** 2 <= trend[0, 0] * trend[1, 1] / 2
        for name in fit.named.keys() & {"drift", "step", "hum"}:
            rival = gains ^ ({name, "pattern"} if name == "drift" else {name})
            if not self._allows(fit, rival):
                continue
            both, lead = self._summed((fit, rival), (fit, gains)), 0.0
            if mixed or name == "hum":
                signals = self.layout.decode(both).T * ~self.faulty
                lead = np.subtract(*scene.phase_coherence(self.layout.patterns, signals, power=1))
            if self.paired:  # the two readings of a pair have different light to scale
                sums, signals = np.split(self._rows(both[self.exposures]), 2)
                errors, sizes = (
                    np.abs([np.diff(sums, axis=0), signals[1:]]) + _PRECISION * self.unit
                )
                lead -= np.subtract(*np.log(errors / sizes).mean(axis=0)) * self.count**0.5 / 2
            gains = rival if lead > _CLEAR_SCALE else gains
        return gains

    def corrected(self, fit: _Fit, gains: set[str], raw: np.ndarray) -> Corrected:
        """Return `raw` (exposures, bands) as it would be without the terms, and their records."""
        # A baseline has a spectrum of its own.
        bands = self._solve(fit.others, fit.slow, raw[self.exposures]) if raw.shape[1] > 1 else fit
        light, gain, changes = raw.copy(), np.ones(len(raw)), defaultdict[str, Any](float)
        for term, values in fit.terms.items():
            if not values.any():
                continue
            change, kind = self._evaluate(term, values), term.name
            if kind in gains:
                gain += change / fit.level
            elif kind == "coupling":
                light -= values[0] * _charge(raw)
            elif kind == "nonlinearity":
                light -= values[0] * raw**2 * (self.curvature if bands is fit else self.unit**-2)
            else:
                light -= self._evaluate(term, bands.terms[term]).reshape(len(raw), -1)
            if kind in ("drift", "step") or (kind == "pattern" and fit.slow):
                kind = "gain" if term.name in gains else "baseline"
            changes[kind] += change
        light /= gain[:, None]
        sizes = {kind: np.ptp(change) / self.unit for kind, change in changes.items()}
        if "hum" in sizes:
            sizes["hum"] /= 2  # its amplitude
        if "gain" in sizes:
            sizes["gain"] *= self.unit / (fit.level + changes["gain"].max())
        if "coupling" in sizes:
            sizes["coupling"] = -len(raw) / fit.named["coupling"][0]
        if self.paired:  # there, it cancels by itself
            sizes.pop("pattern", None)
        source = "the pair sums" if self.paired else "the level of the readings"
        return light, [Correction(kind, x, source * (kind == "gain")) for kind, x in sizes.items()]

    def wanders(self, fit: _Fit) -> bool:
        """Whether the light is irregular, which only adjacent complements can cancel."""
        if fit.slow < len(_SMOOTH) or self.layout.encoding not in ("single", "blocks"):
            return False
        smooth = min(self._solve(fit.others, slow).cost for slow in range(1, len(_SMOOTH)))
        return bool(smooth > fit.cost + _SLOW_ENTRY)

    def without_walk(self, light: np.ndarray) -> np.ndarray:
        """Take off the likeliest random walk, too quick for the slow term, if one stands clear."""
        from scipy.linalg import cho_solve_banded, cholesky_banded

        values, weights = over_bands(light), np.zeros(len(light))
        level, fits = np.median(values), []
        # Adjacent patterns of a symmetric scene give one signal, so compare those further apart.
        steps = (values - np.r_[level, level, values[:-2]])[self.exposures] / 2**0.5
        weights[self.exposures] = 1 / (
            scene.expected_sizes(self.part, steps)[0] ** 2 + steps**2 / 4
        )
        for stiffness in np.median(weights[self.exposures]) * np.array([1e8, 1e3, 100, 10]):
            factor = cholesky_banded([np.full(len(values), -stiffness), weights + 2 * stiffness])
            walk = cho_solve_banded((factor, False), weights * (values - level))
            cost = 2 * np.log(factor[1]).sum() - len(values) * np.log(stiffness)
            fits.append((cost - weights @ (walk * (values - level)), walk))
        cost, walk = min(fits, key=lambda one: one[0])
        clear = cost < fits[0][0] - 2 * _ENTRY
        if clear and self._likelier(np.column_stack([values - walk, values])):
            return light - np.outer(walk / level, np.median(light, axis=0)).astype(light.dtype)
        return light

    def _rows(self, values: np.ndarray) -> np.ndarray:
        """Turn values at `exposures` into observations: pair sums, if any, then signals."""
        if not self.paired:
            return values
        parts = values.reshape(*self.mix.shape, *values.shape[1:])
        signals = np.einsum("km,km...->m...", self.mix, parts)
        return np.concatenate([parts.sum(axis=0) * (2 / len(parts)), signals])

    def _solve(self, terms: tuple[_Term, ...], slow: int | None = None, bands: Any = None) -> _Fit:
        """Fit `terms`, with the prior `slow` or else the likeliest; if given, to `bands`."""
        for term in set(terms) - self.columns.keys():
            self.columns[term] = self._rows(term.basis(self.exposures))
        columns = np.column_stack([self.flat, *(self.columns[term] for term in terms)])
        weighted, slow_columns = columns.T * self.weights, self.columns[self.slow]
        cross = weighted @ slow_columns
        gram = np.block([[weighted @ columns, cross], [cross.T, self.slow_gram]])
        choices = np.arange(len(_SLOW)) if slow is None else np.array([slow])
        fixed = np.tile(np.concatenate([[10], *(term.prior for term in terms)]), (len(choices), 1))
        priors = self.unit * np.hstack([fixed, _SLOW[choices]])
        precision = gram * priors[:, None] * priors[..., None] + np.eye(len(gram))
        # Relative to the level, or the sums of squares would cancel to rounding errors.
        level = self.level if bands is None else 0
        target = self.observed - level * self.flat if bands is None else self._rows(bands)
        pushes = np.concatenate([weighted @ target, (target.T * self.weights @ slow_columns).T])
        pushes = priors[..., None] * pushes.reshape(len(gram), -1)
        solved = np.linalg.solve(precision, pushes)
        costs = np.linalg.slogdet(precision)[1] - np.sum(solved * pushes, axis=(1, 2))
        costs += _SLOW_ENTRY * (choices > 0) + sum(_ENTRY + 2 * np.log(t.tries) for t in terms)
        best, width = int(costs.argmin()), columns.shape[1]
        values = (priors[best, :, None] * solved[best]).reshape(len(gram), *target.shape[1:])
        residual = target - columns @ values[:width] - slow_columns @ values[width:]
        parts = np.split(values[1:], np.cumsum([len(term.prior) for term in terms], dtype=int))
        found = dict(zip((*terms, self.slow), parts, strict=True))
        return _Fit(found, int(choices[best]), level + values[0], residual, costs[best])

    def _reweighted(self, fit: _Fit) -> _Fit:
        """Weigh each observation by its likely size, as Student's t does, and fit again."""
        spread = scene.expected_sizes(self.part, fit.residual[-self.count :])[0]
        if self.paired:
            spread = np.r_[np.full(self.count, clipped_rms(fit.residual[: self.count])), spread]
        variance = _FREEDOM * (spread + 10 * _PRECISION * self.unit) ** 2 + fit.residual**2
        self.level, self.weights, terms = fit.level, (_FREEDOM + 1) / variance, list(fit.others)
        if self.part.kind.is_sliding:  # their signals vary as slowly as the scene does
            self.weights[self.count :] *= _PRECISION
        if len(self.mix) == 3:  # a wave's cosine and sine share one sum
            self.weights[: self.count] /= 2
        self.slow_gram = (self.columns[self.slow].T * self.weights) @ self.columns[self.slow]
        for n, term in enumerate(terms):
            if term.name == "hum":  # its growth, out of phase, is an error of its rate
                size, growth = fit.terms[term][::2] + 1j * fit.terms[term][1::2]
                error = np.clip((growth / (size or np.inf)).imag, -1, 1) * 2 / len(self.values)
                terms[n] = self._hum(term.rate - error)
        return self._solve(tuple(terms), fit.slow)

    def _new_terms(self, fit: _Fit) -> Iterator[_Term]:
        count, layout, patterns = len(self.values), self.layout, self.layout.patterns
        # A hum is the line that stands out most from the spectrum of the sums, or of the signals.
        rows, stride = (self.weights * fit.residual).reshape(-1, self.count), layout.stride
        places, period = layout.groups[self.chosen], int(layout.groups[-1]) + 1
        for row in rows:
            row = np.bincount(places, row / (np.abs(row).max() or 1)).astype(np.float32)
            power = np.abs(np.fft.rfft(row, 8 * period)[1:]) ** 2
            around = np.median(np.resize(power, (-(-len(power) // 256), 256)), axis=1).repeat(256)
            power *= power > around[: len(power)] * np.log2(1e3 * count)
            if power[16:].any():  # fewer than two cycles are a drift
                rate = (17 + power[16:].argmax()) * np.pi / (4 * period)
                aliases = rate, 2 * np.pi - rate, 2 * np.pi + rate, 4 * np.pi - rate
                yield from (self._hum(alias / stride) for alias in aliases[:stride])
        # A step, as when a room light goes on, is where the weighted residual jumps most.
        width, totals = max(4, count // 64 * 2), np.zeros((2, count))
        pushes = self.mix * rows[-1] + self.paired * rows[0] * 2 / len(self.mix)
        np.add.at(totals[0], self.exposures, pushes.ravel())
        np.add.at(totals[1], self.exposures, np.tile(self.weights[: self.count], len(self.mix)))
        totals = np.cumsum(np.pad(totals, [(0, 0), (width + 1, width)]), axis=1)
        sums, weights = totals[:, width:] - totals[:, :-width]
        means = sums / (weights := weights + 1e-9 * self.weights.max())
        jumps = (means[width:] - means[:-width]) ** 2 / (1 / weights[width:] + 1 / weights[:-width])
        if jumps[at := int(jumps.argmax())] > _ENTRY:
            exact = int(layout.groups[self.jump]) * stride
            at = exact if abs(exact - at % (period * stride)) < width else at
            twin = [(at + count // 2) % count] * (layout.encoding == "blocks")
            for first in (*range(at - max(stride - 1, 1), at + max(stride, 2)), *twin):
                yield _Term("step", partial(_step, first), (0.2,), count)
        if layout.encoding == "signed":
            return
        yield _Term("coupling", _charge(self.values[:, None]).__getitem__, (10 / self.unit,))
        if layout.adjacent:  # a² + b² varies as (a − b)² / 2 does
            squares = self.curvature * layout.decode(self.values[:, None]).repeat(2, 0) ** 2 / 4
            yield _Term("nonlinearity", squares.__getitem__, (0.1,))
        if patterns.sequencies is not None:  # diffraction takes more light from finer patterns
            yield _Term("pattern", self._pattern_basis, (0.1,) * 5)
        elif not self.paired:  # elsewhere, a dark level cancels or is one pixel
            yield _Term("offset", partial(_step, 0), (1.0,))

    def _hum(self, rate: float) -> _Term:
        def basis(exposures: np.ndarray) -> np.ndarray:
            wave = np.exp(1j * rate * exposures)
            return np.c_[wave, wave * (2 * exposures / len(self.values) - 1)].view(np.float64)

        return _Term("hum", basis, (0.03, 0.03, 0.01, 0.01), len(self.values), rate)

    def _pattern_basis(self, exposures: np.ndarray) -> np.ndarray:
        patterns = self.layout.patterns
        shown = self.layout.per_exposure(np.arange(len(patterns)))[exposures]
        u, v = (np.asarray(patterns.sequencies)[shown] / patterns.shape).T
        return np.c_[u, v, u * u, v * v, u * v]

    def _slow_basis(self, exposures: np.ndarray) -> np.ndarray:
        """Return polynomials and cosines, shifted to be zero at the start of the run."""
        place = np.r_[0, exposures] / (len(self.values) - 1)
        waves = chebyshev.chebvander(np.cos(np.pi * place), _WAVES)
        columns = np.hstack([legendre.legvander(2 * place - 1, _DEGREE)[:, 1:], waves[:, 1:]])
        return columns[1:] - columns[0]

    def _evaluate(self, term: _Term, values: np.ndarray) -> np.ndarray:
        count = len(self.values)
        if term.name != "drift" or count <= _MOST_READINGS:
            return term.basis(np.arange(count)) @ values
        stride = count // _MOST_READINGS + 1  # so smooth a curve is straight in between
        knots = (term.basis(np.arange(0, count + stride, stride)) @ values).T[..., None]
        lines = knots[..., :-1, :] + np.diff(knots, axis=-2) * np.arange(stride) / stride
        return lines.reshape(*values.shape[1:], -1).T[:count]

    def _credible(self, new: _Fit, old: _Fit) -> bool:
        """Whether the pair sums call for `new`, or else the picture does: scenes mimic drift."""
        named, last = new.named, np.median(self.values[-16:])
        if "coupling" in named:  # a capacitor takes most of the level away, and not at once
            slow = 0 < -named["coupling"][0] < len(self.values) / 8
            if not (slow and last < 0.6 * max(new.level, self.unit)):
                return False
        elif self.layout.encoding != "signed" and not self._allows(new, named.keys() & {"step"}):
            return False  # a dropout
        if "nonlinearity" in named:  # the all-on pair, where it acts most, must bear it out
            pair = np.flatnonzero(self.layout.patterns.all_on.repeat(2))
            parts = {term.name: np.sum(term.basis(pair) @ x) for term, x in new.terms.items()}
            error = np.sum(self.values[pair] - new.level) - sum(parts.values())
            if abs(error) >= abs(parts["nonlinearity"]) / 2:
                return False
        gained = self.weights * (old.residual**2 - new.residual**2)
        by_sums = self.paired and gained[: self.count].sum() > (old.cost - new.cost) / 2
        if by_sums or len(new.terms) < len(old.terms):
            return True
        return self._likelier(self._summed(*((one, self._usual_gains(one)) for one in (new, old))))

    def _likelier(self, levels: np.ndarray) -> bool:
        """Whether the first column of `levels` gives the likelier picture, its corner aside."""
        patterns, signals = self.layout.patterns, self.layout.decode(levels).T * ~self.faulty
        if patterns.sequencies is not None:
            signals -= np.outer(signals @ scene.offset_weights(patterns), ~patterns.all_on)
        return bool(np.less(*scene.picture_cost(patterns, signals)))

    def _summed(self, *options: tuple[_Fit, set[str]]) -> np.ndarray:
        return np.hstack([self.corrected(*one, self.values[:, None])[0] for one in options])

    def _usual_gains(self, fit: _Fit) -> set[str]:
        # Patterns grow finer with time, so their term goes with a drift.
        gains = {"hum", "drift", "pattern"} if fit.slow else {"hum"}
        if fit.named.get("step", [0])[0] < -self.dark:  # more than all the stray light
            gains.add("step")
        return gains if self._allows(fit, gains) else set()

    def _allows(self, fit: _Fit, gains: set[str]) -> bool:
        """Whether there is light throughout, if these terms scale it."""
        some = self.exposures[::8]
        changes = (term.basis(some) @ x for term, x in fit.terms.items() if term.name in gains)
        level = fit.level + sum(changes, np.zeros(1))
        lit = self.layout.encoding != "signed" and level.min() > _LEAST_GAIN * max(level.max(), 0)
        return lit or not gains


def _step(first: int, exposures: np.ndarray) -> np.ndarray:
    return 1.0 * (exposures >= first)[:, None]


def _charge(readings: np.ndarray) -> np.ndarray:
    """Return what a coupling capacitor has gathered before each reading, over the run's length."""
    return (np.cumsum(readings, axis=0, dtype=np.float64) - readings) / len(readings)
