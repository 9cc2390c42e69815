"""`patterns.json`, the list in a folder of exported patterns. The folder reads as its list does."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from napari_spi.errors import SpiError
from napari_spi.io.base import Format
from napari_spi.io.settings import ReadSettings
from napari_spi.patterns.bayer import Bayer
from napari_spi.patterns.patterns import Patterns

NAME = "patterns.json"
_MARK = "napari-spi patterns"
_VERSION = 1


def list_text(patterns: Patterns, about: dict[str, Any]) -> str:
    """Return the list of `patterns`, one entry a line, with what else a reader should know."""
    entries = {
        "format": _MARK,
        "version": _VERSION,
        "family": patterns.family,
        "shape": patterns.shape,
        "order": patterns.order,
        "bayer": patterns.bayer and asdict(patterns.bayer),
        **({} if patterns.sequence is None else {"sequence": patterns.sequence.tolist()}),
        **({"orientation": patterns.orientation} if any(patterns.orientation) else {}),
        **about,
        "indices": patterns.table.tolist(),
    }
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in entries.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _claims(path: Path, head: bytes) -> bool:
    return f'"{_MARK}"'.encode() in head[:256] if head else (path / NAME).is_file()


def _read(path: Path, settings: ReadSettings) -> Patterns:
    try:
        entries = json.loads((path / NAME if path.is_dir() else path).read_bytes())
        if entries["version"] > _VERSION:
            raise SpiError("The pattern list has a newer format; upgrade napari-spi.")
        bayer = entries["bayer"] and Bayer(**entries["bayer"])
        shape, order = tuple(entries["shape"]), str(entries["order"])
        rare = {name: entries[name] for name in ("sequence", "orientation") if name in entries}
        return Patterns(entries["family"], shape, entries["indices"], bayer or None, order, **rare)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise SpiError(f"Its {NAME} is damaged, or napari-spi did not write it.") from error


FORMAT = Format(_claims, _read)
