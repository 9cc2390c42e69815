"""Recognises stacks of patterns, and the encoding that they spell out.

The named families are told from other stacks, so that they take the fast path.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from napari_spi.calibration.calibrate import calibrate
from napari_spi.calibration.rivals import known_sequences
from napari_spi.data import (
    Encoding,
    Layout,
    Measurement,
    Readings,
    exposures_per_pattern,
    is_binary,
)
from napari_spi.data.layout import PHASE_STEPS
from napari_spi.errors import SpiError, check_memory, finite_array
from napari_spi.patterns.cyclic import is_s_row
from napari_spi.patterns.orders import walsh_matrix, wave_indices
from napari_spi.patterns.patterns import Patterns

_LARGEST_NATIVE_SIDE = 256  # Larger images are taken to be enlarged for a modulator.
_TOLERANCE = 1.5 / 255  # images round their values, or cut them off
_FIRST_FEW = 24  # frames, on which a guess is tried before the rest; whole pairs and waves
_VALUES_AT_ONCE = 2**20

_Packed = tuple[np.ndarray, np.ndarray, np.ndarray]  # see `_without_repeats`


def walsh_indices(lit: np.ndarray) -> np.ndarray | None:
    """Return (u, v) for each boolean pattern, if all of them are Hadamard patterns."""
    _, rows, cols = lit.shape
    if (rows.bit_count(), cols.bit_count()) != (1, 1):
        return None
    u, v = np.diff(lit[:, :, 0]).sum(axis=1), np.diff(lit[:, 0, :]).sum(axis=1)
    down, across = walsh_matrix(rows)[u], walsh_matrix(cols)[v]
    triples = zip(lit, down, across, strict=True)
    same = (np.array_equal(one, a[:, None] == b) for one, a, b in triples)
    return np.column_stack([u, v]) if all(same) else None


def recognise(stack: np.ndarray) -> tuple[Patterns, Encoding]:
    """Return the patterns in (count, rows, cols), and the encoding that the stack spells out."""
    stack = finite_array(stack, "patterns")
    found = _recognised(stack)
    if found[0].indices is None and max(stack.shape[1:]) > _LARGEST_NATIVE_SIDE:
        return found if (small := _shrunk(stack)).shape == stack.shape else _recognised(small)
    return found


def _recognised(stack: np.ndarray) -> tuple[Patterns, Encoding]:
    signed = stack.min() < 0
    if not is_binary(stack):
        return _grey_family(stack) or (Patterns.from_array(stack), "signed" if signed else "single")
    lit, half = stack > 0, len(stack) // 2
    encoding: Encoding = "signed" if signed else "single"
    if _are_complements(lit[::2], lit[1::2]):
        reverse = not lit[::2, 0, 0].any() and walsh_indices(lit[1::2]) is not None
        lit, encoding = lit[int(reverse) :: 2], "pairs-reversed" if reverse else "pairs"
    elif _are_complements(lit[:half], lit[half:]):
        lit, encoding = lit[:half], "blocks"
    indices = walsh_indices(lit)
    if indices is not None and (encoding != "single" or not indices.any(axis=1).all()):
        return _named(Patterns.hadamard(lit.shape[1:], indices=indices)), encoding
    if family := _cropped_hadamard(lit):
        return family, encoding
    if family := _scan(lit, encoding) or _cyclic(lit):
        return family.less_complements() if signed else family, encoding
    if not signed and (wavelets := _grey_family(stack)):  # their two parts, each on black
        return wavelets
    return Patterns.from_array(np.where(lit, np.int8(1), np.int8(-1)) if signed else lit), encoding


def _named(patterns: Patterns) -> Patterns:
    """Return the same patterns with the name of their order, if it has one."""
    grey = (order for order in patterns.kind.orders if order != "colour")
    known = known_sequences(patterns.family, patterns.shape, len(patterns), None, grey)
    return next((one for one in known if one == patterns), patterns)


def _cropped_hadamard(lit: np.ndarray) -> Patterns | None:
    """Cropping makes some patterns alike, so only a named order tells their indices."""
    if not (lit[0].all() and Patterns.hadamard(lit.shape[1:], indices=[(0, 0)]).cropped):
        return None
    for known in known_sequences("hadamard", lit.shape[1:], len(lit), None):
        parts = slice(_FIRST_FEW), slice(None)
        if not known.bayer and all(np.array_equal(known[p].to_array() > 0, lit[p]) for p in parts):
            return known
    return None


def _scan(lit: np.ndarray, encoding: Encoding) -> Patterns | None:
    if encoding != "single" or any(np.count_nonzero(one) != 1 for one in lit):
        return None
    return _named(Patterns.scan(lit.shape[1:], indices=np.argwhere(lit)[:, 1:]))


def _cyclic(lit: np.ndarray) -> Patterns | None:
    """Return any shifts of an S-matrix's first row, filled in row by row or column by column."""
    for transposed in False, True:
        rows = (lit.swapaxes(1, 2) if transposed else lit)[:1].reshape(1, -1)
        if not is_s_row(1 * rows[0]):
            continue
        whole = Patterns.s_matrix(lit.shape[1:][:: -1 if transposed else 1], sequence=rows[0])
        whole = replace(whole, shape=lit.shape[1:], orientation=(transposed, False, False))
        found = whole[_best_matches(whole, lit)]
        if np.array_equal(found.to_array(), lit):
            return _named(found)
    return None


def _grey_family(stack: np.ndarray) -> tuple[Patterns, Encoding] | None:
    """Return the waves, cosines or wavelets in a stack, and the encoding that it spells out."""
    top, shape = float(stack.max()), stack.shape[1:]
    if not 0 < top <= stack[:2].min(axis=(1, 2)).max() / (1 - _TOLERANCE):
        return None  # each of these families starts with its all-on pattern
    waves = replace(Patterns.fourier(shape), table=wave_indices("raster", shape, conjugates=True))
    encodings: list[Encoding] = ["signed"] if stack.min() < 0 else ["pairs", "single"]
    guesses = [
        (whole, one)
        for whole in (waves, Patterns.dct(shape), Patterns.haar(shape))
        for one in encodings
    ]
    for whole, encoding in [*((waves, steps) for steps in PHASE_STEPS), *guesses]:
        with suppress(SpiError):  # the frames are no whole number of pairs or waves
            if _matched(whole, encoding, stack[:_FIRST_FEW], top) and (
                found := _matched(whole, encoding, stack, top)
            ):
                return _named(found), encoding
    return None


def _matched(whole: Patterns, encoding: Encoding, stack: np.ndarray, top: float) -> Patterns | None:
    """Return those of a `whole` set that show `stack` in this encoding, with `top` as fully on."""
    each = exposures_per_pattern(encoding)
    tables = []
    for part in _batches(stack, each) if len(stack) % each == 0 else ():
        frames = part.astype(np.float32) / top
        if each == 1:
            signed = frames if encoding == "signed" else 2 * frames - 1
        else:  # of a wave, its cosine and, a little stronger, its sine, which tells its direction
            signed = frames[::2] - frames[1::2] if each == 2 else _wave_probe(frames, each)
        table = whole.table[_best_matches(whole, signed)]
        found = replace(whole, table=table[:, :2] if each > 2 else table, order="custom")
        shown = found.to_array() if encoding == "signed" else Layout(found, encoding).light()
        if shown.shape != frames.shape or np.abs(shown - frames).max() > _TOLERANCE:
            return None
        tables.append(found.table)
    return replace(whole, table=np.vstack(tables), order="custom") if tables else None


def _wave_probe(frames: np.ndarray, steps: int) -> np.ndarray:
    first, second, *_, last = (frames[step::steps] for step in range(steps))
    return 2 * (last - second) + first - (second + last) / 2


def _best_matches(whole: Patterns, stack: np.ndarray) -> np.ndarray:
    """Return the place in `whole` of the pattern that is most like each of `stack`."""
    operator, sizes = whole.operator, np.sqrt(whole.operator.norms)
    overlaps = (operator.forward(part[:, None].astype(np.float32)) for part in _batches(stack, 1))
    return np.concatenate([np.argmax(one / sizes, axis=1) for one in overlaps])


def _batches(stack: np.ndarray, multiple: int) -> Iterator[np.ndarray]:
    step = multiple * (_VALUES_AT_ONCE // (multiple * stack[0].size) + 1)
    return (stack[first : first + step] for first in range(0, len(stack), step))


def _are_complements(lit: np.ndarray, others: np.ndarray) -> bool:
    return len(lit) == len(others) and all((a != b).all() for a, b in zip(lit, others, strict=True))


def measurement_from(readings: Readings, stack: np.ndarray) -> Measurement:
    """Return the measurement of one reading, or one pair of readings, per entry of `stack`."""
    patterns, encoding = recognise(stack)
    level = readings.data.reshape(len(readings), -1).mean(axis=1)
    if len(readings) == 2 * len(stack) == 2 * len(patterns):
        encoding = _pairing(level, patterns)
    elif encoding == "signed" and is_binary(stack) and len(level) >= 32 and level.min() > 0:
        encoding = "single"  # Sums over ±1 patterns would have both signs.
    elif encoding == "single" and 0.2 < np.mean(level < 0) < 0.8 and is_binary(stack):
        encoding = "signed"  # Light has one sign, so the complements are already subtracted.
    return calibrate(readings, Layout(patterns, encoding))


def _pairing(level: np.ndarray, patterns: Patterns) -> Encoding:
    """A pattern and its complement add up to the same light every time."""
    (even, odd), (early, late) = level.reshape(-1, 2).T, level.reshape(2, -1)
    in_pairs, in_blocks = (np.median(abs(np.diff(total))) for total in (even + odd, early + late))
    if in_blocks < in_pairs / 2:
        return "blocks"
    if in_pairs < in_blocks / 2:
        return "pairs-reversed" if (even - odd)[patterns.all_on].sum() < 0 else "pairs"
    raise SpiError(
        "It holds two readings per pattern, but their sums do not show how they pair up; "
        "save the readings and the patterns in separate files, and choose the encoding."
    )


def patterns_from_images(images: Iterable[np.ndarray]) -> Patterns:
    """Return the patterns in images, which may be enlarged and framed in black for a modulator."""
    return _recognised(finite_array(_shrunk(images), "patterns"))[0]


def _shrunk(images: Iterable[np.ndarray]) -> np.ndarray:
    packed: list[_Packed] = []
    shapes = set()
    for image in images:
        shapes.add(image.shape)
        if len(shapes) > 1 or image.ndim != 2:
            raise SpiError(f"Pattern image {len(packed) + 1} is in colour or of another size.")
        packed.append(_without_repeats(image))
    rows, cols = (_grid(packed, axis, side) for axis, side in enumerate(image.shape))
    if max(image.shape) <= _LARGEST_NATIVE_SIDE:
        rows, cols = map(np.arange, image.shape)
    dtypes = {cells.dtype for *_, cells in packed}
    check_memory(2 * len(packed) * len(rows) * len(cols) * image.itemsize)
    stack = np.empty((len(packed), len(rows), len(cols)), np.result_type(*dtypes))
    for pattern, (tops, lefts, cells) in zip(stack, packed, strict=True):
        down, across = np.searchsorted(tops, rows, "right"), np.searchsorted(lefts, cols, "right")
        pattern[:] = cells.take(across - 1, axis=1)[down - 1]
    return stack


def _without_repeats(image: np.ndarray) -> _Packed:
    """Return where each run of equal rows and of equal columns starts, and one pixel of each."""
    tops = np.flatnonzero(np.r_[True, (image[1:] != image[:-1]).any(axis=1)])
    image = image[tops]
    lefts = np.flatnonzero(np.r_[True, (image[:, 1:] != image[:, :-1]).any(axis=0)])
    return tops, lefts, image[:, lefts]


def _grid(packed: list[_Packed], axis: int, side: int) -> np.ndarray:
    """Return where each of the pattern's own pixels starts along an axis, without a black frame."""
    edges = np.unique(np.concatenate([[side], *(entry[axis] for entry in packed)]))
    lit_first, lit_last = (
        any(cells.take(end, axis).any() for *_, cells in packed) for end in (0, -1)
    )
    if len(edges) > 3:
        edges = edges[int(not lit_first) : len(edges) - (not lit_last)]
    return np.arange(edges[0], edges[-1], np.gcd.reduce(np.diff(edges)))
