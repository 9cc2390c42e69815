"""What flawed captures cost after import, and how long importing takes.

Run as `python -m benchmarks.importing`.
"""

import time
import warnings

import numpy as np

import napari_spi as spi
from napari_spi.calibration.detection import guess_layouts
from napari_spi.scenes.photographs import SIX_PICTURES, photograph
from tests.captures import exposed, traced
from tests.cases import psnr

PATTERNS = spi.Patterns.hadamard(64, 0.1)


def cut(**rig):
    return lambda readings: spi.cut_trace(traced(readings, noise=5e-4, **rig), len(readings))


def lamp(level):
    return lambda readings: readings * level(np.linspace(0, 1, len(readings)))


FLAWS = {
    "Trace, no sync, 0.1 % clock error, lead-in": cut(),
    "The same with clock drift, 1 % ripple and slow settling": cut(
        wander=0.5, ripple=0.01, settling=0.2
    ),
    "Lamp drift of 30 %": lamp(lambda t: 1 - 0.3 * t),
    "The same with a lamp ripple of 3 %": lamp(lambda t: 1 - 0.3 * t + 0.03 * np.sin(40 * t)),
    "The same with a 3 % hum every ten exposures": lamp(
        lambda t: (1 - 0.3 * t) * (1 + 0.03 * np.sin(np.arange(len(t)) / 1.62))
    ),
    "A lamp that wanders at random by 3 % over the run": lamp(
        lambda t: 1 + 0.03 * np.random.default_rng(1).normal(size=len(t)).cumsum() / len(t) ** 0.5
    ),
    "All-on reading clipped at 80 %": lambda readings: readings.clip(max=0.8 * readings.max()),
}


def loss(scene, flaw, encoding):
    """Return how many dB the flaw takes from the picture that the true readings give."""
    clean = exposed(scene, PATTERNS, encoding, snr_db=30)
    measurements = (
        spi.Measurement.from_readings(readings, PATTERNS, encoding, dark=0)
        for readings in (clean, flaw(clean))
    )
    true, flawed = (psnr(spi.reconstruct(each, "pinv").data, scene) for each in measurements)
    return true - flawed


def timed(name, function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    print(f"| {name} | {time.perf_counter() - started:.2g} s |")


def main():
    warnings.simplefilter("ignore", spi.SpiWarning)
    scenes = [photograph(name, 64) for name in SIX_PICTURES]
    print("| Worst loss of six pictures, in dB | pairs | blocks | single |")
    for name, flaw in FLAWS.items():
        encodings = ("pairs", "blocks", "single")
        worst = (max(loss(scene, flaw, each) for scene in scenes) for each in encodings)
        print(f"| {name} | " + " | ".join(f"{max(0, value):.2f}" for value in worst) + " |")

    print("\n| Step | Time |")
    readings = exposed(scenes[0], spi.Patterns.hadamard(64), snr_db=30)
    guess_layouts(spi.cut_trace(traced(readings[:820])))  # loads SciPy
    for millions in (1, 10):
        trace = traced(readings, samples=millions * 121.3, noise=1e-3, sync=True)
        timed(f"Cut {millions} million samples, no hints", spi.cut_trace, trace)
        timed("The same with a sync channel", spi.cut_trace, trace, sync_channel=1)
    for size in (64, 256, 1024):
        patterns = spi.Patterns.hadamard(size)
        readings = exposed(photograph("camera", size), patterns, snr_db=30)
        readings *= np.linspace(1, 0.7, len(readings))
        timed(f"Guess the layout, {size}×{size}", guess_layouts, readings)
        timed(f"Correct, {size}×{size}", spi.Measurement.from_readings, readings, patterns, "pairs")
    patterns = spi.Patterns.hadamard(64)
    spectra = np.outer(exposed(scenes[0], patterns) * np.linspace(1, 0.7, 8192), np.ones(512))
    timed("Correct, 64×64, 512 bands", spi.Measurement.from_readings, spectra, patterns, "pairs")


if __name__ == "__main__":
    main()
