"""The journal of a run that has not ended, by its own name or by the name of the run."""

from pathlib import Path

from napari_spi.data.measurement import Measurement
from napari_spi.io.base import Format
from napari_spi.io.journal import SIGNATURE, journal_path, read_journal


def _claims(path: Path, head: bytes) -> bool:
    return head.startswith(SIGNATURE) if head or path.exists() else journal_path(path).is_file()


def _read(path: Path) -> Measurement:
    return read_journal(path if path.exists() else journal_path(path))


FORMAT = Format(_claims, _read)
