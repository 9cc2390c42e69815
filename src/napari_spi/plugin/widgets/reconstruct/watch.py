"""A reconstruction as a job's work, and as a line of Python."""

import sys
import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from napari_spi.data.measurement import Measurement
from napari_spi.data.pictures import Cube, Picture, Reconstruction
from napari_spi.methods.base import Method
from napari_spi.methods.run import Run
from napari_spi.plugin import layers
from napari_spi.plugin.parts.job import Cancelled, Progress
from napari_spi.plugin.parts.losses import Curves, loss_curves

_QUICK_SECONDS = 0.5  # a run this short never waits for the window


@dataclass(frozen=True)
class Preview:
    picture: Picture
    losses: Curves


def watch(
    measurement: Measurement, method: str, options: dict[str, Any], band: Callable[[], int]
) -> Generator[Progress, None, Reconstruction]:
    """Reconstruct, offering previews of `band()`. Cancel returns the estimate so far."""
    run, started = Run(measurement, method, **options), time.perf_counter()

    def preview() -> Preview:
        losses = loss_curves(run.history)
        measured, flag = run.measurement, {layers.PREVIEW: True}
        image = run.preview(min(band(), measured.bands - 1))
        if measured.signals.ndim == 1 or measured.patterns.bayer:
            return Preview(Picture(image, metadata=flag), losses)
        # One band stands in for all, at no cost, so that the slider is there to choose it.
        cube = np.broadcast_to(image, (measured.bands, *image.shape))
        return Preview(Cube(cube, measured.wavelengths, flag), losses)

    with closing(run.steps()) as steps, suppress(Cancelled):
        solver = run.method.solver
        if isinstance(solver, str) and solver.partition(":")[0] not in sys.modules:
            # Importing it may take seconds, so there has to be a picture first.
            yield Progress(None, "Starting; this is the pseudo-inverse so far.", preview, wait=True)
        for fraction in steps:
            text = run.note or f"Running {method}…"
            slow = time.perf_counter() - started > _QUICK_SECONDS
            yield Progress(fraction, text, preview if fraction < 1 else None, wait=slow)
    return run.result()


def reconstruct_line(method: Method, options: dict[str, Any]) -> str:
    """Return the call on a variable `measurement`, naming only options that were changed."""
    named = {}
    if options.get("preset") != getattr(method.options, "preset", None):
        named["preset"] = options["preset"]
    defaults = asdict(method.configure(**named))
    named |= {name: value for name, value in options.items() if value != defaults[name]}
    arguments = "".join(f", {name}={value!r}" for name, value in named.items())
    return f"result = spi.reconstruct(measurement, {method.name!r}{arguments})"


def python_call(source: Any, method: Method, options: dict[str, Any]) -> str:
    """Return code that reconstructs the layer `source`."""
    if source.source.path:
        load = f"spi.read({source.source.path!r})"
    else:
        load = f"viewer.layers[{source.name!r}].metadata[{layers.KEY!r}]  # in napari's console"
    line = reconstruct_line(method, options)
    return f"import napari_spi as spi\n\nmeasurement = {load}\n{line}\n"
