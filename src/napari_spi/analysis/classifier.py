"""A classifier that is trained on painted labels: kernel ridge regression on spectral shapes.

It consists of its examples, and is fitted anew to the bands that a cube shares with them. So it
applies to other wavelength grids, and its file holds nothing but names and numbers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from napari_spi.analysis.angles import TINY, angle_at, linear, unit_length, upper_bound
from napari_spi.analysis.comparison import Comparison, MatchSettings
from napari_spi.analysis.library import UNKNOWN, Library, Reference, checked_name
from napari_spi.analysis.matching import Identification, Match
from napari_spi.analysis.resampling import cube_grid
from napari_spi.analysis.spectra import SpectraTable, as_cube, thinned
from napari_spi.analysis.steps import legend_of
from napari_spi.data import Picture
from napari_spi.errors import SpiError, finite_array

MAX_CLASSES, MAX_EXAMPLES = 256, 1024

# These were chosen on the top left 128×128 pixels of Indian Pines.
_COMPONENTS = 32
_SLIGHTEST = 0.01  # rad; smaller differences are not magnified, since another cube may lack them
_SHARPNESS, _RIDGE = 3.0, 0.03  # of the kernel, over the mean squared distance between examples
_ALIKE = 8  # times the usual squared distance within a class, up to which neighbours are averaged
_PROTOTYPES = 6  # for each class, at most
_PIXELS_AT_ONCE = 128


@dataclass(frozen=True, eq=False)
class Classifier:
    """What `train_classifier` returns.

    Parameters
    ----------
    prototypes
        A few spectra of each class. A pixel that fits none of them is unknown.
    basis, examples, classes
        Orthonormal spectra (components, bands) on the prototypes' bands; each example's coordinates
        in them (count, components); and the index of its class in `names`.
    scatter
        The usual squared angle between two examples of one class, in rad².

    Examples
    --------
    >>> spi.train_classifier(np.eye(3)[:, None] + 1, [[1, 2, 0]], ["PE", "talc"]).names
    ('PE', 'talc')
    """

    prototypes: Library = field(repr=False)
    basis: np.ndarray = field(repr=False)
    examples: np.ndarray = field(repr=False)
    classes: np.ndarray = field(repr=False)
    scatter: float

    def __post_init__(self) -> None:
        for name in ("basis", "examples", "classes", "scatter"):
            vars(self)[name] = finite_array(getattr(self, name), f"classifier's {name}")[()]
        grids = {
            one.grid.positions.tobytes() + np.isnan(one.values).tobytes() for one in self.prototypes
        }
        if not (
            len(grids) == 1
            and self.basis.shape[1:] == self.prototypes[0].values.shape
            and self.examples.shape == (self.classes.size, len(self.basis))
            and self.classes.shape <= (MAX_EXAMPLES,)
            and np.array_equal(np.unique(self.classes), np.arange(len(self.names)))
        ):
            raise SpiError("The classifier's parts do not fit together.")

    @property
    def names(self) -> tuple[str, ...]:
        return self.prototypes.names


def train_classifier(
    cube: Picture | ArrayLike,
    labels: Picture | ArrayLike,
    names: Sequence[str] | Mapping[int, str] | None = None,
) -> Classifier:
    """Learn to tell apart what is painted on a cube, whatever its brightness.

    Parameters
    ----------
    cube : (bands, rows, cols)
    labels : whole numbers (rows, cols), with 0 where nothing is painted
    names : of the labels 1, 2, …, or by label; otherwise those of a legend, or "label 1" and so on

    Returns
    -------
    Classifier, for `classify`. It keeps up to 1,024 of the painted pixels.

    Examples
    --------
    >>> spi.train_classifier(np.eye(3)[:, None] + 1, [[1, 2, 0]]).names
    ('label 1', 'label 2')
    """
    table = SpectraTable(cube := as_cube(cube))
    painted, names = _classes(labels, names, table.pixels)
    chosen = _balanced(painted, len(names))
    classes, spectra = painted[chosen], linear(table.take(chosen), cube.quantity)
    shapes = unit_length(spectra)
    basis = _components(shapes)
    images = table.to_images(
        table.apply(lambda one: _coordinates(linear(one, cube.quantity), basis)), 0
    )
    steps = [np.diff(images[:, chosen][:, classes == n]) for n in range(len(names))]
    squares = np.sum(np.hstack(steps) ** 2, axis=0)
    scatter = float(np.median(squares)) if len(squares) else 0.0
    examples = _smoothed(images, scatter)[:, chosen].T
    quantity = "reflectance" if cube.quantity == "absorbance" else cube.quantity
    prototypes = []
    for number, name in enumerate(names):
        if not (own := spectra[classes == number]).any():
            raise SpiError(f"There is no light where {name} is painted.")
        level = np.sqrt(np.mean(np.sum(own**2, axis=1)))
        found, spread = _prototypes(examples[classes == number])
        for values in table.to_bands(level * found @ basis):
            prototypes.append(Reference.on(cube_grid(cube), name, values, quantity, spread))
    basis = np.nan_to_num(table.to_bands(basis))
    return Classifier(Library(prototypes), basis, examples, classes, scatter)


def apply_classifier(
    cube: Picture, classifier: Classifier, settings: MatchSettings
) -> Identification:
    """The prototypes tell whether a pixel is known, and the regression tells which class it is."""
    comparison = Comparison(cube, classifier.prototypes, settings)
    found, table, like = Match(comparison), comparison.table, classifier.prototypes[0]
    moved = [replace(like, values=row + 0 * like.values) for row in classifier.basis]
    basis, triangle = np.linalg.qr(comparison.resampled(moved, convert=False).T)
    examples = unit_length(classifier.examples @ triangle.T)
    images = table.apply(lambda block: _coordinates(comparison.prepared(block), basis.T))
    images = _smoothed(table.to_images(images, 0), classifier.scatter)
    found.material[found.lit] = _regress(examples, classifier.classes, images[:, found.lit].T)
    found.split_edges(found.excess > 1)
    return found.result()


def _classes(
    labels: Picture | ArrayLike, names: Sequence[str] | Mapping[int, str] | None, usable: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Return each pixel's index in the names, or −1, and the names."""
    if isinstance(labels, Picture):
        names, labels = names or legend_of(labels), labels.data
    labels = finite_array(labels, "labels")
    if labels.shape != usable.shape or labels.min() < 0 or (labels % 1).any():
        raise SpiError(f"The labels must be whole numbers from 0, in the shape {usable.shape}.")
    if isinstance(names, str):
        raise SpiError("Give the names as a list, with one for each label.")
    given = dict(names) if isinstance(names, Mapping) else dict(enumerate(names or (), 1))
    values, places = np.unique(labels, return_inverse=True)
    if given and (nameless := [int(value) for value in values if value and value not in given]):
        raise SpiError(f"Label {nameless[0]} is painted, but has no name.")
    own = [given.get(value, f"label {int(value)}") if value else UNKNOWN for value in values]
    own = ["" if name == UNKNOWN else checked_name(name) for name in own]
    distinct = [*dict.fromkeys(filter(None, own))]
    if not 2 <= len(distinct) <= MAX_CLASSES:
        raise SpiError(f"Paint 2 to {MAX_CLASSES} different materials, not {len(distinct)}.")
    painted = np.array([distinct.index(name) if name else -1 for name in own])[places]
    painted[~usable] = -1
    if missing := sorted(set(range(len(distinct))) - set(np.unique(painted))):
        raise SpiError(f"The cube is masked wherever {distinct[missing[0]]} is painted.")
    return painted, distinct


def _balanced(painted: np.ndarray, classes: int) -> np.ndarray:
    """Return a mask of at most `MAX_EXAMPLES` painted pixels, thinning only the largest classes."""
    counts, quotas = np.bincount(painted[painted >= 0]), np.arange(1, MAX_EXAMPLES + 1)
    quota = quotas[np.minimum(counts, quotas[:, None]).sum(axis=1) <= MAX_EXAMPLES].max()
    return np.any([thinned(painted == number, quota) for number in range(classes)], axis=0)


def _components(shapes: np.ndarray) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd

    count = min(_COMPONENTS, *shapes.shape)
    return randomized_svd(shapes, count, n_iter=3, random_state=0)[2]


def _coordinates(spectra: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return unit_length((basis @ spectra.T).T)


def _smoothed(images: np.ndarray, scatter: float) -> np.ndarray:
    """Average each pixel with those of its neighbours that are alike: a bilateral filter."""
    (_, rows, cols), padded = images.shape, np.pad(images, [(0, 0), (1, 1), (1, 1)])
    total, width = images.copy(), np.float32(_ALIKE * scatter + 1e-6)
    for down, across in set(product(range(3), repeat=2)) - {(1, 1)}:
        beside = padded[:, down : down + rows, across : across + cols]
        squares = 2 - 2 * np.einsum("crk,crk->rk", images, beside)
        total += np.exp(-np.minimum(squares.clip(0) / width, 30)) * beside
    return total / np.sqrt(np.einsum("crk,crk->rk", total, total) + TINY)


def _prototypes(shapes: np.ndarray) -> tuple[np.ndarray, float]:
    """Return a class's mean and its farthest members, and how far the rest lie, in degrees."""
    found = [unit_length(shapes.mean(axis=0))]
    while True:
        misfits = (1 - np.max(shapes @ np.transpose(found), axis=1) ** 2).clip(0)
        if len(found) == _PROTOTYPES or misfits.max() < _SLIGHTEST**2:
            return np.array(found), float(angle_at(upper_bound(misfits)))
        found.append(shapes[misfits.argmax()])


def _regress(examples: np.ndarray, classes: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Return the class of each of `pixels`, measuring distances by the scatter within classes."""
    from scipy.linalg import cho_factor, cho_solve

    targets, centre = np.eye(int(classes.max()) + 1)[classes.astype(int)], examples.mean(axis=0)
    residuals = examples - targets @ (targets.T @ examples / targets.sum(axis=0)[:, None])
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(examples))
    metric = axes / np.sqrt(variances + _SLIGHTEST**2)
    metric *= np.sqrt(_SHARPNESS / (2 * np.var(examples @ metric, axis=0).sum() + TINY))
    known = ((examples - centre) @ metric).astype(np.float32)
    known = np.column_stack([2 * known, -np.sum(known**2, axis=1), -np.ones(len(known), "f4")]).T

    def kernel(shapes: np.ndarray) -> np.ndarray:
        points = (shapes - centre) @ metric
        points = np.column_stack([points, np.ones(len(points)), np.sum(points**2, axis=1)])
        exponents = points.astype(np.float32) @ known
        return np.exp(exponents, out=exponents)

    system = kernel(examples) + _RIDGE * np.eye(len(examples))
    factor = cho_factor(system.T, overwrite_a=True, check_finite=False)
    weights = cho_solve(factor, targets, check_finite=False).astype(np.float32)
    blocks = np.array_split(pixels, len(pixels) // _PIXELS_AT_ONCE + 1)
    return np.concatenate([(kernel(block) @ weights).argmax(axis=1) for block in blocks])
