"""Holds every method to the signals' noise: before it starts, and after it has finished."""

import numpy as np

from napari_spi.calibration.plausibility import expected_sizes
from napari_spi.calibration.robust import noise_allowance
from napari_spi.methods.units import normalise, weak_modes
from napari_spi.methods.variation import TotalVariation, scattered, typical_signal, weight_for
from napari_spi.patterns.patterns import Patterns

_UNEVEN = 2  # signals whose noise differs by less are weighed alike
_HARMLESS = 0.1  # and so are those whose noise is below this share of a typical signal
_PILOT_STEPS = 60
_VALUES_AT_ONCE = 2**17
_PRECISION = 1e-5  # of single-precision pictures, relative to their detail


def equalised(
    patterns: Patterns, signals: np.ndarray, noise: np.ndarray, prior: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return signals (M, columns) that have one noise in each column, and that noise.

    `noise` broadcasts to the signals. A noisier signal is drawn towards its expected value, by its
    variance. With a `prior`, that is the value in a total-variation image which weighs each signal
    by its noise, so that a method with even weights finds the same; otherwise a uniform scene's.
    """
    if len(noise) == 1:
        return signals, np.broadcast_to(noise[0], signals.shape[1:])
    noise = np.broadcast_to(noise, signals.shape)
    most = _UNEVEN * np.quantile(noise, 0.25, axis=0, method="lower")
    sigma = np.sqrt(np.mean(noise**2, axis=0, where=noise <= most))
    # A larger pattern spreads its noise over more pixels.
    sizes = np.sqrt(np.reshape(patterns.operator.norms / patterns.operator.gain, (-1, 1)))
    even = noise <= np.maximum(most * sizes.clip(1), _HARMLESS * np.median(np.abs(signals), axis=0))
    uneven = np.flatnonzero(~even.all(axis=0))
    signals = signals.copy() if len(uneven) else signals
    batches = np.array_split(uneven, len(uneven) * patterns.pixels // _VALUES_AT_ONCE + 1)
    for chosen in filter(len, batches):
        own, spread, sound = (part[:, chosen].T for part in (signals, noise, even))
        usual = sigma[chosen, None]
        trust = np.where(sound, 1, (usual**2 + 1e-300) / (spread**2 + 1e-300)) * patterns.sums
        level = np.sum(own * trust, axis=1) / (trust @ patterns.sums + 1e-300)
        flat = np.outer(level, patterns.sums)
        sizes = [
            expected_sizes(patterns, np.where(keep, row, np.median(np.abs(row[keep]))))[0]
            for row, keep in zip(own, sound, strict=True)
        ]
        sizes = np.square(sizes) + usual**2
        shrunk = np.where(sound, own, flat + (own - flat) * sizes / (sizes + spread**2))
        if prior:
            expected = _pilot(patterns, own, shrunk, spread)
            share = usual**2 / np.maximum(spread**2, 1e-300)
            shrunk = np.where(sound, own, expected + share * (own - expected))
        signals[:, chosen] = shrunk.T
    return signals, sigma


def _pilot(
    patterns: Patterns, signals: np.ndarray, shrunk: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Return the signals (batch, M) of total-variation images, with a weight for each signal."""
    units, scaled, start = normalise(patterns, shrunk)
    scale, typical = units.scale[:, None], typical_signal(patterns, scaled)[:, None] + 1e-6
    noise = np.minimum(noise / (scale * np.sqrt(patterns.operator.gain)), 1e6)
    # Beyond the size of a signal, the weight has to grow with the variance.
    weight = weight_for(patterns, noise, typical) * np.maximum(noise / typical, 1, dtype="f4")
    scaled = (scaled + ((signals - shrunk) / scale).clip(-1e9, 1e9)).astype(np.float32)
    solver = TotalVariation(patterns, scaled, start)
    for _ in range(_PILOT_STEPS * (3 if scattered(patterns) else 1)):
        images = solver.step(weight)
    return patterns.operator.forward(units.restore(images).astype(np.float64))


def keep_to_data(
    patterns: Patterns, images: np.ndarray, signals: np.ndarray, noise: np.ndarray
) -> None:
    """Give back to `images`, in place, what they leave unexplained of `signals` beyond the noise.

    `signals` are (M, images) and `noise` is (images,). First come the pixels at which the residual
    peaks higher than noise would, then Wiener's share of a residual with too much energy.
    """
    operator, whole, count = patterns.operator, patterns.uncropped.operator, len(patterns)
    allowed = noise_allowance(count) ** 2 * count
    peak = np.sqrt(2 * np.log(len(images) * patterns.pixels)) + 1.5
    step = max(1, _VALUES_AT_ONCE // patterns.pixels)
    for first in range(0, len(images), step):
        part = slice(first, first + step)
        own, sigma = images[part], noise[part]
        residual = signals[:, part].T.astype(np.float32) - operator.forward(own)
        energy = np.einsum("bm,bm->b", residual, residual, dtype=np.float64) + 1e-300
        if (np.sqrt(energy) <= _PRECISION * np.linalg.norm(signals[:, part], axis=0) / 30).all():
            continue
        unit = np.sqrt(energy / count).astype(np.float32)[:, None] + np.float32(1e-30)
        ridge = weak_modes(patterns, residual / unit).ridge
        # As `pinv`, but without the noise that it would pile up at the edge of cropped patterns.
        change = operator.adjoint(whole.solve_gram(residual, ridge * operator.gain))
        flat = change.reshape(len(own), -1)
        spread = np.linalg.norm(flat / unit, axis=1) / np.sqrt(patterns.pixels)
        limit = (peak * sigma * spread).astype(np.float32)
        peaked = (np.maximum(flat.max(axis=1), -flat.min(axis=1)) > limit) & (sigma > 0)
        for n in np.flatnonzero(peaked):
            peaks = change[n] * (np.abs(change[n]) > limit[n])
            own[n] += peaks
            residual[n] -= operator.forward(peaks)
            energy[n] = float(residual[n] @ residual[n]) + 1e-300
        share = (1 - allowed * sigma**2 / energy).clip(0).astype(np.float32)
        if (wide := share > 0).any():
            exact = patterns.cropped or peaked[wide].any()
            change = operator.pinv(residual[wide], ridge[wide]) if exact else change[wide]
            own[wide] += share[wide].reshape(-1, 1, 1, 1) * change
