"""The second half of an import: from the detector's readings to a measurement."""

from dataclasses import replace

import numpy as np

from napari_spi.analysis.reflectance import white_from_spectrum
from napari_spi.calibration.encodings import find_slip
from napari_spi.calibration.trends import scatter
from napari_spi.data.layout import Layout
from napari_spi.data.measurement import Measurement
from napari_spi.data.orientation import oriented, oriented_as
from napari_spi.data.raw import Readings, Trace, over_bands
from napari_spi.data.selection import is_time_series
from napari_spi.errors import SpiError
from napari_spi.io.base import Content
from napari_spi.io.dispatch import read
from napari_spi.options import typed_path
from napari_spi.workflows.importing import references
from napari_spi.workflows.importing.capture import Capture, to_capture
from napari_spi.workflows.importing.settings import ImportSettings
from napari_spi.workflows.importing.shown import layout_for

# A file that holds its own patterns is decoded afresh if one of these is changed.
_DECODING = ("dark", "correct_drift", "correct_faults", "full_scale", "time_series", "only_run")


def to_measurement(
    content: Content | Capture, settings: ImportSettings | None = None
) -> Measurement:
    """Return the measurement in whatever `read` returned."""
    settings = settings or ImportSettings()
    if isinstance(content, Measurement):
        measurement = _revised(content, settings)
    else:
        capture = content if isinstance(content, Capture) else to_capture(content, settings)
        capture = _runs_in_a_row(capture, settings.runs)
        layout = layout_for(capture.readings, settings)
        if settings.correct_faults:
            _check_pairs(capture.readings, layout)
        measurement = _decoded(capture, layout, settings)
    if settings.white or settings.colour_gains:
        measurement = replace(measurement, white=_white(measurement, settings))
    return oriented(
        measurement,
        transpose=settings.transpose,
        flip_vertical=settings.flip_vertical,
        flip_horizontal=settings.flip_horizontal,
    )


def _revised(measurement: Measurement, settings: ImportSettings) -> Measurement:
    """Apply to a ready measurement those settings that its file cannot have known."""
    defaults = ImportSettings()
    if any(getattr(settings, name) != getattr(defaults, name) for name in _DECODING):
        measurement = _decoded_anew(measurement, settings)
    if settings.mosaic and not measurement.patterns.bayer:
        patterns = replace(measurement.patterns, bayer=settings.mosaic)
        return replace(measurement, patterns=patterns)
    return measurement


def _decoded_anew(old: Measurement, settings: ImportSettings) -> Measurement:
    """Decode the raw readings again, and keep all that an earlier import was told."""
    if old.layout is None or old.readings is None:
        raise SpiError("This measurement holds no raw readings that could be decoded anew.")
    dark, white = old.dark, old.white
    if is_time_series(old):  # its references are one value, repeated for each run
        settings = replace(settings, time_series=True)
        dark, white = (None if values is None else values[:1] for values in (dark, white))
    new = _decoded(Capture(old.readings, old.reference), old.layout, settings, dark)
    new = oriented_as(new, old.corrections)
    patterns = replace(new.patterns, bayer=old.patterns.bayer)
    return replace(new, patterns=patterns, white=white, metadata=old.metadata)


def _runs_in_a_row(capture: Capture, runs: int) -> Capture:
    """Turn a table with one column per run into one long column."""
    readings = capture.readings
    if runs == 1 or readings.wavelengths is not None or readings.data.shape[1:] != (runs,):
        return capture
    reference = None if capture.reference is None else np.tile(capture.reference, runs)
    return Capture(replace(readings, data=readings.data.T.ravel()), reference)


def _decoded(
    capture: Capture, layout: Layout, settings: ImportSettings, dark: np.ndarray | None = None
) -> Measurement:
    readings, reference = capture.readings, capture.reference
    if settings.dark:
        dark = references.dark_reading(settings.dark, readings, settings)
    if settings.full_scale is not None:
        limit = -settings.full_scale if readings.metadata.get("inverted") else settings.full_scale
        readings = replace(readings, metadata=readings.metadata | {"full_scale": limit})
    if number := settings.only_run:
        if number > layout.runs:
            raise SpiError(f"There is no run {number} among {layout.runs}; set the number of runs.")
        layout = replace(layout, runs=1)
        part = slice((number - 1) * layout.exposures, number * layout.exposures)
        readings = replace(readings, data=readings.data[part])
        reference = None if reference is None else reference[part]
    measurement = Measurement.from_readings(
        readings,
        layout.patterns,
        layout.encoding,
        dark=dark,
        reference=reference,
        runs=layout.runs,
        repeats=layout.repeats,
        series=settings.time_series and layout.runs > 1,
        correct_drift=settings.correct_drift,
        correct_faults=settings.correct_faults,
    )
    if settings.inverted is None:
        _check_polarity(measurement)
    return measurement


def _check_pairs(readings: Readings, layout: Layout) -> None:
    """Refuse pairs that fall out of step, since every later signal would be wrong."""
    if layout.encoding in ("pairs", "pairs-reversed"):
        slip = find_slip(over_bands(readings.data).reshape(-1, layout.repeats).mean(axis=1))
        if slip is not None:
            raise SpiError(
                f"The pairs are out of step from about exposure {slip} on; a reading is missing "
                "or extra, or the encoding is another."
            )


def _check_polarity(measurement: Measurement) -> None:
    """Refuse what would come out as a negative picture."""
    signals = over_bands(measurement.signals)
    all_on = signals[measurement.patterns.all_on]
    if len(all_on) and all_on.max() < -0.9 * np.abs(signals).max():
        raise SpiError(
            "With these settings the all-on pattern gives less light than none; check the "
            "encoding, or set inverted if more light gives a lower reading."
        )


def _white(measurement: Measurement, settings: ImportSettings) -> np.ndarray:
    """Return what a white pixel reads, per band or per colour."""
    bayer = measurement.patterns.bayer
    if settings.colour_gains:
        if settings.white or not bayer:
            raise SpiError("Colour gains need a Bayer cell size, and no white file.")
        white = references.typed_gains(settings.colour_gains)
    else:
        white = _white_from_file(read(typed_path(settings.white or "")), measurement, settings)
    if not (white.min() if bayer else white.max()) > 0:
        raise SpiError(f"The white reference holds no light{' in one colour' * bool(bayer)}.")
    return white


def _white_from_file(
    content: Content, measurement: Measurement, settings: ImportSettings
) -> np.ndarray:
    patterns, layout = measurement.patterns, measurement.layout
    like = measurement.readings or Readings(measurement.signals, measurement.wavelengths)
    if isinstance(content, Trace | Readings):
        if patterns.bayer and content.data.size == 3:  # the all-on readings of the three colours
            return content.data.ravel() / np.abs(content.data).max()
        values = references.exposures_in(content, like, settings, "white")
        if not _shows_patterns(values.sum(axis=1)):
            if patterns.bayer:
                raise SpiError("White balance needs a whole capture of a target, or three values.")
            dark = measurement.dark
            if settings.white_dark:
                dark = references.dark_reading(settings.white_dark, like, settings)
            elif dark is None and layout:
                dark = layout.all_off(like.data)
            # Grey patterns from images count a lit pixel as 255, say, and not as 1.
            lit = max(1.0, patterns.levels[1])
            return white_from_spectrum(
                values.mean(axis=0),
                patterns.pixels,
                dark=0.0 if dark is None else dark,
                exposure_ratio=settings.exposure_ratio / lit,
            )
    own = replace(settings, white=None, dark=settings.white_dark or settings.dark)
    target = to_measurement(content, replace(own, time_series=False, only_run=None))
    references.check_wavelengths(target.wavelengths, measurement.wavelengths, "white")
    pixels = target.patterns.pixels / patterns.pixels  # larger pixels gather more light
    return references.white_level(target) * settings.exposure_ratio * pixels


def _shows_patterns(levels: np.ndarray) -> bool:
    """Tell a capture, whose all-on reading towers above the rest, from steady readings."""
    usual = np.median(levels)
    return len(levels) > 3 and levels.max() - usual > max(
        0.2 * abs(usual), 8 * scatter(levels - usual)
    )
