"""The faulty readings of the rig model: clipping, spikes, dropouts and a wrong all-on reading."""

from dataclasses import dataclass, field
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_spi.calibration.plausibility import (
    back_projection,
    expected_sizes,
    negative_light,
    offset_weights,
    picture_cost,
    roughness,
)
from napari_spi.calibration.robust import clipped_rms, rounding_step, running_median, sample
from napari_spi.data import Correction, Layout, over_bands
from napari_spi.patterns.patterns import Patterns

_OUT_OF_LINE = 6  # standard deviations of the noise
_APART = 3  # standard deviations of the noise, at which two pictures can be told apart
_LONE = 5  # times the signals of the neighbouring patterns
_FLICKER = 0.01  # of a pair sum: how far real ones stray while both readings are sound
_FAULT_RATE = 0.01
_RINGING = 0.005  # of the light: how much may be negative in a right picture
_MOST_TRIED = 64  # suspects, one by one
_CONVERTER_LIMITS = [2**bits - 1 for bits in (10, 12, 14, 15, 16)]


@dataclass(eq=False)
class Signals:
    """One run's `values` (M, bands), which are `untrusted`, and the `corrections` made."""

    values: np.ndarray
    untrusted: np.ndarray
    corrections: list[Correction] = field(default_factory=list)

    def note(self, kind: str, exposures: np.ndarray) -> None:
        if exposures.any():
            flags = exposures.reshape(len(exposures), -1).max(axis=1)
            self.corrections.append(Correction.at(kind, flags))

    def set_aside(self, kind: str, which: np.ndarray) -> None:
        self.note(kind, which & ~self.untrusted)
        self.untrusted |= which
        self.values[which] = 0


def paired_signals(layout: Layout, light: np.ndarray, raw: np.ndarray, bad: np.ndarray) -> Signals:
    """Return the signals of pairs or phase steps, mending each whose sum is out of line.

    `light` is (exposures, bands), `raw` the same before any drift came off, and `bad` marks the
    readings known to be wrong. No reading may be at fault, or any one, or all; the size that the
    scene is likely to give the signal decides.
    """
    patterns, parts = layout.patterns, layout.parts
    signals, excess = layout.decode(light), layout.totals(light)
    known = reduce(np.logical_or, (bad[part] for part in parts))
    result = Signals(signals, np.zeros(signals.shape, bool))
    some = sample(
        np.flatnonzero(~known.any(axis=1)) if not known.any(axis=1).all() else np.arange(len(known))
    )
    usual = np.median(excess[some], axis=0)
    # What drift has left, over 15 sums; each of three steps serves two signals.
    lamp = running_median(excess.sum(axis=1) / (usual.sum() or np.inf), 16 * len(parts) - 17)
    excess -= np.outer(np.where((lamp > 0.65) & (lamp < 2), lamp, 1), usual)
    noise = clipped_rms(np.diff(excess[some], axis=0, prepend=0)) / 2**0.5  # blind to a dropout
    noise = np.maximum(noise, rounding_step(raw) / 3) + 1e-5 * np.abs(usual) + 1e-30
    suspects = known | ((np.abs(excess) > _OUT_OF_LINE * noise) & (len(signals) >= 16))
    if not suspects.any():
        return result
    k, b = np.nonzero(suspects)
    y, error, total = (
        signals[k, b].astype(float),
        excess[k, b],
        np.maximum(np.abs(usual), 100 * noise)[b],
    )
    sound, share = np.where(suspects, 0, signals), clipped_rms(signals[some]) + noise
    size = (
        expected_sizes(patterns, sound.sum(axis=1) + suspects @ share)[0][k]
        * share[b]
        / share.sum()
    )
    size = np.where(patterns.all_on[k], 0.3 * total, size + noise[b])
    uniform = patterns.sums[k] / (patterns.levels[1] * patterns.pixels) * usual[b]
    at, whole = np.stack([np.arange(len(light))[part][k] for part in parts]), len(parts) + 1
    options = np.stack([y, *(y - layout.weights[:, k] * error * len(parts) / 2), uniform])
    odds = _student(options - uniform, size) * _FAULT_RATE / total
    odds[0] *= _student(error, _FLICKER * total + noise[b]) * total / _FAULT_RATE
    odds[0] *= np.abs(error) < 25 * _FLICKER * total + _OUT_OF_LINE * noise[b]
    odds[whole] = 0.1 * _FAULT_RATE / total**2
    # A reading at the ceiling, in a pair that falls short, has probably clipped.
    high = (raw[at, b] >= (raw.max(axis=0) - 3 * noise)[b]) & (error < 0)
    odds[1:whole] *= np.where(high, 1 / _FAULT_RATE**2, 1)
    wrong = bad[at, b]
    lost = (wrong.sum(axis=0) > 1) | (high.sum(axis=0) > 1) | known.min(axis=0)[b]
    lost |= (light[at, b].max(axis=0) < 0.1 * total) & (error < -total / 2)
    choice = np.select([lost, *wrong], [whole, *range(1, whole)], odds.argmax(axis=0))
    signals[k, b], result.untrusted[k, b] = np.choose(choice, options), choice == whole
    clipped = high.max(axis=0)
    for kinds, which in ((("clipped", "saturated"), clipped), (("recovered", "outlier"), ~clipped)):
        mended, lost = np.zeros((2, len(light)), bool)
        mended[at[which & (choice == np.arange(1, whole)[:, None])]] = True
        lost[at[:, which & (choice == whole)]] = True
        result.note(kinds[0], mended)
        result.note(kinds[1], lost)
    return result


def unpaired_signals(layout: Layout, light: np.ndarray, bad: np.ndarray) -> Signals:
    """Return the signals of `single` or `signed` readings, setting aside those of no scene."""
    patterns, all_on = layout.patterns, layout.patterns.all_on
    result = Signals(layout.decode(light).copy(), np.zeros(light.shape, bool))
    result.set_aside("saturated", bad & ~all_on[:, None])
    if len(patterns) < 32:
        return result
    if patterns.kind.is_local:
        wrong = np.zeros(light.shape, bool)
        wrong[_too_dark(patterns, over_bands(result.values))] = True
        result.set_aside("outlier", wrong)
        return result
    values, swing = light, np.abs(light[all_on]).max(axis=0, initial=0)
    if patterns.sequencies is not None:
        # An offset, or a wrong all-on reading, must not make every other one look wrong.
        usual, factor = np.median(sample(light), axis=0), 1 + (layout.encoding == "single")
        values = factor * (light - usual)
        swing = np.abs(values[all_on]).max(axis=0, initial=0)
        values[all_on] = np.maximum(swing, 2 * usual) if factor == 2 else values[all_on]
    values = np.where(result.untrusted, 0, values) if bad.any() else values
    wrong, step = np.zeros(values.shape, bool), rounding_step(light)
    wrong[_printed(patterns, over_bands(values), swing.sum(), step)] = True
    if values.shape[1] > 1:  # a cosmic ray hits one band
        sizes = np.abs(patterns.without_level(values.T).T)
        sizes /= np.median(sample(sizes), axis=0) + 1e-30
        usual = np.median(sample(sizes.T, 32), axis=0)[:, None]
        alone = sizes > 2 * _LONE * np.maximum(usual, 1.5)
        wrong &= alone | (usual > _LONE)
        for band in np.flatnonzero((alone & ~wrong).any(axis=0)):
            rest = np.where(wrong[:, band], 0.0, values[:, band])
            wrong[_printed(patterns, rest, swing[band], step), band] = True
    result.set_aside("outlier", wrong)
    return result


def _printed(patterns: Patterns, signals: np.ndarray, total: float, step: float) -> np.ndarray:
    """Return the places of signals (M,) that are one pattern, printed over the picture.

    `total` is the most that the light can give a signal, or 0 if that is unknown; the readings
    are rounded to `step`.
    """
    bounded = (
        signals.clip(*np.quantile(signals, [0.02, 0.98])) if patterns.scales is None else signals
    )
    uniform, total = patterns.sums * patterns.mean_level(bounded), total or np.inf
    detail = signals - uniform
    sizes, typical = np.abs(detail), float(clipped_rms(sample(detail)))
    noise = max(min(typical, 1.5 * np.median(sizes)), step)
    suspects = np.flatnonzero(sizes > _OUT_OF_LINE * noise)
    usual = np.maximum(_largest_neighbour(patterns, sizes, suspects), typical)
    if patterns.sequencies is not None:  # even without neighbours, few pieces give a large signal
        pieces = (patterns.sequencies + 1).prod(axis=1)
        usual = np.maximum(usual, min(total, 10 * noise * np.median(pieces)) / pieces[suspects] / 3)
    lone = (sizes[suspects] > _LONE * usual) & (len(signals) >= 100)  # fewer show nothing usual
    # A dropout lasts, and so hides among its neighbours; but it takes all of the light.
    suspects = suspects[(lone | (sizes[suspects] > 0.9 * total)) & ~patterns.all_on[suspects]]
    if not 0 < len(suspects) < len(signals) / 4:  # a point source reads all or nothing throughout
        return suspects[:0]
    rest = signals.copy()
    rest[suspects] = uniform[suspects]
    with_them, without = picture_cost(patterns, np.stack([signals, rest]))
    # A checkerboard is one of the patterns, with nothing beneath it and no negative light.
    bare = np.abs(rest - uniform).max() < _OUT_OF_LINE * noise + 1e-6 * sizes.max()
    negative = negative_light(back_projection(patterns, signals))
    bare &= negative < 0.15 * total or total < 0.1 * sizes.max()  # the latter is a single point
    if without >= with_them or (bare and patterns.scales is not None):
        return suspects[:0]
    if len(suspects) > _MOST_TRIED:
        return suspects
    # Equal signals in a row are one dropout, and are tried together.
    apart = (np.diff(suspects) > 1) | (np.abs(np.diff(detail[suspects])) > 0.1 * sizes.max())
    groups = np.r_[0, np.cumsum(apart)]
    prints = np.zeros((groups[-1] + 1, len(signals)))
    prints[groups, suspects] = detail[suspects]
    # A true signal cancels edges of the others; a wrong one just adds its own.
    whole, *each = roughness(
        patterns, back_projection(patterns, np.vstack([signals, signals - prints])), 2
    )
    own = roughness(patterns, back_projection(patterns, prints), 2)
    return suspects[(whole - np.array(each) > own / 2)[groups]]


def _too_dark(patterns: Patterns, signals: np.ndarray) -> list[int]:
    """Return the places of a few wavelets' signals (M,) that alone make the picture negative.

    Otherwise a wrong reading of a local pattern looks just like a small object.
    """
    if patterns.scales is None or not patterns.all_on.any():
        return []
    varies, fine = ~patterns.all_on, patterns.fineness >= 0.5
    signals = signals - varies * np.median(signals)  # an offset is dealt with later
    noise = float(clipped_rms(signals[fine])) / np.sqrt(patterns.operator.gain)
    wrong: list[int] = []
    while len(wrong) <= _MOST_TRIED // 4:
        picture = back_projection(patterns, signals)
        level = max(float(patterns.mean_level(signals)), 0)
        if picture.min() > -level - _OUT_OF_LINE * noise:
            return wrong
        darkest = np.broadcast_to(1.0 * (picture == picture.min()), patterns.operator.image_shape)
        shares = patterns.operator.solve_gram(patterns.operator.forward(darkest), 0) * signals
        wrong.append(int(np.argmin(shares * varies)))
        signals[wrong[-1]] = 0
    return []


def _largest_neighbour(patterns: Patterns, sizes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return the largest size but one within two sign changes of each place, itself aside."""
    if patterns.scales is None:
        return np.zeros(len(places))
    u, v = patterns.scales.T
    grid = np.zeros((u.max() + 5, v.max() + 5))
    np.maximum.at(grid, (u + 2, v + 2), sizes)
    around = sliding_window_view(grid, (5, 5))[u[places], v[places]].reshape(-1, 25)
    return np.sort(around, axis=1)[:, -3]


def settle_offset(
    layout: Layout, signals: Signals, raw: np.ndarray, bad: np.ndarray, dark: bool, drifted: bool
) -> None:
    """Remove an offset that all signals share, which would pile up in the corner pixel.

    It comes from a missing `dark` level, from what a drift leaves, or from a wrong all-on reading.
    """
    patterns, all_on, values = layout.patterns, layout.patterns.all_on, signals.values
    single, wrong = layout.encoding == "single", bad[: len(all_on)][all_on].any(axis=0)
    if layout.encoding == "signed" and all_on.any():
        wrong |= _at_converter_limit(patterns, values)
        signals.untrusted[all_on] |= wrong
        values[all_on] *= ~wrong
        signals.corrections += [Correction("level")] * bool(wrong.any())
    if patterns.sequencies is None or len(patterns) < 16:
        signals.untrusted[slice(None) if patterns.sequencies is not None else all_on] |= (
            wrong & single
        )
        return
    weights = offset_weights(patterns)[:, None] * ~signals.untrusted
    offset = np.einsum("mb,mb->b", weights, values) / (weights.sum(axis=0) + 1e-300)
    rest = np.where(signals.untrusted, 0, values - offset.astype(values.dtype))
    # It counts if the corner would differ more than any two other pixels do, in any band.
    worst = np.argmax(np.abs(offset) / (np.median(np.abs(sample(rest)), axis=0) + 1e-30))
    tried = np.stack([np.ones(len(rest)), rest.sum(axis=1), rest[:, worst]])
    ghost, *spans = np.ptp(back_projection(patterns, tried), axis=(1, 2))
    ghosts = ghost * np.abs([offset.sum(), offset[worst]])
    if not (
        drifted or (single and wrong.any()) or ((ghosts > spans) & (spans > 1e-6 * ghosts)).any()
    ):
        return
    first = np.abs(values[all_on][0] if all_on.any() else values.max(axis=0)) + 1e-100
    signals.values, share, kind = rest, offset / first, "dark"
    if single:
        # Was the dark level off, or the all-on reading? The wrong answer needs negative light.
        wrong |= (
            dark | np.isin(raw[all_on][0], _CONVERTER_LIMITS) | ((share < -1 / 3) & (share > -0.8))
        )
        open_ = np.flatnonzero(~wrong & (share > 0.02))
        if len(open_):
            (if_dark, if_clipped), has_black = _below_black(patterns, rest[:, open_], offset[open_])
            wrong[open_] = if_dark > 2 * if_clipped + _RINGING * first[open_]
            if share.mean() > 0.05 and not (has_black or wrong[open_].any()):
                kind = "ambiguous"
        rest[all_on] += 2 * offset * wrong
        signals.corrections += [Correction("all-on")] * bool((wrong & (np.abs(share) > 0.02)).any())
        at_ceiling = (raw >= 0.999 * raw[all_on][0]) & ~all_on[:, None]
        signals.set_aside("saturated", at_ceiling & wrong & (share > 0.02))
    size = abs(offset @ ~(wrong & single & (np.abs(share) > 0.02))) / first.sum()
    signals.corrections += [Correction(kind, size)] * bool(size > 0.02 * drifted)


def _below_black(
    patterns: Patterns, signals: np.ndarray, offset: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Return the negative light (2, bands) if `offset` was a dark level, and if it was clipping.

    Only what noise does not explain counts. Also return whether the first is black, and no darker.
    """
    both = signals.T + np.multiply.outer([0, 2], np.outer(offset, patterns.all_on))
    # Blocks so large that the patterns resolve them, and nothing rings.
    side = 2 ** max(0, int(np.ceil(np.log2(3 / patterns.rate) / 2)))
    blocks = _block_sums(back_projection(patterns, both), side)
    # Detail passes for noise among the signals of a sparse scene, and the blocks of a busy one.
    steps = np.diff(blocks[0].reshape(len(offset), -1), 2, prepend=0, append=0) / 6**0.5
    usual = np.median(np.abs(signals), axis=0) * side / np.sqrt(patterns.operator.gain)
    noise = np.minimum(usual / 0.6745, np.quantile(np.abs(steps), 0.2, axis=1) / 0.2533)
    apart = 2 * offset * side**2 / patterns.pixels  # the two pictures, in each block
    while np.median(noise / apart) > 1 / _APART and min(blocks.shape[-2:]) >= 8:
        blocks, noise, apart = _block_sums(blocks, 2), 2 * noise, 4 * apart
    negative, by_chance = negative_light(blocks), noise * np.sum(blocks < 0, axis=(-2, -1))
    whole = blocks[0].sum(axis=0)
    has_black = whole.min() <= whole.mean() / 4 and np.median(noise / apart) <= 1 / _APART
    has_black &= negative[0].sum() <= max(by_chance[0].sum(), _RINGING * whole.sum())
    return np.maximum(negative - by_chance, 0), bool(has_black)


def _block_sums(pictures: np.ndarray, side: int) -> np.ndarray:
    for axis in -2, -1:
        pictures = np.add.reduceat(pictures, np.arange(0, pictures.shape[axis], side), axis=axis)
    return pictures


def _at_converter_limit(patterns: Patterns, signals: np.ndarray) -> np.ndarray:
    """Whether measured counts stop at a converter's limit, or at a sum of 8-bit limits."""
    total = signals[patterns.all_on].min(axis=0)
    at_limit, at_sum = np.isin(total, _CONVERTER_LIMITS), total % 255 == 0
    if not (at_limit | at_sum).any() or (signals % 1).any():
        return np.zeros(len(total), bool)
    # One total in 255 is such a sum by chance, so the picture must also dip below black.
    at_sum &= back_projection(patterns, signals.T).min(axis=(1, 2)) < 0
    # Exact signals of a scene of whole numbers are all odd or all even; measured counts are not.
    return (at_limit | at_sum) & ((signals - total) % 2).any(axis=0)


def _student(values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return the density of Student's t with three degrees of freedom."""
    return 0.37 / scale / (1 + (values / scale) ** 2 / 3) ** 2
