"""Write the files in sample_data/ again. The Indian Pines crop needs `pip install tensorly`."""

from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import napari_spi as spi
from napari_spi.scenes.catalogue import make_scene
from napari_spi.workflows.samples import CAPTURES

FOLDER = Path(__file__).parents[1] / "sample_data"


def light(name: str, rate: float) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the share of the light that passes each pattern and complement, and wavelengths."""
    capture = CAPTURES[name]
    scene = make_scene(capture.scene, capture.settings.size)
    patterns = spi.Patterns.hadamard(capture.settings.size, rate, capture.settings.order)
    signals = spi.simulate(scene, patterns).signals
    pairs = np.stack([signals[0] + signals, signals[0] - signals], axis=1) / 2
    return pairs.reshape(-1, *signals.shape[1:]) / signals[0].max(), scene.wavelengths


def write(name: str, table: np.ndarray, formats: str, header: str) -> None:
    np.savetxt(FOLDER / CAPTURES[name].file, table, formats, ",", header=header, comments="")


def photodiode(rng: np.random.Generator) -> None:
    share, _ = light("photodiode", 0.5)
    volts = 0.012 + 4 * share + rng.normal(0, 1e-3, share.shape)
    write("photodiode", volts, "%.5f", "# Simulated photodiode readings\nVoltage (V)")


def oscilloscope(rng: np.random.Generator) -> None:
    """Channel 1 is a photodiode that settles in two samples; channel 2 marks each exposure."""
    share, _ = light("oscilloscope", 0.5)
    samples, idle = 8, 100
    volts = lfilter([0.92], [1, -0.08], np.pad(np.repeat(2 * share, samples), idle))
    sync = np.pad(np.tile(3.3 * (np.arange(samples) < samples / 2), len(share)), idle)
    time = 1e-5 * (np.arange(len(volts)) - idle)
    noise = rng.normal(0, [[1e-3], [2e-2]], (2, len(volts)))
    table = np.column_stack([time, 0.01 + volts + noise[0], sync + noise[1]])
    write("oscilloscope", table, "%.5f,%.4f,%.2f", "x-axis,1,2\nsecond,Volt,Volt")


def spectrometer(rng: np.random.Generator) -> None:
    """Counts in 64 channels under a halogen lamp, with photon noise and a dark level."""
    share, wavelengths = light("spectrometer", 0.25)
    share = share.reshape(len(share), 64, -1).mean(axis=2)
    wavelengths = wavelengths.reshape(64, -1).mean(axis=1)
    lamp = np.exp(-0.5 * ((wavelengths - 1150) / 380) ** 2)
    electrons_per_count = 50
    counts = 900 + rng.poisson(60000 * electrons_per_count * lamp * share) / electrons_per_count
    columns = ",".join(f"{wavelength:.2f} nm" for wavelength in wavelengths)
    write("spectrometer", counts, "%.0f", f"# Simulated spectra, one exposure per row\n{columns}")


def indian_pines() -> None:
    from tensorly.datasets import load_indian_pines

    source = load_indian_pines()
    data = np.moveaxis(source.tensor[16:48, 8:40], -1, 0).astype(np.uint16)
    credit = {"source": source.reference, "licence": source.LICENCE, "changes": "cropped"}
    cube = spi.Cube(data, np.array(source.ticks[1]), credit)
    spi.save(FOLDER / "indian_pines.spi", cube, overwrite=True)


if __name__ == "__main__":
    for instrument in (photodiode, oscilloscope, spectrometer):
        instrument(np.random.default_rng(0))
    indian_pines()
