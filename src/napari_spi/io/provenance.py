"""What a picture file needs beside its numbers to read back as what was saved."""

import json
from typing import Any

import numpy as np

from napari_spi.data.pictures import Cube, Picture, Reconstruction
from napari_spi.errors import SpiError

_RECONSTRUCTION_FIELDS = ("method", "options", "seconds", "offset_known")


def checked_picture(content: Any, file_kind: str) -> Picture:
    if not isinstance(content, Picture):
        raise SpiError(f"{file_kind} holds a picture, not a {type(content).__name__}; use .spi.")
    return content


def describe(picture: Picture) -> str:
    """Return the picture's kind and provenance as one line of ASCII JSON."""
    description = {
        "kind": picture.kind,
        "reconstructed": isinstance(picture, Reconstruction),
        "wavelengths": picture.wavelengths,
        "provenance": picture.provenance,
        "white": getattr(picture, "white", None),
    }
    return json.dumps({"napari-spi": description}, default=_plain)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def described_kind(description: str) -> str:
    return json.loads(description)["napari-spi"]["kind"]


def restore(data: np.ndarray, description: str) -> Picture:
    """Return `data` as the picture that `describe` was given."""
    found = json.loads(description)["napari-spi"]
    wavelengths, metadata = found["wavelengths"], dict(found["provenance"])
    if found["reconstructed"]:
        made = {name: metadata.pop(name) for name in _RECONSTRUCTION_FIELDS}
        white = np.array(found["white"]) if found.get("white") else None
        return Reconstruction(data, wavelengths, metadata, white=white, **made)
    return (Cube if found["kind"] == "cube" else Picture)(data, wavelengths, metadata)
