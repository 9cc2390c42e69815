"""Scores unmixing, identifying and classifying:  python -m benchmarks.materials"""

from collections import defaultdict
from itertools import product

import numpy as np
from scipy.ndimage import binary_erosion
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import napari_spi as spi
from benchmarks import mixtures, unseen
from benchmarks.parts import run_parts
from napari_spi.scenes.catalogue import make_scene
from tests.cases import REAL_CUBES
from tests.materials import (
    a_tenth,
    accuracy,
    indian_pines,
    infrared_truth,
    middle,
    reconstructed,
    without,
)

MIXTURES, SIZES, SEEDS = 240, (32, 64, 128), (21, 22, 23)
CLOSE = 0.06  # rad


def pixels_of(cube):
    return np.ascontiguousarray(cube.reshape(len(cube), -1).T)


def n_findr(cube, count):
    """Plain N-FINDR (Winter, 1999): the pixels of the largest simplex, best of five starts."""
    table, rng, found = pixels_of(cube), np.random.default_rng(0), []
    points = np.c_[np.ones(len(table)), PCA(count - 1, random_state=0).fit_transform(table)]
    for _ in range(5):
        chosen, earlier = rng.choice(len(table), count, replace=False), None
        while not np.array_equal(chosen, earlier):
            earlier = chosen.copy()
            for index in range(count):
                chosen[index] = np.argmax(np.abs(points @ np.linalg.pinv(points[chosen])[:, index]))
        found.append(chosen)
    return table[max(found, key=lambda chosen: abs(np.linalg.det(points[chosen])))]


def mean_angle(found, truth):
    """Return the mean spectral angle in rad, with the spectra paired at their best."""
    found, truth = (one / np.linalg.norm(one, axis=1, keepdims=True) for one in (found, truth))
    angles = np.arccos(np.clip(truth @ found.T, -1, 1))
    return angles[linear_sum_assignment(angles)].mean()


def unmixing(tuning):
    yield "Scenes", "`unmix`", "N-FINDR", f"Within {CLOSE}, %", "Worst", "Doubted"
    first, rows = 0 if tuning else mixtures.FIRST_UNSEEN, defaultdict(list)
    for seed in range(first, first + MIXTURES):
        one = mixtures.scene(seed, (64, 64, 32, 128)[seed // 60 % 4])
        natural = one.kind in mixtures.NATURAL
        cubes = {"Natural mixtures" if natural else one.kind.title(): one.cube}
        if natural and seed < first + 90:
            cubes["Spectra that vary by 3 %"] = one.varied(seed)
        for name, scene in cubes.items():
            cube = reconstructed(spi.Cube(scene), seed)
            found, plain = spi.unmix(cube, len(one.spectra)), n_findr(cube.data, len(one.spectra))
            angles = (mean_angle(spectra, one.spectra) for spectra in (found.spectra, plain))
            rows[name].append((*angles, bool(found.doubts)))
    for name, row in rows.items():
        ours, plain, doubted = np.transpose(row)
        means = f"{ours.mean():.3f}", f"{plain.mean():.3f}", f"{100 * np.mean(ours <= CLOSE):.0f}"
        yield f"{name} ({len(row)})", *means, f"{ours.max():.2f}", f"{doubted.sum():.0f}"


def span(shares):
    return "–".join(dict.fromkeys(f"{100 * end(shares):.0f}" for end in (min, max)))


def shares(cube, library, regions):
    """Yield how much of each region is named rightly, and is unknown without its spectrum."""
    found = spi.identify(cube, library)
    for name, inside in regions.items():
        unknown = spi.identify(cube, without(library, name)).mask("unknown")
        yield found.mask(name)[inside].mean(), unknown[inside].mean()


def infrared():
    for size, seed in product(SIZES, SEEDS):
        spectra, pure = infrared_truth(size)
        cube = reconstructed(make_scene("infrared", size), seed)
        cube = spi.Cube(cube.data, cube.wavelengths)
        pins = {name: spi.take_reference(cube, name, middle(mask)) for name, mask in pure.items()}
        regions = {name: spi.take_reference(cube, name, mask) for name, mask in pure.items()}
        for library in spectra, pins, regions:
            yield from shares(cube, library, pure)


def real(name):
    """These have no labels, so regions are the cores of k-means clusters of the original."""
    stored = np.load(unseen.folder("NAPARI_SPI_TEST_DATA") / "real" / "cubes" / f"{name}.npz")
    scene = spi.Cube(stored["cube"].astype(np.float32), stored["wavelengths_nm"])
    shapes = pixels_of(scene.data / np.linalg.norm(scene.data, axis=0))
    clusters = KMeans(3, random_state=0).fit_predict(shapes).reshape(scene.image_shape)
    cores = {str(n): core for n in range(3) if (core := binary_erosion(clusters == n)).any()}
    library = {n: spi.take_reference(scene, n, core) for n, core in cores.items()}
    yield from shares(reconstructed(scene, SEEDS[0]), library, cores)


def identifying(tuning):
    yield "%", "Named rightly", "Unknown when left out"
    rows = {"Infrared sample": infrared()}
    rows |= {name.replace("_", " ").title(): real(name) for name in REAL_CUBES}
    for name, row in rows.items():
        yield name, *map(span, np.transpose([*row]))


def classifying(tuning):
    yield "Classifier", "Right, %"
    (scene, truth), scores = indian_pines(), []
    for seed in SEEDS:
        painted, peer = a_tenth(truth, seed), make_pipeline(StandardScaler(), SVC(C=100))
        peer.fit(scene.data[:, painted > 0].T, painted[painted > 0])
        rest = (truth > 0) & (painted == 0)
        ours = (accuracy(cube, truth, painted) for cube in (reconstructed(scene, seed), scene))
        scores.append([*ours, peer.score(scene.data[:, rest].T, truth[rest])])
    names = "Ours, reconstructed", "Ours, on the original", "scikit-learn's `SVC`, on the original"
    yield from zip(names, map(span, np.transpose(scores)), strict=True)


if __name__ == "__main__":
    run_parts(__doc__, unmixing, identifying, classifying)
