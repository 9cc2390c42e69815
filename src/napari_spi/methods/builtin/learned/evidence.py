"""What the networks are told about a batch of measurements, whatever their patterns."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from napari_spi.methods.base import Problem
from napari_spi.methods.variation import edges_per_signal, typical_signal
from napari_spi.patterns.operators import (
    Array,
    Operator,
    converted,
    library_of,
    turned,
    turned_coverage,
)
from napari_spi.patterns.tiles import FUNCTIONS, SIDE

_PROBE_CELLS = (1, 2, 4, 8)
FACTS = 10 + 2 * len(_PROBE_CELLS)
SEEN = 6  # the fact that says how much of single pixels the patterns see
IMAGE_SPREAD = 0.3  # the standard deviation of an image in 0–1
_NO_FLOOR = -100.0  # stands for no light in an image that may have either sign
_FLOOR_MARGIN = 3
_ROUNDING = 1e-6  # the noise of single precision, which a near-singular pattern set would amplify
_COVERAGES: WeakKeyDictionary[Operator, np.ndarray] = WeakKeyDictionary()  # each batch asks again


class Group(NamedTuple):
    """The signals of images that share their patterns."""

    operator: Operator
    signals: Any  # (images, M)
    noise: Any  # per pixel: (images, 1), or (images, M) if it differs between signals
    hidden: Any  # weights that interpolate the colours behind a mosaic, or None
    reach: int  # of that interpolation, in pixels
    view: int = 0

    def step(self, images: Any, error: Any) -> Any:
        residual = self.signals - self.operator.forward(mirror(images, self.view, back=True))
        change = self.operator.pinv(residual, (self.noise / error[:, None]) ** 2)
        if self.hidden is not None:  # which changes no signal
            change = change + self.hidden * _box_sums(change, self.reach)
        return mirror(change, self.view)


class Evidence(NamedTuple):
    """Arrays or tensors. Images are (batch, channels, rows, cols), in about 0–1."""

    start: Any  # the least-norm images
    rough: Any  # the total-variation images
    zero: Any  # (batch,): the value that stands for no light
    noise: Any  # (batch,): the usual noise per pixel
    facts: Any  # (batch, FACTS): how noisy and how densely sampled each measurement is
    coverage: Any  # (batch, 16, rows / 4, cols / 4): ±1 where tiles are measured or not; else 0
    groups: tuple[Group, ...]

    @classmethod
    def of(cls, problem: Problem, rough: np.ndarray) -> Self:
        patterns, hidden, reach = problem.patterns, None, 0
        signals, each = problem.signals, problem.noise[:, None]
        if problem.uneven and patterns.orthogonal and problem.operator.modes is None:
            signals, each = problem.uneven
        if patterns.bayer:
            seen, reach = patterns.bayer.mask(patterns.shape).astype("f4"), patterns.bayer.cell
            hidden = (1 - seen) / _box_sums(seen, reach)
        zero = np.full(len(rough), _NO_FLOOR)
        if problem.zero is not None:  # a real rig's black is uneven, and shows it by going below
            darkest = np.quantile(rough[..., ::3, :], 0.1, axis=(1, 2, 3))
            zero = problem.zero - _FLOOR_MARGIN * (problem.zero - darkest).clip(0)
        group = Group(problem.operator, signals, each + _ROUNDING, hidden, reach)
        facts = _facts(problem, rough, each, zero)
        coverage = np.zeros((len(rough), FUNCTIONS, *(-(-n // SIDE) for n in patterns.shape)), "f4")
        if (local := problem.operator.local_coverage) is not None:
            coverage += 2 * local - 1
        return cls(problem.start, rough, zero, problem.noise, facts, coverage, (group,)).like(rough)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return one batch from several whose images have the same shape."""
        *arrays, groups = zip(*parts, strict=True)
        joined: list[Any] = [*map(np.concatenate, arrays), sum(groups, ())]
        return cls(*joined)

    def like(self, array: Any) -> Self:
        """Return the evidence in the library, precision and device of `array`."""

        def moved(values: Any) -> list[Any]:
            return [converted(v, array) if isinstance(v, np.ndarray) else v for v in values]

        groups = tuple(Group._make(moved(group)) for group in self.groups)
        return type(self)(*moved((*self[:-1], groups)))

    def viewed(self, view: int) -> Self:
        """Return the evidence for the images as `mirror` shows them."""
        start, rough = mirror(self.start, view), mirror(self.rough, view)
        groups = tuple(group._replace(view=view) for group in self.groups)
        coverage = turned_coverage(self.coverage, _orientation(view))
        return self._replace(start=start, rough=rough, coverage=coverage, groups=groups)

    def step(self, images: Any, error: Any) -> Any:
        """Return the Wiener step from `images`, which err by `error` (batch,), onto the signals."""
        steps, first = [], 0
        for group in self.groups:
            part = slice(first, first := first + len(group.signals))
            steps.append(group.step(images[part], error[part]))
        return library_of(images).concatenate(steps) if len(steps) > 1 else steps[0]

    @property
    def range(self) -> tuple[Any, Any]:
        """Each image's centre and span. A bead from scattered patterns can lie far above 1."""
        library = library_of(self.rough)
        low, high = (f(self.rough, (1, 2, 3)) for f in (library.amin, library.amax))
        return per_image((low + high) / 2), per_image((high - low).clip(min=1))


def per_image(values: Array) -> Array:
    return values.reshape(-1, 1, 1, 1)


def mirror(images: Any, view: int, back: bool = False) -> Any:
    """Return one of the eight flipped and transposed views of `images`, or go `back` from it."""
    transposed, down, across = _orientation(view)
    return turned(images, (True, across, down) if back and transposed else _orientation(view))


def _orientation(view: int) -> tuple[bool, bool, bool]:
    return view >= 4, view % 4 in (1, 3), view % 4 in (1, 2)


def _box_sums(images: Array, reach: int) -> Array:
    """Return the sum over the square that reaches so many pixels from each pixel."""
    for _ in range(2):
        sums = images * 1
        for shift in range(1, reach + 1):
            sums[..., shift:] += images[..., :-shift]
            sums[..., :-shift] += images[..., shift:]
        images = sums.swapaxes(-1, -2)
    return images


def _facts(problem: Problem, rough: np.ndarray, each: np.ndarray, zero: np.ndarray) -> np.ndarray:
    """New facts go last, since weights that do not know them take only the first few."""
    patterns, noise = problem.patterns, problem.noise
    typical = typical_signal(patterns, problem.signals)
    columns = [
        np.log(np.minimum(noise, IMAGE_SPREAD) + 0.003) / 2 + 2,
        np.minimum(noise, 2 * typical) / (typical + 1e-4),
        np.log(typical + 0.003) / 2 + 1.5,
        np.log(edges_per_signal(rough, patterns) + 0.2) - 1,
        np.log(np.clip(patterns.rate, 0.005, 1)) + 2.3,
        float(patterns.bayer is not None),
        *_coverage(problem.operator),
        np.mean(np.log((each + 1e-6) / (noise[:, None] + 1e-6)).clip(-3, 3), axis=1),
        np.tanh(8 * (rough.min(axis=(1, 2, 3)) - zero)),
        np.log(patterns.pixels) / 2 - 4,
        patterns.coarse_share,
    ]
    return np.stack(np.broadcast_arrays(*columns), axis=1)


def _coverage(operator: Operator) -> np.ndarray:
    """Return how much the patterns see of brightness, then of colour, at each scale of detail."""
    if operator in _COVERAGES:
        return _COVERAGES[operator]
    channels, rows, cols = operator.image_shape
    signs = np.random.default_rng(0).integers(0, 2, (rows, cols)).astype(np.float32) * 2 - 1
    blocks = [signs[np.arange(rows) // cell][:, np.arange(cols) // cell] for cell in _PROBE_CELLS]
    shares = np.zeros((2, len(blocks)))
    for n, tint in enumerate([[1]] if channels == 1 else [[1, 1, 1], [1, 0, -1]]):
        probes = np.stack(blocks)[:, None] * np.array(tint, np.float32)[:, None, None]
        seen = operator.pinv(operator.forward(probes))
        shares[n] = np.sqrt(np.mean(seen**2, axis=(1, 2, 3)) * channels)
    return _COVERAGES.setdefault(operator, 2 * shares.ravel() - 1)
