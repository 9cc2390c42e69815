"""A capture's layout, from a named order or from listed patterns; or the likeliest."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from napari_spi.calibration.alignment import lead_in, shows_its_start
from napari_spi.calibration.calibrate import calibrate, changes
from napari_spi.calibration.detection import first_guess, guess_layouts
from napari_spi.calibration.plausibility import coherence
from napari_spi.calibration.rivals import first_groups, named_patterns
from napari_spi.calibration.robust import without_overload
from napari_spi.data import (
    Encoding,
    Layout,
    Measurement,
    Readings,
    exposures_per_pattern,
    over_bands,
)
from napari_spi.data.layout import PHASE_STEPS
from napari_spi.errors import SpiError
from napari_spi.patterns.families import FAMILIES, FamilyName
from napari_spi.patterns.patterns import Patterns
from napari_spi.workflows.importing.coefficients import from_coefficients
from napari_spi.workflows.importing.frames import Frames, cut_frames, frame_length
from napari_spi.workflows.importing.settings import ImportSettings
from napari_spi.workflows.thumbnails import thumbnail

_SLOW_SEARCH = 2048  # readings; the search among fewer takes no longer than to draw a picture


def frames_for(
    readings: Readings, settings: ImportSettings, listed: Patterns | None
) -> Frames | None:
    """Return the frames of one long stream, if the settings ask for them and it has several."""
    if settings.runs > 1 or not (settings.time_series or settings.frame_length):
        return None
    levels, encoding = over_bands(readings.data), _encoding(readings, settings, listed)
    patterns = listed or named(settings, encoding, _likely_count(readings, settings, encoding))
    whole = Layout(patterns, encoding, 1, settings.repeats).exposures
    towers = patterns.scales is not None and patterns.all_on[0]
    length = settings.frame_length
    if length is None and towers and not listed:  # a frame may be any start of the order
        length = frame_length(levels)
        if not length and len(levels) != whole:
            raise SpiError("The readings show no frames that repeat; give the frame length.")
    if length is None and len(levels) < 2 * whole:
        return None
    all_on_at = settings.repeats * (encoding == "pairs-reversed") if towers else None
    return cut_frames(levels, length or whole, all_on_at)


def _encoding(readings: Readings, settings: ImportSettings, listed: Patterns | None) -> Encoding:
    """Return the encoding, or say which settings are missing."""
    kind = listed.kind if listed else FAMILIES[settings.family_name]
    masks = kind.is_binary and not kind.has_scales  # which are nearly always shown alone
    needed = [] if listed else ["size"] if masks or kind.is_local else ["size", "order"]
    encoding = cast(Encoding | None, settings.encoding or ("single" if masks else None))
    missing = [name for name in needed if getattr(settings, name) is None]
    if missing or encoding is None:
        missing += ["encoding"] * (encoding is None)
        names = ", ".join(missing[:-1]) + " and " * (len(missing) > 1) + missing[-1]
        guess = "" if listed else likeliest_flags(readings, settings)
        raise SpiError(
            f"Raw readings do not say how they were made; give the {names}. {guess}".strip()
        )
    return encoding


def layout_for(
    readings: Readings, settings: ImportSettings, listed: Patterns | None, whole_runs: bool = False
) -> Layout:
    """Return the layout of `readings`, whose patterns may be `listed` in a file.

    A short run is the first patterns of its order. `whole_runs` have no lead-in to look for.
    """
    encoding, times = _encoding(readings, settings, listed), settings.runs * settings.repeats
    if (
        listed and listed.kind.has_phases and encoding == "single"
    ):  # one reading for each stored frame
        stepped = (
            one for one in PHASE_STEPS if Layout(listed, one).exposures * times == len(readings)
        )
        encoding = next(stepped, encoding)
    each = exposures_per_pattern(encoding) * times
    patterns = listed or named(settings, encoding, _likely_count(readings, settings, encoding))
    whole = Layout(patterns, encoding).exposures * times
    count = len(readings)
    if not whole_runs and shows_its_start(patterns) and (count > whole or patterns.all_on[0]):
        count = _run_length(readings, settings, whole)
    if count % each:
        raise SpiError(
            f"There are {count} readings, which is no multiple of the {each} that each pattern "
            f"takes with these settings; one may be missing, or the encoding is not {encoding!r}."
            + " If this is a video, set time series."
            * (not whole_runs)
        )
    if count > whole:
        rows, cols = patterns.shape
        runs, rest = divmod(count * settings.runs, whole)
        raise SpiError(
            f"There are {count} readings, but {len(patterns)} patterns of {rows}×{cols} in the "
            f"{encoding!r} encoding give at most {whole}; check the size "
            f"and the encoding{'' if rest else f', or set runs to {runs}'}. "
            "If this is a video, set time series."
        )
    if count < whole:
        shown = count // each
        patterns = (
            first_groups(listed, encoding, shown) if listed else named(settings, encoding, shown)
        )
    return Layout(patterns, encoding, settings.runs, settings.repeats)


def _likely_count(readings: Readings, settings: ImportSettings, encoding: Encoding) -> int:
    """Return how many patterns or waves a whole run has: of waves, half the plane or all of it."""
    rows, cols = FAMILIES[settings.family_name].grid(settings.shape or (1, 1))
    if encoding not in PHASE_STEPS:
        return rows * cols
    half = (rows * cols + (2 - rows % 2) * (2 - cols % 2)) // 2
    waves = len(readings) / (PHASE_STEPS[encoding] * settings.runs * settings.repeats)
    return half if waves < (half + rows * cols) / 2 else rows * cols


def _run_length(readings: Readings, settings: ImportSettings, whole: int) -> int:
    """Return the number of readings without a lead-in, or a rest after a `whole` run."""
    levels = over_bands(readings.data)
    if len(levels) == whole or len(levels) < 64:
        return len(levels)
    levels = without_overload(levels)
    paired = settings.encoding in ("pairs", "pairs-reversed") and settings.repeats == 1
    if len(levels) > whole:
        return len(levels) if lead_in(levels, whole, paired) is None else whole
    # A short run that begins with its all-on pattern has no lead-in.
    first = levels[settings.repeats * (settings.encoding == "pairs-reversed")]
    if first >= np.quantile(levels, 0.98) or settings.patterns:
        return len(levels)
    all_on = levels.max() - np.median(levels) > 0.8 * (np.median(levels) - levels.min())
    return len(levels) - (lead_in(levels, None, paired) or 0) * bool(all_on)


def named(settings: ImportSettings, encoding: Encoding, count: int) -> Patterns:
    shape, order = settings.shape or (1, 1), settings.order
    return named_patterns(
        settings.family_name, shape, order, encoding, count, settings.mosaic, settings.order_seed
    )


@dataclass(frozen=True, eq=False)
class Suggestion:
    """The `values` of the import settings for one layout, and its `picture`."""

    values: dict[str, Any]
    picture: np.ndarray


def suggest(
    readings: Readings, settings: ImportSettings, most: int
) -> tuple[list[Suggestion], tuple[str, ...]]:
    """Return the likeliest layouts of the size and mosaic in `settings`, and any doubts."""
    if settings.encoding == "coefficients" or _is_square(readings):
        return _suggest_families(readings, settings), ()
    brightness, video = _one_frame(readings, settings)
    guesses = guess_layouts(brightness, settings.shape, settings.mosaic, settings.family)
    distinct: dict[tuple[object, ...], Layout] = {}
    for layout in guesses.layouts:  # most orders give the same picture at every size
        patterns = layout.patterns
        names = layout.encoding, patterns.family, patterns.order
        distinct.setdefault((*names, patterns.table[:8].tobytes()), layout)
    return [
        Suggestion(_values(layout) | video, thumbnail(calibrate(brightness, layout, verdict=False)))
        for layout in [*distinct.values()][:most]
    ], guesses.doubts


def glimpse(readings: Readings) -> Measurement | None:
    """Return the brightness in a layout that fits, before `suggest` has tried all the others."""
    if len(readings) < _SLOW_SEARCH or _is_square(readings):
        return None
    brightness, _ = _one_frame(readings, ImportSettings())
    if (layout := first_guess(brightness.data)) is None:
        return None
    return calibrate(brightness, layout, drift=False, faults=False, verdict=False)


def _one_frame(readings: Readings, settings: ImportSettings) -> tuple[Readings, dict[str, Any]]:
    """Return the levels to guess from: of a video its brightest frame, with the setting for that.

    Whole runs of a still scene are no video.
    """
    levels = over_bands(readings.data)
    if length := settings.frame_length or frame_length(levels, sure=not settings.time_series):
        with suppress(SpiError):
            table = levels[cut_frames(levels, length, 0).readings].reshape(-1, length)
            still = table.size == len(levels) and not changes(np.diff(table[:, 1:]))
            if settings.frame_length or not still:
                return Readings(table[np.ptp(table, axis=1).argmax()]), {"time_series": True}
    return Readings(levels), {}


def _is_square(readings: Readings) -> bool:
    plain = readings.wavelengths is None and "frames" not in readings.metadata
    return plain and readings.data.shape == (len(readings),) * 2


def _suggest_families(readings: Readings, settings: ImportSettings) -> list[Suggestion]:
    """Return a table of coefficients as each family would read it, the most coherent first."""
    found: list[tuple[float, Suggestion]] = []
    for family in [settings.family] if settings.family else FAMILIES:
        with suppress(SpiError):
            table = from_coefficients(readings, replace(settings, family=cast(FamilyName, family)))
            values = _values(Layout(table.patterns, "signed"))
            values |= {"order": None, "encoding": "coefficients"}
            score = coherence(table.patterns, table.signals)
            found.append((score, Suggestion(values, thumbnail(table))))
    return [suggestion for _, suggestion in sorted(found, key=lambda entry: -entry[0])]


def likeliest_flags(
    readings: Readings, settings: ImportSettings, only_if_sure: bool = False
) -> str:
    """Return sentences that name the likeliest layout and any doubt; "" if there is no guess."""
    if _is_square(readings):
        return "If this is a table of coefficients, give --encoding coefficients."
    readings, video = _one_frame(readings, settings)
    try:
        guesses = guess_layouts(readings, settings.shape, settings.mosaic, settings.family)
    except SpiError:
        return ""
    if only_if_sure and not guesses.fitting:
        return ""
    values, usual = _values(guesses.layouts[0]).items(), ImportSettings(family="hadamard")
    flags = " ".join(f"--{name} {value}" for name, value in values if value != getattr(usual, name))
    flags += " --time-series" * bool(video)
    return " ".join([f"The likeliest are {flags}.", *guesses.doubts])


def _values(layout: Layout) -> dict[str, Any]:
    """Return the values of the import settings that describe `layout`."""
    patterns, (rows, cols) = layout.patterns, layout.patterns.shape
    return {
        "family": patterns.family,
        "size": rows,
        "columns": None if cols == rows else cols,
        "order": patterns.order,
        "encoding": layout.encoding,
        "bayer": patterns.bayer and patterns.bayer.cell,
        "runs": layout.runs,
        "repeats": layout.repeats,
    }
