"""Corrections of paired readings. A pattern and its complement always add up to all the light."""

import numpy as np

from napari_spi.calibration import trends
from napari_spi.calibration.corrections import lamp
from napari_spi.calibration.corrections.run import (
    FEWEST_PATTERNS,
    RunState,
    bridged,
    drift_note,
    named_exposures,
)

_ROUNDING = 1e-6  # of a pair sum; single-precision readings differ by less


def correct_pairs(
    run: RunState, shown: slice, complement: slice, drift: bool, faults: bool
) -> None:
    """Correct a run whose patterns and complements lie at these places."""
    pairs = _Pairs(run, shown, complement)
    if not pairs.show_the_lamp():
        if faults:
            pairs.recover(run.clipped)
        return
    if drift and run.layout.encoding == "blocks":
        pairs.balance_blocks()
    if faults:
        pairs.find_faults()
    if drift:
        pairs.remove_drift()
    if drift and run.layout.encoding == "blocks":
        lamp.remove_wander(run)


class _Pairs:
    def __init__(self, run: RunState, shown: slice, complement: slice) -> None:
        self.run, self.shown, self.complement = run, shown, complement
        self.trusted = ~self.either(run.clipped)  # pairs whose sum measures the lamp
        self.gain = np.ones(len(run.light))  # divided out so far

    def either(self, flags: np.ndarray) -> np.ndarray:
        return flags[self.shown] | flags[self.complement]

    def sums(self) -> np.ndarray:
        brightness = self.run.brightness
        return brightness[self.shown] + brightness[self.complement]

    def differences(self) -> np.ndarray:
        brightness = self.run.brightness
        return brightness[self.shown] - brightness[self.complement]

    def divide(self, gain: np.ndarray) -> None:
        self.run.light /= gain[:, None]
        self.gain *= gain

    def per_exposure(self, shown: np.ndarray, complement: np.ndarray) -> np.ndarray:
        values = np.empty(len(self.run.light), shown.dtype)
        values[self.shown], values[self.complement] = shown, complement
        return values

    def show_the_lamp(self) -> bool:
        """Whether there are enough sums, and bright enough ones, to tell what is normal."""
        sums = self.sums()[self.trusted]
        if len(sums) < FEWEST_PATTERNS or np.ptp(self.differences()) == 0:
            return False
        return np.median(sums) > 5 * trends.jitter(sums)

    def unlit(self) -> np.ndarray:
        """Return the pairs that lost most of their light, or all of one exposure's."""
        sums = self.sums()
        total = np.median(sums[self.trusted])
        low = min(0.6 * total, total - 5 * trends.jitter(sums))
        halved = self.either(self.run.brightness < 0.1 * total) & (sums < low)
        return (halved & ~self.either(self.run.highest)) | (sums <= 0.25 * total)

    def balance_blocks(self) -> None:
        """Scale the complements, shown long after their patterns, to the lamp of those."""
        good = self.trusted & ~self.unlit()
        total = trends.polynomial_trend(bridged(self.sums(), good))
        if np.ptp(total) <= _ROUNDING * total[0]:
            return
        # Fine patterns pass as much light as their complements, so a trend here is the lamp's.
        excess = trends.polynomial_trend(bridged(self.differences(), good))
        if (np.abs(excess) < 0.8 * total).all():
            self.divide(self.per_exposure(np.ones(len(total)), (total - excess) / (total + excess)))

    def find_faults(self) -> None:
        """Find the pairs whose sum is out of line; recover the clipped ones, drop the others."""
        run, sums = self.run, self.sums()
        total = np.median(sums[self.trusted])
        unlit = self.unlit()
        normal = self.trusted & ~unlit
        if (normal & ~self.either(run.highest)).sum() >= FEWEST_PATTERNS:
            normal &= ~self.either(run.highest)
        expected = sums.copy()
        expected[normal] = trends.local_level(sums[normal])
        expected = bridged(expected, normal)
        error = sums - expected
        noise = max(trends.jitter(sums[normal]), trends.scatter(error[normal]), 1e-5 * total)

        all_on = run.layout.patterns.all_on
        suspect = run.highest | self.per_exposure(all_on, np.zeros_like(all_on))
        short = error < -5 * noise
        # A pair that lost half its light did not merely clip, unless it is the all-on one.
        short &= all_on | (error > -0.5 * total)
        clipped = run.clipped | (suspect & self.per_exposure(short, short))

        # A small error matters only where leaving the pattern out loses still less.
        typical = trends.running_median(np.abs(self.differences()))
        least = np.maximum(np.clip(8 * typical, 1e-3 * total, 0.15 * total), 8 * noise)
        faulty = ((np.abs(error) > least) | unlit) & ~self.either(clipped)
        beside = np.convolve(unlit, np.ones(3), "same") > 0  # where a dropout begins or ends
        faulty |= beside & (error < -3 * noise) & ~self.either(clipped)
        self.trusted &= ~faulty
        self.recover(clipped, expected)
        run.leave_out(faulty & (error < 0), "where the light dropped out")
        run.leave_out(faulty, "where a reading spiked")

    def recover(self, clipped: np.ndarray, expected: np.ndarray | None = None) -> None:
        """Replace each clipped reading by the usual pair sum less its partner."""
        run, light = self.run, self.run.light
        self.trusted &= ~self.either(clipped)
        lost = clipped[self.shown] & clipped[self.complement]
        if not self.trusted.any():
            lost = self.either(clipped)
        run.leave_out(lost, "whose readings clipped")
        clipped = clipped & ~self.per_exposure(lost, lost)
        if not clipped.any():
            return
        weight = self.trusted / self.trusted.sum()
        usual = weight @ light[self.shown] + weight @ light[self.complement]
        scale = np.ones(len(lost)) if expected is None else expected / usual.sum()
        for own, partner in ((self.shown, self.complement), (self.complement, self.shown)):
            which = clipped[own]
            light[own][which] = scale[which, None] * usual - light[partner][which]
        run.notes.append(f"Recovered the clipped {named_exposures(clipped)} from the pair sums.")

    def remove_drift(self) -> None:
        """Divide out the slow changes of the pair sums, then their flicker from pair to pair."""
        sums = bridged(self.sums(), self.trusted)
        if np.ptp(sums) <= _ROUNDING * sums.mean():
            return
        slow = trends.slow_part(sums)
        if slow.min() <= 0:
            return
        if np.ptp(slow) > _ROUNDING * slow[0]:
            self.divide(self._within_pairs(slow / slow[0]))
        if np.ptp(self.gain) > 0:
            self.run.notes.append(drift_note(self.gain, "the pair sums"))
        flicker = self.sums()
        flicker = np.where(self.trusted, flicker / flicker[self.trusted].mean() - 1, 0)
        size, noise = float(flicker.std()), self._noise()
        if size > max(2 * noise, _ROUNDING) and flicker.min() > -0.9:
            gain = 1 + flicker * (1 - (noise / size) ** 2)
            self.divide(self.per_exposure(gain, gain))
            self.run.notes.append(
                f"Removed a lamp flicker of {100 * size:.2g} % rms, seen in the pair sums."
            )

    def _within_pairs(self, gain: np.ndarray) -> np.ndarray:
        """Return the gain of each exposure, since the lamp also drifts between a pair's two."""
        from scipy.interpolate import CubicSpline

        stepwise = self.per_exposure(gain, gain)
        if self.run.layout.encoding == "blocks":
            return stepwise
        smooth = CubicSpline(np.arange(len(gain)), gain)(np.arange(len(stepwise)) / 2 - 0.25)
        if smooth.min() <= 0:
            return stepwise
        # A wrong slope would leak light into the signals, which shows in the faint ones.
        brightness = self.run.brightness
        with_slope, without = (
            np.median(np.abs(np.diff((brightness / each).reshape(-1, 2))))
            for each in (smooth, stepwise)
        )
        return smooth / smooth[0] if with_slope <= 1.05 * without else stepwise

    def _noise(self) -> float:
        """Return the most that detector noise can add to a pair sum, as a part of that sum."""
        light, trusted = self.run.light, self.trusted
        differences = self.differences()[trusted]
        parts = np.array_split(differences, max(1, min(8, len(differences) // 128)))
        noise = min(float(np.quantile(np.abs(part), 0.68)) for part in parts)
        noise /= self.sums()[trusted].mean()
        # Flicker moves both halves of a spectrum alike, and noise does not.
        share = np.cumsum(light.mean(axis=0, dtype=np.float64))
        share /= share[-1]
        middle = int(np.abs(share - 0.5).argmin())
        if not 0.1 < share[middle] < 0.9:
            return noise
        sides = np.split(light, [middle + 1], axis=1)
        halves = np.column_stack([side.sum(axis=1, dtype=np.float64) for side in sides])
        halves = (halves[self.shown] + halves[self.complement])[trusted]
        apart = np.diff(halves / halves.mean(axis=0)).std()
        return min(noise, float(apart * np.sqrt(share[middle] * (1 - share[middle]))))
