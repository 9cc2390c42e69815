"""Names for new files, which replace nothing."""

from collections.abc import Callable
from pathlib import Path


def free_path(path: Path, is_taken: Callable[[Path], object] = Path.exists) -> Path:
    """Return `path`, or else the next of run-2.spi, run-3.spi, … that is not taken."""
    stem, dash, number = path.stem.rpartition("-")
    stem, count = (stem, int(number)) if dash and number.isdecimal() else (path.stem, 1)
    while is_taken(path):
        count += 1
        path = path.with_stem(f"{stem}-{count}")
    return path
