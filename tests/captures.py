"""Raw captures of a known scene, with the flaws of real rigs, for checking the import."""

import numpy as np
from scipy.signal import lfilter

import napari_spi as spi


def exposed(scene, patterns, encoding="pairs", *, snr_db=None, seed=0):
    """Return the readings of `scene`. The first pattern must be the all-on one."""
    signals = spi.simulate(scene, patterns).signals
    shown, complement = (signals[0] + signals) / 2, (signals[0] - signals) / 2
    readings = {
        "pairs": np.stack([shown, complement], 1).reshape(-1, *signals.shape[1:]),
        "pairs-reversed": np.stack([complement, shown], 1).reshape(-1, *signals.shape[1:]),
        "blocks": np.concatenate([shown, complement]),
        "single": shown,
        "signed": signals,
    }[encoding]
    if snr_db is None:
        return readings.copy()
    sigma = np.sqrt(np.mean(signals[1:] ** 2) / 2) * 10 ** (-snr_db / 20)
    return readings + sigma * np.random.default_rng(seed).standard_normal(readings.shape)


def traced(
    readings,
    *,
    samples=20.02,
    lead=37.3,
    tail=11.6,
    idle=0.0,
    wander=0.0,
    settling=0.0,
    ripple=0.0,
    ripple_period=31.7,
    noise=0.0,
    lit=1.0,
    sync=False,
    seed=0,
):
    """Return a trace of `readings`, and with `sync` a second channel that pulses per exposure.

    Times are in exposures of `samples` samples: the `lead` and `tail` at the level `idle`, the
    detector's time constant `settling`, the clock's `wander`, the `ripple_period`, and the part
    of each exposure that is `lit`. `ripple` and `noise` are parts of the highest reading.
    """
    count, top = len(readings), np.abs(readings).max()
    time = np.arange(round((lead + count + tail) * samples)) / samples - lead
    place = time + wander * np.sin(np.pi * np.clip(time / count, 0, 1))
    running = (place >= 0) & (place < count)
    levels = readings[np.clip(place.astype(int), 0, count - 1)]
    signal = np.where(running & (place % 1 < lit), levels, idle)
    if settling:
        memory = np.exp(-1 / (settling * samples))
        signal = idle + lfilter([1 - memory], [1, -memory], signal - idle)
    signal += top * ripple * np.sin(2 * np.pi * time / ripple_period)
    signal += top * noise * np.random.default_rng(seed).standard_normal(len(time))
    pulses = 3.3 * (running & (place % 1 < 0.25))
    return spi.Trace([signal, pulses] if sync else signal, np.arange(len(time)) * 1e-6)
