"""What the Import widget knows about one capture. It runs in a worker and never touches Qt."""

from collections.abc import Generator, Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from napari_spi.data.measurement import Measurement
from napari_spi.data.raw import Readings
from napari_spi.errors import SpiError
from napari_spi.io.base import Content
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

    def __init__(self, content: Content, name: str) -> None:
        self.content, self.name = content, name
        self.fixed: set[str] = set()
        self.filled: dict[str, Any] = {}
        self.capture: Capture | None = None
        self.suggestions: list[Suggestion] = []
        self.doubts: tuple[str, ...] = ()
        self.measurement: Measurement | None = None
        self.picture: np.ndarray | None = None
        self.problem: SpiError | None = None
        self.settings = ImportSettings()
        self._cut_with: list[Any] = []
        self._guessed_with: list[Any] = []

    def update(
        self, settings: ImportSettings, fixed: frozenset[str], importing: bool
    ) -> Generator[None, None, list[Measurement]]:
        """Bring everything up to date; if `importing`, return a measurement for each layer."""
        separate = settings.time_series and not settings.only_run and not self._is_grey(settings)
        yield from self._recompute(replace(settings, only_run=1) if separate else settings, fixed)
        if not (importing and self.measurement):
            return []
        made = [self.measurement]
        for number in range(2, self.settings.runs + 1) if separate else ():
            one_run = replace(self.settings, only_run=number)
            made.append(import_capture(self.capture or self.content, one_run))
            yield
        return made

    def _is_grey(self, settings: ImportSettings) -> bool:
        """Whether several runs can share a layer, as spectra and colour pictures cannot."""
        raw = self.content.readings if isinstance(self.content, Measurement) else self.content
        spectra = isinstance(raw, Readings) and raw.wavelengths is not None and raw.data[0].size > 1
        return not settings.bayer and not (spectra and not settings.channel)

    def _recompute(self, settings: ImportSettings, fixed: frozenset[str]) -> Iterator[None]:
        self.measurement = self.picture = self.problem = None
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
        self.settings = replace(
            settings, **{n: v for n, v in self.filled.items() if n not in fixed}
        )
