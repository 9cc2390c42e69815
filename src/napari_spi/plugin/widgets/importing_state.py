"""What the Import widget knows about one capture. It runs in a worker and never touches Qt."""

from collections.abc import Generator
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from napari_spi.data.measurement import Measurement
from napari_spi.data.pictures import Cube, Picture
from napari_spi.errors import SpiError
from napari_spi.io.base import Content
from napari_spi.plugin.layers import has_bands
from napari_spi.workflows.importing import ImportSettings, import_capture
from napari_spi.workflows.importing.capture import CAPTURE_SETTINGS, Capture, to_capture
from napari_spi.workflows.importing.survey import Suggestion, suggest, thumbnail

THUMBNAILS = 3  # of the likeliest layouts
_GUESSED = ("size", "columns", "order", "encoding", "bayer", "runs", "repeats")


class ImportState:
    """An import in the making. `update` repeats only the steps that an edit has affected.

    Attributes
    ----------
    fixed
        The names of the settings that the user has chosen, which no guess overwrites.
    filled
        The values guessed for the others, until the widget has taken them over.
    problem
        Why there is no `measurement`, if there is none.
    """

    def __init__(self, content: Content) -> None:
        self.content = content
        self.fixed: set[str] = set()
        self.filled: dict[str, Any] = {}
        self.capture: Capture | None = None
        self.suggestions: list[Suggestion] = []
        self.doubts: tuple[str, ...] = ()
        self.measurement: Measurement | None = None
        self.picture: np.ndarray | None = None
        self.preview: Picture | None = None
        self.problem: SpiError | None = None
        self.settings = ImportSettings()
        self._cut_with: list[Any] = []
        self._guessed_with: list[Any] = []

    def update(self, settings: ImportSettings, fixed: frozenset[str]) -> Generator[None]:
        self.measurement = self.picture = self.preview = self.problem = None
        self.settings = settings
        try:
            if not isinstance(self.content, Measurement):
                capture = self._cut(settings)
                yield
                self._guess(capture, settings, fixed)
                yield
            self.measurement = import_capture(self.capture or self.content, self.settings)
            yield
            self.picture = thumbnail(self.measurement)
            self.preview = _frames(self.measurement) or Picture(self.picture)
        except SpiError as error:
            self.problem = error

    def _cut(self, settings: ImportSettings) -> Capture:
        wanted = [getattr(settings, name) for name in CAPTURE_SETTINGS]
        if self.capture is None or wanted != self._cut_with:
            self.capture, self.suggestions, self.doubts, self._guessed_with = None, [], (), []
            self.capture, self._cut_with = to_capture(self.content, settings), wanted
        return self.capture

    def _guess(self, capture: Capture, settings: ImportSettings, fixed: frozenset[str]) -> None:
        defaults = asdict(ImportSettings())
        if settings.patterns:  # a guessed order must not pass for the one that a list counts in
            self.suggestions, self.doubts, self._guessed_with = [], (), []
            self.filled = {"order": None}
        else:
            kept = fixed | {"size"} if "columns" in fixed else fixed
            hints = replace(settings, **{n: defaults[n] for n in _GUESSED if n not in kept})
            if [hints.shape, hints.mosaic] != self._guessed_with:
                self._guessed_with = [hints.shape, hints.mosaic]
                try:
                    self.suggestions, self.doubts = suggest(capture, hints, THUMBNAILS)
                except SpiError as error:
                    self.suggestions, self.doubts = [], (str(error),)
                self.filled = dict(self.suggestions[0].values) if self.suggestions else {}
        guessed = {name: value for name, value in self.filled.items() if name not in fixed}
        self.settings = replace(settings, **guessed)


def _frames(series: Measurement) -> Picture | None:
    """Return a thumbnail of each frame; the sum of any bands is the only band."""
    if series.times is None:
        return None
    frames = np.stack([thumbnail(series.frame(index)) for index in range(series.frames)])
    kind, data = (Cube, frames[:, None]) if has_bands(series) else (Picture, frames)
    return kind(data, times=series.times, time_unit=series.time_unit)
