"""Times each tool of analysis from Python and the command, beside SciPy, scikit-learn and others.

`python -m benchmarks.analysis` prints them all, and writes those that have a peer into the manual.
Followed by words, it runs only the tools whose names hold one, and writes nothing.

The cube is six materials of random spectra, reconstructed from a quarter of the patterns, plus
0.5 % of white noise. Times are CPU time with one thread, without imports. The command also reads
and writes its files, and to classify it takes a trained classifier. A peer gets the same float32
values, with the bands on whichever axis is quicker for it. It meets the large cube only if the
small one took it under 0.3 s.
"""

import io
import logging
import sys
import tempfile
import warnings
from contextlib import chdir, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import spectral
from scipy import ndimage
from scipy.signal import savgol_filter
from sklearn import preprocessing
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import napari_spi as spi
from benchmarks import mixtures
from benchmarks.gauges import cpu_seconds, figure, run_command, table_head, table_row, write_table

CUBES = ((64, 512), (256, 320))  # side and bands
SEED = 208  # of a scene of objects, whose spectra are random lines
WINDOW = 15  # bands
PAINTED = 1000  # pixels
PATIENCE, SLOW_PEER = 0.1, 0.3  # s


def sample(side, bands):
    """Return a cube, its materials' spectra, and some painted pixels of each."""
    scene, rng = mixtures.scene(SEED, side), np.random.default_rng(0)
    spectra = ndimage.zoom(scene.spectra, (1, bands / mixtures.BANDS), order=1)
    truth = np.tensordot(spectra.T, scene.abundances, 1).astype(np.float32)
    cube = mixtures.reconstructed(spi.Cube(truth, np.linspace(880, 1600, bands)))
    noise = 0.005 * truth.max() * rng.standard_normal(truth.shape, np.float32)
    pure = scene.abundances.max(axis=0) >= 0.999 * scene.abundances.sum(axis=0)
    labels = (scene.abundances.argmax(axis=0) + 1) * pure * scene.abundances.any(axis=0)
    painted = labels * (rng.random(labels.shape) < PAINTED / np.count_nonzero(labels))
    return replace(cube, data=cube.data + noise, errors=cube.error_model), spectra, painted


def command(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        run_command(*arguments, "-o", Path(folder, "result.spi"))
        assert any(Path(folder).iterdir()), arguments


def tools(cube, spectra, painted):
    """Yield a name, its calls from Python and the command, and a peer on (rows, cols, bands)."""
    nm, count, bands = cube.wavelengths, len(spectra), len(cube.data)
    width, line = (WINDOW - 1) * (nm[1] - nm[0]), (nm >= 1150) & (nm <= 1270)
    spi.save("cube.spi", cube)

    def flat(image):
        return image.reshape(-1, bands)

    def step(title, name, options, peer_name="", peer=None):
        text = " ".join([name, *(f"{key}={value}" for key, value in options.items())])
        in_command = partial(command, "analyse", "cube.spi", "-s", text)
        return title, partial(spi.analyse, cube, name, **options), in_command, peer_name, peer

    def mnf(image):
        found = spectral.mnf(spectral.calc_stats(image), spectral.noise_from_diffs(image))
        return found.reduce(image, num=count)

    def angles(members):
        return lambda image: spectral.spectral_angles(image, members).argmin(axis=2)

    def taught(model, image):
        return model().fit(image[painted > 0], painted[painted > 0]).predict(flat(image))

    smooth = partial(savgol_filter, window_length=WINDOW, polyorder=2)
    yield step("Smooth", "prepare", {"smooth": width}, "savgol_filter", smooth)
    second = {"smooth": width, "derivative": 2}
    yield step("Derivative", "prepare", second, "savgol_filter", partial(smooth, deriv=2))
    for name, peer_name, peer in (
        ("maximum", "normalize", lambda y: preprocessing.normalize(flat(y), "max")),
        ("area", "normalize", lambda y: preprocessing.normalize(flat(y), "l1")),
        ("snv", "scale", lambda y: preprocessing.scale(flat(y), axis=1)),
    ):
        yield step(f"Normalise {name}", "prepare", {"normalise": name}, peer_name, peer)
    for name, peer_name, peer in (
        ("continuum", "remove_continuum", lambda y: spectral.remove_continuum(y, nm)),
        ("rubberband", "spectral_continuum", lambda y: y + spectral.spectral_continuum(-y, nm)),
        ("polynomial", "", None),
    ):
        yield step(f"{name.title()} baseline", "prepare", {"baseline": name}, peer_name, peer)
    depth = "remove_continuum", lambda y: spectral.remove_continuum(y[..., line], nm[line]).min(2)
    yield step("Line", "map_line", {"low": 1150, "high": 1270}, *depth)
    yield step("Ratio", "map_ratio", {"numerator": 1200, "denominator": 1300})
    yield step("Formula", "map_formula", {"formula": "(b1200 - b1300) / b1300"})
    for title, name, peer_name, peer in (
        ("PCA", "pca", "PCA", lambda y: PCA(count, random_state=0).fit_transform(flat(y))),
        ("MNF", "mnf", "mnf", mnf),
        ("Cluster", "cluster", "KMeans", lambda y: KMeans(count, random_state=0).fit(flat(y))),
        ("Unmix", "unmix", "smacc", lambda y: spectral.smacc(flat(y), count)),
    ):
        yield step(title, name, {"count": count}, peer_name, peer)
    yield step("Unmix 32", "unmix", {"count": 32}, "smacc", lambda y: spectral.smacc(flat(y), 32))
    for size in count, 100:
        tilts = np.linspace(1, 1 + np.arange(size) // count, bands, axis=1)
        members, file = np.resize(spectra, tilts.shape) * tilts, f"library{size}.json"
        library = spi.add_to_library(file, {str(n): one for n, one in enumerate(members)})
        title = f"Identify {size}"
        _, _, *rest = step(title, "identify", {"library": file}, "spectral_angles", angles(members))
        yield title, partial(spi.identify, cube, library), *rest

    def classify():
        return spi.classify(cube, spi.train_classifier(cube, painted))

    spi.save_classifier("classifier.json", spi.train_classifier(cube, painted))
    in_command = step("", "classify", {"classifier": "classifier.json"})[2]
    for peer_name, model in ("LDA", LinearDiscriminantAnalysis), ("SVC", SVC):
        yield "Train, classify", classify, in_command, peer_name, partial(taught, model)
    yield "Reflectance", partial(spi.reflectance, cube, spectra[0]), None, "", None
    yield (
        "Contrast test",
        partial(spi.contrast_test, cube, painted == 1, painted == 2),
        None,
        "",
        None,
    )


def seconds(call, warm):
    with redirect_stdout(io.StringIO()):  # a peer prints its progress
        return cpu_seconds(call, PATIENCE, warm)


def measure(words):
    """Return {(tool, peer): seconds (size, [Python, command, peer])}, with NaN for no call."""
    found = {}
    for large, size in enumerate(CUBES):
        cube, *truth = sample(*size)
        view = np.moveaxis(cube.data, 0, -1)
        layouts = [view, view.copy()]
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for name, in_python, in_command, peer_name, peer in tools(cube, *truth):
                if words and not any(word in name for word in words):
                    continue
                rows = found.setdefault((name, peer_name), [])
                theirs = np.nan
                if peer and not (rows and rows[0][2] > SLOW_PEER):
                    theirs = min(seconds(partial(peer, one), warm=True) for one in layouts)
                rows.append([seconds(in_python, large), seconds(in_command, large), theirs])
    return found


def pair(values):
    return "/".join(figure(value) for value in values if np.isfinite(value))


def main(words):
    lines = [table_head("CPU ms, 64²×512/256²×320", "Python", "Command", "Peer", "Speed-up")]
    for (name, peer_name), times in measure(words).items():
        ours, commands, theirs = 1000 * np.transpose(times)
        print(row := table_row(name, pair(ours), pair(commands), peer_name, pair(theirs / ours)))
        lines += [row] * bool(peer_name)
    if not words:
        write_table("analysis", lines)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # our doubts, and scikit-learn's of float32
    logging.getLogger("spectral").setLevel(logging.ERROR)
    threadpool_limits(1)
    main(sys.argv[1:])
