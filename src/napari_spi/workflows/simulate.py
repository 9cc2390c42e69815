"""From any picture and a few settings to a ground truth and its measurement."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from napari_spi.calibration.calibrate import calibrate
from napari_spi.data import Cube, Encoding, Geometry, Layout, Measurement, Picture
from napari_spi.options import option
from napari_spi.patterns.families import FamilyName
from napari_spi.patterns.patterns import Patterns
from napari_spi.scenes.flaws import Flaw, simulate_readings
from napari_spi.scenes.photographs import fit_scene
from napari_spi.scenes.simulation import simulate
from napari_spi.workflows.choice import FAMILY_HELP, PatternChoice, usual_encoding

Family = Literal[FamilyName, "random"]


@dataclass(frozen=True, kw_only=True)
class SimulateSettings(PatternChoice):
    family: Family = option(  # type: ignore[assignment]
        "hadamard", f"{FAMILY_HELP}; or random masks.", main=True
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
    encoding: Encoding | None = option(
        None, "Record raw readings in this encoding, and calibrate them.", unset="ideal signals"
    )
    flaw: Flaw | None = option(
        None,
        "A flaw of the rig. With no encoding, the family's usual one is recorded.",
        unset="none",
    )

    def patterns(self) -> Patterns:
        if self.family == "random":
            return Patterns.random(self.shape, self.share, seed=self.seed, bayer=self.bayer)
        return super().patterns()


def simulate_scene(picture: Picture, settings: SimulateSettings) -> tuple[Picture, Measurement]:
    """Return `picture` fitted to the patterns, which is the ground truth, and its measurement."""
    patterns, series, seed = settings.patterns(), picture.times is not None, settings.seed
    frames = [
        fit_scene(frame, patterns.shape, colour=bool(patterns.bayer), kind=picture.kind)
        for frame in (picture.data if series else [picture.data])
    ]
    zoom = float(np.divide(picture.channels.shape[2:], patterns.shape).min())
    kept: dict[str, Any] = {"times": picture.times, "time_unit": picture.time_unit}
    kept["geometry"] = Geometry(picture.pixel_size_mm and picture.pixel_size_mm * zoom)
    kind = Cube if picture.kind == "cube" else Picture
    data = np.stack(frames) if series else frames[0]
    truth = kind(data, picture.wavelengths, picture.metadata, quantity=picture.quantity, **kept)
    ideal = simulate(truth, patterns, snr_db=settings.snr_db, photons=settings.photons, seed=seed)
    if not (settings.encoding or settings.flaw):
        return truth, ideal
    layout = Layout(patterns, settings.encoding or usual_encoding(patterns), ideal.frames)
    # The next seed, or the pair sums would repeat the very noise of the signals.
    readings = simulate_readings(ideal, layout.encoding, filter(None, [settings.flaw]), seed + 1)
    measurement = calibrate(readings, layout, series=series)
    return truth, replace(measurement, metadata=ideal.metadata, **kept)
