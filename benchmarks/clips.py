"""Moving scenes for the benchmarks, and a rig that they move in front of.

A clip is (frames, moments, rows, cols): the scene at several moments of each frame.
"""

from itertools import islice

import imageio.v3 as imageio
import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

import napari_spi as spi
from benchmarks import unseen
from napari_spi.scenes.photographs import SIX_PICTURES, fit_scene, photograph

SIZE, EXPOSURES, FRAMES, MOMENTS = 64, 410, 24, 8
_FINER = 3  # the pictures have so many pixels for each of a clip's
_TIMES = (np.arange(FRAMES * MOMENTS).reshape(FRAMES, MOMENTS) + 0.5) / MOMENTS - FRAMES / 2


def pictures(tuning):
    side = 2 * _FINER * SIZE
    found = [photograph(n, side) for n in SIX_PICTURES] if tuning else unseen.photographs(side)
    return [gaussian_filter(one, 0.4 * _FINER) for one in found]


def view(picture, speed=0.0, angle=0.0):
    """Return a clip of the picture's middle, which moves at `speed` pixels a frame."""
    shifts = np.multiply.outer([np.sin(angle), np.cos(angle)], speed * _TIMES)[..., None, None]
    places = np.indices((SIZE, SIZE))[:, None, None] + SIZE / 2 + shifts
    return map_coordinates(picture, _FINER * places, order=1, mode="mirror")


def crossing(ground, thing, speed, angle):
    """Return a clip in which a disc, cut from the picture `thing`, crosses a still `ground`."""
    disc = np.hypot(*(np.indices(thing.shape) - len(thing) / 2)) < 9 * _FINER
    cover = view(gaussian_filter(disc * 1.0, 0.4 * _FINER), speed, angle)
    return view(ground) * (1 - cover) + view(thing, speed, angle) * cover


def cuts(found):
    """Return a clip that cuts to the next picture after each frame."""
    shots = [view(one, 1, n) for n, one in enumerate(found[:6])]
    return np.stack([shots[n % len(shots)][n] for n in range(FRAMES)])


def movies():
    """Yield clips from the movies in NAPARI_SPI_MOVIES, which fade from one frame to the next."""
    for path in sorted(unseen.folder("NAPARI_SPI_MOVIES").iterdir()):
        frames = islice(imageio.imiter(path, plugin="FFMPEG"), 20, 21 + FRAMES)
        grey = np.stack([fit_scene(one, (SIZE, SIZE)) for one in frames])[:, None] / 255
        yield grey[:-1] + np.diff(grey, axis=0) * (_TIMES[0] % 1)[:, None, None]


def clips(tuning):
    """Return lists of clips by their kind."""
    found, speeds = pictures(tuning), (0.5, 1, 2)
    chosen = list(enumerate(found[:: max(1, len(found) // 6)][:6]))
    kinds = {
        "Pans": [view(one, speeds[n % 3], n) for n, one in chosen],
        "An object crosses": [crossing(one, found[-n - 1], 1 + n / 3, n) for n, one in chosen],
        "Still": [view(one) for _, one in chosen[:3]],
        "A cut at every frame": [cuts(found), cuts(found[::-1])],
        "Movies": [] if tuning else list(movies()),
    }
    return {kind: some for kind, some in kinds.items() if some}


def record(clip, noise, **plan):
    """Return a time series of the `clip`, whose `noise` is over its all-on reading."""
    moments, rng = clip.reshape(-1, SIZE, SIZE), np.random.default_rng(0)
    all_on, count = moments.sum(axis=(1, 2)).mean(), 0

    def expose(frames):
        nonlocal count
        seen = moments[(count + np.arange(len(frames))) * MOMENTS // EXPOSURES]
        count += len(frames)
        light = np.einsum("nrc,nrc->n", frames, seen, dtype=float)
        return light + all_on * (0.3 + noise * rng.standard_normal(len(light)))

    return spi.acquire(expose, SIZE, EXPOSURES, frames=len(clip), **plan)
