"""Finds the typed fields in files of format version 1, which held sentences and metadata."""

from typing import Any

import numpy as np

from napari_spi.data.measurement import Measurement
from napari_spi.data.pictures import Cube, Picture
from napari_spi.data.raw import Readings
from napari_spi.data.records import Correction, Geometry

_NEGATED = "Negated the readings, since more light gives a lower one."
_TURNS = {
    "Transposed the picture.": (True, False, False),
    "Flipped the picture top to bottom.": (False, True, False),
    "Flipped the picture left to right.": (False, False, True),
}


def migrate(kind: type, values: dict[str, Any], corrections: list[str]) -> type[Any]:
    """Turn format version 1's `values` of a `kind` into today's, in place; return today's kind.

    That version held sentences and metadata where there are typed fields now.
    """
    metadata = values.get("metadata", {})
    if kind is Readings:
        values |= {key: metadata.pop(key) for key in ("full_scale", "channel") if key in metadata}
        values["calibration"] = _records(metadata.pop("corrections", []))
        metadata.pop("inverted", None)
    elif kind is Measurement:
        values["calibration"] = _records(corrections)
        values["geometry"] = Geometry(area=acquired_area(metadata))
        for turn in filter(None, map(_TURNS.get, corrections)):
            values["geometry"] = values["geometry"].oriented(*turn)
        # The frames of a time series stood in for bands.
        signals, readings = values["signals"], values.get("readings")
        said = any(sentence.endswith("runs as a time series.") for sentence in corrections)
        scalar = readings and readings.data[0].size == 1
        if signals.ndim == 2 and (said or (scalar and signals.shape[1] > 1)):
            values |= {name: values[name][:1] for name in ("dark", "white") if name in values}
            values |= {"signals": signals.T} | _frames(signals.shape[1])
    elif issubclass(kind, Picture):
        values["quantity"] = metadata.pop("quantity", "intensity")
        if metadata.pop("time_series", False):
            values |= _frames(len(values["data"]))
            if values.get("white") is not None:
                values["white"] = values["white"][:1]
    return Picture if kind is Cube and "times" in values else kind


def acquired_area(metadata: dict[str, Any]) -> tuple[int, ...] | None:
    """Take the place on the modulator out of the record of an acquisition."""
    record = metadata.get("acquisition")
    return record.pop("area", None) if isinstance(record, dict) else None


def _frames(count: int) -> dict[str, Any]:
    return {"times": np.arange(count), "time_unit": "frame"}


def _records(sentences: list[str]) -> list[Correction]:
    return [
        Correction("negated") if sentence == _NEGATED else Correction("note", detail=sentence)
        for sentence in sentences
        if sentence not in _TURNS
    ]
