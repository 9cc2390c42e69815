"""Tells the captures in a campaign's folder from whatever else lies there."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from napari_spi.data.raw import Readings
from napari_spi.errors import SpiError
from napari_spi.io.dispatch import find_format, read
from napari_spi.io.series import numbered_series

_PROSE_SUFFIXES = (".md", ".log", ".json", ".yaml", ".toml", ".ini", ".html", ".py", ".m", ".ipynb")
_PROSE_STEMS = ("readme", "notes", "license", "licence")


@dataclass(frozen=True)
class Finder:
    """Finds captures.

    Attributes
    ----------
    file_per_exposure
        Whether any folder of numbered files is one capture. Otherwise only one of single spectra
        or values is, since a trace or a column of numbers may be a whole capture.
    excluded
        Resolved paths to pass over, such as the dark reading's.
    """

    file_per_exposure: bool = False
    excluded: Collection[Path] = ()

    def is_campaign(self, path: Path) -> bool:
        """Whether `path` is a folder of captures, rather than a file or one run's folder."""
        if not path.is_dir():
            return False
        with suppress(SpiError, OSError):
            if (entry := find_format(path)) and not entry.last_resort:
                return False
            if series := numbered_series(path):
                return not (self.file_per_exposure or _is_one_exposure(min(series[0].values())))
        return True

    def captures_below(self, folder: Path) -> Iterator[Path]:
        """Yield what some format knows, and its like: a damaged capture must fail, not vanish."""
        try:
            entries = sorted(filter(self._may_be_capture, folder.iterdir()))
        except OSError:
            yield folder  # reading it will name the cause
            return
        suffixes = {".spi", *(path.suffix.lower() for path in entries if _is_known_file(path))}
        for path in entries:
            if self.is_campaign(path):
                if not path.is_symlink():
                    yield from self.captures_below(path)
            elif path.is_dir() or path.suffix.lower() in suffixes:
                yield path

    def _may_be_capture(self, path: Path) -> bool:
        prose = path.suffix.lower() in _PROSE_SUFFIXES or path.stem.lower() in _PROSE_STEMS
        aside = path.name.startswith((".", "~$")) or path.name.endswith(".spi.traces")
        return not (aside or (prose and path.is_file()) or path.resolve() in self.excluded)


def _is_one_exposure(path: Path) -> bool:
    content = read(path)
    return isinstance(content, Readings) and len(content) == 1


def _is_known_file(path: Path) -> bool:
    try:
        return path.is_file() and find_format(path) is not None
    except (SpiError, OSError):
        return True
