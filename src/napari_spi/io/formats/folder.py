"""A folder with one numbered file per exposure, or one image per pattern."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from napari_spi.data import Picture, Readings, Trace
from napari_spi.errors import SpiError, check_memory, file_errors
from napari_spi.io import dispatch
from napari_spi.io.base import Format, shared_axis
from napari_spi.io.formats import table
from napari_spi.io.settings import ReadSettings
from napari_spi.io.stacks import patterns_from_images
from napari_spi.io.text.format import FOUND, table_format
from napari_spi.io.text.lines import load_text
from napari_spi.io.text.series import read_alike
from napari_spi.patterns.patterns import Patterns

_DIGITS = re.compile(r"[0-9]+")
_COMPLEMENT = re.compile(r"neg|minus|inv|comp|(?<![a-z])n(?![a-z])")

Series = dict[tuple[int, ...], Path]

_FILES_TO_JUDGE_BY = 8
_LARGEST_PATTERN_FILE = 2**24


def numbered_series(folder: Path) -> list[Series]:
    """Return each set of files whose names differ only in their numbers, the largest first."""
    found: dict[str, Series] = defaultdict(dict)
    with os.scandir(folder) as entries:  # Unlike `iterdir`, it knows files without asking again.
        names = sorted(entry.name for entry in entries if entry.is_file())
    for path in map(folder.joinpath, names):
        numbers = tuple(map(int, _DIGITS.findall(path.stem)))
        if numbers and path.name[0] not in ".~":
            series = found[_template(path)]
            if series.setdefault(numbers, path) != path:
                raise SpiError(f"{series[numbers].name} and {path.name} have the same number.")
    return sorted((series for series in found.values() if len(series) > 1), key=len, reverse=True)


def in_order(found: list[Series]) -> list[Path]:
    """Return the largest series; with one of complements beside it, the two in alternation."""
    largest = [series for series in found if 2 * len(series) > len(found[0])]
    largest = [series for series in largest if _first(series).suffix == _first(found[0]).suffix]
    for series in largest:
        _check_no_gap(series)
    complements = [series for series in largest if _COMPLEMENT.search(_template(_first(series)))]
    if len(largest) == 2 and len(complements) == 1:
        largest.sort(key=lambda series: series in complements)
        if lone := largest[0].keys() ^ largest[1].keys():
            raise SpiError(f"{(largest[0] | largest[1])[min(lone)].name} has no partner.")
    elif len(largest) > 1:
        names = " and ".join(_first(series).name for series in largest[:2])
        raise SpiError(f"It holds several series of files, such as {names}; keep one per folder.")
    return [series[numbers] for numbers in sorted(largest[0]) for series in largest]


def _template(path: Path) -> str:
    return (_DIGITS.sub("0", path.stem) + path.suffix).lower()


def _first(series: Series) -> Path:
    return series[min(series)]


def _check_no_gap(series: Series) -> None:
    """A lost file would shift every later reading against its pattern."""
    keys = sorted(series)
    counts = next(column for column in zip(*keys, strict=True) if column[0] != column[-1])
    steps = [after - before for before, after in pairwise(counts)]
    if 0 not in steps and 2 * steps.count(1) >= len(steps) > steps.count(1):
        at = next(index for index, step in enumerate(steps) if step != 1)
        before, after = (series[key].name for key in keys[at : at + 2])
        raise SpiError(f"A file is missing between {before} and {after}.")


def _ours(path: Path, head: bytes) -> bool:
    """Whether it holds instrument files, or images that are Hadamard patterns."""
    if not (found := numbered_series(path)):
        return False
    file = min(found[0].values())
    if dispatch.is_ours(file):
        return isinstance(dispatch.read(file), Readings | Trace)
    if file.stat().st_size > _LARGEST_PATTERN_FILE or not isinstance(dispatch.read(file), Picture):
        return False
    return (
        _patterns(_alike(in_order(found)[:_FILES_TO_JUDGE_BY], ReadSettings())).sequencies
        is not None
    )


def _read(path: Path, settings: ReadSettings) -> Readings | Patterns:
    if not (found := numbered_series(path)):
        raise SpiError("The folder holds no series of numbered files, such as 1.txt and 2.txt.")
    files = in_order(found)
    contents = _alike(files, settings)
    first = next(contents)
    if isinstance(first, Picture):
        return _patterns(chain([first], contents))
    readings = _exposures(first, contents, len(files))
    if form := table_format(first):
        FOUND[readings] = form
    return readings


def _exposures(first: Any, contents: Iterator[Any], count: int) -> Readings:
    if isinstance(first, Trace):
        means = np.array([trace.data.mean(axis=1) for trace in chain([first], contents)])
        return Readings(means.squeeze(), metadata={"columns": list(first.channels)})
    check_memory(2 * count * first.data.nbytes)
    rows, stored = [], defaultdict(list)
    for content in chain([first], contents):
        rows.append(content.data.ravel())
        if first.wavelengths is not None and not np.array_equal(
            first.wavelengths, content.wavelengths
        ):
            shared_axis([first.wavelengths, content.wavelengths], "spectra")
        for name in ("dark", "white"):
            if (reference := getattr(content, name)) is not None:
                stored[name].append(reference)
    references = {name: np.mean(taken, axis=0) for name, taken in stored.items()}
    return Readings(np.stack(rows).squeeze(), first.wavelengths, **references)


def _patterns(pictures: Iterator[Picture]) -> Patterns:
    return patterns_from_images(picture.data for picture in pictures)


def _each(files: list[Path], settings: ReadSettings) -> Iterator[Any]:
    """Yield what each file holds. Tables written like the one before are read together."""
    waiting = deque(files)
    while waiting:
        if dispatch.find_format(file := waiting.popleft()) is not table.FORMAT:
            yield dispatch.read(file, settings)
            continue
        with file_errors(f"read {file.name}", SpiError):
            found, content = table.read_text(text := load_text(file), settings)
        yield content
        if table.is_plain(text):
            yield from read_alike(found, text, waiting)


def _alike(files: list[Path], settings: ReadSettings) -> Iterator[Any]:
    """Read each file in turn; all must hold what the first does."""
    expected = None
    for file, content in zip(files, _each(files, settings), strict=True):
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
        of_what = "" if content.wavelengths is None else " of a spectrum"
        return f"{content.data.size} value(s){of_what}"
    raise SpiError(f"{file.name} is not one reading, spectrum, trace or grey pattern image.")


FORMAT = Format(lambda path, head: path.is_dir(), _read, last_resort=True, wraps=True, ours=_ours)
