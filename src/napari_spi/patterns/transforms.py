"""Hadamard, Fourier, cosine and point patterns as fast transforms, with no matrix."""

from typing import Any

import numpy as np

from napari_spi.patterns.operators import Array, Operator, library_of, serial_product
from napari_spi.patterns.orders import natural_number, sylvester_matrix

_BITS_PER_FACTOR = 4
_FFT_COST = 90  # real multiplications per pixel that a matrix product does in the time of an FFT


class TransformOperator(Operator):
    """Picks entries from an orthogonal transform of the image, so that A·Aᵀ is diagonal."""

    def __init__(
        self, shape: tuple[int, int], entries: np.ndarray, size: int, energy: np.ndarray | float
    ) -> None:
        self.image_shape = (1, *shape)
        self._entries = entries.astype(np.intp)
        self._size = size
        showings = np.bincount(self._entries)[self._entries]
        self._repeats = bool(showings.max() > 1)
        self._gram = energy * showings.astype(np.float64)
        self._energy = energy
        self.is_complete = len(entries) == shape[0] * shape[1] and not self._repeats

    @property
    def norms(self) -> np.ndarray | float:
        return self._energy

    @property
    def distinct(self) -> np.ndarray | None:
        return np.sort(np.unique(self._entries, return_index=True)[1]) if self._repeats else None

    def solve_gram(self, signals: Array, ridge: Any, guess: Any = None) -> Array:
        return signals / (self._constant("_gram", signals) + ridge)

    def _pick(self, transform: Any, batch: tuple[int, ...]) -> Any:
        """Return the signals (*batch, M) in a transform (size, images)."""
        entries = self._constant("_entries", transform)
        if isinstance(transform, np.ndarray):
            return transform.take(entries, axis=0).T.reshape(*batch, len(entries))
        return transform.index_select(0, entries).T.reshape(*batch, len(entries))

    def _place(self, signals: Any) -> Any:
        """The adjoint of `_pick`."""
        entries = self._constant("_entries", signals)
        columns = signals.reshape(-1, len(entries)).T
        shape = (self._size, columns.shape[1])
        if not isinstance(signals, np.ndarray):
            return signals.new_zeros(shape).index_add(0, entries, columns)
        transform = np.zeros(shape, signals.dtype)
        if self._repeats:
            np.add.at(transform, entries, columns)
        elif shape[1] == 1:  # several times quicker
            transform[:, 0][entries] = columns[:, 0]
        else:
            transform[entries] = columns
        return transform


class HadamardOperator(TransformOperator):
    """Entries (u, v) of W·x·Wᵀ, by a fast transform.

    The Sylvester matrix over all pixels is a Kronecker product of small ones, one for each few bits
    of a pixel's number. Each is applied as one matrix product, with only the rows that are in use.
    """

    def __init__(self, shape: tuple[int, int], indices: np.ndarray) -> None:
        (rows, cols), (u, v) = shape, indices.T
        number = natural_number(u, v, rows, cols)
        bits = (rows * cols).bit_length() - 1
        self._factors: list[np.ndarray] = []
        entries, size = np.zeros_like(number), 1
        for group in np.array_split(range(bits), max(1, -(-bits // _BITS_PER_FACTOR))):
            number, digit = np.divmod(number, 1 << len(group))
            used, position = np.unique(digit, return_inverse=True)
            self._factors.append(sylvester_matrix(1 << len(group))[used])
            entries += position * size
            size *= len(used)
        self.gain = float(rows * cols)
        super().__init__(shape, entries, size, self.gain)

    def forward(self, image: Array) -> Array:
        transform = image
        for factor in self._constant("_factors", image):  # each moves the last axis to the front
            transform = serial_product(factor, transform.reshape(-1, factor.shape[1]).T)
        return self._pick(transform.reshape(self._size, -1), image.shape[:-3])

    def adjoint(self, signals: Array) -> Array:
        image = self._place(signals)
        for factor in reversed(self._constant("_factors", signals)):
            image = serial_product(image.reshape(len(factor), -1).T, factor)
        return image.reshape(*signals.shape[:-1], *self.image_shape)


class FourierOperator(TransformOperator):
    """Sums of the image times cos θ or sin θ, with θ = 2π(u·r / rows + v·c / cols).

    A real FFT runs along the rows, and a complex one down only the columns that are in use. Both
    are orthonormal, since NumPy's unscaled ones would work in double precision. Where few
    frequencies are in use, two products with just their rows of the DFT matrix are quicker.
    """

    def __init__(self, shape: tuple[int, int], indices: np.ndarray) -> None:
        (rows, cols), (u, v, sine) = shape, indices.T
        # Opposite frequencies are one pattern, up to the sign of the sine; some sines are all zero.
        frequency, opposite = v % cols * rows + u % rows, -v % cols * rows + -u % rows
        v, u = np.divmod(np.minimum(frequency, opposite), rows)
        self._width, (down, place) = int(v.max()) + 1, np.unique(u, return_inverse=True)
        self._direct = 2 * self._width * (1 + 2 * len(down) / cols) <= _FFT_COST
        self._height, u = (len(down), place) if self._direct else (rows, u)
        self.gain = rows * cols / 2
        energy, size = self.gain * (1 + (frequency == opposite)), 2 * self._height * self._width
        super().__init__(shape, 2 * (u * self._width + v) + sine, size, energy)
        self._scale = self._adjoint_scale = np.where(sine, np.sign(frequency - opposite), 1.0)
        if self._direct:
            self._down = np.exp(-2j * np.pi / rows * np.outer(down, np.arange(rows)))
            self._up = self._down.conj().T
            across = np.exp(-2j * np.pi / cols * np.outer(np.arange(cols), np.arange(self._width)))
            self._across = across.view(np.float64)
        else:
            self._scale = self._scale * np.sqrt(rows * cols)
            # The inverse real FFT counts each column twice, unless it is its own opposite.
            self._adjoint_scale = self._scale / np.where(2 * v % cols, 2, 1)

    def forward(self, image: Array) -> Array:
        fft, (_, rows, cols) = library_of(image).fft, self.image_shape
        if self._direct:
            half = _as_complex(image.reshape(-1, cols) @ self._constant("_across", image))
            spectrum = self._constant("_down", half) @ half.reshape(-1, rows, self._width)
        else:
            half = fft.rfft(image, None, -1, "ortho")[..., : self._width]
            spectrum = fft.fft(half, None, -2, "ortho")
        transform = _as_real(spectrum).reshape(-1, self._size)
        return self._pick(transform.T, image.shape[:-3]) * self._constant("_scale", transform)

    def adjoint(self, signals: Array) -> Array:
        library, (_, rows, cols) = library_of(signals), self.image_shape
        transform = self._place(signals * self._constant("_adjoint_scale", signals))
        spectrum = _as_complex(transform.T).reshape(-1, self._height, self._width)
        if self._direct:
            half = _as_real(self._constant("_up", spectrum) @ spectrum)
            image = half.reshape(-1, 2 * self._width) @ self._constant("_across", half).T
        else:
            # NumPy's own padding with zeros would halve the speed of its FFT.
            shape = (len(spectrum), rows, cols // 2 + 1)
            padded = library.zeros(shape, dtype=spectrum.dtype, device=spectrum.device)
            padded[..., : self._width] = library.fft.ifft(spectrum, None, -2, "ortho")
            image = library.fft.irfft(padded, cols, -1, "ortho")
        return image.reshape(*signals.shape[:-1], *self.image_shape)


def _as_complex(pairs: Any) -> Any:
    """Return the numbers whose real and imaginary parts alternate along the last axis."""
    if isinstance(pairs, np.ndarray):
        return np.ascontiguousarray(pairs).view(np.result_type(pairs, np.complex64))
    return library_of(pairs).complex(pairs[..., ::2], pairs[..., 1::2])


def _as_real(numbers: Any) -> Any:
    """The inverse of `_as_complex`."""
    if isinstance(numbers, np.ndarray):
        return np.ascontiguousarray(numbers).view(numbers.real.dtype)
    return library_of(numbers).view_as_real(numbers).flatten(-2)


class CosineOperator(TransformOperator):
    """Entries (u, v) of the DCT-II, as two matrix products with only the cosines in use."""

    def __init__(self, shape: tuple[int, int], indices: np.ndarray) -> None:
        (down, u), (across, v) = (np.unique(index, return_inverse=True) for index in indices.T)
        self._factors = [cosines(down, shape[0]), cosines(across, shape[1])]
        energy = np.prod(np.divide(shape, np.where(indices, 2, 1)), axis=1)
        self.gain = float(np.median(energy))
        super().__init__(shape, u * len(across) + v, len(down) * len(across), energy)

    def forward(self, image: Array) -> Array:
        down, across = self._constant("_factors", image)
        half = image.reshape(-1, across.shape[1]) @ across.T
        transform = down @ half.reshape(-1, down.shape[1], len(across))
        return self._pick(transform.reshape(-1, self._size).T, image.shape[:-3])

    def adjoint(self, signals: Array) -> Array:
        down, across = self._constant("_factors", signals)
        half = self._place(signals).reshape(len(down), -1).T @ down
        image = half.reshape(len(across), -1).T @ across
        return image.reshape(*signals.shape[:-1], *self.image_shape)


class ScanOperator(TransformOperator):
    """Picks the pixels (r, c)."""

    gain = 1.0

    def __init__(self, shape: tuple[int, int], indices: np.ndarray) -> None:
        super().__init__(shape, indices @ (shape[1], 1), shape[0] * shape[1], 1.0)

    def forward(self, image: Array) -> Array:
        return self._pick(image.reshape(-1, self._size).T, image.shape[:-3])

    def adjoint(self, signals: Array) -> Array:
        return self._place(signals).T.reshape(*signals.shape[:-1], *self.image_shape)


def cosines(changes: np.ndarray, side: int) -> np.ndarray:
    """Return the rows (count, side) of the DCT-II with so many sign changes, at a height of 1."""
    return np.cos(np.outer(changes * (np.pi / side), np.arange(side) + 0.5))


def fourier_stack(shape: tuple[int, int], waves: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """Return cos(θ + phase), (M, rows, cols), for the `waves` (u, v)."""
    (rows, cols), (u, v) = shape, waves.T[:, :, None]
    down = 2 * np.pi * u * np.arange(rows) / rows + phases[:, None]
    across = 2 * np.pi * v * np.arange(cols) / cols
    # cos(a + b) = cos a·cos b − sin a·sin b, which spares a cosine for every pixel.
    left = np.stack([np.cos(down), -np.sin(down)], axis=2, dtype=np.float32)
    stack = left @ np.stack([np.cos(across), np.sin(across)], axis=1, dtype=np.float32)
    return stack.clip(-1, 1, out=stack)
