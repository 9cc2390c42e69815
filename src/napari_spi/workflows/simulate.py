"""From any picture and a few settings to a ground truth and its measurement."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from napari_spi.data.measurement import Measurement
from napari_spi.data.pictures import Cube, Picture
from napari_spi.options import option
from napari_spi.patterns.patterns import Patterns
from napari_spi.scenes.resize import fit_scene
from napari_spi.scenes.simulation import simulate
from napari_spi.workflows.choice import PatternChoice


@dataclass(frozen=True, kw_only=True)
class SimulateSettings(PatternChoice):
    family: Literal["hadamard", "fourier", "random"] = option(
        "hadamard", "The kind of patterns.", main=True
    )
    snr_db: float | None = option(
        None,
        "Signal-to-noise ratio of Gaussian noise, in dB.",
        low=-100,
        high=300,
        main=True,
        unset="no noise",
    )
    photons: float | None = option(
        None, "Photons in one exposure of the whole scene.", low=0, high=1e15, unset="no noise"
    )

    def patterns(self) -> Patterns:
        if self.family == "random":
            return Patterns.random(self.size, self.rate, seed=self.seed, bayer=self.bayer)
        if self.family == "fourier":
            return Patterns.fourier(self.size, self.rate, bayer=self.bayer)
        return super().patterns()


def simulate_scene(picture: Picture, settings: SimulateSettings) -> tuple[Picture, Measurement]:
    """Return `picture` fitted to the patterns, which is the ground truth, and its measurement."""
    patterns = settings.patterns()
    data = np.asarray(picture.data)
    scene = fit_scene(data, patterns.shape, colour=bool(patterns.bayer), kind=picture.kind)
    truth = (Cube if picture.kind == "cube" else Picture)(
        scene, picture.wavelengths, picture.metadata
    )
    noise = {"snr_db": settings.snr_db, "photons": settings.photons}
    return truth, simulate(truth, patterns, seed=settings.seed, **noise)
