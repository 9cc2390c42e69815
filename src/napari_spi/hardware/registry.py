"""The devices by name: our own, and those that other packages add through entry points."""

from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any, Literal

from napari_spi.errors import SpiError
from napari_spi.hardware.base import Detector, Modulator

Role = Literal["modulator", "detector"]
ROLES: tuple[Role, ...] = ("modulator", "detector")
SIMULATED = "simulated"

_BUILT_IN = {
    "modulator": {
        SIMULATED: "napari_spi.hardware.simulated:SimulatedModulator",
        "vialux": "napari_spi.hardware.drivers.vialux:Vialux",
        "projector": "napari_spi.hardware.drivers.projector:Projector",
    },
    "detector": {
        SIMULATED: "napari_spi.hardware.simulated:SimulatedDetector",
        "ideaoptics": "napari_spi.hardware.drivers.ideaoptics:Ideaoptics",
        "ocean": "napari_spi.hardware.drivers.ocean:Ocean",
        "scope": "napari_spi.hardware.drivers.scope:Scope",
    },
}


@cache
def devices(role: Role) -> dict[str, str]:
    """Return "module:Class" by name. Entry points go in `napari_spi.modulators` or `.detectors`."""
    ours = _BUILT_IN[role]
    added = entry_points(group=f"napari_spi.{role}s")
    return ours | {entry.name: entry.value for entry in added if entry.name not in ours}


def device_class(role: Role, name: str) -> type[Any]:
    known = devices(role)
    if name not in known:
        raise SpiError(f"There is no {role} {name!r}; choose one of {', '.join(known)}.")
    try:
        found = resolve_name(known[name])
    except Exception as error:
        raise SpiError(f"The {role} {name!r} cannot be loaded: {error}.") from error
    base = Modulator if role == "modulator" else Detector
    if not (isinstance(found, type) and issubclass(found, base)):
        raise SpiError(f"The {role} {name!r} is not a subclass of {base.__name__}.")
    return found
