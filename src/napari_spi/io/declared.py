"""Refuses a file that declares more data than it can hold, before any memory is taken."""

from pathlib import Path

from napari_spi.errors import SpiError, check_memory

# Deflate packs 1032 bytes into one at most, and a stored bit or byte may widen eightfold.
_BEST_COMPRESSION = 8 * 1032
_HARMLESS_BYTES = 2**24

OVERSTATED = (
    "It declares far more data than a file of its size can hold, so it is cut off or damaged."
)


def most_bytes(path: Path) -> int:
    """Return the most that the arrays in a sound file of this size can take in memory."""
    return _HARMLESS_BYTES + _BEST_COMPRESSION * path.stat().st_size


def check_declared(declared: int, path: Path) -> None:
    """Refuse `declared` bytes that the file cannot hold, or the free memory cannot."""
    if declared > most_bytes(path):
        raise SpiError(OVERSTATED)
    check_memory(declared)
