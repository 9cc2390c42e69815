"""What a picture file needs beside its numbers to read back as what was saved."""

import json
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from napari_spi.data.pictures import Cube, Picture, Reconstruction
from napari_spi.data.records import Geometry
from napari_spi.errors import SpiError
from napari_spi.io.version1 import migrate

_RECONSTRUCTION_FIELDS = ("method", "options", "seconds", "offset_known")


def checked_picture(content: Any, file_kind: str) -> Picture:
    if not isinstance(content, Picture):
        raise SpiError(f"{file_kind} holds a picture, not a {type(content).__name__}; use .spi.")
    return content


def describe(picture: Picture) -> str:
    """Return all but the picture's arrays as one line of ASCII JSON."""
    names = {field.name for field in fields(picture)} - {"data", "history", "extras"}
    description = {
        "version": 2,
        "kind": picture.kind,
        "reconstructed": isinstance(picture, Reconstruction),
        "sides": picture.data.shape,
        "provenance": picture.provenance,
        "fields": {name: getattr(picture, name) for name in sorted(names)},
    }
    return json.dumps({"napari-spi": description}, default=_plain)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return vars(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def restore(data: np.ndarray, description: str, planar: bool = False) -> Picture:
    """Return `data`, or if `planar` its `planes`, as the picture that `describe` was given."""
    found = json.loads(description)["napari-spi"]
    plain = Cube if found["kind"] == "cube" else Picture
    kind = Reconstruction if found["reconstructed"] else plain
    if planar:
        planes = 3 if found["kind"] == "colour" else 1
        data = np.moveaxis(data.reshape(-1, planes, *data.shape[1:]), 1, -1)
        stack = [-1] * (found["kind"] == "cube")
        data = data.reshape(found.get("sides", [*stack, *data.shape[1 : 3 + (planes == 3)]]))
    if values := found.get("fields"):
        values["geometry"] = Geometry(**values["geometry"])
    else:
        values = {"wavelengths": found["wavelengths"], "metadata": dict(found["provenance"])}
        if found["reconstructed"]:
            values |= {name: values["metadata"].pop(name) for name in _RECONSTRUCTION_FIELDS}
            values["white"] = found.get("white")
        kind = migrate(kind, values := values | {"data": data}, [])
    if values.get("white") is not None:
        values["white"] = np.array(values["white"])
    return kind(**values | {"data": data})
