"""Digests of all that decides a result, so that a resumed run never keeps a stale one."""

import hashlib
import json
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from napari_spi.errors import file_errors
from napari_spi.io.formats.journal import journal_path
from napari_spi.methods.base import Method
from napari_spi.options import Settings, describe, typed_path


def digest(*values: Any) -> str:
    """Return a short text that changes with any of these JSON values."""
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:24]


def file_digest(source: Path) -> str:
    """Return a text that changes with the content of a file, or of the files in a folder."""
    if not source.exists() and journal_path(source).exists():  # a run that has not ended
        source = journal_path(source)
    whole = hashlib.sha256()
    with file_errors(f"read {source.name}"):
        for path in sorted(filter(Path.is_file, source.iterdir())) if source.is_dir() else [source]:
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


def named_files(settings: Settings) -> list[Path]:
    """Return the files and folders that `settings` name, such as references or weights."""
    names = [one.name for one in describe(type(settings)) if one.type is str and not one.choices]
    # `--channel 1` does not mean a folder called 1.
    texts = (getattr(settings, name) for name in names if not name.endswith("channel"))
    return [path.resolve() for path in map(typed_path, filter(None, texts)) if path.exists()]


def code_files(method: Method) -> list[Path]:
    """Return the source of another package's method, which its author edits between runs."""
    module = method.solver if isinstance(method.solver, str) else method.solver.__module__
    package = re.split("[.:]", module)[0]
    if package == "napari_spi" or not (spec := find_spec(package)):
        return []
    if folders := spec.submodule_search_locations:
        return sorted(path for folder in folders for path in Path(folder).rglob("*.py"))
    return [Path(spec.origin)] if spec.has_location and spec.origin else []
