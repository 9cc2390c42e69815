"""A table of signed values by index (u, v), with zeros outside the measured part.

Labs scale and arrange such tables in several ways. Each way gives a picture, and the likeliest
picture decides, under a Laplace distribution of the steps between neighbouring pixels.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_spi.calibration.calibrate import calibrate
from napari_spi.calibration.plausibility import negative_light, roughness
from napari_spi.calibration.robust import rounding_step, scatter
from napari_spi.calibration.verdict import FEWEST_SIGNALS
from napari_spi.data import Correction, Layout, Measurement, Picture, Readings, Trace
from napari_spi.errors import SpiError, finite_array
from napari_spi.io.base import Content
from napari_spi.patterns.conventions import SCALINGS, Reading, readings_of
from napari_spi.patterns.families import FAMILIES
from napari_spi.patterns.patterns import Patterns
from napari_spi.workflows.importing.settings import ImportSettings
from napari_spi.workflows.importing.tables import untimed

# Costs are in nats per coefficient. Wavelets that are scaled too weakly cost hardly more than the
# right ones, and too strongly at least 0.35 more, so the strongest within this margin win.
_MARGIN = 0.2
_CLOSE = 0.02
_BLOCKS = 8  # along each side; sums over so few are free of noise and ringing
_MUCH_NEGATIVE = 0.01  # of the light
_BLACK = 0.25  # of the mean level
_MUCH_BLACK = 0.02  # of the pixels


class _Tried(NamedTuple):
    cost: float
    scaling: str
    reading: Reading
    picture: np.ndarray


def from_coefficients(content: Content, settings: ImportSettings) -> Measurement:
    """Return the measurement in a table, with a note on how it was read."""
    family, table = settings.family_name, _table(content)
    kind, shape = FAMILIES[family], settings.shape or (table.shape[0], table.shape[1])
    if not kind.has_table:
        names = ", ".join(name for name, one in FAMILIES.items() if one.has_table)
        raise SpiError(f"A table of coefficients needs one of the families {names}, not {family}.")
    grid = kind.grid(shape)
    if np.greater(table.shape, grid).any() or (not settings.shape and grid != shape):
        raise SpiError(
            f"A table of {table.shape[0]}×{table.shape[1]} coefficients does not fit {kind.title} "
            f"patterns of {shape[0]}×{shape[1]}; check the family, and give the size."
        )
    table = np.pad(table, [(0, side - own) for side, own in zip(grid, table.shape, strict=True)])
    whole = Patterns.of(family, grid, order="raster")
    (_, scaling, reading, _), doubts = _likeliest(table, whole, settings)
    patterns = Patterns.of(family, shape, bayer=settings.mosaic)
    patterns = patterns[_with_zeros(reading, table)[*patterns.table.T]]
    words = f"{scaling} {reading.words}".strip()
    note = Correction("coefficients", detail=words)
    measurement = calibrate(
        Readings(reading.signals[*patterns.table.T], calibration=(note,)),
        Layout(replace(patterns, order="custom"), "signed"),
        drift=False,  # a table does not say when each value was measured
        faults=settings.correct_faults,
    )
    return replace(measurement, doubts=(*measurement.doubts, *doubts))


def _table(content: Content) -> np.ndarray:
    if isinstance(content, Trace):
        table = untimed(content)
    elif isinstance(content, Readings):
        table = content.data * content.polarity  # row sums do not show which way the light goes
    else:
        table = content.data if isinstance(content, Picture) else np.zeros(0)
    if table.ndim != 2:
        raise SpiError("The coefficients must be one table, with a row for each u.")
    if not table.any():
        raise SpiError("The coefficients are all zero.")
    return finite_array(table, "coefficients").astype(np.float64)


def _likeliest(
    table: np.ndarray, whole: Patterns, settings: ImportSettings
) -> tuple[_Tried, tuple[str, ...]]:
    """Return the likeliest way to read the table, and any doubt."""
    operator, best = whole.operator, list[list[_Tried]]()
    scalings = [settings.scaling] if settings.scaling else list(SCALINGS)
    for scaling in scalings if np.ptp(operator.norms) else scalings[:1]:
        tried: list[_Tried] = []
        for reading in readings_of(table, whole, scaling):
            picture = operator.pinv(reading.signals.ravel().astype(np.float32))[0]
            cost = np.log(roughness(whole, picture) + 1e-30) - reading.stretch
            tried = sorted([*tried, _Tried(cost, scaling, reading, picture)], key=_cost)[:8]
        if not best or abs(tried[0].cost - best[-1][0].cost) > 1e-4:  # or only the unit differs
            best.append(tried)
    least = min(tried[0].cost for tried in best)
    if whole.kind.is_local:
        chosen, *others = [tried for tried in best if tried[0].cost < least + _MARGIN][-1]
    elif len(best) == 1:
        chosen, *others = best[0]
    else:
        return _sums_or_orthonormal(best[0][0], best[1][0], np.reshape(operator.norms, table.shape))
    rivals = [one for one in others if one.cost < chosen.cost + _CLOSE and _differ(one, chosen)]
    few = np.count_nonzero(table) < FEWEST_SIGNALS
    if rivals or (few and not settings.scaling and whole.kind.is_local):
        other = rivals[0].reading.words if rivals else "with another scaling"
        return chosen, (
            f"The picture may be wrong: the coefficients could as well be read {other}; "
            "give the scaling, or the signals with a list of their indices.",
        )
    return chosen, ()


def _cost(tried: _Tried) -> float:
    return tried.cost


def _differ(one: _Tried, other: _Tried) -> bool:
    return bool(np.std(one.picture - other.picture) > 0.1 * other.picture.std())


def _sums_or_orthonormal(
    sums: _Tried, orthonormal: _Tried, norms: np.ndarray
) -> tuple[_Tried, tuple[str, ...]]:
    """Cosines give about twice the contrast as sums, so only the level of black tells the two.

    Edges merely confirm it, since shading along a side has fewer of them as sums in either case.
    """
    picture, blocks = sums.picture, sums.picture
    for axis, side in enumerate(picture.shape):
        blocks = np.add.reduceat(blocks, np.arange(0, side, -(-side // _BLOCKS)), axis)
    noise = scatter((sums.reading.signals / np.sqrt(norms))[sums.reading.measured])
    blocks = blocks + 2 * noise * np.sqrt(picture.size / blocks.size)
    if negative_light(blocks) > _MUCH_NEGATIVE * np.abs(blocks).sum():
        return orthonormal, ()
    # A true black piles up at zero, whereas a doubled contrast only trails off there.
    step = _BLACK * abs(picture.mean())
    below, black, grey = np.histogram(picture, [-np.inf, -3 * noise - step / 4, step, 2 * step])[0]
    if black > 2 * grey + 10 * below + _MUCH_BLACK * picture.size and orthonormal.cost > sums.cost:
        return sums, ()
    return orthonormal, (
        "The unit and the contrast may be wrong: this picture does not show whether the "
        "coefficients are orthonormal, as from dct2, or sums of pattern times scene; give "
        "--scaling orthonormal or --scaling sums.",
    )


def _with_zeros(reading: Reading, table: np.ndarray) -> np.ndarray:
    """Return which signals were measured, with the zeros among them if rounding explains those."""
    measured, step = reading.measured, rounding_step(table.reshape(-1, 1))
    within = np.maximum.accumulate(np.maximum.accumulate(measured[::-1, ::-1]), 1)[::-1, ::-1]
    smallest = np.count_nonzero(np.isclose(np.abs(table), step)) if step else 0
    return within if np.sum(within & ~measured) <= 2 * smallest else measured
