"""Expands a study into its cases, and refuses a faulty one before any work starts."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import version
from itertools import product
from typing import Any

import numpy as np

from napari_spi.data.measurement import Measurement
from napari_spi.errors import SpiError
from napari_spi.methods.base import Method, Options
from napari_spi.methods.registry import get_method
from napari_spi.options import describe, find_option
from napari_spi.workflows.compare.scenes import SceneSettings, check_built_in
from napari_spi.workflows.compare.study import SETTING_NAMES, Grid, Source, Study
from napari_spi.workflows.digests import code_files, digest, file_digest, named_files

MAX_CASES = 100_000


@dataclass(frozen=True, eq=False)
class Case:
    """One method on one measurement.

    Attributes
    ----------
    values
        The swept values, as the table shows them.
    source
        A picture, a real measurement, or None for the built-in scene of that name.
    settings
        How to simulate the measurement; None for a real one.
    key
        Equal for two cases that must give the same result, whatever they are called.
    """

    grid: str
    scene: str
    label: str
    values: Mapping[str, Any]
    source: Source | None
    settings: SceneSettings | None
    method: str
    options: Mapping[str, Any]
    key: str


def list_cases(study: Study) -> list[Case]:
    """Return every case, in the order of the table."""
    count = sum(
        len(grid.scenes) * len(grid.variants) * math.prod(map(len, grid.sweep.values()))
        for grid in study.grids
    )
    if count > MAX_CASES:
        raise SpiError(f"A study can hold {MAX_CASES} cases, not {count}; sweep fewer values.")
    if not count:
        raise SpiError("There is nothing to compare; give a scene, a method and values to sweep.")
    for name in (name for grid in study.grids for name in (*grid.sweep, *grid.fixed)):
        find_option(name, study.options.values())
    return [case for grid in study.grids for case in _grid_cases(grid)]


def _grid_cases(grid: Grid) -> Iterator[Case]:
    labels = [variant.label for variant in grid.variants]
    if len(set(labels)) < len(labels):
        raise SpiError(f"Two variants have the same label among: {'; '.join(labels)}.")
    sources = grid.sources
    fingerprints = {name: _fingerprint(name, source) for name, source in sources.items()}
    method_of, method_digest = cache(get_method), cache(_method_digest)  # both may read files
    for combination in product(*map(dict.fromkeys, grid.sweep.values())):
        values = dict(zip(grid.sweep, combination, strict=True))
        for (scene, source), variant in product(sources.items(), grid.variants):
            method = method_of(variant.method)
            settings, options = _split(method, grid.fixed, variant.options, values)
            simulated = None
            if isinstance(source, Measurement):
                options |= _real_options(source, settings)
            else:
                simulated = SceneSettings.from_values(settings)
            how = method_digest(variant.method, method.configure(**options))
            key = digest(fingerprints[scene], simulated and asdict(simulated), how)
            named = (grid.name, scene, variant.label, values)
            yield Case(*named, source, simulated, variant.method, options, key)


def _method_digest(method: str, options: Options) -> str:
    files = named_files(options) + code_files(get_method(method))
    return digest(method, asdict(options), *map(file_digest, files))


def _split(
    method: Method, fixed: Mapping[str, Any], variant: Mapping[str, Any], swept: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the simulation's settings and the method's options."""
    own = {entry.name for entry in describe(method.options)}
    settings: dict[str, Any] = {}
    options: dict[str, Any] = {}
    for values in (fixed, variant, swept):
        explicit = values is variant
        for name, value in values.items():
            if name in SETTING_NAMES and not (explicit and name in own):
                settings[name] = value
            elif name in own or explicit:
                options[name] = value
    return settings, options


def _real_options(measurement: Measurement, settings: dict[str, Any]) -> dict[str, Any]:
    """A recorded measurement can only be cut to a lower rate."""
    if others := sorted(settings.keys() - {"rate"}):
        raise SpiError(
            f"The {others[0]} of a recorded measurement cannot change; vary its rate or "
            "percent, or an option of a method."
        )
    if not settings:
        return {}
    count = SceneSettings.from_values(settings).rate * measurement.patterns.pixels
    if not 1 <= round(count) <= len(measurement):
        raise SpiError(
            f"The measurement reaches a rate of {measurement.patterns.rate:.3g}, "
            f"so it cannot give {settings['rate']}."
        )
    return {"percent": 100 * round(count) / len(measurement)}


def _fingerprint(name: str, source: Source | None) -> str:
    whole = hashlib.sha256(version("napari-spi").encode())
    if source is None:
        check_built_in(name)
        parts: list[Any] = [name]
    elif isinstance(source, Measurement):
        patterns = source.patterns
        parts = [source.signals, source.wavelengths, source.white, patterns.table, repr(patterns)]
    else:
        parts = [source.data, source.wavelengths, source.kind]
    for part in parts:
        if isinstance(part, np.ndarray):
            whole.update(np.ascontiguousarray(part).data)
            part = (part.shape, part.dtype)
        whole.update(repr(part).encode())
    return whole.hexdigest()
