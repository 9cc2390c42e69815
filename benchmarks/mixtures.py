"""Scenes of known materials for the benchmarks. A seed settles everything about a scene."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage, optimize, special, stats

import napari_spi as spi
from benchmarks import unseen
from napari_spi.scenes.catalogue import make_scene
from napari_spi.scenes.drawings import clouds
from napari_spi.scenes.photographs import HELD_OUT, SIX_PICTURES, photograph

BANDS = 200
FIRST_UNSEEN = 5040  # Scenes from this seed on use other photographs, and tuned nothing.
NATURAL = ("softmax", "dirichlet", "photographs", "stains")  # whose purest pixels hold 80 to 100 %
KINDS = (*NATURAL, "objects", "blends")  # and pure regions, and pixels no purer than about half
POOLS = ("pines", "assorted", "infrared", "lines", "rock")


class Scene(NamedTuple):
    kind: str
    pool: str
    purity: float
    shaded: bool
    spectra: np.ndarray  # (count, bands)
    abundances: np.ndarray  # (count, rows, cols)

    @property
    def cube(self) -> np.ndarray:
        return np.tensordot(self.spectra.T, self.abundances, 1)

    def varied(self, seed: int) -> np.ndarray:
        """Return the cube with each material's spectrum bent by about 3 % from place to place."""
        rng, cube = np.random.default_rng(seed), self.cube
        waves = np.cos(np.outer(np.linspace(0, np.pi, BANDS), [1, 2, 3])) * [0.03, 0.02, 0.02]
        for spectrum, share in zip(self.spectra, self.abundances, strict=True):
            cube += np.tensordot(spectrum[:, None] * waves, share * _fields(rng, 3, len(share)), 1)
        return cube


def _resampled(spectra):
    return ndimage.zoom(np.asarray(spectra, float), (1, BANDS / np.shape(spectra)[1]), order=1)


def _most_distinct(cube, count):
    """Return local mean spectra of a cube, each as far as can be from the span of those before."""
    table = ndimage.uniform_filter(cube.astype(float), (1, 3, 3)).reshape(len(cube), -1).T
    rest, chosen = table.copy(), []
    for _ in range(count):
        chosen.append(np.argmax(np.sum(rest**2, axis=1)))
        rest -= np.outer(rest @ rest[chosen[-1]], rest[chosen[-1]]) / np.sum(rest[chosen[-1]] ** 2)
    return _resampled(table[chosen])


@cache
def real_spectra():
    """Return pools of spectra from the instrument files in NAPARI_SPI_TEST_DATA."""
    folder = unseen.folder("NAPARI_SPI_TEST_DATA")
    pines, rock, corn = (
        np.load(folder / f"real/cubes/{name}.npz")["cube"]
        for name in ("indian_pines", "rock", "corn_kernel")
    )
    emit, prism, holmium, nir, dyes, lamp = (
        spi.read(folder / "formats" / name).data
        for name in (
            *("envi_emit.hdr", "envi_prism.hdr", "galactic_holmium.spc"),
            *("galactic_nir_multi.spc", "jcamp_five_blocks.jdx", "avantes.raw8"),
        )
    )
    pines, rock = _most_distinct(pines - 950.0, 7), _most_distinct(rock[15:], 6)
    singles = [10**-holmium, 10 ** -nir[:1], dyes[:1], lamp, prism[..., 0].T]
    others = [_most_distinct(corn, 1), _most_distinct(emit, 2), *map(_resampled, singles)]
    assorted = np.vstack([pines[:2], rock[:1], *others]).clip(0)
    assorted /= assorted.max(axis=1, keepdims=True)
    return {"pines": pines / pines.max(), "rock": rock / rock.max(), "assorted": assorted}


def infrared_spectra():
    """Return the six materials of the infrared sample, from pixels that hold only one."""
    places = [(60, 32), (14, 14), (18, 43), (46, 8), (52, 47), (33, 32)]
    return np.array([make_scene("infrared", 64).data[:, row, col] for row, col in places], float)


def _spectra(rng, pool, count):
    if pool == "lines":
        x = np.linspace(0, 1, BANDS)
        centre, width, depth = rng.uniform((0, 0.01, 0.1), (1, 0.15, 1), (count, 4, 1, 3)).T
        lines = np.sum(depth.T * np.exp(-0.5 * ((x - centre.T) / width.T) ** 2), axis=1)
        found = np.exp(-lines) if rng.random() < 0.6 else lines
    else:
        found = _resampled(infrared_spectra()) if pool == "infrared" else real_spectra()[pool]
    spectra = rng.permutation(found)[:count]
    return spectra * rng.uniform(0.5, 1, (count, 1)) if pool in ("lines", "assorted") else spectra


def _fields(rng, count, size):
    """Return random fields of unit variance: clouds, or blobs of one size."""
    if rng.random() < 0.5:
        slope = rng.uniform(1.3, 2)
        return np.array([clouds(rng, size, slope) for _ in range(count)], float)
    blur = size * rng.uniform(0.03, 0.09)
    fields = ndimage.gaussian_filter(rng.standard_normal((count, size, size)), (0, blur, blur))
    return stats.zscore(fields, axis=(1, 2))


def _photographs(rng, count, size, fresh):
    names = rng.permutation(
        [*unseen.PICTURES, *HELD_OUT[4:]] if fresh else SIX_PICTURES + HELD_OUT[:4]
    )
    pictures = [
        (unseen.picture if n in unseen.PICTURES else photograph)(n, size) for n in names[:count]
    ]
    return np.array([np.rot90(p - p.min(), rng.integers(4)) / np.ptp(p) for p in pictures], float)


def _capped(shares, purity):
    """Hand what a share has above `purity` to the other materials of its pixel."""
    shares = (shares + 1e-9) / np.sum(shares + 1e-9, axis=0)
    largest = shares.max(axis=0)
    kept = np.minimum(largest, purity)
    return np.where(shares == largest, kept, shares * (1 - kept) / (1 - largest + 1e-30))


def _sharpened(fields, purity):
    """Return the softmax of `fields` in which the median material peaks at `purity`."""

    def excess(sharpness):
        peaks = special.softmax(sharpness * fields, axis=0).max(axis=(1, 2))
        return np.median(peaks) - min(purity, 0.99)

    return special.softmax(optimize.brentq(excess, 0, 1000) * fields, axis=0)


def _objects(rng, count, size):
    """Return discs and boxes of one material each, on a dark material or on nothing."""
    y, x = np.indices((4 * size, 4 * size)) / (4 * size)
    ground = rng.choice([0, 0.3])
    labels = np.full(y.shape, 0 if ground else -1)
    materials = np.resize(np.arange(bool(ground), count), 9)[: rng.integers(count, 10)]
    for material, cell in zip(materials, rng.permutation(9), strict=False):
        row, col = (np.array(divmod(cell, 3)) + rng.uniform(0.35, 0.65, 2)) / 3
        power, radius = rng.choice([2, 8]), rng.uniform(0.06, 0.18)
        labels[np.abs(y - row) ** power + np.abs(x - col) ** power < radius**power] = material
    shares = (labels == np.arange(count)[:, None, None]).astype(float)
    shares[0] *= ground or 1
    return shares.reshape(count, size, 4, size, 4).mean(axis=(2, 4))


def scene(seed: int, size: int = 64) -> Scene:
    """Return a mixture; consecutive seeds run through every kind with every pool of spectra."""
    rng = np.random.default_rng(seed)
    kind, pool = KINDS[seed % len(KINDS)], POOLS[seed % len(POOLS)]
    count, purity = int(rng.integers(3, 7)), float(rng.choice([0.8, 0.9, 0.95, 1]))
    fields, shaded = _fields(rng, count, size), bool(rng.random() < 0.5)
    if kind == "softmax":  # no material is ever absent
        shares = _sharpened(fields, purity)
    elif kind == "dirichlet":
        shares = _capped(stats.gamma.ppf(special.ndtr(fields), rng.uniform(0.3, 1.2)), purity)
    elif kind in ("photographs", "blends"):
        pictures = _photographs(rng, count, size, seed >= FIRST_UNSEEN) + 0.01
        shares = pictures if kind == "blends" else _sharpened(np.log(pictures), purity)
        shares = _capped(shares, purity)
    elif kind == "stains":  # patches of each material, over a thin film of the first
        shares = np.maximum(fields - rng.uniform(-0.5, 0.5), 0)
        shares[0] += 0.2
        shares = _capped(shares, purity)
    else:
        shares, purity = _objects(rng, count, size), 1.0
    if shaded:
        shares = shares * (0.3 + 0.7 * special.ndtr(_fields(rng, 1, size)))
    return Scene(kind, pool, purity, shaded, _spectra(rng, pool, count), shares)


def reconstructed(cube, seed: int = 0) -> spi.Reconstruction:
    """Return the default reconstruction from 25 % of the patterns at an SNR of 30 dB."""
    patterns = spi.Patterns.hadamard(np.shape(getattr(cube, "data", cube))[-1], rate=0.25)
    return spi.reconstruct(spi.simulate(cube, patterns, snr_db=30, seed=seed))
