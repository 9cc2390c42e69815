"""A sequence of patterns, as shown."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from napari_spi.errors import SpiError, finite_array, frozen_copy
from napari_spi.patterns import orders, transforms
from napari_spi.patterns.bayer import Bayer
from napari_spi.patterns.operators import BayerOperator, DenseOperator, Operator

MAX_SIDE = 1024
MAX_STACK_VALUES = 2**28  # a full set of 128×128 patterns; 1 GiB as float32

Size = int | tuple[int, int]
Family = Literal["hadamard", "fourier", "dense"]


@dataclass(frozen=True, eq=False)
class Patterns:
    """What was shown, in the order shown. Build one with a class method; slice it like a list.

    Parameters
    ----------
    family, shape
        "hadamard", "fourier" or "dense", and the (rows, cols) of one pattern.
    table
        One entry per pattern: a Walsh index (u, v); a frequency and phase (u, v, 0 for cosine or
        1 for sine); or, for a dense set, the pattern itself.
    bayer, order
        The colour mosaic over the patterns, if any, and a name that serves only for display.

    Examples
    --------
    >>> spi.Patterns.hadamard(8)[:3]
    <3 hadamard patterns of 8×8, star order>
    """

    family: Family
    shape: tuple[int, int]
    table: np.ndarray
    bayer: Bayer | None = None
    order: str = "custom"

    def __post_init__(self) -> None:
        shape = _checked_shape(self.shape, self.family)
        table = finite_array(self.table, "patterns")
        if self.family == "dense":
            _check_stack_size(len(table), shape)
            if table.shape[1:] != shape:
                raise SpiError(f"The patterns have shape {table.shape[1:]}, not {shape}.")
            table = frozen_copy(table, np.int8 if table.dtype == bool else None)
        else:
            table = _checked_indices(table, shape, self.family)
        if self.bayer and any(side % (2 * self.bayer.cell) for side in shape):
            raise SpiError(
                f"Bayer cells of {self.bayer.cell} pixels need sides that are "
                f"multiples of {2 * self.bayer.cell}, not {shape[0]}×{shape[1]}."
            )
        vars(self).update(shape=shape, table=table)

    @classmethod
    def hadamard(
        cls,
        size: Size,
        rate: float = 1.0,
        order: str | None = None,
        *,
        indices: ArrayLike | None = None,
        bayer: int | Bayer | None = None,
        seed: int = 0,
    ) -> Self:
        """Return the first round(rate·pixels) ±1 Hadamard patterns of an order.

        Parameters
        ----------
        size, rate
            The side or (rows, cols), powers of two; and patterns per pixel, above 0 and up to 1.
        order, seed
            One of `orders.KNOWN_ORDERS`; by default "star", or "colour" with Bayer cells of 1.
            Only "random" uses the seed.
        indices
            Walsh indices (M, 2) as shown, instead of `rate` and `order`.
        bayer
            The cell size of an RGGB mosaic, or any `Bayer`.

        Returns
        -------
        Patterns
            Index (u, v) is W[u, r]·W[v, c], where row u of the Walsh matrix W changes sign u times.

        Examples
        --------
        >>> spi.Patterns.hadamard(4, rate=0.25, order="zigzag").indices.tolist()
        [[0, 0], [0, 1], [1, 0], [2, 0]]
        """
        shape, mosaic = _checked_shape(size, "hadamard"), _mosaic(bayer)
        if indices is not None:
            return cls("hadamard", shape, _given_indices(indices, rate, order), mosaic)
        order = order or ("colour" if mosaic and mosaic.cell == 1 else orders.DEFAULT_ORDER)
        table = orders.ordered_indices(order, shape, checked_seed(seed) * (order == "random"))
        return cls("hadamard", shape, table[: pattern_count(rate, shape)], mosaic, order)

    @classmethod
    def fourier(
        cls,
        size: Size,
        rate: float = 1.0,
        *,
        indices: ArrayLike | None = None,
        bayer: int | Bayer | None = None,
    ) -> Self:
        """Return cosines and sines of 2π(u·r / rows + v·c / cols), lowest frequencies first.

        Parameters
        ----------
        size, rate, indices, bayer
            As for `hadamard`, but any side will do, and `indices` are (M, 3).

        Returns
        -------
        Patterns
            From −1 to 1, each with the index (u, v, 0 for cosine or 1 for sine).

        Examples
        --------
        >>> spi.Patterns.fourier(10, rate=0.03).indices.tolist()
        [[0, 0, 0], [0, 1, 0], [0, 1, 1]]
        """
        shape = _checked_shape(size, "fourier")
        if indices is not None:
            return cls("fourier", shape, _given_indices(indices, rate), _mosaic(bayer))
        table = transforms.fourier_indices(shape)[: pattern_count(rate, shape)]
        return cls("fourier", shape, table, _mosaic(bayer), "circular")

    @classmethod
    def random(
        cls, size: Size, rate: float = 1.0, *, seed: int = 0, bayer: int | Bayer | None = None
    ) -> Self:
        """Return patterns whose pixels are +1 or −1 at random.

        Parameters
        ----------
        size, rate, seed, bayer
            As for `hadamard`, but any side will do, up to 2²⁸ values in all.

        Returns
        -------
        Patterns
            A dense set; the same seed gives the same one on every machine.

        Examples
        --------
        >>> spi.Patterns.random((10, 20), rate=0.1, seed=3)
        <20 dense patterns of 10×20, random order>
        """
        shape = _checked_shape(size, "dense")
        count = pattern_count(rate, shape)
        _check_stack_size(count, shape)
        values = count * shape[0] * shape[1]
        words = np.random.PCG64(checked_seed(seed)).random_raw(values // 64 + 1).astype("<u8")
        bits = np.unpackbits(words.view(np.uint8), count=values).view(np.int8)
        return cls("dense", shape, (2 * bits - 1).reshape(count, *shape), _mosaic(bayer), "random")

    @classmethod
    def from_array(cls, stack: ArrayLike, *, bayer: int | Bayer | None = None) -> Self:
        """Return a user's own patterns.

        Parameters
        ----------
        stack, bayer
            (M, rows, cols) with any real values, up to 2²⁸ in all; a mosaic as for `hadamard`.

        Returns
        -------
        Patterns
            A dense set that holds a read-only copy of `stack`.

        Examples
        --------
        >>> spi.Patterns.from_array(np.eye(16).reshape(16, 4, 4)).rate
        1.0
        """
        table = finite_array(stack, "patterns")
        if table.ndim != 3:
            raise SpiError(f"Patterns must have the shape (count, rows, cols), not {table.shape}.")
        if not table.any():
            raise SpiError("The patterns are all zero, so they measure nothing.")
        return cls("dense", table.shape[1:], table, _mosaic(bayer))

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, which: int | slice | np.ndarray) -> Self:
        return replace(self, table=self.table[[which] if isinstance(which, Integral) else which])

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Patterns)
            and (self.family, self.shape, self.bayer) == (other.family, other.shape, other.bayer)
            and np.array_equal(self.table, other.table)
        )

    def __repr__(self) -> str:
        colour = f", {self.bayer}" if self.bayer else ""
        size = f"{self.shape[0]}×{self.shape[1]}"
        return f"<{len(self)} {self.family} patterns of {size}, {self.order} order{colour}>"

    @property
    def indices(self) -> np.ndarray | None:
        """The Walsh or Fourier indices as shown; None for a dense set."""
        return None if self.family == "dense" else self.table

    @property
    def pixels(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def rate(self) -> float:
        """Patterns per pixel."""
        return len(self) / self.pixels

    @cached_property
    def sequencies(self) -> np.ndarray | None:
        """(M, 2): each pattern's sign changes down and across; None if patterns have no scale."""
        if self.family == "dense":
            return None
        return np.abs(self.table[:, :2]) * (2 if self.family == "fourier" else 1)

    @cached_property
    def fineness(self) -> np.ndarray:
        """(M,): each pattern's rank from coarse, 0, to fine, below 1."""
        if self.sequencies is None:
            return np.where(self.all_on, 0, 0.99)
        u, v = np.abs(self.table[:, :2].T)
        return np.argsort(np.argsort((u + 1) * (v + 1) + u**2 + v**2, kind="stable")) / len(u)

    @cached_property
    def levels(self) -> tuple[float, float]:
        """The lowest and the highest value that a pixel of a pattern takes."""
        if self.family == "dense":
            return float(self.table.min()), float(self.table.max())
        return -1.0, 1.0

    @property
    def has_fast_inverse(self) -> bool:
        """Whether `operator.pinv` needs no factorisation that could take seconds."""
        return self.family != "dense" or len(self) <= 1024

    @cached_property
    def orthogonal(self) -> bool:
        """Whether the patterns are uncorrelated. A dense set is judged by its last few."""
        if self.family != "dense":
            return True
        products = np.abs(np.cov(self.table[-20:].reshape(-1, self.pixels).astype(np.float64)))
        return bool(np.triu(np.atleast_2d(products), 1).max() < 1e-3 * products.max())

    @cached_property
    def all_on(self) -> np.ndarray:
        """Which patterns light every pixel alike, as booleans (M,)."""
        flat = self.table.reshape(len(self), -1)
        if self.family == "dense":
            lowest = flat.min(axis=1)
            return (lowest > 0) & (lowest == flat.max(axis=1))
        return np.count_nonzero(flat, axis=1) == 0

    @cached_property
    def operator(self) -> Operator:
        """The forward operator A."""
        grey: Operator
        if self.family == "hadamard":
            grey = transforms.HadamardOperator(self.shape, self.table)
        elif self.family == "fourier":
            grey = transforms.FourierOperator(self.shape, self.table)
        else:
            grey = DenseOperator(self.table)
        return BayerOperator(grey, self.bayer.mask(self.shape)) if self.bayer else grey

    @cached_property
    def sums(self) -> np.ndarray:
        """A·1, the signals (M,) of a uniform scene of level 1."""
        if self.family == "dense":
            return self.table.sum(axis=(1, 2), dtype=np.float64)
        return self.all_on * float(self.pixels)

    def mean_level(self, signals: np.ndarray) -> np.ndarray:
        """Return the uniform level that best explains `signals` (..., M); 0 if none is seen."""
        return signals @ self.sums / (self.sums @ self.sums or 1)

    def without_level(self, signals: np.ndarray, level: np.ndarray | None = None) -> np.ndarray:
        """Return `signals` (..., M) less those of a uniform `level`, by default `mean_level`."""
        level = self.mean_level(signals) if level is None else level
        return signals - level[..., None] * self.sums

    @cached_property
    def coarse_share(self) -> float:
        """How much of a scene's coarsest structure the patterns see directly, from 0 to 1."""
        if self.family == "dense":
            waves = [np.cos(np.linspace(0, 3 * np.pi, side)) for side in self.shape]
            image = np.add.outer(*waves) + np.outer(*waves)
            image = np.broadcast_to(image - image.mean(), self.operator.image_shape).astype("f4")
            seen = self.operator.pinv(self.operator.forward(image))
            return float(np.vdot(seen, image) / (np.vdot(image, image) or 1)) * len(image)
        coarsest = self.table[(np.abs(self.table[:, :2]) < 4).all(axis=1)]
        return min(1.0, len(coarsest) / min(16, len(self)))

    def less_complements(self) -> Self:
        """Return each pattern less its complement, which patterns of both signs are already."""
        low, high = self.levels
        return self if low < 0 else replace(self, table=2 * self.table.astype(np.float32) - high)

    def as_light(self) -> Self | None:
        """Return the patterns as a modulator shows them, from 0 up; None for a fast transform."""
        if self.family != "dense":
            return None
        low, high = self.levels
        if low >= 0:
            return self
        return replace(self, table=(self.table.astype(np.float32) + max(high, -low)) / 2)

    def digest(self, salt: str = "") -> str:
        """Return a hash of what the patterns show, whatever their name or type of number."""
        digest = hashlib.sha256(f"{salt}{self.family}{self.shape}{self.bayer}".encode())
        for first in range(0, len(self), 256):
            digest.update(self.table[first : first + 256].astype(np.float32).tobytes())
        return digest.hexdigest()

    def to_array(self) -> np.ndarray:
        """Return the value of every pixel of every pattern.

        Returns
        -------
        numpy.ndarray
            (M, rows, cols), or (M, rows, cols, 3) when Bayer-coded.

        Examples
        --------
        >>> spi.Patterns.hadamard(2, indices=[(0, 1)]).to_array().tolist()
        [[[1, -1], [1, -1]]]
        """
        _check_stack_size(len(self), self.shape)
        (rows, cols), stack = self.shape, self.table
        if self.family == "hadamard":
            u, v = self.table.T
            stack = orders.walsh_matrix(rows)[u, :, None] * orders.walsh_matrix(cols)[v, None, :]
        elif self.family == "fourier":
            stack = transforms.fourier_stack(self.shape, self.table)
        if self.bayer:
            return stack[..., None] * np.moveaxis(self.bayer.mask(self.shape), 0, -1)
        return stack


def pattern_count(rate: float, shape: tuple[int, int]) -> int:
    """Return the number of patterns that a sampling rate stands for."""
    if not isinstance(rate, Real) or not 0 < rate <= 1:
        raise SpiError(f"The rate must be above 0 and at most 1 (0.1 means 10 %), not {rate}.")
    count = round(rate * shape[0] * shape[1])
    if count == 0:
        raise SpiError(f"A rate of {rate} gives no pattern at all for {shape[0]}×{shape[1]}.")
    return count


def checked_seed(seed: int) -> int:
    if not isinstance(seed, Integral) or seed < 0:
        raise SpiError(f"The seed must be a whole number from 0 up, not {seed}.")
    return seed


def _mosaic(bayer: int | Bayer | None) -> Bayer | None:
    return bayer if bayer is None or isinstance(bayer, Bayer) else Bayer(bayer)


def _given_indices(indices: ArrayLike, rate: float, order: str | None = None) -> np.ndarray:
    if order is not None or rate != 1:
        raise SpiError("Give either indices, or an order and a rate, but not both.")
    return finite_array(indices, "indices")


def _checked_shape(size: Size, family: str) -> tuple[int, int]:
    if family not in ("hadamard", "fourier", "dense"):
        raise SpiError(f"There is no pattern family {family!r}.")
    sides = np.repeat(size, 2) if np.ndim(size) == 0 else np.asarray(size)
    if sides.shape != (2,) or sides.dtype.kind not in "iu" or sides.min() < 1:
        raise SpiError(f"The size must be a positive whole number or (rows, cols), not {size}.")
    rows, cols = sides.tolist()
    if max(rows, cols) > MAX_SIDE:
        raise SpiError(f"Patterns go up to {MAX_SIDE} pixels a side, not {rows}×{cols}.")
    if family == "hadamard" and (rows.bit_count(), cols.bit_count()) != (1, 1):
        raise SpiError(
            f"Each side of a Hadamard pattern must be a power of two, such as 32, 64 or 128, "
            f"not {rows}×{cols}."
        )
    return rows, cols


def _checked_indices(table: np.ndarray, shape: tuple[int, int], family: str) -> np.ndarray:
    width = 2 if family == "hadamard" else 3
    if table.shape[1:] != (width,) or (table.dtype.kind == "f" and (table % 1).any()):
        raise SpiError(f"{family.title()} indices must be whole numbers of shape (count, {width}).")
    low = (0, 0) if family == "hadamard" else (1 - shape[0], 1 - shape[1], 0)
    outside = (table < low) | (table >= (*shape, 2)[:width])
    if outside.any():
        first = int(outside.argmax()) // width
        raise SpiError(
            f"Index {table[first].tolist()} of pattern {first} lies outside "
            f"a {shape[0]}×{shape[1]} image."
        )
    return frozen_copy(table, np.int64)


def _check_stack_size(count: int, shape: tuple[int, int]) -> None:
    most = MAX_STACK_VALUES // (shape[0] * shape[1])
    if count > most:
        raise SpiError(
            f"At most {most} patterns of {shape[0]}×{shape[1]} can be held as an array, "
            f"not {count}; use fewer, smaller or Hadamard patterns."
        )
