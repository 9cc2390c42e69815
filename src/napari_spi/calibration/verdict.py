"""Do these signals look like a scene seen through these patterns, and if not, why not?"""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

import numpy as np

from napari_spi.calibration.encodings import likely_encodings
from napari_spi.calibration.plausibility import (
    CLEAR_LEAD,
    back_projection,
    coarse_part,
    coherence,
    negative_light,
    plausibility,
    roughness,
)
from napari_spi.calibration.robust import running_median, without_overload
from napari_spi.data import Correction, Layout, Measurement, exposures_per_pattern, over_bands
from napari_spi.errors import SpiError
from napari_spi.patterns.bayer import Bayer
from napari_spi.patterns.orders import KNOWN_ORDERS
from napari_spi.patterns.patterns import Patterns

FEWEST_SIGNALS = 48  # fewer say nothing either way
COHERENT = 3.0  # standard deviations
_MUCH_LOST = 0.05
_MOSTLY_NEGATIVE = 0.35  # of a picture's absolute values


def doubts_about(measurement: Measurement) -> tuple[str, ...]:
    """Judge the signals of all bands and frames together."""
    signals = _summed(measurement, measurement.trusted)
    return (*measurement.doubts, *judge(measurement.patterns, signals))


def doubts_about_import(
    measurement: Measurement, layout: Layout, levels: np.ndarray
) -> tuple[str, ...]:
    """As `doubts_about`, given the `layout` and the raw `levels` of a run as well."""
    patterns, trusted = measurement.patterns, measurement.trusted
    signals = _summed(measurement, trusted)
    found = {one.kind: one for one in measurement.calibration}
    all_on = signals[patterns.all_on & trusted]
    if len(all_on) and all_on.max() < -0.9 * np.abs(signals).max():
        return (
            "With these settings the all-on pattern gives less light than none; check the "
            "encoding, or set inverted if more light gives a lower reading.",
        )
    if "unpaired" not in found and (
        encoding := _better_encoding(layout, without_overload(levels), signals, found.get("dark"))
    ):
        return (
            f"The picture is probably wrong: the readings fit the encoding {encoding} far better "
            f"than {layout.encoding}; try --encoding {encoding}.",
        )
    doubts = () if "unpaired" in found else judge(patterns, signals)
    if slip := found.get("extra") or found.get("missing") or found.get("unpaired"):
        doubts += (
            f"The readings are out of step from about exposure {slip.exposures[0][0]} on, since "
            "one is missing or extra; the picture may be wrong, even where they were put back.",
        )
    if "outlier" in found and patterns.all_on.any() and not (len(all_on) or doubts):
        doubts += ("The all-on pattern's readings are faulty, so the run may start elsewhere.",)
    if patterns.sequencies is not None and not (doubts or trusted.all()):
        energy = ~patterns.all_on / np.prod(patterns.sequencies + 1.0, axis=1) ** 2  # of a scene
        if energy[~trusted].sum() > _MUCH_LOST * energy.sum():
            doubts += ("Faulty readings hit the coarsest patterns, so the shading may be wrong.",)
    if "ambiguous" in found and not doubts:
        doubts += (
            "The picture's mean level may be too low: no part of it is black, so a clipped all-on "
            "reading would look just like this dark level; give a dark reading.",
        )
    if "wander" in found and not doubts:
        doubts += (
            "The light changed irregularly during the run, and without adjacent complements part "
            "of that stays in the picture; record pairs or a reference channel.",
        )
    return doubts


def _summed(measurement: Measurement, trusted: np.ndarray) -> np.ndarray:
    return over_bands(measurement.columns()) * trusted


def _better_encoding(
    layout: Layout, levels: np.ndarray, signals: np.ndarray, offset: Correction | None
) -> str | None:
    patterns = layout.patterns
    if len(patterns) < FEWEST_SIGNALS or not _is_hadamard(patterns) or np.ptp(levels) == 0:
        return None
    if layout.pair_slices:  # steady sums prove the pairing, above all that of the all-on pattern
        shown, complement = (levels[part] for part in layout.pair_slices)
        sums, all_on = shown + complement, patterns.all_on
        usual = np.median(sums[:32])
        steady = np.abs(sums - usual)[all_on] < 0.4 * (shown - usual / 2)[all_on]
        if steady.any() or sums.std() < 0.4 * np.std(shown - complement):
            return None
    levels = levels - running_median(levels, 63) + np.median(levels)  # drift mimics a scene
    (encoding, *_), sure = likely_encodings(levels)
    count = len(levels) // exposures_per_pattern(encoding)
    if encoding == layout.encoding or count > patterns.pixels:
        return None
    if {encoding, layout.encoding} == {"single", "signed"}:  # which differ by an offset of half
        return encoding if offset and offset.size > 0.4 else None
    rivals = known_sequences(patterns.shape, count, patterns.bayer)
    best = max(coherence(one, Layout(one, encoding).decode(levels)) for one in rivals)
    return (
        encoding
        if best > max(CLEAR_LEAD, coherence(patterns, signals) + CLEAR_LEAD * (not sure))
        else None
    )


def _is_hadamard(patterns: Patterns) -> bool:
    return patterns.kind.orders == KNOWN_ORDERS


def judge(patterns: Patterns, signals: np.ndarray) -> tuple[str, ...]:
    """Return a doubt if `signals` (M,) fit another order far better, or no scene at all."""
    if len(patterns) < FEWEST_SIGNALS or not patterns.without_level(signals).any():
        return ()
    own = coherence(patterns, signals)
    if rival := _better_order(patterns, signals, own):
        return (
            f"The picture is probably scrambled: the readings fit the order {rival.order} far "
            f"better than the patterns given; try --order {rival.order}.",
        )
    if own < 2 * COHERENT and _looks_scrambled(patterns, signals):
        return (
            "The signals do not look like a scene seen through these patterns; check the size, "
            "the order or the pattern file, and the encoding.",
        )
    return ()


def _looks_scrambled(patterns: Patterns, signals: np.ndarray) -> bool:
    """Whether incoherent signals are too structured for a random texture, or hold no light."""
    sizes = np.sort(np.abs(patterns.without_level(signals)))
    noise = sizes[3 * len(sizes) // 4] / 1.15 + 1e-6 * sizes[-1]
    picture = back_projection(patterns, signals).astype(np.float64)
    if np.mean((picture - picture.mean()) ** 4) < 1.5 * picture.var() ** 2:
        return False  # two levels, as in a code; scrambling makes the values Gaussian
    # A checkerboard, a fringe or a ramp is a few patterns and nothing else.
    if np.sqrt(np.mean(sizes[:-12] ** 2)) > (1.1 + 3 / np.sqrt(len(sizes))) * noise:
        # In any order from coarse to fine the sizes fall; in the right one, they fit each pattern.
        rng, places = np.random.default_rng(0), np.arange(len(signals))
        mixed = np.argsort(
            places * (1 + rng.random(len(places)) / 10)
            + 12 * rng.random(len(places)) * (places > 0)
        )
        return plausibility(patterns, signals) < plausibility(patterns, signals[mixed]) + COHERENT
    dense = patterns.sequencies is None and bool(patterns.sums.any())
    return dense and bool(negative_light(picture) > _MOSTLY_NEGATIVE * np.abs(picture).sum())


def known_sequences(
    shape: tuple[int, int], count: int, bayer: Bayer | None, orders: tuple[str, ...] = KNOWN_ORDERS
) -> Iterator[Patterns]:
    """Yield the first `count` patterns of each of `orders`, unless an earlier one gave the same."""
    seen: list[np.ndarray] = []
    for order in orders:
        if order == "triangle" and count >= shape[0] * shape[1]:
            continue  # that is the raster, transposed
        with suppress(SpiError):  # a mosaic that this shape cannot hold
            build = _sequence if count <= 2**14 else _sequence.__wrapped__
            patterns = build(shape, count, bayer or (Bayer() if order == "colour" else None), order)
            if not any(np.array_equal(patterns.table, table) for table in seen):
                seen.append(patterns.table)
                yield patterns


@lru_cache(maxsize=2 * len(KNOWN_ORDERS))
def _sequence(shape: tuple[int, int], count: int, bayer: Bayer | None, order: str) -> Patterns:
    return Patterns.hadamard(shape, min(1, count / (shape[0] * shape[1])), order, bayer=bayer)


def _better_order(patterns: Patterns, signals: np.ndarray, own: float) -> Patterns | None:
    if not _is_hadamard(patterns) or patterns.rate > 1:
        return None

    def rough(these: Patterns) -> float:
        coarse, kept = coarse_part(these)
        return float(roughness(coarse, back_projection(coarse, signals[kept])))

    rivals = known_sequences(patterns.shape, len(patterns), patterns.bayer)
    rivals = (one for one in rivals if one != patterns)
    if own > CLEAR_LEAD:  # nearly right, so a better order would give fewer edges
        edges = rough(patterns)
        rivals = (one for one in rivals if rough(one) < edges)
    rivals = (one for one in rivals if coherence(one, signals) > 1.15 * own + CLEAR_LEAD / 2)
    scores = [(plausibility(one, signals), one) for one in rivals]
    score, best = max(scores, key=lambda entry: entry[0], default=(0, None))
    return best if best and score > plausibility(patterns, signals) + CLEAR_LEAD else None
