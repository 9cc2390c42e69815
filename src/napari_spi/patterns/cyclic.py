"""Cyclic S-matrices: every pattern is the first one, read row by row and shifted to the left.

The three constructions are those of Harwit and Sloane, Hadamard Transform Optics (1979).
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from napari_spi.errors import SpiError
from napari_spi.patterns.operators import Array, library_of
from napari_spi.patterns.transforms import TransformOperator

_LARGEST_RADIX = 257  # with this prime factor, an FFT is still quicker than at twice the length


def _is_prime(number: int) -> bool:
    return number > 1 and all(number % factor for factor in range(2, math.isqrt(number) + 1))


def _legendre(prime: int) -> np.ndarray:
    """Return 0 for 0, +1 for each square modulo `prime`, and −1 for the other numbers below it."""
    symbols = np.full(prime, -1)
    symbols[np.arange(prime, dtype=np.int64) ** 2 % prime] = 1
    symbols[0] = 0
    return symbols


def _maximal_length(count: int) -> np.ndarray:
    from scipy.signal import max_len_seq

    return max_len_seq(count.bit_length())[0]


def _twin_prime(count: int) -> np.ndarray:
    first, second = (np.resize(_legendre(math.isqrt(count + 1) + d), count) for d in (-1, 1))
    return (first != second) & (second != 0)


def _is_twin_product(count: int) -> bool:
    middle = math.isqrt(count + 1)
    return middle**2 == count + 1 and _is_prime(middle - 1) and _is_prime(middle + 1)


# Whether each exists for a number of pixels, and its first row.
CONSTRUCTIONS: dict[str, tuple[Callable[[int], bool], Callable[[int], np.ndarray]]] = {
    "maximal-length": (lambda n: n > 1 and (n + 1).bit_count() == 1, _maximal_length),
    "twin-prime": (_is_twin_product, _twin_prime),
    "quadratic-residue": (lambda n: n % 4 == 3 and _is_prime(n), lambda n: _legendre(n) >= 0),
}


def constructions_for(count: int) -> tuple[str, ...]:
    return tuple(name for name, (exists, _) in CONSTRUCTIONS.items() if exists(count))


def first_row(shape: tuple[int, int], construction: str | None) -> tuple[str, np.ndarray]:
    """Return the name of a construction, by default the first that fits, and its row of 0 and 1."""
    count = shape[0] * shape[1]
    wanted = [construction] if construction else list(CONSTRUCTIONS)
    for name in wanted:
        exists, build = CONSTRUCTIONS[name]
        if exists(count):
            return name, build(count).astype(np.int8)

    def distance(other: tuple[int, int]) -> float:
        return float(np.abs(np.log(np.divide(other, shape))).sum())

    near = sorted(_shapes_near(count, wanted), key=distance)[:3]
    raise SpiError(
        f"There is no {construction or 'cyclic'} S-matrix for {shape[0]}×{shape[1]} pixels: their "
        "number must be 2ᵏ − 1, the product of twin primes, or a prime of the form 4k + 3. The "
        f"nearest sizes are {', '.join(f'{rows}×{cols}' for rows, cols in near)}."
    )


def _shapes_near(count: int, constructions: list[str]) -> Iterator[tuple[int, int]]:
    root = math.isqrt(count)
    counts = {2**bits - 1 for bits in range(2, 21)} | {*range(max(count - 40, 3), count + 40)}
    counts |= {middle**2 - 1 for middle in range(max(root // 2, 2), 2 * root + 3)}
    for total in sorted(counts):
        if any(CONSTRUCTIONS[name][0](total) for name in constructions):
            sides = np.arange(1, 1025)
            fitting = sides[(total % sides == 0) & (total // sides <= 1024)]
            yield from ((side, total // side) for side in fitting.tolist())


def is_s_row(sequence: np.ndarray) -> bool:
    """Whether `sequence` has two levels, and overlaps alike with each of its shifts."""
    if len(sequence) < 3 or set(np.unique(sequence).tolist()) not in ({0, 1}, {-1, 1}):
        return False
    spectrum = np.abs(np.fft.rfft(sequence.astype(np.float64)))
    return bool(spectrum[1] > 0.1 and np.ptp(spectrum[1:]) < 1e-6 * spectrum[1])


class CyclicOperator(TransformOperator):
    """A circular correlation by FFT. A·Aᵀ is a multiple of the identity, plus a constant."""

    def __init__(self, shape: tuple[int, int], shifts: np.ndarray, sequence: np.ndarray) -> None:
        from scipy.fft import next_fast_len

        count, sequence = len(sequence), sequence.astype(np.float64)
        self._overlap = float(sequence @ np.roll(sequence, 1))
        self.gain = float(sequence @ sequence) - self._overlap
        super().__init__(shape, shifts, count, self.gain)
        # If the number of pixels has large factors, correlate with two periods at a quick length.
        # It has none if it divides a power of the product of all the small numbers.
        smooth = pow(math.factorial(_LARGEST_RADIX), count.bit_length(), count) == 0
        self._length = count if smooth else next_fast_len(2 * count - 1, real=True)
        self._mean = float(sequence.mean())  # kept apart, since it would swamp the rest
        self._spectrum = np.fft.rfft(np.tile(sequence - self._mean, 2)[:-1], self._length)

    def forward(self, image: Array) -> Array:
        return self._pick(self._correlated(image.reshape(-1, self._size)).T, image.shape[:-3])

    def adjoint(self, signals: Array) -> Array:
        image = self._correlated(self._place(signals).T)  # the whole matrix is symmetric
        return image.reshape(*signals.shape[:-1], *self.image_shape)

    def solve_gram(self, signals: Array, ridge: Any, guess: Any = None) -> Array:
        """By the formula of Sherman and Morrison."""
        weights = 1 / (self._constant("_gram", signals) + ridge)
        total = weights.sum(-1)[..., None]
        mean = (signals * weights).sum(-1)[..., None] / total
        return weights * (signals - mean + mean / (1 + self._overlap * total))

    def _correlated(self, rows: Any) -> Any:
        fft, total = library_of(rows).fft, rows.sum(-1)[:, None]
        spectrum = fft.rfft(rows, self._length, -1, "ortho").conj()
        spectrum = spectrum * self._constant("_spectrum", spectrum)
        return fft.irfft(spectrum, self._length, -1, "ortho")[:, : self._size] + self._mean * total
