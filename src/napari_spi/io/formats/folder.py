"""A folder with one numbered file per exposure, or one image per pattern."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.data.pictures import Picture
from napari_spi.data.raw import Readings, Trace
from napari_spi.errors import SpiError, check_memory
from napari_spi.io import dispatch
from napari_spi.io.base import Format
from napari_spi.io.series import in_order, numbered_series
from napari_spi.io.stacks import patterns_from_images
from napari_spi.io.units import shared_axis
from napari_spi.patterns.patterns import Patterns

_FILES_TO_JUDGE_BY = 8
_LARGEST_PATTERN_FILE = 2**24


def _ours(path: Path, head: bytes) -> bool:
    """Whether it holds instrument files, or images that are Hadamard patterns."""
    if not (found := numbered_series(path)):
        return False
    file = min(found[0].values())
    if dispatch.is_ours(file):
        return isinstance(dispatch.read(file), Readings | Trace)
    if file.stat().st_size > _LARGEST_PATTERN_FILE or not isinstance(dispatch.read(file), Picture):
        return False
    return _patterns(_alike(in_order(found)[:_FILES_TO_JUDGE_BY])).sequencies is not None


def _read(path: Path) -> Readings | Patterns:
    if not (found := numbered_series(path)):
        raise SpiError("The folder holds no series of numbered files, such as 1.txt and 2.txt.")
    files = in_order(found)
    contents = _alike(files)
    first = next(contents)
    if isinstance(first, Picture):
        return _patterns(chain([first], contents))
    if isinstance(first, Trace):
        means = np.array([trace.data.mean(axis=1) for trace in chain([first], contents)])
        return Readings(_narrow(means), metadata={"columns": list(first.channels)})
    check_memory(2 * len(files) * first.data.nbytes)
    rows = [first.data.ravel()]
    for content in contents:
        rows.append(content.data.ravel())
        if first.wavelengths is not None:
            shared_axis([first.wavelengths, content.wavelengths], "spectra")
    return Readings(_narrow(np.stack(rows)), first.wavelengths)


def _patterns(pictures: Iterator[Picture]) -> Patterns:
    return patterns_from_images(picture.data for picture in pictures)


def _narrow(table: np.ndarray) -> np.ndarray:
    return table[:, 0] if table.shape[1] == 1 else table


def _alike(files: list[Path]) -> Iterator[Any]:
    """Read each file in turn; all must hold what the first does."""
    expected = None
    for file in files:
        content = dispatch.read(file)
        held = _description(content, file)
        if held != (expected := expected or held):
            raise SpiError(f"{file.name} holds {held}, but {files[0].name} holds {expected}.")
        yield content


def _description(content: Any, file: Path) -> str:
    if isinstance(content, Trace):
        return f"a trace of {len(content.channels)} channel(s)"
    if isinstance(content, Picture) and content.kind == "grey":
        return "an image of {}×{}".format(*content.data.shape)
    if isinstance(content, Readings) and (content.data.ndim == 1 or len(content) == 1):
        return f"{content.data.size} value(s)" + (
            "" if content.wavelengths is None else " of a spectrum"
        )
    raise SpiError(f"{file.name} is not one reading, spectrum, trace or grey pattern image.")


FORMAT = Format(lambda path, head: path.is_dir(), _read, last_resort=True, ours=_ours)
