"""Haar wavelets with values from −1 to 1, indexed by their place (u, v) in Mallat's pyramid.

Each level pairs neighbouring blocks. Their sums go to the first half of an axis and their
differences, first block minus second, to the rest. An odd block at the end is carried up alone.
Where it meets a longer one, that one is dimmed, so that the patterns of any shape are orthogonal.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from napari_spi.patterns.operators import Array, library_of
from napari_spi.patterns.transforms import TransformOperator


def pyramid_shapes(shape: tuple[int, int]) -> list[tuple[int, int]]:
    """Return the number of blocks down and across at each level, from `shape` to (1, 1)."""
    shapes = [shape]
    while shapes[-1] != (1, 1):
        shapes.append((-(-shapes[-1][0] // 2), -(-shapes[-1][1] // 2)))
    return shapes


def levels_of(shape: tuple[int, int], indices: np.ndarray) -> np.ndarray:
    """Return each pattern's level, 0 for the finest. The all-on one belongs to the coarsest."""
    sides = np.array(pyramid_shapes(shape)[1:-1] or [(0, 0)]).T
    fits = (
        np.sum(np.arange(n)[:, None] < side, axis=1) for n, side in zip(shape, sides, strict=True)
    )
    return np.minimum(*(each[index] for each, index in zip(fits, indices.T, strict=True)))


def pyramid_order(shape: tuple[int, int]) -> np.ndarray:
    """Return every index, level by level: the block to the right, below, then the diagonal one."""
    table = np.indices(shape).reshape(2, -1).T
    level = levels_of(shape, table)
    below, right = (table >= np.array([*pyramid_shapes(shape)[1:], (1, 1)])[level]).T
    return table[np.lexsort([right, below, -level])]


def _profiles(side: int, level: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return along one axis where each pattern starts, turns negative and ends, and its height."""
    width = 1 << level
    sums = -(-side // (2 * width))
    differs = index >= sums
    start = (index - sums * differs) * 2 * width
    end = np.minimum(start + 2 * width, side)
    turn = np.where(differs, start + width, end)
    return start, turn, end, np.where(differs, (end - turn) / width, 1)


def _axes(shape: tuple[int, int], indices: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    level = levels_of(shape, indices)
    return (_profiles(side, level, index) for side, index in zip(shape, indices.T, strict=True))


def haar_norms(shape: tuple[int, int], indices: np.ndarray) -> np.ndarray:
    """Return the squared norm of each pattern."""
    down, across = ((b - a) * height**2 + c - b for a, b, c, height in _axes(shape, indices))
    return down * across


def haar_stack(shape: tuple[int, int], indices: np.ndarray) -> np.ndarray:
    lines = []
    for side, (start, turn, end, height) in zip(shape, _axes(shape, indices), strict=True):
        at = np.arange(side)[:, None]
        lines.append((np.where(at < turn, height, -1) * ((start <= at) & (at < end))).T)
    return np.multiply(lines[0][:, :, None], lines[1][:, None, :], dtype=np.float32)


class HaarOperator(TransformOperator):
    """The pyramid algorithm, without the differences that are finer than any pattern."""

    def __init__(self, shape: tuple[int, int], indices: np.ndarray) -> None:
        level, shapes = levels_of(shape, indices), pyramid_shapes(shape)
        self._shapes, self._finest = shapes[:-1] or shapes, int(level.min())
        sizes = [rows * cols * (n >= self._finest) for n, (rows, cols) in enumerate(self._shapes)]
        self._starts = np.r_[0, np.cumsum(sizes)]
        entries = self._starts[level] + indices[:, 0] * np.array(shapes)[level, 1] + indices[:, 1]
        # The height of the first block of each level's last difference, down and across.
        self._heights = [
            [
                min(1.0, side / 2**n - count // 2 * 2 + 1)
                for side, count in zip(shape, s, strict=True)
            ]
            for n, s in enumerate(self._shapes)
        ]
        norms = haar_norms(shape, indices)
        self.gain = float(1 / np.mean(1 / norms))
        super().__init__(shape, entries, int(self._starts[-1]), norms)

    def forward(self, image: Array) -> Array:
        sums, levels = image.reshape(-1, *self.image_shape[1:]), []
        for level, ((rows, cols), (down, across)) in enumerate(self._levels()):
            wanted = level >= self._finest
            both = _split(_split(sums, down, wanted).swapaxes(1, 2), across, wanted).swapaxes(1, 2)
            levels += [both.reshape(len(both), -1)] * wanted
            sums = both[:, : -(-rows // 2), : -(-cols // 2)]
        return self._pick(library_of(image).concatenate(levels, 1).T, image.shape[:-3])

    def adjoint(self, signals: Array) -> Array:
        transform = self._place(signals).T
        sums: Any = None
        for level, ((rows, cols), (down, across)) in reversed(list(enumerate(self._levels()))):
            if level >= self._finest:
                both = transform[:, self._starts[level] : self._starts[level + 1]]
                both = both.reshape(-1, rows, cols) * 1
                if sums is not None:
                    both[:, : sums.shape[1], : sums.shape[2]] = sums
                sums = both
            sums = _merged(_merged(sums.swapaxes(1, 2), cols, across).swapaxes(1, 2), rows, down)
        return sums.reshape(*signals.shape[:-1], *self.image_shape)

    def _levels(self) -> Iterator[tuple[tuple[int, int], list[float]]]:
        return zip(self._shapes, self._heights, strict=True)


def _split(blocks: Any, height: float, with_differences: bool) -> Any:
    """Return the sums of neighbours along axis 1, followed by their differences."""
    pairs = blocks.shape[1] // 2
    first, second = blocks[:, : 2 * pairs : 2], blocks[:, 1::2]
    parts = [first + second, blocks[:, 2 * pairs :]]
    if with_differences:
        parts.append(first - second)
        if height < 1:
            parts[-1][:, -1:] -= (1 - height) * first[:, -1:]
    return library_of(blocks).concatenate(parts, 1)


def _merged(parts: Any, count: int, height: float) -> Any:
    """The adjoint of `_split`, back to `count` blocks."""
    pairs, library = count // 2, library_of(parts)
    sums, differences = parts[:, : count - pairs], parts[:, count - pairs :]
    blocks = library.empty(
        (len(parts), count, parts.shape[2]), dtype=parts.dtype, device=parts.device
    )
    blocks[:, ::2], blocks[:, 1::2] = sums, sums[:, :pairs]
    if differences.shape[1]:
        blocks[:, : 2 * pairs : 2] += differences
        blocks[:, 1::2] -= differences
        if height < 1:
            blocks[:, 2 * pairs - 2] -= (1 - height) * differences[:, -1]
    return blocks
