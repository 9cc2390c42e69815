"""Saves in the format that the extension names."""

from os import PathLike
from pathlib import Path

from napari_spi.errors import SpiError, file_errors
from napari_spi.io.base import Content
from napari_spi.io.dispatch import all_formats


def save(path: str | PathLike[str], content: Content, *, overwrite: bool = False) -> None:
    """Write `content` in the format that the extension names, all or nothing.

    Parameters
    ----------
    path : a .spi file, which holds anything, or .tif, .hdr, .npy, .png or .csv
    content : anything that `read` returns
    overwrite : whether to replace a file that exists

    Examples
    --------
    >>> spi.save("patterns.spi", spi.Patterns.hadamard(8, rate=0.5))
    >>> len(spi.read("patterns.spi"))
    32
    """
    path = Path(path)
    writers = {suffix: entry.write for entry in all_formats() for suffix in entry.suffixes}
    with file_errors(f"save {path.name}", SpiError):
        if not (write := writers.get(path.suffix.lower())):
            raise SpiError(f"The extension must be one of {', '.join(sorted(writers))}.")
        if path.exists() and not overwrite:
            raise SpiError("It exists already; choose another name, or ask to overwrite it.")
        write(path, content)
